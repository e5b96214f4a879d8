// Prints what two cores can do at most: floating-point operations a second in fused multiply-adds,
// and bytes a second of weights that are read, and of weights that are read and written back.

#include <omp.h>

#include <cstdio>

#include "backend/host_memory.hpp"
#include "backend/openmp/kernels.hpp"
#include "base/clock.hpp"

namespace {

using namespace ganglion;

constexpr int cores = 2;

/// The fastest of several runs, each on all cores at once.
template <class Work>
double best_seconds(Work work) {
    double best = 1e9;
    for (int run = 0; run < 15; ++run) {
        const double start = now();
#pragma omp parallel num_threads(cores)
        work(omp_get_thread_num());
        best = std::min(best, now() - start);
    }
    return best;
}

/// The widest register tile on operands that never leave L1.
double operations_a_second(const Kernels& kernels) {
    constexpr Index terms = 4096;
    constexpr Index calls = 2000;
    const Tiles& tiles = kernels.tiles(kernels.vectors, 0);
    const Index rows = tiles.tallest;
    const double seconds = best_seconds([&](int) {
        const Buffer values = allocate_host(1024);
        const std::vector<Index> offsets(terms);
        const Tile tile{.a = values.get(),
                        .a_row = 1,
                        .a_offsets = offsets.data(),
                        .b = values.get(),
                        .terms = terms,
                        .leaf = terms,
                        .out = values.get(),
                        .prefetch = reinterpret_cast<const char*>(values.get())};
        for (Index call = 0; call < calls; ++call) tiles.with_rows[rows](tile);
    });
    return static_cast<double>(2 * calls * cores * terms * rows * kernels.vectors * kernels.lanes) /
           seconds;
}

/// body(values) is given 4 KiB at a time of 512 MiB.
template <class Body>
double bytes_a_second(Body body) {
    constexpr Index each = Index{1} << 26;
    const Buffer values = allocate_host(cores * each);
    std::fill_n(values.get(), cores * each, 1.0F);
    return cores * each * sizeof(float) / best_seconds([&](int core) {
               for (Index at = 0; at < each; at += 1024) body(values.get() + core * each + at);
           });
}

}  // namespace

/// The argument is a SIMD target; by default the best.
int main(int argc, char** argv) {
    Kernels kernels = available_kernels()[0];
    for (const Kernels& other : available_kernels()) {
        if (argc > 1 && std::string_view(argv[1]) == other.name) kernels = other;
    }
    const double reading = bytes_a_second([&](float* values) {
        std::array<float, 1024> sums;
        kernels.add(values, values, sums.data(), 1024);
    });
    const double updating = bytes_a_second(
        [&](float* values) { kernels.activate(Activation::relu, values, values, 1024); });
    std::printf("%s %g %g %g\n", kernels.name, operations_a_second(kernels), reading, updating);
}
