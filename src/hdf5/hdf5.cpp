#include "hdf5/hdf5.hpp"

namespace ganglion::hdf5 {
namespace {

std::vector<hsize_t> sizes(const std::vector<Index>& values) {
    return {values.begin(), values.end()};
}

}  // namespace

std::string last_error() {
    std::string text = "HDF5 gave no cause";
    const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* out) {
        std::string& kept = *static_cast<std::string*>(out);
        // Below a missing filter come only the failures of the search for a plugin.
        if (error->desc != nullptr && !kept.starts_with("required filter")) kept = error->desc;
        return herr_t{0};
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep, &text);
    // A failed system call comes with a dump of its arguments.
    const std::string marker = "error message = '";
    const std::size_t start = text.find(marker);
    if (start == std::string::npos) return text;
    text.erase(0, start + marker.size());
    return text.substr(0, text.find('\''));
}

Handle file_access() {
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    Handle access(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_file_locking(access, false, true);
    return access;
}

Handle text_type(std::size_t length) {
    Handle type(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, std::max<std::size_t>(length, 1));
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

hid_t memory_type(Element element) {
    if (element == Element::float32) return H5T_NATIVE_FLOAT;
    if (element == Element::uint8) return H5T_NATIVE_UINT8;
    return element == Element::int64 ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
}

hid_t file_type(Element element) {
    if (element == Element::float32) return H5T_IEEE_F32LE;
    return element == Element::int64 ? H5T_STD_I64LE : H5T_IEEE_F64LE;
}

Handle space_of(const std::vector<Index>& shape) {
    if (shape.empty()) return Handle(H5Screate(H5S_SCALAR));
    return Handle(H5Screate_simple(static_cast<int>(shape.size()), sizes(shape).data(), nullptr));
}

Handle selection(hid_t dataset, const Slab& slab) {
    Handle space(H5Dget_space(dataset));
    if (!slab.start.empty()) {
        H5Sselect_hyperslab(space, H5S_SELECT_SET, sizes(slab.start).data(), nullptr,
                            sizes(slab.count).data(), nullptr);
    }
    return space;
}

std::vector<std::string> read_strings(hid_t type, hid_t space,
                                      const std::function<herr_t(void*)>& read) {
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    if (H5Tget_class(type) != H5T_STRING || count <= 0) return {};
    std::vector<std::string> strings;
    if (H5Tis_variable_str(type) > 0) {
        std::vector<char*> pointers(count);
        if (read(pointers.data()) < 0) return {};
        for (char* const pointer : pointers) {
            strings.emplace_back(pointer == nullptr ? "" : pointer);
            H5free_memory(pointer);
        }
        return strings;
    }
    const std::size_t length = H5Tget_size(type);
    std::string all(length * count, '\0');
    if (read(all.data()) < 0) return {};
    for (std::size_t at = 0; at < all.size(); at += length) {
        const std::string_view padded = std::string_view(all).substr(at, length);
        strings.emplace_back(padded.substr(0, padded.find('\0')));
    }
    return strings;
}

}  // namespace ganglion::hdf5
