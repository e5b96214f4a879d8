// Checks that a dataset's values exist. Where they do not, HDF5 returns zeros or the dataset's fill
// value and reports no error.

#include <climits>
#include <cstdlib>
#include <sstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "hdf5/hdf5.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

using hdf5::Handle;
using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

/// A virtual dataset may be its own source, so the depth of sources is limited.
constexpr int most_virtual_depth = 16;

/// The string that get(buffer, size) writes.
template <class Get>
std::string fetched_name(Get get) {
    std::string name(PATH_MAX, '\0');
    get(name.data(), name.size() - 1);
    return name.substr(0, name.find('\0'));
}

/// The smallest slab that holds a selection.
Slab bounds_of(hid_t space) {
    Coordinates first{};
    Coordinates last{};
    H5Sget_select_bounds(space, first.data(), last.data());
    Slab bounds;
    for (int axis = 0; axis < H5Sget_simple_extent_ndims(space); ++axis) {
        bounds.start.push_back(static_cast<Index>(first[axis]));
        bounds.count.push_back(static_cast<Index>(last[axis] - first[axis] + 1));
    }
    return bounds;
}

/// Cuts a selection that repeats without end down to the blocks that start inside `shape`. Returns
/// the number of those blocks, or 0 if the selection already had an end.
Index clip_unlimited(hid_t space, const std::vector<Index>& shape) {
    if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0)
        return 0;
    Coordinates start{};
    Coordinates stride{};
    Coordinates count{};
    Coordinates block{};
    H5Sget_regular_hyperslab(space, start.data(), stride.data(), count.data(), block.data());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (count[axis] != H5S_UNLIMITED && block[axis] != H5S_UNLIMITED) continue;
        const Index left = std::max<Index>(shape[axis] - static_cast<Index>(start[axis]), 0);
        if (block[axis] == H5S_UNLIMITED) block[axis] = left;
        if (count[axis] == H5S_UNLIMITED) count[axis] = divide_up(left, stride[axis]);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), stride.data(), count.data(),
                            block.data());
        start.fill(0);
        std::copy(shape.begin(), shape.end(), block.begin());
        count.swap(block);
        H5Sselect_hyperslab(space, H5S_SELECT_AND, start.data(), nullptr, count.data(), nullptr);
        return static_cast<Index>(block[axis]);
    }
    return 0;
}

/// In the name of a virtual dataset's source, %b is the number of a block and %% is a percent sign.
std::string source_name(std::string_view pattern, Index block) {
    std::string name;
    for (std::size_t i = 0; i < pattern.size(); ++i) {
        const bool escape = pattern[i] == '%' && i + 1 < pattern.size();
        if (escape) ++i;
        name += escape && pattern[i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
    }
    return name;
}

/// A folder from one of HDF5's prefix variables, in which ${ORIGIN} is the folder of `owner`.
Path prefix_folder(const std::string& prefix, const Path& owner) {
    constexpr std::string_view origin = "${ORIGIN}";
    if (!prefix.starts_with(origin)) return prefix;
    return std::filesystem::absolute(owner).parent_path().string() + prefix.substr(origin.size());
}

/// Searches where HDF5 does for a source of a virtual dataset in the file `owner`.
Path find_virtual_source(const Path& name, const Path& owner) {
    if (name == ".") return owner;
    std::error_code ignored;
    const Path relative = name.is_absolute() ? name.filename() : name;
    std::vector<Path> places(name.is_absolute() ? 1 : 0, name);
    const char* const variable = std::getenv("HDF5_VDS_PREFIX");
    std::istringstream prefixes(variable != nullptr ? variable : "");
    for (std::string prefix; std::getline(prefixes, prefix, ':');)
        places.push_back(prefix_folder(prefix, owner) / relative);
    places.insert(places.end(), {owner.parent_path() / relative, relative,
                                 canonical(owner, ignored).parent_path() / relative});
    for (const Path& place : places) {
        if (exists(place, ignored)) return place;
    }
    return owner.parent_path() / name;
}

}  // namespace

/// Checks one slab of a dataset, by the rules of the dataset's layout.
class StorageCheck {
public:
    StorageCheck(const StoredTensor& tensor, Slab part, SampleAxis samples, int depth)
        : tensor_(tensor),
          dataset_(*tensor.dataset_),
          creation_(H5Dget_create_plist(dataset_)),
          part_(std::move(part)),
          samples_(std::move(samples)),
          depth_(depth) {}

    void run() const {
        if (part_.count.empty() || part_.size() == 0) return;
        const H5D_layout_t layout = H5Pget_layout(creation_);
        if (layout == H5D_VIRTUAL) return check_virtual();
        if (H5Pget_external_count(creation_) > 0) return check_external();
        if (H5Dget_storage_size(dataset_) == 0)
            refuse("was made, but its values were never written; write the file again");
        if (layout == H5D_CHUNKED) check_chunks();
    }

private:
    [[noreturn]] void refuse(const std::string& cause) const {
        throw InputError(tensor_.name() + " " + cause);
    }

    std::string samples_in(const Slab& slab) const {
        const Index first = slab.start[samples_.axis];
        const Index last =
            std::min(first + slab.count[samples_.axis], tensor_.shape()[samples_.axis]) - 1;
        return first == last ? fmt::format("{} {}", samples_.noun, first)
                             : fmt::format("{}s {} to {}", samples_.noun, first, last);
    }

    void check_chunks() const {
        const std::size_t axes = part_.start.size();
        Coordinates size{};
        H5Pget_chunk(creation_, size.size(), size.data());
        Coordinates first{};
        for (std::size_t axis = 0; axis < axes; ++axis)
            first[axis] = part_.start[axis] / size[axis] * size[axis];
        const auto advance = [&](Coordinates& at) {
            for (std::size_t axis = axes; axis-- > 0; at[axis] = first[axis]) {
                at[axis] += size[axis];
                if (static_cast<Index>(at[axis]) < part_.start[axis] + part_.count[axis])
                    return true;
            }
            return false;
        };
        Coordinates at = first;
        do {
            hsize_t bytes = 0;
            if (H5Dget_chunk_storage_size(dataset_, at.data(), &bytes) >= 0 && bytes > 0) continue;
            refuse(fmt::format(
                "has a chunk that was never written, the first in {}; write it, or shorten the "
                "dataset",
                samples_in(
                    {{at.begin(), at.begin() + axes}, {size.begin(), size.begin() + axes}})));
        } while (advance(at));
    }

    void check_external() const {
        const Handle access(H5Dget_access_plist(dataset_));
        const Path folder = fetched_name(
            [&](char* to, std::size_t size) { H5Pget_efile_prefix(access, to, size); });
        hsize_t left = product(tensor_.shape()) * tensor_.stored_bytes();
        for (int i = 0; left > 0 && i < H5Pget_external_count(creation_); ++i) {
            off_t offset = 0;
            hsize_t bytes = 0;
            const Path file = folder / fetched_name([&](char* to, std::size_t size) {
                                  H5Pget_external(creation_, i, size, to, &offset, &bytes);
                              });
            bytes = std::min(bytes, left);
            left -= bytes;
            std::error_code error;
            const std::uintmax_t held = std::filesystem::file_size(file, error);
            if (error) {
                refuse(fmt::format(
                    "keeps its values in {}, which cannot be read: {}. If it is in another folder, "
                    "name that in HDF5_EXTFILE_PREFIX",
                    file.string(), error.message()));
            }
            if (held < offset + bytes) {
                refuse(fmt::format(
                    "keeps its values in {}, which is too short: it has {} bytes and needs {}. "
                    "Copy or write it again",
                    file.string(), held, offset + bytes));
            }
        }
    }

    void check_virtual() const {
        if (depth_ > most_virtual_depth) refuse("is a virtual dataset that is its own source");
        const Handle uncovered = hdf5::selection(dataset_, part_);
        std::size_t mappings = 0;
        H5Pget_virtual_count(creation_, &mappings);
        for (std::size_t mapping = 0; mapping < mappings; ++mapping) {
            Handle target(H5Pget_virtual_vspace(creation_, mapping));
            if (H5Sget_select_type(target) == H5S_SEL_ALL)
                target = hdf5::selection(dataset_, rows_of(tensor_.shape(), {0, tensor_.rows()}));
            const Index blocks = clip_unlimited(target, tensor_.shape());
            const hssize_t before = H5Sget_select_npoints(uncovered);
            if (before <= 0 || H5Sget_select_npoints(target) <= 0) continue;
            H5Smodify_select(uncovered, H5S_SELECT_NOTB, target);
            if (H5Sget_select_npoints(uncovered) < before) check_mapping(mapping, target, blocks);
        }
        if (H5Sget_select_npoints(uncovered) > 0) {
            refuse(fmt::format(
                "is a virtual dataset with no source for values in {}; give them one, or shorten "
                "the dataset",
                samples_in(bounds_of(uncovered))));
        }
    }

    void check_mapping(std::size_t mapping, hid_t target, Index blocks) const {
        const std::string file = fetched_name([&](char* to, std::size_t size) {
            H5Pget_virtual_filename(creation_, mapping, to, size);
        });
        const std::string object = fetched_name([&](char* to, std::size_t size) {
            H5Pget_virtual_dsetname(creation_, mapping, to, size);
        });
        const bool numbered = source_name(file + object, 0) != source_name(file + object, 1);
        const Index sources = numbered ? blocks : 1;
        try {
            for (Index block = 0; block < sources; ++block) {
                const InputFile source(
                    find_virtual_source(source_name(file, block), tensor_.file()));
                check_source(source.tensor(source_name(object, block)), mapping,
                             H5Sget_select_npoints(target) / sources);
            }
        } catch (const InputError& error) {
            if (depth_ > 0) throw;
            refuse(fmt::format("is a virtual dataset whose source for {} must be restored: {}",
                               samples_in(bounds_of(target)), error.what()));
        }
    }

    void check_source(const StoredTensor& source, std::size_t mapping, Index values) const {
        const std::vector<Index>& shape = source.shape();
        const Handle selected(H5Pget_virtual_srcspace(creation_, mapping));
        Slab part = rows_of(shape, {0, source.rows()});
        bool enough = product(shape) >= values;
        if (enough && H5Sget_select_type(selected) != H5S_SEL_ALL) {
            enough = H5Sget_simple_extent_ndims(selected) == std::ssize(shape);
            if (enough) clip_unlimited(selected, shape);
            enough = enough && H5Sget_select_npoints(selected) >= values;
            if (enough) part = bounds_of(selected);
            for (std::size_t axis = 0; enough && axis < shape.size(); ++axis)
                enough = part.start[axis] + part.count[axis] <= shape[axis];
        }
        if (!enough) throw InputError(source.name() + " is too short");
        StorageCheck(source, part, {0, "row"}, depth_ + 1).run();
    }

    const StoredTensor& tensor_;
    hid_t dataset_;
    Handle creation_;
    Slab part_;
    SampleAxis samples_;
    int depth_;
};

void StoredTensor::require_stored(const SampleAxis& samples) const {
    StorageCheck(*this, rows_of(shape_, {0, rows()}), samples, 0).run();
}

}  // namespace ganglion
