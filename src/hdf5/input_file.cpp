#include "hdf5/input_file.hpp"

#include <unistd.h>

#include <fstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "hdf5/filters.hpp"
#include "hdf5/hdf5.hpp"

namespace ganglion {
namespace {

using hdf5::Handle;

Element element_in(hid_t type) {
    const H5T_class_t kind = H5Tget_class(type);
    const std::size_t size = H5Tget_size(type);
    if (kind == H5T_STRING) return H5Tis_variable_str(type) > 0 ? Element::other : Element::text;
    if (kind == H5T_FLOAT) return size == 4 ? Element::float32 : Element::float64;
    if (kind != H5T_INTEGER && kind != H5T_ENUM) return Element::other;
    const bool byte = kind == H5T_INTEGER && size == 1 && H5Tget_sign(type) == H5T_SGN_NONE;
    return byte ? Element::uint8 : Element::int64;
}

std::vector<Index> extents_of(hid_t space) {
    if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
    std::vector<hsize_t> extents(std::max(H5Sget_simple_extent_ndims(space), 0));
    H5Sget_simple_extent_dims(space, extents.data(), nullptr);
    return {extents.begin(), extents.end()};
}

/// For a message: where a soft or external link leads. It is empty for any other object.
std::string link_target(hid_t file, const std::string& object) {
    H5L_info_t link{};
    if (H5Lget_info(file, object.c_str(), &link, H5P_DEFAULT) < 0 || link.type == H5L_TYPE_HARD)
        return "";
    std::string value(link.u.val_size + 1, '\0');
    H5Lget_val(file, object.c_str(), value.data(), link.u.val_size, H5P_DEFAULT);
    const char* other_file = "";
    const char* path = value.c_str();
    if (link.type == H5L_TYPE_EXTERNAL)
        H5Lunpack_elink_val(value.data(), link.u.val_size, nullptr, &other_file, &path);
    return fmt::format("{}{}{}", other_file, link.type == H5L_TYPE_EXTERNAL ? ":" : "", path);
}

[[noreturn]] void refuse_format(const Path& path) {
    std::string start(format_probe_bytes, '\0');
    start.resize(std::ifstream(path).read(start.data(), std::ssize(start)).gcount());
    const auto format = foreign_binary_format(start);
    throw InputError(fmt::format("{} is not an HDF5 file{}", path.string(),
                                 format ? fmt::format(", but {}", format->name) : ""));
}

}  // namespace

bool is_hdf5(const Path& path) {
    if (access(path.c_str(), R_OK) != 0)
        throw InputError(fmt::format("{} cannot be read: {}", path.string(), system_error_text()));
    if (std::filesystem::is_directory(path))
        throw InputError(fmt::format("{} is a folder, not a file", path.string()));
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    return H5Fis_hdf5(path.c_str()) > 0;
}

InputFile::InputFile(Path path) : path_(std::move(path)) {
    if (!is_hdf5(path_)) refuse_format(path_);
    hdf5::register_lzf();
    const Handle access = hdf5::file_access();
    file_ = std::make_shared<Handle>(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access));
    if (*file_ < 0) fail("");
}

void InputFile::fail(const std::string& object) const {
    throw InputError(fmt::format("{}{}{} cannot be read: {}", path_.string(),
                                 object.empty() ? "" : ":", object, hdf5::last_error()));
}

Index InputFile::bytes() const {
    haddr_t end = 0;
    if (H5Fget_eoa(*file_, &end) < 0) fail("");
    return static_cast<Index>(end);
}

bool InputFile::has(const std::string& object) const {
    // H5Lexists fails, rather than saying no, when a group on the way is missing.
    for (std::size_t end = 0; end != std::string::npos;) {
        end = object.find('/', end + 1);
        if (H5Lexists(*file_, object.substr(0, end).c_str(), H5P_DEFAULT) <= 0) return false;
    }
    return true;
}

std::vector<std::string> InputFile::tensors() const {
    struct Found {
        bool has_linked_file;
        std::vector<std::string> links;
    } found{text_attribute("/", linked_file_name).has_value(), {}};
    const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* state) {
        auto& [has_linked_file, list] = *static_cast<Found*>(state);
        if (link->type == H5L_TYPE_HARD || (link->type == H5L_TYPE_EXTERNAL && has_linked_file))
            list.push_back(std::string("/") + name);
        return herr_t{0};
    };
    if (H5Lvisit(*file_, H5_INDEX_NAME, H5_ITER_INC, note, &found) < 0) fail("");
    std::vector<std::string>& links = found.links;
    std::erase_if(links, [&](const std::string& link) {
        const Handle object(H5Oopen(*file_, link.c_str(), H5P_DEFAULT));
        if (object < 0) fail(link);
        return H5Iget_type(object) != H5I_DATASET;
    });
    std::sort(links.begin(), links.end());
    return links;
}

StoredTensor InputFile::tensor(const std::string& object) const {
    if (!has(object)) throw InputError(fmt::format("{} has no {}", path_.string(), object));
    StoredTensor tensor;
    tensor.name_ = path_.string() + ":" + object;
    tensor.dataset_ = std::make_shared<Handle>(H5Oopen(*file_, object.c_str(), H5P_DEFAULT));
    if (*tensor.dataset_ < 0) {
        const std::string cause = hdf5::last_error();
        const std::string target = link_target(*file_, object);
        throw InputError(fmt::format("{}{} cannot be read: {}", tensor.name_,
                                     target.empty() ? "" : ", a link to " + target + ",", cause));
    }
    if (H5Iget_type(*tensor.dataset_) != H5I_DATASET)
        throw InputError(tensor.name_ + " is a group, such as a sparse matrix, and not an array");
    const Handle type(H5Dget_type(*tensor.dataset_));
    tensor.element_ = element_in(type);
    tensor.shape_ = extents_of(Handle(H5Dget_space(*tensor.dataset_)));
    double size = 1;
    for (const Index extent : tensor.shape_) size *= std::max(std::abs(double(extent)), 1.0);
    if (size > 0x1p56) throw InputError(tensor.name_ + " claims an impossible size");
    if (tensor.element_ == Element::text && !tensor.shape_.empty())
        tensor.element_ = Element::other;
    if (tensor.element_ == Element::text) tensor.shape_ = {static_cast<Index>(H5Tget_size(type))};
    tensor.digest_ = digest_attribute(object, "digest");
    return tensor;
}

std::string InputFile::text(const std::string& object) const {
    const StoredTensor stored = tensor(object);
    const hid_t dataset = *stored.dataset_;
    const Handle type(H5Dget_type(dataset));
    const Handle space(H5Dget_space(dataset));
    const std::vector<std::string> strings =
        H5Sget_simple_extent_npoints(space) != 1
            ? std::vector<std::string>()
            : hdf5::read_strings(type, space, [&](void* buffer) {
                  return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer);
              });
    if (!strings.empty()) return strings[0];
    throw InputError(stored.name() + " does not hold text");
}

Digest InputFile::digest_residue(const std::string& object, Index parts, Index part) const {
    const StoredTensor stored = tensor(object);
    const Digest expected = part == 0 ? stored.digest().value_or(1) : 0;
    if (stored.element() == Element::text || stored.element() == Element::other)
        return part == 0 ? digest_of<char>(text(object)) - expected : 0;
    const Range rows = even_part(stored.rows(), parts, part);
    return stored.compute_digest(pieces_of(stored.shape(), rows)) - expected;
}

Handle InputFile::attribute(const std::string& object, const char* name) const {
    if (!has(object)) return Handle();
    const htri_t exists = H5Aexists_by_name(*file_, object.c_str(), name, H5P_DEFAULT);
    if (exists < 0) fail(object);
    if (exists == 0) return Handle();
    Handle found(H5Aopen_by_name(*file_, object.c_str(), name, H5P_DEFAULT, H5P_DEFAULT));
    if (found < 0) fail(object);
    return H5Sget_simple_extent_npoints(Handle(H5Aget_space(found))) == 1 ? std::move(found)
                                                                          : Handle();
}

std::optional<Index> InputFile::integer_attribute(const std::string& object,
                                                  const char* name) const {
    const Handle found = attribute(object, name);
    Index value = 0;
    if (found < 0 || H5Aread(found, H5T_NATIVE_INT64, &value) < 0) return {};
    return value;
}

std::optional<Digest> InputFile::digest_attribute(const std::string& object,
                                                  const char* name) const {
    const Handle found = attribute(object, name);
    Digest value = 0;
    if (found < 0 || H5Aread(found, H5T_NATIVE_UINT64, &value) < 0) return {};
    return value;
}

std::optional<std::string> InputFile::text_attribute(const std::string& object,
                                                     const char* name) const {
    const Handle found = attribute(object, name);
    if (found < 0) return {};
    const Handle type(H5Aget_type(found));
    const std::vector<std::string> strings =
        hdf5::read_strings(type, Handle(H5Aget_space(found)),
                           [&](void* buffer) { return H5Aread(found, type, buffer); });
    return strings.empty() ? std::nullopt : std::optional(strings[0]);
}

}  // namespace ganglion
