#include "data/file_array.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

constexpr bool big_machine = std::endian::native == std::endian::big;

/// Where values lie, by rows, in a file that this process has open.
struct Place {
    int process = getpid();
    int file = -1;
    Index offset = 0;
    NumberType type{'f', 4, big_machine};
    bool mapped = false;  ///< it is faster, but the pages then count as the rank's memory
    /// These tell that the file is the same one, and unchanged.
    std::array<Index, 4> stamp{};
};

std::array<Index, 4> stamp_of(int file) {
    struct stat status {};
    fstat(file, &status);
    return {static_cast<Index>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
            status.st_mtim.tv_nsec};
}

class FileArray final : public Array {
public:
    /// It takes over the place's file.
    FileArray(std::string name, std::vector<Index> shape, About about, Place place)
        : Array(std::move(name), std::move(shape), std::move(about)), place_(place) {
        place_.process = getpid();
        place_.stamp = stamp_of(place_.file);
        void* const pages =
            place_.mapped ? mmap(nullptr, place_.stamp[1], PROT_READ, MAP_SHARED, place_.file, 0)
                          : nullptr;
        if (pages != MAP_FAILED)
            pages_ = static_cast<std::uint8_t*>(pages);  // NOLINT(performance-no-int-to-ptr)
    }
    ~FileArray() override {
        if (pages_ != nullptr) munmap(pages_, place_.stamp[1]);
        close(place_.file);
    }

    const Place& place() const { return place_; }
    bool has_bytes() const override { return place_.type.kind == 'u' && place_.type.bytes == 1; }

    void read(Index row, Range columns, float* out) const override {
        const std::uint8_t* const bytes =
            fetch(start_of(row, columns), columns.size() * place_.type.bytes);
        if (has_bytes()) {
            std::copy_n(bytes, columns.size(), out);
        } else if (place_.type.kind == 'f' && place_.type.bytes == 4) {
            std::memcpy(out, bytes, columns.size() * sizeof(float));
        } else {
            for (Index i = 0; i < columns.size(); ++i)
                out[i] = place_.type.decode(bytes + i * place_.type.bytes);
        }
    }

    void prefetch(Index row, Range columns) const override {
        if (pages_ != nullptr)
            prefetch_run(pages_ + start_of(row, columns), columns.size() * place_.type.bytes);
    }

    void read_ahead(Index row) const override {
        if (pages_ == nullptr)
            posix_fadvise(place_.file, start_of(row, {}), width() * place_.type.bytes,
                          POSIX_FADV_WILLNEED);
    }

private:
    Index start_of(Index row, Range columns) const {
        return place_.offset + (row * width() + columns.begin) * place_.type.bytes;
    }

    const std::uint8_t* fetch(Index start, Index count) const {
        if (pages_ != nullptr) return pages_ + start;
        // Checking at every read would cost as much as the read.
        if (++reads_ % 32 == 0 && stamp_of(place_.file) != place_.stamp)
            throw RunError(name() + " has changed while it was in use");
        buffer_.resize(count + 1);
        for (Index done = 0; done < count;) {
            const ssize_t got = pread(place_.file, &buffer_[done], count - done, start + done);
            if (got < 0 && errno == EINTR) continue;
            if (got <= 0)
                throw RunError(fmt::format("{} cannot be read: {}", name(),
                                           got < 0 ? system_error_text() : "it ends early"));
            done += got;
        }
        return buffer_.data();
    }

    Place place_;
    std::uint8_t* pages_ = nullptr;
    mutable Bytes buffer_;
    mutable Index reads_ = 0;
};

using Sink = std::function<void(std::span<const float>)>;

/// Writes what `produce` gives into a file with no name. Null if it has no room for them.
SharedArray spill(const std::string& name, const std::vector<Index>& shape,
                  const Array::About& about, bool bytes, bool in_memory,
                  const std::function<void(const Sink&)>& produce) {
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "ganglion-XXXXXX";
    const Place place{.file = in_memory ? memfd_create("ganglion", MFD_CLOEXEC)
                                        : mkostemp(path.data(), O_CLOEXEC),
                      .type = {bytes ? 'u' : 'f', bytes ? 1 : 4, big_machine},
                      .mapped = in_memory};
    if (place.file < 0) return nullptr;
    if (!in_memory) unlink(path.c_str());
    const std::unique_ptr<std::FILE, decltype(&std::fclose)> out(fdopen(place.file, "w"),
                                                                 std::fclose);
    if (!out || posix_fallocate(place.file, 0, product(shape) * place.type.bytes) != 0)
        return nullptr;
    produce([&](std::span<const float> values) {
        const Bytes small(values.begin(), bytes ? values.end() : values.begin());
        std::fwrite(bytes ? static_cast<const void*>(small.data()) : values.data(),
                    place.type.bytes, values.size(), out.get());
    });
    if (std::fflush(out.get()) != 0 || std::ferror(out.get()) != 0) return nullptr;
    Place kept = place;
    kept.file = dup(place.file);
    return std::make_shared<FileArray>(name, shape, about, kept);
}

/// Of an array that is held, in memory that other processes can map.
SharedArray lendable(const SharedArray& array) {
    if (!array || dynamic_cast<const FileArray*>(array.get()) != nullptr) return array;
    const SharedArray copy = spill(array->name(), array->shape(), array->about(),
                                   array->has_bytes(), true, [&](const Sink& sink) {
                                       std::vector<float> values(array->width());
                                       for (Index row = 0; row < array->rows(); ++row) {
                                           array->read(row, {0, array->width()}, values.data());
                                           sink(values);
                                       }
                                   });
    return copy ? copy : array;
}

template <class Values>
void broadcast_values(const Communicator& node, Values& values) {
    std::string bytes(reinterpret_cast<const char*>(values.data()),
                      values.size() * sizeof(values[0]));
    node.broadcast(bytes, 0);
    values.resize(bytes.size() / sizeof(values[0]));
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data()));
}

void broadcast_lines(const Communicator& node, std::vector<std::string>& lines) {
    std::string text = as_lines(lines);
    node.broadcast(text, 0);
    lines = lines_of(text);
}

/// Collective. False on a rank that cannot open the first rank's file, as from another container.
bool lend(const Communicator& node, SharedArray& array) {
    const auto* own = dynamic_cast<const FileArray*>(array.get());
    std::string name = array ? array->name() : "";
    std::vector<Index> shape = array ? array->shape() : std::vector<Index>();
    Array::About about = array ? array->about() : Array::About();
    std::vector<Place> places(own != nullptr ? 1 : 0, own != nullptr ? own->place() : Place());
    node.broadcast(name, 0);
    node.broadcast(about.note, 0);
    broadcast_values(node, shape);
    broadcast_values(node, places);
    for (auto* list : {&about.columns, &about.classes, &about.ids}) broadcast_lines(node, *list);
    if (node.rank() == 0 || shape.empty()) return true;
    if (places.empty()) return false;
    Place place = places[0];
    place.file = open(fmt::format("/proc/{}/fd/{}", place.process, place.file).c_str(),
                      O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (place.file < 0) return false;
    const auto lent = std::make_shared<FileArray>(name, shape, about, place);
    array = lent;
    return lent->place().stamp == places[0].stamp;
}

}  // namespace

SharedArray read_hdf5(const StoredTensor& tensor, const std::vector<std::string>& classes) {
    const bool bytes = tensor.element() == Element::uint8;
    const std::vector<Index>& shape = tensor.shape();
    if (!tensor.is_written())
        throw InputError(tensor.name() + " was made, but its values were never written");
    if (!shape.empty() && shape[0] <= size_limit && product(shape) * (bytes ? 1 : 4) > held_bytes) {
        const auto produce = [&](const Sink& sink) {
            std::vector<float> values;
            Index done = 0;
            for (const Slab& piece : tensor.pieces_by_chunk()) {
                values.resize(piece.size());
                tensor.read(piece, Element::float32, values.data());
                require_finite(tensor.name(), values, std::exchange(done, done + piece.size()),
                               product(shape) / shape[0]);
                sink(values);
            }
        };
        const std::optional<RawValues> raw = tensor.raw();
        if (const int file = raw ? open(raw->file.c_str(), O_RDONLY | O_CLOEXEC) : -1;
            raw && file >= 0) {
            const Place place{
                .file = file, .offset = raw->offset, .type = {raw->kind, raw->bytes, big_machine}};
            auto array = std::make_shared<FileArray>(
                tensor.name(), shape,
                Array::About{.classes = classes,
                             .note = tensor.name() + " is read as it is needed"},
                place);
            if (raw->kind == 'f') produce([](std::span<const float> /*checked*/) {});
            return array;
        }
        const Array::About about{
            .classes = classes,
            .note = tensor.name() +
                    " is unpacked into a temporary file, and read from there as it is needed"};
        if (SharedArray array = spill(tensor.name(), shape, about, bytes, false, produce))
            return array;
    }
    checked_size(tensor.name(), shape, bytes ? 1 : 4);
    return bytes && classes.empty()
               ? hold(tensor.name(), shape, tensor.read_all<std::uint8_t>())
               : hold(tensor.name(), shape, tensor.read_all<float>(), {.classes = classes});
}

Arrays load_once(const Communicator& node, const std::function<Arrays()>& load) {
    Arrays arrays;
    node.on_first_rank([&] {
        arrays = load();
        for (SharedArray* array : {&arrays.inputs, &arrays.targets}) *array = lendable(*array);
    });
    const bool inputs_lent = lend(node, arrays.inputs);
    const bool targets_lent = lend(node, arrays.targets);
    node.agree([&] {
        if (!inputs_lent || !targets_lent) arrays = load();
    });
    return arrays;
}

}  // namespace ganglion
