#include <set>

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "compare/stored_run.hpp"
#include "compare/tensors.hpp"
#include "job/job_keys.hpp"
#include "job/validate.hpp"
#include "store/run_folder.hpp"
#include "store/stored_file.hpp"

namespace ganglion {
namespace {

using Pair = std::array<Path, 2>;

void add_once(std::vector<std::string>& list, const std::string& text) {
    if (std::find(list.begin(), list.end(), text) == list.end()) list.push_back(text);
}

TensorReader plain_reader(const StoredTensor& tensor) {
    const std::vector<NumberField> fields = tensor.number_fields();
    if (fields.size() != 1) throw InputError(tensor.name() + " does not hold numbers");
    return reader_of(tensor, fields[0]);
}

/// Compares two checkpoints or two traces, and adds what it finds to a Comparison.
class FilePair {
public:
    FilePair(const Pair& paths, const DiffOptions& options, Comparison& result)
        : files_{StoredFile(paths[0]), StoredFile(paths[1])}, options_(options), result_(result) {
        if (files_[0].format != files_[1].format) {
            throw InputError(fmt::format("{} is a {} and {} is a {}; they have nothing to compare",
                                         paths[0].string(), files_[0].format, paths[1].string(),
                                         files_[1].format));
        }
    }

    std::optional<Difference> compare() {
        const bool has_cause = note_causes();
        const auto [shorter, longer] = std::minmax(files_[0].step, files_[1].step);
        one_goes_on_ = files_[0].is_checkpoint() && 0 < shorter && shorter < longer && !has_cause &&
                       options_.only.empty();
        if (one_goes_on_) result_.shared_steps = shorter;
        std::optional<Difference> first;
        for (const std::string& path : chosen_paths()) {
            std::optional<Difference> found = compare_tensor(path);
            if (!first || (found && found->step < first->step)) first = found;
            if (first && !options_.all && !path.starts_with("/data/")) break;
        }
        consult_digests(first);
        return first;
    }

private:
    /// Notes the differences in job, data or arithmetic that would explain different tensors.
    /// Returns whether the runs may have been given different work.
    bool note_causes() {
        const auto& [a, b] = files_;
        bool has_cause = false;
        const auto note = [&](bool differs, const std::string& text) {
            has_cause |= differs;
            if (differs) add_once(result_.notes, text);
        };
        try {
            layers_ = a.layer_names();
            const std::vector<std::string> changes = result_changes(a.job(), b.job());
            note(!changes.empty(), "the jobs differ: " + join(changes, "; "));
        } catch (const InputError& error) {
            note(true, fmt::format("the jobs were not compared: {}", error.what()));
        }
        note(a.digest_attribute("/data", "digest") != b.digest_attribute("/data", "digest"),
             "the data digests differ, so the runs trained on different data");
        note(a.arithmetic != b.arithmetic,
             fmt::format("the arithmetic versions differ: {} and {}", a.arithmetic, b.arithmetic));
        const auto init = [](const StoredFile& file) {
            return file.digest_attribute("/run", "init_digest");
        };
        note(init(a) && init(b) && init(a) != init(b), "the runs started from other weights");
        const bool other_work = has_cause;
        note(a.text_attribute("/run", "math") == "fast" ||
                 b.text_attribute("/run", "math") == "fast",
             "run.math = \"fast\" does not promise the same bits; give --atol and --rtol");
        note(a.step != b.step, fmt::format("the files are from steps {} and {}", a.step, b.step));
        return other_work;
    }

    /// Weights from different steps of one run are not expected to be equal.
    bool is_compared(const std::string& path) const {
        if (one_goes_on_) return path == "/history/loss" || path.starts_with("/data/");
        return path != "/job" && !path.starts_with("/run/");
    }

    /// The tensors to compare, in order of computation. The digests of those that are never
    /// compared are checked here.
    std::vector<std::string> chosen_paths() {
        std::set<std::string> all;
        for (const StoredFile& file : files_) {
            for (const std::string& path : file.tensors()) {
                if (!is_compared(path)) {
                    if (!file.is_whole(path)) result_.damaged.push_back(file.tensor(path).name());
                } else if (is_chosen(path, options_.only)) {
                    all.insert(path);
                }
            }
        }
        std::vector<std::string> paths(all.begin(), all.end());
        sort_by_computation(paths, layers_);
        return paths;
    }

    std::optional<Difference> compare_tensor(const std::string& path) {
        const TensorName name(path);
        Difference found{std::min(files_[0].step, files_[1].step), name.layer, name.tensor, path};
        TensorResult compared;
        if (files_[0].has(path) && files_[1].has(path)) {
            compared = compare_values(found);
        } else {
            found.problem =
                "is missing from " + files_[files_[0].has(path) ? 1 : 0].path().string();
        }
        compared.summary.step = std::min(files_[0].step, files_[1].step);
        compared.summary.path = path;
        compared.summary.problem = found.problem;
        result_.tensors.push_back(compared.summary);
        return compared.first || !found.problem.empty() ? std::optional(found) : std::nullopt;
    }

    TensorResult compare_values(Difference& found) {
        const std::array tensors{files_[0].tensor(found.path), files_[1].tensor(found.path)};
        const auto& [a, b] = tensors;
        // Runs of different lengths may still differ within the steps that they share.
        const bool history =
            found.path == "/history/loss" && a.shape().size() == 1 && b.shape().size() == 1;
        if (a.shape() != b.shape() && !(history && one_goes_on_)) {
            found.problem = fmt::format("has the shapes {} and {}", format_list(a.shape()),
                                        format_list(b.shape()));
            if (!history) return {};
        }
        TensorResult compared = compare_tensors(plain_reader(a), plain_reader(b),
                                                std::min(a.rows(), b.rows()), options_);
        for (std::size_t side = 0; side < 2 && a.shape() == b.shape(); ++side) {
            if (tensors[side].digest() != compared.digests[side] &&
                !files_[side].is_whole(found.path))
                result_.damaged.push_back(tensors[side].name());
        }
        if (!compared.first) return compared;
        found.problem.clear();
        locate(found, *compared.first, a.shape());
        if (history) found.step = compared.first->position + 1;
        return compared;
    }

    /// Fills in the index, sample, neuron and owning rank of an unequal element.
    void locate(Difference& found, const Unequal& where, const std::vector<Index>& shape) const {
        describe_element(found, where, shape);
        const auto ranks = [](const StoredFile& file) {
            return file.integer_attribute("/run", "ranks");
        };
        locate_element(found, files_[ranks(files_[0]) > ranks(files_[1]) ? 0 : 1], shape);
    }

    /// The digests that the runs have recorded may show that they parted before `first`.
    void consult_digests(std::optional<Difference>& first) {
        if (!files_[0].is_checkpoint() || options_.atol || options_.rtol || !options_.only.empty())
            return;
        std::array<History, 2> histories;
        try {
            for (std::size_t side = 0; side < 2; ++side) {
                read_digests(files_[side], histories[side]);
                histories[side].states[files_[side].step] = state_digest_in(files_[side]);
            }
        } catch (const InputError& error) {
            return add_once(result_.notes,
                            fmt::format("the digests were not compared: {}", error.what()));
        }
        const std::optional<Index> parted = first_other_state(histories[0], histories[1]);
        const Index step = std::max<Index>(parted.value_or(0), 1);
        if (!parted || (first && first->step <= step)) return;
        add_once(result_.notes, fmt::format("the digests of the runs' states first differ after "
                                            "step {}; `ganglion bisect` says why",
                                            step));
        if (first && !first->layer.empty()) {
            add_once(result_.notes,
                     fmt::format("the element is the first that differs at step {}", first->step));
            first->step = step;
        } else {
            first = Difference{step, "", "state", "/run/digests/state", "differs"};
        }
    }

    std::array<StoredFile, 2> files_;
    const DiffOptions& options_;
    Comparison& result_;
    std::vector<std::string> layers_;
    bool one_goes_on_ =
        false;  ///< they are checkpoints of one job and one data, at different steps
};

/// Pairs the files that have the same step in both folders, traces first. The last pair is the
/// newest checkpoint of each folder.
std::vector<Pair> folder_pairs(const Pair& folders, Comparison& result) {
    std::vector<Pair> pairs;
    for (const std::string kind : {"trace", "checkpoint"}) {
        const auto a = numbered_files(folders[0], kind);
        const auto b = numbered_files(folders[1], kind);
        const std::size_t before = pairs.size();
        for (const auto& [step, file] : a) {
            if (b.contains(step)) pairs.push_back({file, b.at(step)});
        }
        const auto lone = static_cast<Index>(a.size() + b.size() - 2 * (pairs.size() - before));
        if (kind == "trace" && lone > 0)
            result.notes.push_back("left out, as only one folder has them: " +
                                   counted(lone, "trace"));
        if (kind == "trace" || (a.empty() && b.empty())) continue;
        const Pair newest{checkpoint_in(folders[0]), checkpoint_in(folders[1])};
        if (pairs.empty() || pairs.back() != newest) pairs.push_back(newest);
    }
    return pairs;
}

/// The file in `folder` to compare with `file`: that of the same step, or the newest checkpoint.
Path match_in(const Path& folder, const Path& file) {
    const StoredFile stored(file);
    const auto files = numbered_files(folder, stored.is_checkpoint() ? "checkpoint" : "trace");
    if (files.contains(stored.step)) return files.at(stored.step);
    if (stored.is_checkpoint()) return checkpoint_in(folder);
    throw InputError(fmt::format("{} holds no trace of step {}", folder.string(), stored.step));
}

std::vector<Pair> pairs_of(const Path& a, const Path& b, Comparison& result) {
    std::error_code ignored;
    const bool folder_a = std::filesystem::is_directory(a, ignored);
    const bool folder_b = std::filesystem::is_directory(b, ignored);
    if (folder_a && folder_b) return folder_pairs({a, b}, result);
    return {Pair{folder_a ? match_in(a, b) : a, folder_b ? match_in(b, a) : b}};
}

bool are_of_runs(const Path& a, const Path& b) {
    std::error_code ignored;
    if (std::filesystem::is_directory(a, ignored) || std::filesystem::is_directory(b, ignored))
        return true;
    return file_and_member(a).second.empty() && file_and_member(b).second.empty() &&
           is_stored_file(a) && is_stored_file(b);
}

Comparison diff_runs(const Path& a, const Path& b, const DiffOptions& options) {
    Comparison result;
    for (const Pair& pair : pairs_of(a, b, result)) {
        // A later checkpoint's loss history may show a difference before that of an earlier file.
        const std::optional<Difference> found = FilePair(pair, options, result).compare();
        if (found && (!result.first || found->step < result.first->step)) result.first = found;
    }
    // One file may have been read for several pairs.
    std::set<std::string> seen;
    std::erase_if(result.damaged, [&](const auto& name) { return !seen.insert(name).second; });
    return result;
}

}  // namespace

Comparison diff(const Path& a, const Path& b, const DiffOptions& options) {
    const StandardFloatMode mode;
    check_not_negative("--atol", options.atol.value_or(0));
    check_not_negative("--rtol", options.rtol.value_or(0));
    Comparison result =
        are_of_runs(a, b) ? diff_runs(a, b, options) : diff_any_files(a, b, options);
    if (result.tensors.empty()) {
        throw InputError(fmt::format("{} and {} have nothing to compare{}", a.string(), b.string(),
                                     !options.only.empty() ? " under --only " + join(options.only)
                                     : result.has_steps
                                         ? ""
                                         : ": no tensor of numbers has the same name in both"));
    }
    return result;
}

}  // namespace ganglion
