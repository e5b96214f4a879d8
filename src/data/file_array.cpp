#include "data/file_array.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/graph.hpp"

namespace ganglion {
namespace {

/// Where values lie, by rows, in a file that this process has open.
struct Place {
    int process = getpid();
    int file = -1;
    Index offset = 0;
    NumberType type{'f', 4, big_endian_machine};
    bool mapped = false;  ///< mmap is faster, but its pages count as the rank's memory
    /// The inode, size and time of change, which show that the file is the same and unchanged.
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
    /// Takes ownership of the place's file descriptor.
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
    KeptType kept_type() const override { return place_.type.kept_type(); }
    void read(Index row, Range columns, float* out) const override { copy(row, columns, out); }
    void read(Index row, Range columns, double* out) const override { copy(row, columns, out); }
    void read_list(Range places, float* out) const override { copy(0, places, out); }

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
    template <class Stored, class Value>
    static void convert(const std::uint8_t* bytes, Index count, Value* out) {
        for (Index i = 0; i < count; ++i) {
            Stored value{};
            std::memcpy(&value, bytes + i * sizeof(Stored), sizeof(Stored));
            out[i] = static_cast<Value>(value);
        }
    }

    template <class Value>
    void copy(Index row, Range columns, Value* out) const {
        const NumberType type = place_.type;
        const Index count = columns.size();
        const std::uint8_t* const bytes = fetch(start_of(row, columns), count * type.bytes);
        if (kept_type() == KeptType::byte) return convert<std::uint8_t>(bytes, count, out);
        if (type.kind == 'f' && type.bytes == 4) return convert<float>(bytes, count, out);
        if (type.kind == 'f' && type.bytes == 8) return convert<double>(bytes, count, out);
        for (Index i = 0; i < count; ++i)
            out[i] = static_cast<Value>(type.decode(bytes + i * type.bytes));
    }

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

template <class Stored>
void write_as(std::span<const double> values, std::FILE* out) {
    const std::vector<Stored> stored(values.begin(), values.end());
    std::fwrite(stored.data(), sizeof(Stored), stored.size(), out);
}

/// Copies an array that is in this process's own memory to memory that others can map.
SharedArray lendable(const SharedArray& array) {
    if (!array || dynamic_cast<const FileArray*>(array.get()) != nullptr) return array;
    const auto produce = [&](const ValueSink& sink) {
        std::vector<double> values(array->width());
        for (Index row = 0; row < array->rows(); ++row) {
            array->read(row, {0, array->width()}, values.data());
            sink(values);
        }
    };
    const SharedArray copy = spill(array->name(), array->shape(), array->about(),
                                   array->kept_type(), SpillTo::shared_memory, produce);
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

/// Collective. Gives every rank the first rank's array. Returns false on a rank that cannot open
/// that rank's file, as when it runs in another container.
bool lend(const Communicator& node, SharedArray& array) {
    const auto* own = dynamic_cast<const FileArray*>(array.get());
    std::string name = array ? array->name() : "";
    std::vector<Index> shape = array ? array->shape() : std::vector<Index>();
    Array::About about = array ? array->about() : Array::About();
    std::vector<Place> places(own != nullptr ? 1 : 0, own != nullptr ? own->place() : Place());
    node.broadcast(name, 0);
    node.broadcast(about.note, 0);
    broadcast_values(node, shape);
    broadcast_values(node, about.class_codes);
    broadcast_values(node, places);
    for (auto* list : {&about.columns, &about.classes, &about.ids}) broadcast_lines(node, *list);
    about.decimal_commas = node.max(about.decimal_commas ? 1 : 0) == 1;
    about.categories.resize(node.max(std::ssize(about.categories)));
    for (Categories& each : about.categories) {
        each.column = node.max(each.column);
        broadcast_lines(node, each.values);
    }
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

SharedArray open_in_place(const std::string& name, const std::vector<Index>& shape,
                          const Array::About& about, const Path& file, Index offset,
                          NumberType type) {
    const Place place{
        .file = open(file.c_str(), O_RDONLY | O_CLOEXEC), .offset = offset, .type = type};
    return place.file < 0 ? nullptr : std::make_shared<FileArray>(name, shape, about, place);
}

SharedArray spill(const std::string& name, const std::vector<Index>& shape,
                  const Array::About& about, KeptType kept_type, SpillTo where,
                  const std::function<void(const ValueSink&)>& produce) {
    const bool in_memory = where == SpillTo::shared_memory;
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "ganglion-XXXXXX";
    Place place{
        .file =
            in_memory ? memfd_create("ganglion", MFD_CLOEXEC) : mkostemp(path.data(), O_CLOEXEC),
        .type = {kept_type == KeptType::byte ? 'u' : 'f', bytes_of(kept_type), big_endian_machine},
        .mapped = in_memory};
    if (place.file < 0) return nullptr;
    if (!in_memory) unlink(path.c_str());
    const std::unique_ptr<std::FILE, decltype(&std::fclose)> out(fdopen(place.file, "w"),
                                                                 std::fclose);
    if (!out || posix_fallocate(place.file, 0, product(shape) * place.type.bytes) != 0)
        return nullptr;
    produce([&](std::span<const double> values) {
        if (kept_type == KeptType::byte) write_as<std::uint8_t>(values, out.get());
        if (kept_type == KeptType::float32) write_as<float>(values, out.get());
        if (kept_type == KeptType::float64) write_as<double>(values, out.get());
    });
    if (std::fflush(out.get()) != 0 || std::ferror(out.get()) != 0) return nullptr;
    place.file = dup(place.file);
    return std::make_shared<FileArray>(name, shape, about, place);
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
