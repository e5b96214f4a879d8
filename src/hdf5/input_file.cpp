#include "hdf5/input_file.hpp"

#include <unistd.h>

#include <climits>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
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

/// Of either fixed or variable length, as h5py writes both. read(type, buffer) fills the buffer.
template <class Read>
std::optional<std::string> read_text(hid_t type, Read read) {
    if (H5Tget_class(type) != H5T_STRING) return {};
    std::string text(H5Tget_size(type), '\0');
    if (H5Tis_variable_str(type) > 0) {
        char* held = nullptr;
        if (read(type, &held) < 0) return {};
        text = held == nullptr ? "" : held;
        H5free_memory(held);
    } else if (read(type, text.data()) < 0) {
        return {};
    }
    return text.substr(0, text.find('\0'));
}

}  // namespace

void StoredTensor::read(const Slab& slab, Element as, void* values) const {
    if (slab.size() == 0) return;
    if (element_ == Element::other || (element_ == Element::text) != (as == Element::text)) {
        throw InputError(
            fmt::format("{} does not hold {}", name_, as == Element::text ? "text" : "numbers"));
    }
    const auto check = [&](herr_t status) {
        if (status < 0)
            throw InputError(fmt::format("{} cannot be read: {}", name_, hdf5::last_error()));
    };
    if (as == Element::text) {
        const Handle type(H5Dget_type(*dataset_));
        return check(H5Dread(*dataset_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    }
    const Handle memory = hdf5::space_of(slab.count);
    const Handle part = hdf5::selection(*dataset_, slab);
    check(H5Dread(*dataset_, hdf5::memory_type(as), memory, part, H5P_DEFAULT, values));
}

bool StoredTensor::is_written() const {
    const Handle creation(H5Dget_create_plist(*dataset_));
    return product(shape_) == 0 || H5Pget_layout(creation) == H5D_VIRTUAL ||
           H5Dget_storage_size(*dataset_) > 0;
}

std::optional<RawValues> StoredTensor::raw() const {
    const haddr_t offset = H5Dget_offset(*dataset_);
    const Handle type(H5Dget_type(*dataset_));
    const auto is_among = [&](std::initializer_list<hid_t> types) {
        return std::any_of(types.begin(), types.end(),
                           [&](hid_t each) { return H5Tequal(type, each) > 0; });
    };
    const char kind =
        is_among({H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE}) ? 'f'
        : is_among({H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64})
            ? 'u'
        : is_among({H5T_NATIVE_INT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32, H5T_NATIVE_INT64}) ? 'i'
                                                                                            : ' ';
    // A link may lead to another file.
    std::string file(PATH_MAX, '\0');
    const Handle creation(H5Dget_create_plist(*dataset_));
    if (kind == ' ' || offset == HADDR_UNDEF || H5Pget_layout(creation) != H5D_CONTIGUOUS ||
        H5Pget_external_count(creation) != 0 ||
        H5Fget_name(*dataset_, file.data(), file.size()) < 0)
        return {};
    return RawValues{file.c_str(), static_cast<Index>(offset), kind,
                     static_cast<Index>(H5Tget_size(type))};
}

std::vector<Slab> StoredTensor::pieces_by_chunk() const {
    constexpr Index usual_values = 1 << 20;
    constexpr Index most_values = 1 << 24;
    const Handle creation(H5Dget_create_plist(*dataset_));
    std::array<hsize_t, H5S_MAX_RANK> chunk{};
    const Index width = product(shape_) / rows();
    if (H5Pget_layout(creation) != H5D_CHUNKED ||
        H5Pget_chunk(creation, chunk.size(), chunk.data()) < 0 || width > most_values)
        return pieces_of(shape_, {0, rows()});
    const Index step =
        std::min(round_up(divide_up(usual_values, width), static_cast<Index>(chunk[0])),
                 most_values / width);
    std::vector<Slab> pieces;
    for (Index first = 0; first < rows(); first += step)
        pieces.push_back(rows_of(shape_, {first, std::min(first + step, rows())}));
    return pieces;
}

Digest StoredTensor::compute_digest(const std::vector<Slab>& slabs) const {
    const Element as = element_ == Element::uint8 ? Element::int64 : element_;
    std::vector<double> room;
    Digest sum = 0;
    for (const Slab& slab : slabs) {
        room.resize(
            std::max<std::size_t>(room.size(), divide_up(slab.size() * element_bytes(as), 8)));
        read(slab, as, room.data());
        sum += slab_digest(as, shape_, slab, room.data());
    }
    return sum;
}

bool is_hdf5(const Path& path) {
    if (access(path.c_str(), R_OK) != 0)
        throw InputError(fmt::format("{} cannot be read: {}", path.string(), system_error_text()));
    if (std::filesystem::is_directory(path))
        throw InputError(fmt::format("{} is a folder, not a file", path.string()));
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    return H5Fis_hdf5(path.c_str()) > 0;
}

InputFile::InputFile(Path path) : path_(std::move(path)) {
    if (!is_hdf5(path_)) throw InputError(fmt::format("{} is not an HDF5 file", path_.string()));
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
    std::vector<std::string> links;
    const auto note = [](hid_t /*group*/, const char* name, const H5L_info_t* link, void* list) {
        if (link->type == H5L_TYPE_HARD)
            static_cast<std::vector<std::string>*>(list)->push_back(std::string("/") + name);
        return herr_t{0};
    };
    if (H5Lvisit(*file_, H5_INDEX_NAME, H5_ITER_INC, note, &links) < 0) fail("");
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
    tensor.dataset_ = std::make_shared<Handle>(H5Dopen2(*file_, object.c_str(), H5P_DEFAULT));
    if (*tensor.dataset_ < 0) fail(object);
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
    const auto read = [&](hid_t type, void* buffer) {
        if (H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))) != 1) return -1;
        return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer);
    };
    if (const auto value = read_text(Handle(H5Dget_type(dataset)), read)) return *value;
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
    return read_text(Handle(H5Aget_type(found)),
                     [&](hid_t type, void* buffer) { return H5Aread(found, type, buffer); });
}

}  // namespace ganglion
