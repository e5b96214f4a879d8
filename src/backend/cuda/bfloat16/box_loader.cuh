#pragma once

#include "backend/cuda/bfloat16/cores.cuh"
#include "backend/cuda/bfloat16/device_product.cuh"

namespace ganglion::gpu {

/// Brings `Lines` lines of a factor into shared memory, 64 terms at a time. What lies past the last
/// line, or past the end of the leaf, becomes zeros. A thread has one chunk of every 32nd row.
template <int Lines, bool Across>
class BoxLoader {
public:
    __device__ BoxLoader(const DeviceFactor& factor, unsigned batch, unsigned first_line)
        : batch_(batch), first_line_(first_line) {
#pragma unroll
        for (int i = 0; i < own_lines; ++i)
            starts_[i] = factor.line_at(batch, first_line + line(i));
    }

    /// Starts on the terms from `first` on, of a leaf that has `count`.
    __device__ __forceinline__ void start(const DeviceFactor& factor, unsigned box, unsigned leaf,
                                          unsigned first, unsigned count) const {
        if (!factor.has_chunks) return copy_singly(factor, box, leaf, first, count);
        const unsigned lines_left = factor.line_count - first_line_;
#pragma unroll
        for (int j = 0; j < (Across ? 2 : 1); ++j) {
            const unsigned term = Across ? row() + j * rows_apart : chunk();
            const unsigned offset = factor.term_at(leaf, first + term);
#pragma unroll
            for (int i = 0; i < own_lines; ++i) {
                const int taken =
                    Across ? (first + term < count ? chunk_count(line(i), lines_left) : 0)
                           : (line(i) < lines_left ? chunk_count(first + term, count) : 0);
                start_chunk_copy(box + place_in_box<Across>(line(i), term),
                                 factor.values.narrow() + (taken > 0 ? starts_[i] + offset : 0),
                                 taken);
            }
        }
    }

private:
    static constexpr int rows_apart = core_threads / 8;
    static constexpr int own_lines = Lines / (Across ? box_width : rows_apart);

    __device__ static unsigned row() { return threadIdx.x / 8; }
    __device__ static unsigned chunk() { return threadIdx.x % 8 * 8; }
    __device__ static unsigned line(int i) {
        return Across ? chunk() + i * box_width : row() + i * rows_apart;
    }

    __device__ void copy_singly(const DeviceFactor& factor, unsigned box, unsigned leaf,
                                unsigned first, unsigned count) const {
        const unsigned column = threadIdx.x % box_width;
#pragma unroll 2
        for (unsigned turn = threadIdx.x / box_width; turn < Lines;
             turn += core_threads / box_width) {
            const unsigned own = Across ? turn / box_width * box_width + column : turn;
            const unsigned term = Across ? turn % box_width : column;
            Bfloat16 value{};
            if (first_line_ + own < factor.line_count && first + term < count)
                value = factor.values.narrow()[factor.line_at(batch_, first_line_ + own) +
                                               factor.term_at(leaf, first + term)];
            *shared_at<Bfloat16>(box + place_in_box<Across>(own, term)) = value;
        }
    }

    unsigned batch_;
    unsigned first_line_;
    unsigned starts_[own_lines];
};

}  // namespace ganglion::gpu
