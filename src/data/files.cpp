// Finds the reader for a data file, by what the file starts with.

#include "data/files.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "data/agree.hpp"
#include "data/categories.hpp"
#include "data/classes.hpp"
#include "data/example_file.hpp"
#include "data/file_array.hpp"
#include "data/hdf5_array.hpp"
#include "data/image_array.hpp"
#include "data/image_files.hpp"
#include "data/images.hpp"
#include "data/named.hpp"
#include "data/table_form.hpp"
#include "data/tokens.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

/// The size of a source's file, or -1 if there is no such file.
Index file_bytes(const Path& source) {
    std::error_code ignored;
    return static_cast<Index>(std::filesystem::file_size(file_and_member(source).first, ignored));
}

/// A file, or one of the arrays in it: "file.h5:/dataset".
class DataSource {
public:
    explicit DataSource(const Path& source) {
        std::tie(file_, member_) = file_and_member(source);
        hdf5_ = is_hdf5(file_);
        if (!hdf5_) start_ = Stream(file_).take(format_probe_bytes);
        const bool known = is_one_array() || is_zip(start_);
        if (const auto format = known ? std::nullopt : foreign_binary_format(chars_of(start_)))
            throw InputError(file_.string() + " " + format->refusal());
        if (!member_.empty() && !has_members())
            throw InputError(file_.string() +
                             " is neither an HDF5 file nor an .npz file, and so has no " + member_);
    }

    /// When both are asked for and the file has no targets, those are null. `samples` is the number
    /// of samples in the inputs, where only the targets are read.
    Arrays read(TableUse use, const Expectation& expected, Index samples = 0) const {
        try {
            return has_members() ? read_members(use, expected, samples)
                                 : read_whole(use, expected, samples);
        } catch (const std::bad_alloc&) {
            throw InputError(fmt::format(
                "not enough memory to read {}. Allow more, as with ulimit -v, or store the data as "
                "contiguous HDF5, which is streamed",
                file_.string()));
        }
    }

    /// As a NamedReader, from /x/NAME or /y/NAME.
    SharedArray read_by_name(const std::string& name, TableUse use, const Expectation& expected,
                             Index samples) const {
        if (!has_members())
            throw InputError(file_.string() +
                             " must be an HDF5 or .npz file with x/NAME and y/NAME, since the "
                             "model has named inputs or outputs");
        const bool targets = use == TableUse::targets;
        const std::string member = (!member_.empty() ? member_
                                    : targets        ? "/y"
                                                     : "/x") +
                                   (name.empty() ? "" : "/" + name);
        if (!targets)
            return read_member(member, expected.input_mode(),
                               {.width = expected.model.value().input.size()}, expected);
        return has(member) ? read_member(member, expected.target_mode(), {samples}, expected)
                           : nullptr;
    }

private:
    bool is_one_array() const { return is_idx(start_) || is_npy(start_) || is_llmc(start_); }
    bool has_members() const { return hdf5_ || is_zip(start_); }

    Arrays read_whole(TableUse use, const Expectation& expected, Index samples) const {
        Stream stream(file_);
        const bool is_sequence = expected.model && expected.model->positions > 0;
        // The tokens 0 and 8 start a file as IDX does, but IDX then has at least one axis.
        if (is_sequence && (!is_one_array() || (is_idx(start_) && start_[3] == 0)))
            refuse_bare_tokens(file_, start_);
        if (!is_one_array()) {
            if (expected.options.text) return {read_text(stream, expected), nullptr};
            if (is_sequence && file_.extension() == ".txt")
                stream.refuse(
                    R"(is plain text; set data.text = "chars" or "bytes", or make tokens of it with ganglion-tokenize)");
            return read_table(stream, expected, use, samples);
        }
        const bool targets = use == TableUse::targets;
        const ReadMode mode = targets ? expected.target_mode() : expected.input_mode();
        const SharedArray array = is_idx(start_)   ? read_idx(stream, mode)
                                  : is_npy(start_) ? read_npy(stream, mode)
                                                   : read_llmc(stream, mode);
        return targets ? Arrays{nullptr, array} : Arrays{array, nullptr};
    }

    Arrays read_members(TableUse use, const Expectation& expected, Index samples) const {
        const bool with_targets =
            use == TableUse::targets || (use == TableUse::both && member_.empty() && has("/y"));
        Arrays arrays;
        if (use != TableUse::targets) {
            const ShapeHint hint = expected.model ? ShapeHint{.width = expected.model->input.size()}
                                                  : ShapeHint{with_targets ? target_count() : 0};
            arrays.inputs = read_member(member_.empty() ? "/x" : member_, expected.input_mode(),
                                        hint, expected);
            samples = arrays.inputs->rows();
        }
        if (with_targets)
            arrays.targets = read_member(member_.empty() ? "/y" : member_, expected.target_mode(),
                                         {samples}, expected);
        return arrays;
    }

    std::vector<std::string> members() const {
        if (hdf5_) return InputFile(file_).tensors();
        std::vector<std::string> names = NpzFile(file_).members();
        for (std::string& name : names) name.insert(0, "/");
        return names;
    }

    bool has(const std::string& member) const {
        if (hdf5_) return InputFile(file_).has(member);
        const std::vector<std::string> names = members();
        return std::find(names.begin(), names.end(), member) != names.end();
    }

    SharedArray read_member(const std::string& member, ReadMode mode, ShapeHint hint,
                            const Expectation& expected) const {
        if (!has(member)) {
            throw InputError(fmt::format("{} has no {}; it holds {}. Name one as {}:/NAME",
                                         file_.string(), member, abridged(members()),
                                         file_.filename().string()));
        }
        if (!hdf5_) return read_npz(file_, member.substr(1), mode);
        return read_hdf5(InputFile(file_).tensor(member), mode, hint, expected);
    }

    /// The length of /y, if that is a vector in an HDF5 file; otherwise 0.
    Index target_count() const {
        if (!hdf5_) return 0;
        const std::vector<Index> shape = InputFile(file_).tensor("/y").shape();
        return std::count(shape.begin(), shape.end(), product(shape)) > 0 ? product(shape) : 0;
    }

    Path file_;
    std::string member_;
    bool hdf5_ = false;
    Bytes start_;
};

/// Named inputs, and the targets of named outputs, come only from arrays.
bool is_read_as_images(const DataFiles& files, const Expectation& expected) {
    const bool is_unscored = expected.role == DataRole::prediction && files.y.empty();
    const auto& model = expected.model;
    if (model && (!model->inputs.empty() || (!model->outputs.empty() && !is_unscored)))
        return false;
    const bool found = holds_images(files.x);
    return expected.node != nullptr ? expected.node->max(found ? 1 : 0) == 1 : found;
}

Dataset load_images(const DataFiles& files, const Expectation& expected) {
    const bool with_classes = files.y.empty() && !(expected.model && expected.model->has_names());
    Arrays arrays = read_images(files.x, expected, with_classes);
    agree_on(expected.node, [&] {
        if (files.y.empty()) return;
        arrays.targets =
            DataSource(files.y).read(TableUse::targets, expected, arrays.inputs->rows()).targets;
    });
    return arranged(arrays, expected);
}

}  // namespace

Dataset load_files(const DataFiles& files, const Expectation& expected) {
    if (is_read_as_images(files, expected)) return load_images(files, expected);
    std::optional<Dataset> whole;
    agree_on(expected.node, [&] {
        if (expected.model && expected.model->has_names()) {
            whole = read_named(expected, [&](const std::string& name, TableUse use,
                                             const Expectation& one, Index samples) {
                return DataSource(use == TableUse::targets && !files.y.empty() ? files.y : files.x)
                    .read_by_name(name, use, one, samples);
            });
        } else if (holds_examples(files.x)) {
            whole = read_examples(files, expected);
        }
    });
    if (whole) return *whole;

    const auto load = [&] {
        Arrays arrays =
            DataSource(files.x).read(files.y.empty() ? TableUse::both : TableUse::inputs, expected);
        if (!files.y.empty())
            arrays.targets = DataSource(files.y)
                                 .read(TableUse::targets, expected, arrays.inputs->rows())
                                 .targets;
        return arrays;
    };
    // Each rank reads a small file for itself. It seldom unpacks to more than `held_bytes`.
    constexpr Index small_file = held_bytes / 8;
    const bool shared = expected.node != nullptr && expected.node->size() > 1 &&
                        !expected.options.text &&
                        expected.node->max(file_bytes(files.x)) > small_file;
    Arrays arrays;
    if (shared) {
        arrays = load_once(*expected.node, load);
    } else {
        agree_on(expected.node, [&] { arrays = load(); });
    }
    return arranged(arrays, expected);
}

Dataset arranged(Arrays arrays, const Expectation& expected) {
    if (expected.model && expected.model->positions > 0) {
        if (arrays.inputs->shape().size() == 1 && !arrays.targets)
            arrays = windows_of(arrays.inputs, expected);
        if (arrays.targets && expected.model->output_positions == 0)
            arrays.targets = number_classes(arrays.targets, *expected.model, expected);
        return {arrays.inputs, arrays.targets};
    }
    arrays.inputs = spread_categories(arrays.inputs, expected);
    if (expected.model) {
        arrays.inputs = resized_images(arrays.inputs, expected.options, expected.model->input);
        arrays = orient_images(arrays, *expected.model);
        if (arrays.targets)
            arrays.targets = number_classes(arrays.targets, *expected.model, expected);
    }
    return {arrays.inputs, arrays.targets};
}

Dataset load_dataset(const Path& inputs, const Path& targets) {
    return load_files({inputs, targets}, {});
}

Dataset load_table(const DataFiles& files, const DataOptions& options) {
    return load_files(files, {.options = options,
                              .names = {.classes = options.classes},
                              .precise_inputs = options.standardize,
                              .names_source = "data.classes"});
}

}  // namespace ganglion
