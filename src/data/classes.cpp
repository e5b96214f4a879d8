#include "data/classes.hpp"

#include <map>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/spelling.hpp"
#include "base/text.hpp"
#include "data/categories.hpp"

namespace ganglion {
namespace {

/// One class number for each sample, made from other targets.
class ClassArray final : public Array {
public:
    ClassArray(SharedArray source, std::vector<float> classes, About about)
        : Array(source->name(), {source->rows()}, std::move(about)),
          source_(std::move(source)),
          classes_(std::move(classes)) {}

    void read(Index row, Range columns, float* out) const override {
        std::fill_n(out, columns.size(), classes_[row]);
    }
    void read(Index row, Range columns, double* out) const override {
        std::fill_n(out, columns.size(), classes_[row]);
    }
    KeptType kept_type() const override { return KeptType::float32; }

    /// Checkpoints hold the digest of one-hot targets as their files store them.
    const Array& digested() const override { return source_->width() > 1 ? *source_ : *this; }

private:
    SharedArray source_;
    std::vector<float> classes_;
};

/// Each sample's target if there is one, or else the position of its 1 if all rows are one-hot. A
/// gap gives NaN.
std::optional<std::vector<double>> class_codes_in(const Array& targets) {
    std::vector<double> codes;
    std::vector<double> row(targets.width());
    for (Index sample = 0; sample < targets.rows(); ++sample) {
        targets.read(sample, {0, targets.width()}, row.data());
        if (std::any_of(row.begin(), row.end(), [](double value) { return std::isnan(value); })) {
            codes.push_back(NAN);
        } else if (row.size() == 1) {
            codes.push_back(row[0]);
        } else {
            const auto one = std::find(row.begin(), row.end(), 1);
            if (one == row.end() || std::count(row.begin(), row.end(), 0) != targets.width() - 1)
                return {};
            codes.push_back(static_cast<double>(one - row.begin()));
        }
    }
    return codes;
}

class ClassNumbering {
public:
    ClassNumbering(SharedArray targets, std::vector<double> codes, const ModelInterface& model,
                   const Expectation& expected)
        : targets_(std::move(targets)),
          codes_(std::move(codes)),
          outputs_(model.output.size()),
          model_(model),
          expected_(expected),
          about_(targets_->about()) {
        for (std::size_t i = 0; i < about_.classes.size(); ++i) {
            const double code =
                about_.class_codes.empty() ? static_cast<double>(i) : about_.class_codes[i];
            names_[code] = about_.classes[i];
        }
    }

    SharedArray run() {
        if (!expected_.names.classes.empty()) {
            match_known_classes();
        } else if (expected_.role != DataRole::training) {
            about_.classes.clear();  // the model knows its classes only by their numbers
        } else if (targets_->width() > 1 && names_.empty()) {
            about_.classes = about_.columns;
        } else if (!about_.class_codes.empty() || names_.empty()) {
            choose_classes();
        }
        about_.class_codes.clear();
        if (targets_->width() > 1) about_.remark(targets_->name(), "one-hot targets are classes");
        return std::make_shared<ClassArray>(
            targets_, std::vector<float>(codes_.begin(), codes_.end()), about_);
    }

private:
    bool is_output(double code) const {
        return code == std::floor(code) && code >= 0 && code < static_cast<double>(outputs_);
    }

    /// A missing target has no class, nor has an ignored one that is no output's number.
    bool has_no_class(double code) const {
        return std::isnan(code) || (model_.ignores(static_cast<float>(code)) && !is_output(code));
    }

    std::string name_of(double code) const {
        const auto named = names_.find(code);
        if (named != names_.end()) return named->second;
        // Adding 0 turns -0 into 0.
        return code == std::floor(code) ? fmt::format("{:.0f}", code + 0) : fmt::format("{}", code);
    }

    /// For an error about a class that the model lacks.
    std::string own_classes() const {
        const std::vector<std::string>& own = targets_->about().classes;
        return own.empty() ? "" : fmt::format(" (this file has {})", abridged(own));
    }

    /// Replaces each code with the position of its name in about_.classes.
    void renumber() {
        const std::vector<std::string>& classes = about_.classes;
        const NameIndex numbers(classes);
        for (std::size_t sample = 0; sample < codes_.size(); ++sample) {
            double& code = codes_[sample];
            if (has_no_class(code)) continue;
            const std::string name = name_of(code);
            // Two classes may share a name, so one that is already in its place stays there.
            const bool listed = is_output(code) && code < static_cast<double>(classes.size());
            if (listed && classes[static_cast<std::size_t>(code)] == name) continue;
            const std::optional<Index> found = numbers.find(name);
            if (!found) {
                throw InputError(
                    fmt::format("{}: sample {} has the class `{}`, but {} has only {}{}{}",
                                targets_->name(), sample, name, expected_.names_source,
                                abridged(classes), own_classes(), expected_.names_remedy));
            }
            code = static_cast<double>(*found);
        }
    }

    void match_known_classes() {
        about_.classes = expected_.names.classes;
        about_.numeric_classes = expected_.names.numeric_classes;
        if (!names_.empty() || (about_.numeric_classes && targets_->width() == 1)) renumber();
    }

    /// For training data whose classes are numbers, with or without names.
    void choose_classes() {
        if (const auto name = name_spelt_twice(about_.classes)) {
            throw InputError(fmt::format(
                "{} has two classes named `{}`, which differ only in how Unicode spells their "
                "accents; to make them one, list each class once in data.classes",
                targets_->name(), *name));
        }
        about_.classes.clear();
        if (outputs_ == 1) {
            // The targets are values. Two names may stand for 0 and 1.
            if (about_.class_codes == std::vector{0.0, 1.0})
                about_.classes = targets_->about().classes;
            return;
        }
        std::set<double> used;
        for (const double code : codes_) {
            if (!has_no_class(code)) used.insert(code);
        }
        if (used.empty()) return;
        if (std::all_of(used.begin(), used.end(), [&](double code) { return is_output(code); }))
            return name_outputs(*used.rbegin());
        for (const double code : {*used.begin(), *used.rbegin()}) {
            if (names_.empty() && may_be_rounded(code))
                throw InputError(targets_->name() + " " + rounded_code(code));
        }
        const bool identified = std::all_of(used.begin(), used.end(), [&](double code) {
            return names_.empty() ? code == std::floor(code) : names_.contains(code);
        });
        if (!identified || (names_.empty() && std::ssize(used) != outputs_)) return;
        if (std::ssize(names_) <= outputs_) {
            for (const auto& entry : names_) used.insert(entry.first);
        }
        for (const double code : used) about_.classes.push_back(name_of(code));
        about_.numeric_classes = names_.empty();
        about_.remark(targets_->name(),
                      fmt::format("{} classes: {}", used.size(), abridged(about_.classes)));
        renumber();
    }

    /// The codes are the numbers of outputs already, and keep those.
    void name_outputs(double last) {
        if (names_.empty()) return;
        for (const auto& entry : names_) {
            if (is_output(entry.first)) last = std::max(last, entry.first);
        }
        for (Index code = 0; code <= static_cast<Index>(last); ++code)
            about_.classes.push_back(name_of(static_cast<double>(code)));
    }

    SharedArray targets_;
    std::vector<double> codes_;  ///< of each sample
    Index outputs_;
    const ModelInterface& model_;
    const Expectation& expected_;
    Array::About about_;
    std::map<double, std::string> names_;  ///< the file's own, by their codes
};

}  // namespace

SharedArray number_classes(const SharedArray& targets, const ModelInterface& model,
                           const Expectation& expected) {
    const bool may_be_one_hot =
        targets->width() == model.output.size() && model.output.size() == model.output.channels;
    if (targets->width() != 1 && !may_be_one_hot) return targets;
    std::optional<std::vector<double>> codes = class_codes_in(*targets);
    if (!codes) return targets;
    return ClassNumbering(targets, std::move(*codes), model, expected).run();
}

}  // namespace ganglion
