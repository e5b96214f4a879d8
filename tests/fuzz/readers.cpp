// Gives any bytes to the readers of data. Anything but an InputError is a fault.

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include <ganglion/error.hpp>

#include "data/binary.hpp"
#include "data/table_form.hpp"

namespace {

using namespace ganglion;

void check(const SharedArray& array) {
    if (!array) return;
    std::vector<float> row(array->width());
    array->read(array->rows() - 1, {0, array->width()}, row.data());
    if (!std::isfinite(row.back())) std::abort();
}

void read(const Path& file, std::size_t way) {
    const Bytes start = Stream(file).take(8);
    Stream stream(file);
    if (is_idx(start)) return check(read_idx(stream));
    if (is_npy(start)) return check(read_npy(stream));
    if (is_zip(start)) return check(read_npz(file, npz_members(file)[0]));
    Expectation expected;
    if (way % 4 == 1) expected.options = {.label = {"kind"}, .id = "ring", .ignore = {"2"}};
    if (way % 4 == 2) expected = {{}, false, {{"a", "b"}, {"kind"}, {"auk", "owl"}}, true, 2};
    const Arrays arrays = read_table(stream, expected, static_cast<TableUse>(way % 3), 3);
    check(arrays.inputs);
    check(arrays.targets);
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
