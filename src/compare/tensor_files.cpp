#include "compare/tensor_files.hpp"

#include <unistd.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/descriptor.hpp"
#include "data/binary.hpp"

namespace ganglion {
namespace {

/// How the numbers of a tensor lie in a run of bytes.
struct RawLayout {
    std::vector<Index> shape;
    NumberType type;
    Index parts = 1;  ///< 2 for complex numbers
    Index part = 0;

    Index element_bytes() const { return parts * type.bytes; }
    double total_bytes() const {
        auto total = static_cast<double>(element_bytes());
        for (const Index extent : shape) total *= static_cast<double>(extent);
        return total;
    }
};

/// Gives the bytes of a piece's elements, in row-major order.
using ReadBytes = std::function<Bytes(const Slab& piece)>;

TensorReader raw_reader(const RawLayout& layout, const ReadBytes& read_bytes) {
    const NumberType type = layout.type;
    const auto read = [=](const Slab& piece, TensorReader::Numbers numbers) {
        const Bytes bytes = read_bytes(piece);
        const auto decode = [&]<class Real>(Real* values) {
            for (Index i = 0, count = piece.size(); i < count; ++i) {
                const std::uint8_t* from = &bytes[(i * layout.parts + layout.part) * type.bytes];
                values[i] = type.floating() || type.bytes < 8 ? static_cast<Real>(type.decode(from))
                            : type.kind == 'u'
                                ? static_cast<Real>(type.bits(from))
                                : static_cast<Real>(static_cast<Index>(type.bits(from)));
            }
        };
        std::visit(decode, numbers);
    };
    return {layout.shape, type.floating(), type.bytes, read};
}

void add_raw(TensorFile& file, const std::string& path, RawLayout layout,
             const std::function<ReadBytes(const RawLayout&)>& open) {
    for (layout.part = 0; layout.part < layout.parts; ++layout.part) {
        // The fields have the names that h5py gives them.
        const char* field = layout.parts == 1 ? "" : layout.part == 0 ? ".r" : ".i";
        file.tensors[path + field] = [=] { return raw_reader(layout, open(layout)); };
    }
}

void read_at(int descriptor, const std::string& name, Index offset, std::span<std::uint8_t> to) {
    if (pread(descriptor, to.data(), to.size(), offset) != std::ssize(to))
        throw InputError(name + " is truncated");
}

Bytes take_exactly(Stream& stream, Index count) {
    Bytes bytes = stream.take(count);
    if (std::ssize(bytes) < count)
        stream.refuse("is truncated: the file is shorter than its header says");
    return bytes;
}

/// Reads a piece of a tensor in Fortran's order. It goes through the file from front to back, a
/// page at a time.
Bytes read_transposed(int descriptor, const std::string& name, const RawLayout& layout,
                      const Slab& piece) {
    const Index each = layout.element_bytes();
    const Index total = product(layout.shape);
    Bytes bytes(piece.size() * each);
    Bytes page(4096);
    Range held;
    for (Index number = 0, count = piece.size(); number < count; ++number) {
        Index stored = 0;
        Index wanted = 0;
        Index rest = number;
        Index stride = 1;
        for (std::size_t axis = 0; axis < piece.count.size(); ++axis) {
            stored += (piece.start[axis] + rest % piece.count[axis]) * stride;
            wanted = wanted * piece.count[axis] + rest % piece.count[axis];
            rest /= piece.count[axis];
            stride *= layout.shape[axis];
        }
        if (!held.contains(stored)) {
            held = {stored, std::min(total, stored + std::ssize(page) / each)};
            read_at(descriptor, name, stored * each, std::span(page).first(held.size() * each));
        }
        std::copy_n(&page[(stored - held.begin) * each], each, &bytes[wanted * each]);
    }
    return bytes;
}

/// A stream cannot be read in another order, so its values are copied to a temporary file.
ReadBytes transposing(Stream& stream, const RawLayout& layout) {
    const std::shared_ptr<std::FILE> copy(
        std::tmpfile(), [](std::FILE* file) { return file != nullptr ? std::fclose(file) : 0; });
    for (Index left = product(layout.shape) * layout.element_bytes(); left > 0;) {
        const Bytes bytes = take_exactly(stream, std::min<Index>(left, 1 << 22));
        if (!copy || std::fwrite(bytes.data(), bytes.size(), 1, copy.get()) != 1 ||
            std::fflush(copy.get()) != 0)
            throw RunError(fmt::format("{} needs a temporary copy, which failed: {}", stream.name(),
                                       system_error_text()));
        left -= std::ssize(bytes);
    }
    return [copy, layout, name = stream.name()](const Slab& piece) {
        return read_transposed(fileno(copy.get()), name, layout, piece);
    };
}

void add_npy(TensorFile& file, const std::string& path, const std::function<Stream()>& open) {
    Stream start = open();
    const NpyHeader header = read_npy_header(start);
    const bool is_complex = header.type.ends_with("c8") || header.type.ends_with("c16");
    const auto type = npy_number_type(!is_complex ? header.type
                                                  : header.type.substr(0, 1) +
                                                        (header.type.ends_with('8') ? "f4" : "f8"));
    if (!type) return file.left_out.push_back(path);
    const RawLayout whole{header.shape, *type, is_complex ? 2 : 1};
    if (whole.total_bytes() > static_cast<double>(start.most_bytes()))
        start.refuse("is truncated: the file is shorter than its header says");
    add_raw(file, path, whole, [open](const RawLayout& layout) -> ReadBytes {
        const auto stream = std::make_shared<Stream>(open());
        if (read_npy_header(*stream).column_major && layout.shape.size() > 1)
            return transposing(*stream, layout);
        return [stream, each = layout.element_bytes()](const Slab& piece) {
            return take_exactly(*stream, piece.size() * each);
        };
    });
}

std::optional<RawLayout> safetensors_layout(const std::string& name, std::vector<Index> shape) {
    static const std::map<std::string, std::pair<char, Index>> types{
        {"F64", {'f', 8}},     {"F32", {'f', 4}},     {"F16", {'f', 2}},  {"BF16", {'b', 2}},
        {"F8_E4M3", {'4', 1}}, {"F8_E5M2", {'5', 1}}, {"I64", {'i', 8}},  {"I32", {'i', 4}},
        {"I16", {'i', 2}},     {"I8", {'i', 1}},      {"U64", {'u', 8}},  {"U32", {'u', 4}},
        {"U16", {'u', 2}},     {"U8", {'u', 1}},      {"BOOL", {'u', 1}}, {"C64", {'f', 4}}};
    const auto found = types.find(name);
    if (found == types.end()) return {};
    return RawLayout{std::move(shape),
                     {found->second.first, found->second.second, false},
                     name == "C64" ? 2 : 1};
}

/// The format is the length of a header, the header as JSON, and then the values.
TensorFile open_safetensors(const Path& path, Index header_bytes) {
    constexpr Index header_limit = 100'000'000;  // the format's own
    const std::string name = path.string();
    const Index data_start = 8 + std::clamp<Index>(header_bytes, 0, header_limit);
    const Index data_bytes = static_cast<Index>(std::filesystem::file_size(path)) - data_start;
    if (data_start - 8 != header_bytes || data_bytes < 0)
        throw InputError(name + " is truncated or damaged: its header has an impossible length");
    const auto opened = std::make_shared<Descriptor>(path, O_RDONLY);
    Bytes text(header_bytes);
    read_at(opened->number(), name, 8, text);
    const nlohmann::json header = nlohmann::json::parse(text);
    TensorFile file;
    for (const auto& item : header.items()) {
        if (item.key() == "__metadata__") continue;
        const std::string tensor = "/" + item.key();
        const auto layout = safetensors_layout(item.value().at("dtype"), item.value().at("shape"));
        if (!layout) {
            file.left_out.push_back(tensor);
            continue;
        }
        const std::array<Index, 2> offsets = item.value().at("data_offsets");
        const Range place{offsets[0], offsets[1]};
        if (layout->shape.size() > 64 ||
            std::any_of(layout->shape.begin(), layout->shape.end(),
                        [](Index extent) { return extent < 0; }) ||
            place.begin < 0 || place.end < place.begin || place.end > data_bytes ||
            layout->total_bytes() != static_cast<double>(place.size()))
            throw InputError(fmt::format(
                "{}:{} is truncated or damaged: its bytes do not fit its shape", name, tensor));
        add_raw(file, tensor, *layout, [=](const RawLayout& own) -> ReadBytes {
            return [=, next = data_start + place.begin](const Slab& piece) mutable {
                Bytes bytes(piece.size() * own.element_bytes());
                read_at(opened->number(), name, std::exchange(next, next + std::ssize(bytes)),
                        bytes);
                return bytes;
            };
        });
    }
    return file;
}

TensorFile open_any_hdf5(const InputFile& input) {
    TensorFile file;
    for (const std::string& path : input.tensors()) {
        const std::vector<NumberField> fields = input.tensor(path).number_fields();
        if (fields.empty()) file.left_out.push_back(path);
        for (const NumberField& field : fields) {
            file.tensors[field.name.empty() ? path : path + "." + field.name] = [=] {
                const StoredTensor tensor = input.tensor(path);
                // Zeros that stand in for lost values would be equal in both files.
                if (product(tensor.shape()) > 0) tensor.require_stored({0, "row"});
                return reader_of(tensor, field);
            };
        }
    }
    return file;
}

}  // namespace

TensorReader reader_of(const StoredTensor& tensor, const NumberField& field) {
    return {tensor.shape(), field.floating, field.bytes,
            [=](const Slab& piece, TensorReader::Numbers numbers) {
                std::visit([&](auto* values) { tensor.read_field(piece, field.name, values); },
                           numbers);
            }};
}

TensorFile open_tensor_file(const Path& file) {
    if (is_hdf5(file)) return open_any_hdf5(InputFile(file));
    const Bytes start = Stream(file).take(9);
    TensorFile found;
    if (is_npy(start)) {
        add_npy(found, std::string(lone_array), [file] { return Stream(file); });
    } else if (is_zip(start)) {
        const NpzFile archive(file);
        for (const std::string& member : archive.members())
            add_npy(found, member.starts_with('/') ? member : "/" + member,
                    [=] { return archive.open(member); });
    } else if (start.size() == 9 && start[8] == '{') {
        try {
            found = open_safetensors(
                file, static_cast<Index>(NumberType{'u', 8, false}.bits(start.data())));
        } catch (const nlohmann::json::exception& error) {
            throw InputError(
                fmt::format("{} has a damaged header: {}", file.string(), error.what()));
        }
    } else {
        throw InputError(file.string() + " is not an HDF5, .npy, .npz or .safetensors file");
    }
    return found;
}

}  // namespace ganglion
