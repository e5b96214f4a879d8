// Gives any bytes to the readers of data. Anything but an InputError is a fault.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "data/binary.hpp"
#include "data/classes.hpp"
#include "data/image_decode.hpp"
#include "data/image_header.hpp"
#include "data/table_form.hpp"

namespace {

using namespace ganglion;

void check(const SharedArray& array, ReadMode mode = {}) {
    if (!array) return;
    std::vector<float> row(array->width());
    array->read(array->rows() - 1, {0, array->width()}, row.data());
    if (!is_usable(row.back(), mode)) std::abort();
}

void read_image(const Bytes& file, Index channels) {
    const Shape shape = read_image_header("input", file).upright(channels);
    // A large image would only be slow.
    if (shape.pixels() < 1 << 16 && decode_image("input", file, channels).shape != shape)
        std::abort();
}

void read(const Path& file, std::size_t way) {
    const Bytes start = Stream(file).take(format_probe_bytes);
    foreign_binary_format({reinterpret_cast<const char*>(start.data()), start.size()});
    Stream stream(file);
    if (is_jpeg(chars_of(start)) || is_png(chars_of(start)))
        return read_image(stream.take(1 << 20), way % 2 == 0 ? 1 : 3);
    if (is_idx(start)) return check(read_idx(stream));
    if (is_llmc(start)) return check(read_llmc(stream));
    if (is_npy(start)) return check(read_npy(stream));
    if (is_zip(start)) return check(read_npz(file, NpzFile(file).members()[0]));
    const ModelInterface model{2, 2};
    Expectation expected{.model = model, .precise_inputs = way % 5 == 0};
    if (way % 4 == 1) expected.options = {.label = {"kind"}, .id = "ring", .ignore = {"2"}};
    if (way % 4 == 2)
        expected = {{}, DataRole::prediction, {{"a", "b"}, {"kind"}, {"auk", "owl"}}, model};
    if (way % 4 == 3) expected.options.categorical = {"a"};
    if (way % 8 == 2) expected.names.categories = {{1, {"north", "south"}}};
    if (way % 7 < 3) expected.options.missing = Missing::mean;
    const Arrays arrays = read_table(stream, expected, static_cast<TableUse>(way % 3), 3);
    check(arrays.inputs, expected.input_mode());
    if (arrays.targets)
        check(number_classes(arrays.targets, model, expected), expected.target_mode());
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count) {
    static const int file = memfd_create("input", 0);
    if (ftruncate(file, 0) != 0 || pwrite(file, bytes, count, 0) != static_cast<ssize_t>(count))
        std::abort();
    try {
        read("/proc/self/fd/" + std::to_string(file), count);
    } catch (const InputError&) {
    }
    return 0;
}
