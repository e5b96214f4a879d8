#include "backend/openmp/limits.hpp"

#include <omp.h>

#include "backend/host_memory.hpp"
#include "backend/openmp/kernels.hpp"
#include "base/clock.hpp"

namespace ganglion {
namespace {

class LimitTrials {
public:
    LimitTrials(const Kernels& kernels, int threads, const std::function<void()>& together)
        : kernels_(kernels), threads_(threads), together_(together) {}

    /// The widest register tile, on operands that never leave L1.
    double multiply_adds_a_second() const {
        constexpr Index terms = 2048;
        constexpr Index calls = 1000;
        const Tiles& tiles = kernels_.tiles(kernels_.vectors, 0);
        const Index sums = tiles.tallest * kernels_.vectors * kernels_.lanes;
        return best_rate(calls * terms * sums, [&](int /*thread*/) {
            const Buffer values = allocate_host(1024);
            const std::vector<Index> offsets(terms);
            const Tile tile{.a = values.get(),
                            .a_row = 1,
                            .a_offsets = offsets.data(),
                            .b = values.get(),
                            .terms = terms,
                            .leaf = terms,
                            .out = values.get()};
            for (Index call = 0; call < calls; ++call) tiles.with_rows[tiles.tallest](tile);
        });
    }

    /// body(values) is given one piece at a time of an array that no cache holds.
    template <class Body>
    double bytes_a_second(Body body) const {
        const Index each = round_up(std::max<Index>((1 << 27) / threads_, 1 << 23), piece);
        const Buffer values = allocate_host(threads_ * each);
#pragma omp parallel num_threads(threads_)
        std::fill_n(values.get() + omp_get_thread_num() * each, each, 1.0F);
        return best_rate(each * Index{sizeof(float)}, [&](int thread) {
            for (Index at = 0; at < each; at += piece) body(values.get() + thread * each + at);
        });
    }

    static constexpr Index piece = 1024;

private:
    /// The highest rate of several trials, in each of which every thread does `amount`.
    template <class Work>
    double best_rate(Index amount, Work work) const {
        double shortest = INFINITY;
        for (int trial = 0; trial < 8; ++trial) {
            together_();
            const double start = now();
#pragma omp parallel num_threads(threads_)
            work(omp_get_thread_num());
            shortest = std::min(shortest, now() - start);
        }
        return static_cast<double>(amount * threads_) / shortest;
    }

    const Kernels& kernels_;
    int threads_;
    const std::function<void()>& together_;
};

}  // namespace

MachineLimits measure_limits(const std::string& simd, int threads,
                             const std::function<void()>& together) {
    const Kernels kernels = choose_kernels(simd);
    const LimitTrials trials(kernels, threads, together);
    constexpr Index piece = LimitTrials::piece;
    return {trials.multiply_adds_a_second(), trials.bytes_a_second([&](float* values) {
                std::array<float, piece> sums;
                kernels.add(values, values, sums.data(), piece);
            }),
            trials.bytes_a_second(
                [&](float* values) { kernels.activate(Activation::relu, values, values, piece); })};
}

}  // namespace ganglion
