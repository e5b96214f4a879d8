#include <array>
#include <climits>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "hdf5/filters.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {

using hdf5::Handle;

namespace {

Handle attribute_of(hid_t dataset, const char* name) {
    return Handle(H5Aexists(dataset, name) > 0 ? H5Aopen(dataset, name, H5P_DEFAULT) : -1);
}

}  // namespace

Path StoredTensor::file() const {
    std::array<char, PATH_MAX> name{};
    H5Fget_name(*dataset_, name.data(), name.size());
    return name.data();
}

char StoredTensor::stored_kind() const {
    const Handle type(H5Dget_type(*dataset_));
    if (H5Tget_class(type) == H5T_FLOAT) return 'f';
    return H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i';
}

Index StoredTensor::stored_bytes() const {
    return static_cast<Index>(H5Tget_size(Handle(H5Dget_type(*dataset_))));
}

std::map<double, std::string> StoredTensor::enum_names() const {
    const Handle type(H5Dget_type(*dataset_));
    std::map<double, std::string> names;
    if (H5Tget_class(type) != H5T_ENUM || H5Tget_size(type) > sizeof(double)) return names;
    const Handle base(H5Tget_super(type));
    for (int member = 0; member < H5Tget_nmembers(type); ++member) {
        double value = 0;  // it first holds the member's integer, which is converted in place
        H5Tget_member_value(type, member, &value);
        H5Tconvert(base, H5T_NATIVE_DOUBLE, 1, &value, nullptr, H5P_DEFAULT);
        char* const name = H5Tget_member_name(type, member);
        if (name != nullptr) names[value] = name;
        H5free_memory(name);
    }
    return names;
}

double StoredTensor::fill_value() const {
    double value = 0;
    H5Pget_fill_value(Handle(H5Dget_create_plist(*dataset_)), H5T_NATIVE_DOUBLE, &value);
    return value;
}

NumberList StoredTensor::number_attribute(const char* name) const {
    const Handle found = attribute_of(*dataset_, name);
    if (found < 0) return {};
    const hssize_t count = H5Sget_simple_extent_npoints(Handle(H5Aget_space(found)));
    NumberList list{std::vector<double>(std::max<hssize_t>(count, 0)),
                    H5Tget_class(Handle(H5Aget_type(found))) == H5T_FLOAT};
    if (count > 0 && H5Aread(found, H5T_NATIVE_DOUBLE, list.values.data()) < 0)
        throw InputError(fmt::format("{}: its attribute {} must hold numbers", name_, name));
    return list;
}

std::vector<std::string> StoredTensor::text_attribute(const char* name) const {
    const Handle found = attribute_of(*dataset_, name);
    if (found < 0) return {};
    const Handle type(H5Aget_type(found));
    return hdf5::read_strings(type, Handle(H5Aget_space(found)),
                              [&](void* buffer) { return H5Aread(found, type, buffer); });
}

void StoredTensor::read(const Slab& slab, Element as, void* values) const {
    const StandardFloatMode mode;  // HDF5 may load a filter's library here
    if (slab.size() == 0) return;
    if (element_ == Element::other || (element_ == Element::text) != (as == Element::text)) {
        throw InputError(
            fmt::format("{} does not hold {}", name_, as == Element::text ? "text" : "numbers"));
    }
    if (as == Element::text) {
        const Handle type(H5Dget_type(*dataset_));
        return check_read(H5Dread(*dataset_, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    }
    const Handle memory = hdf5::space_of(slab.count);
    const Handle part = hdf5::selection(*dataset_, slab);
    check_read(H5Dread(*dataset_, hdf5::memory_type(as), memory, part, H5P_DEFAULT, values));
}

void StoredTensor::check_read(int status) const {
    if (status >= 0) return;
    const std::string cause = hdf5::last_error();
    if (const auto filter = hdf5::missing_filter(*dataset_)) {
        throw InputError(fmt::format(
            "{} needs the HDF5 filter {}, which is not installed. Name a folder with its plugin in "
            "HDF5_PLUGIN_PATH, or save the data with gzip or lzf compression",
            name_, *filter));
    }
    throw InputError(fmt::format("{} cannot be read: {}", name_, cause));
}

std::vector<NumberField> StoredTensor::number_fields() const {
    std::vector<NumberField> fields;
    const auto add = [&](const char* name, hid_t type) {
        const H5T_class_t kind = H5Tget_class(type);
        if (kind == H5T_FLOAT || kind == H5T_INTEGER || kind == H5T_ENUM)
            fields.push_back({name, kind == H5T_FLOAT, static_cast<Index>(H5Tget_size(type))});
    };
    const Handle type(H5Dget_type(*dataset_));
    add("", type);
    for (int member = 0; H5Tget_class(type) == H5T_COMPOUND && member < H5Tget_nmembers(type);
         ++member) {
        char* const name = H5Tget_member_name(type, member);
        if (name != nullptr) add(name, Handle(H5Tget_member_type(type, member)));
        H5free_memory(name);
    }
    return fields;
}

template <class Real>
void StoredTensor::read_field(const Slab& slab, const std::string& field, Real* values) const {
    const hid_t number = std::is_same_v<Real, float>    ? H5T_NATIVE_FLOAT
                         : std::is_same_v<Real, double> ? H5T_NATIVE_DOUBLE
                                                        : H5T_NATIVE_LDOUBLE;
    const Handle record(H5Tcreate(H5T_COMPOUND, sizeof(Real)));
    if (!field.empty()) H5Tinsert(record, field.c_str(), 0, number);
    check_read(H5Dread(*dataset_, field.empty() ? number : hid_t{record},
                       hdf5::space_of(slab.count), hdf5::selection(*dataset_, slab), H5P_DEFAULT,
                       values));
}

template void StoredTensor::read_field(const Slab&, const std::string&, float*) const;
template void StoredTensor::read_field(const Slab&, const std::string&, double*) const;
template void StoredTensor::read_field(const Slab&, const std::string&, long double*) const;

std::optional<RawValues> StoredTensor::raw() const {
    const Handle type(H5Dget_type(*dataset_));
    const std::array native{H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE, H5T_NATIVE_UINT8,
                            H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64,
                            H5T_NATIVE_INT8,   H5T_NATIVE_INT16,  H5T_NATIVE_INT32,
                            H5T_NATIVE_INT64};
    const haddr_t offset = H5Dget_offset(*dataset_);
    const Handle creation(H5Dget_create_plist(*dataset_));
    if (std::none_of(native.begin(), native.end(),
                     [&](hid_t each) { return H5Tequal(type, each) > 0; }) ||
        offset == HADDR_UNDEF || H5Pget_layout(creation) != H5D_CONTIGUOUS ||
        H5Pget_external_count(creation) != 0)
        return {};
    return RawValues{file(), static_cast<Index>(offset)};
}

std::vector<Slab> StoredTensor::slabs_along(std::size_t axis) const {
    constexpr Index usual_values = 1 << 19;
    constexpr Index most_values = 1 << 24;
    const Handle creation(H5Dget_create_plist(*dataset_));
    const Index width = product(shape_) / shape_[axis];
    if (axis == 0 && width > most_values) return pieces_of(shape_, {0, rows()});
    Index step = divide_up(usual_values, width);
    if (std::array<hsize_t, H5S_MAX_RANK> chunk{};
        H5Pget_layout(creation) == H5D_CHUNKED &&
        H5Pget_chunk(creation, chunk.size(), chunk.data()) >= 0) {
        step = std::min(round_up(step, static_cast<Index>(chunk[axis])),
                        divide_up(most_values, width));
    }
    std::vector<Slab> slabs;
    for (Index first = 0; first < shape_[axis]; first += step) {
        Slab& slab = slabs.emplace_back(rows_of(shape_, {0, rows()}));
        slab.start[axis] = first;
        slab.count[axis] = std::min(step, shape_[axis] - first);
    }
    return slabs;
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

}  // namespace ganglion
