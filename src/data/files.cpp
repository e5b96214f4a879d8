// Finds the reader for a data file, by what the file starts with.

#include "data/files.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/file_array.hpp"
#include "data/table_form.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

/// Where ":/" parts a file from an array in it, if it does.
std::size_t member_mark(const Path& source) {
    std::error_code ignored;
    return std::filesystem::exists(source, ignored) ? std::string::npos
                                                    : source.string().rfind(":/");
}

/// -1 if there is no such file.
Index file_bytes(const Path& source) {
    std::error_code ignored;
    return static_cast<Index>(
        std::filesystem::file_size(source.string().substr(0, member_mark(source)), ignored));
}

/// A file, or one of the arrays in it: "file.h5:/dataset".
class DataSource {
public:
    explicit DataSource(const Path& source) : file_(source) {
        const std::size_t mark = member_mark(source);
        if (mark != std::string::npos) {
            file_ = source.string().substr(0, mark);
            member_ = source.string().substr(mark + 1);
        }
        hdf5_ = is_hdf5(file_);
        if (!hdf5_) start_ = Stream(file_).take(8);
        if (!member_.empty() && !has_members())
            throw InputError(file_.string() +
                             " is neither an HDF5 file nor an .npz file, and so has no " + member_);
    }

    /// With `use` both, there are targets if the file has any.
    Arrays read(TableUse use, const Expectation& expected, Index samples = 0) const {
        if (!has_members()) {
            Stream stream(file_);
            if (!is_idx(start_) && !is_npy(start_))
                return read_table(stream, expected, use, samples);
            const SharedArray array = is_idx(start_) ? read_idx(stream) : read_npy(stream);
            return {array, use == TableUse::targets ? array : nullptr};
        }
        if (use == TableUse::targets)
            return {nullptr, read_member(member_.empty() ? "/y" : member_)};
        const bool with_targets = use == TableUse::both && member_.empty() && has("/y");
        return {read_member(member_.empty() ? "/x" : member_),
                with_targets ? read_member("/y") : nullptr};
    }

private:
    bool has_members() const { return hdf5_ || is_zip(start_); }

    std::vector<std::string> members() const {
        if (hdf5_) return InputFile(file_).tensors();
        std::vector<std::string> names = npz_members(file_);
        for (std::string& name : names) name.insert(0, "/");
        return names;
    }

    bool has(const std::string& member) const {
        if (hdf5_) return InputFile(file_).has(member);
        const std::vector<std::string> names = members();
        return std::find(names.begin(), names.end(), member) != names.end();
    }

    SharedArray read_member(const std::string& member) const {
        if (!has(member)) {
            throw InputError(fmt::format("{} has no {}; it holds {}. Name one as {}:/NAME",
                                         file_.string(), member, abridged(members()),
                                         file_.filename().string()));
        }
        if (!hdf5_) return read_npz(file_, member.substr(1));
        const InputFile file(file_);
        return read_hdf5(file.tensor(member),
                         lines_of(file.text_attribute(member, "classes").value_or("")));
    }

    Path file_;
    std::string member_;
    bool hdf5_ = false;
    Bytes start_;
};

}  // namespace

Dataset load_files(const DataFiles& files, const Expectation& expected) {
    const auto load = [&] {
        Arrays arrays =
            DataSource(files.x).read(files.y.empty() ? TableUse::both : TableUse::inputs, expected);
        if (!files.y.empty())
            arrays.targets = DataSource(files.y)
                                 .read(TableUse::targets, expected, arrays.inputs->rows())
                                 .targets;
        return arrays;
    };
    // A file this small is seldom more than `held_bytes` once it is unpacked.
    constexpr Index small_file = held_bytes / 8;
    const bool shared = expected.node != nullptr && expected.node->size() > 1 &&
                        expected.node->max(file_bytes(files.x)) > small_file;
    Arrays arrays;
    if (shared) {
        arrays = load_once(*expected.node, load);
    } else if (expected.node != nullptr) {
        expected.node->agree([&] { arrays = load(); });
    } else {
        arrays = load();
    }
    const std::vector<std::string>& known = expected.names.classes;
    if (arrays.targets && !known.empty() && !arrays.targets->about().classes.empty() &&
        arrays.targets->about().classes != known) {
        throw InputError(fmt::format("{} numbers the classes {}, but the training data {}",
                                     arrays.targets->name(),
                                     abridged(arrays.targets->about().classes), abridged(known)));
    }
    return {arrays.inputs, arrays.targets};
}

Dataset load_dataset(const Path& inputs, const Path& targets) {
    return load_files({inputs, targets}, {});
}

Dataset load_table(const DataFiles& files, const DataOptions& options) {
    return load_files(files, {options});
}

}  // namespace ganglion
