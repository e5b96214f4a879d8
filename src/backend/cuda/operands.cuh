#pragma once

// The operands of a matrix product. An operand consists of lines, which are the product's rows or
// its columns, and each line is a sequence of terms. A Loader fetches one stage of terms from
// global memory into registers, and later stores it in shared memory as [term][line]. Values past
// an operand's edge are never used. Before a barrier, a Loader may fill a table in shared memory
// with one word for each line.

#include "backend/cuda/quad.cuh"

namespace ganglion::gpu {

/// The terms that shared memory holds at a time.
constexpr int stage_terms = 16;

/// With this stride between terms, the 16 lines by 2 quads that a warp transposes fall in 32
/// different banks.
constexpr int stage_stride(int lines) { return lines + 4; }

/// A strided matrix. With `ByTerms`, a line's terms are contiguous; otherwise a term's lines are.
template <bool ByTerms>
struct Strided {
    const float* data;
    unsigned stride;
    unsigned lines;

    template <int Lines, int Threads>
    class Loader {
    public:
        __device__ Loader(const Strided& operand, unsigned first_line, unsigned /*batch*/,
                          unsigned* /*table*/)
            : stride_(operand.stride), lines_(operand.lines - first_line) {
            start_ = operand.data + (ByTerms ? Index{first_line} * stride_ : first_line);
            regular_ = lines_ >= Lines && stride_ % 4 == 0 && Quad::fits(start_);
        }

        __device__ void fetch(unsigned first_term, int terms) {
            const float* const stage =
                start_ + (ByTerms ? first_term : Index{first_term} * stride_);
            const auto place = [&](int i) {
                return stage + (ByTerms ? Index{line(i)} * stride_ + term(i)
                                        : Index{term(i)} * stride_ + line(i));
            };
            if (regular_ && terms == stage_terms && (!ByTerms || first_term % 4 == 0)) {
                for_own([&](int i) { held_[i] = Quad::load(place(i)); });
                return;
            }
            for_own([&](int i) {
                const bool inside = line(i) < lines_ && term(i) < static_cast<unsigned>(terms);
                const int count =
                    ByTerms ? quad_count(term(i), terms) : quad_count(line(i), lines_);
                held_[i] = Quad::load(place(i), inside ? count : 0);
            });
        }

        __device__ void store(float* stage) const {
            for_own([&](int i) {
                float* const place = stage + term(i) * stage_stride(Lines) + line(i);
                if constexpr (ByTerms) {
#pragma unroll
                    for (int j = 0; j < 4; ++j) place[j * stage_stride(Lines)] = held_[i].at[j];
                } else {
                    held_[i].store(place);
                }
            });
        }

    private:
        static constexpr int quads = Lines * stage_terms / 4;
        static constexpr int each = (quads + Threads - 1) / Threads;

        template <class Body>
        __device__ static void for_own(Body body) {
#pragma unroll
            for (int i = 0; i < each; ++i) {
                if (quads >= Threads || threadIdx.x < quads) body(i);
            }
        }

        // The line and the term of the first value in this thread's quad i.
        __device__ static unsigned line(int i) {
            const unsigned t = threadIdx.x;
            return ByTerms ? t % 32 / 2 + t / 64 * 16 + i * (Threads / 4) : t % (Lines / 4) * 4;
        }
        __device__ static unsigned term(int i) {
            const unsigned t = threadIdx.x;
            return ByTerms ? t % 2 * 4 + t / 32 % 2 * 8
                           : t / (Lines / 4) + i * (4 * Threads / Lines);
        }

        const float* start_;
        unsigned stride_;
        unsigned lines_;  ///< from the tile's first to the operand's last
        bool regular_;
        Quad held_[each];
    };
};

/// Maps the iteration number of four nested loops to a memory offset.
class Walk {
public:
    struct Loop {
        Index count = 1;
        Index stride = 0;
    };

    /// The loops are listed from the innermost. The outermost is unbounded, so it has only a
    /// stride.
    Walk(Loop first, Loop second, Loop third, Index outer_stride, Index origin = 0)
        : counts_{first.count, second.count, third.count},
          strides_{static_cast<unsigned>(first.stride), static_cast<unsigned>(second.stride),
                   static_cast<unsigned>(third.stride), static_cast<unsigned>(outer_stride)},
          origin_(static_cast<unsigned>(origin)) {}

    static Walk straight(Index stride) { return {{1, 0}, {1, 0}, {1, 0}, stride}; }

    /// Strides may be negative, and so offsets add modulo 2^32.
    __device__ unsigned operator()(unsigned turn) const {
        unsigned offset = origin_;
#pragma unroll
        for (int loop = 0; loop < 3; ++loop) offset += counts_[loop].take(turn) * strides_[loop];
        return offset + turn * strides_[3];
    }

private:
    Divider<unsigned> counts_[3];
    unsigned strides_[4];
    unsigned origin_;
};

/// An operand gathered in place from an image's windows or a kernel's taps, with no im2col buffer.
struct Gathered {
    const float* data;
    Walk line_offset;
    Walk term_offset;
    unsigned lines;  ///< any line beyond these is all ones, and so sums the other operand
    unsigned batch_stride;

    /// A warp reads 8 lines of 4 terms, which fills whole memory sectors if either the lines or the
    /// terms are contiguous.
    template <int Lines, int Threads>
    class Loader {
        static_assert(Threads == 8 * stage_terms);

    public:
        __device__ Loader(const Gathered& operand, unsigned first_line, unsigned batch,
                          unsigned* table)
            : operand_(operand),
              start_(batch * operand.batch_stride),
              offsets_(table + threadIdx.x % 8 * group) {
            const unsigned own = first_line + threadIdx.x % 8;
            real_ = own < operand.lines ? (operand.lines - own + 7) / 8 : 0;
            const unsigned line = first_line + threadIdx.x;
            if (threadIdx.x < Lines)
                table[threadIdx.x % 8 * group + entry(threadIdx.x / 8)] =
                    operand.line_offset(line < operand.lines ? line : 0);
        }

        /// An out-of-range line or term reads a valid one instead, which avoids a branch.
        __device__ void fetch(unsigned first_term, int terms) {
            const int term = static_cast<int>(threadIdx.x / 8);
            const unsigned start =
                start_ + operand_.term_offset(first_term + (term < terms ? term : 0));
#pragma unroll
            for (int i = 0; i < each; i += group) {
                const Group offsets = *reinterpret_cast<const Group*>(offsets_ + entry(i));
#pragma unroll
                for (int j = 0; j < group; ++j) held_[i + j] = operand_.data[start + offsets.at[j]];
            }
        }

        __device__ void store(float* stage) const {
            float* const place = stage + threadIdx.x / 8 * stage_stride(Lines) + threadIdx.x % 8;
#pragma unroll
            for (int i = 0; i < each; ++i) place[8 * i] = held_[i];
#pragma unroll 1
            for (unsigned i = real_; i < each; ++i) place[8 * i] = 1;
        }

    private:
        static constexpr int each = Lines / 8;
        static constexpr int group = each < 4 ? each : 4;

        /// A thread reads this many of its lines' offsets at once.
        struct alignas(4 * group) Group {
            unsigned at[group];
        };

        __device__ static unsigned entry(unsigned i) { return i / group * 8 * group + i % group; }

        const Gathered& operand_;
        unsigned start_;
        const unsigned* offsets_;
        unsigned real_;  ///< how many of this thread's lines exist
        float held_[each];
    };
};

}  // namespace ganglion::gpu
