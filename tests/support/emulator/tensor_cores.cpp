// The instructions that a warp, or a group of warps, runs together. The places of their values are
// those of the PTX manual's figures, and agree with CUTLASS's layouts
// SM80_16x8x16_F32BF16BF16F32_TN, SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T, and with its canonical
// layouts for a GmmaDescriptor.

#include <algorithm>
#include <deque>

#include "tests/support/emulator/tensor_core_sum.hpp"

namespace emulator {
namespace {

/// One line of an operand. Most of a small product's tile is padding, which is quick to add.
struct Line {
    Terms terms{};
    bool is_zero = true;
    bool is_finite = true;

    template <class Bits>
    static Line of(Bits bits) {
        Line line;
        unsigned largest = 0;
        for (int k = 0; k < ganglion::instruction_terms; ++k) {
            const std::uint16_t own = bits(k);
            line.terms[k] = ganglion::Bfloat16{own};
            largest = std::max(largest, own & 0x7FFFU);
        }
        line.is_zero = largest == 0;
        line.is_finite = largest < 0x7F80;
        return line;
    }
};

float add_lines(float sum, const Line& left, const Line& right) {
    const bool adds_nothing = (left.is_zero || right.is_zero) && left.is_finite && right.is_finite;
    return adds_nothing && sum == sum ? sum + 0.0F : tensor_core_sum(sum, left.terms, right.terms);
}

std::uint16_t half_of(unsigned pair, int which) { return pair >> (16 * which); }

std::uint16_t bits_at(const unsigned char* place) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, place, sizeof bits);
    return bits;
}

struct MatrixLoad {
    unsigned* pairs;
    unsigned row_address;
};

/// Lanes 8 m to 8 m + 7 name the rows of matrix m. Each lane gets two neighbours of row lane / 4.
template <bool Transposed>
void load_for_warp(void* const (&arguments)[warp_size]) {
    std::array<const unsigned char*, warp_size> rows{};
    for (unsigned lane = 0; lane < warp_size; ++lane) {
        const unsigned address = static_cast<MatrixLoad*>(arguments[lane])->row_address;
        if (address % 16 != 0) fail("a row of ldmatrix is misaligned");
        rows[lane] = shared_bytes_at(address, 16);
    }
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
        for (std::size_t matrix = 0; matrix < 4; ++matrix) {
            const auto value = [&](std::size_t row, std::size_t column) -> unsigned {
                if (Transposed) std::swap(row, column);
                return bits_at(rows[8 * matrix + row] + 2 * column);
            };
            static_cast<MatrixLoad*>(arguments[lane])->pairs[matrix] =
                value(lane / 4, lane % 4 * 2) | value(lane / 4, lane % 4 * 2 + 1) << 16U;
        }
    }
}

struct WarpProduct {
    float* sums;
    const unsigned* left;
    std::array<unsigned, 2> right;
};

/// Term k of line i is in lane 4 (i % 8) + k % 8 / 2. Its register goes by k / 8, and on the left
/// first by i / 8.
void multiply_for_warp(void* const (&arguments)[warp_size]) {
    const auto holder = [&](int line, int k) {
        return static_cast<WarpProduct*>(arguments[line % 8 * 4 + k % 8 / 2]);
    };
    std::array<Line, 8> columns{};
    for (int column = 0; column < 8; ++column)
        columns[column] =
            Line::of([&](int k) { return half_of(holder(column, k)->right[k / 8], k % 2); });
    for (int row = 0; row < 16; ++row) {
        const Line left = Line::of(
            [&](int k) { return half_of(holder(row, k)->left[k / 8 * 2 + row / 8], k % 2); });
        for (int column = 0; column < 8; ++column) {
            float& sum = holder(row, column)->sums[row / 8 * 2 + column % 2];
            sum = add_lines(sum, left, columns[column]);
        }
    }
}

struct Shuffle {
    float value;
    int flipped_bits;
    float result;
};

void shuffle_for_warp(void* const (&arguments)[warp_size]) {
    for (unsigned lane = 0; lane < warp_size; ++lane) {
        auto& own = *static_cast<Shuffle*>(arguments[lane]);
        own.result = static_cast<Shuffle*>(arguments[(lane ^ own.flipped_bits) % warp_size])->value;
    }
}

/// Reads a line of an operand of `wgmma`, whose descriptor must have the swizzle of 128 bytes.
Line described_line(std::uint64_t descriptor, bool transposed, unsigned line) {
    if (descriptor >> 46U != 1U << 16U) fail("the emulator does not model this matrix descriptor");
    const auto field = [&](unsigned first_bit) { return 16 * (descriptor >> first_bit & 0x3FFFU); };
    const std::size_t first = field(0) + (transposed ? line / 64 * field(16) + line % 64 * 2
                                                     : line / 8 * field(32) + line % 8 * 128);
    const std::size_t eight_apart = transposed ? field(32) : 16;
    const std::size_t one_apart = transposed ? 128 : 2;
    const std::size_t start = field(0) / 128 * 128;
    const std::size_t end = (first + eight_apart + 7 * one_apart) / 128 * 128 + 128;
    const unsigned char* const rows = shared_bytes_at(start, end - start);
    return Line::of([&](unsigned k) {
        const std::size_t plain = first + k / 8 * eight_apart + k % 8 * one_apart;
        return bits_at(rows + ((plain ^ (plain >> 7U & 7U) << 4U) - start));
    });
}

/// Each warp of a group has 16 rows, and holds them as it would for `mma`.
void multiply_for_group(void* const (&arguments)[warp_size]) {
    const auto of_lane = [&](int lane) {
        return static_cast<const GroupProduct*>(arguments[lane]);
    };
    const GroupProduct& product = *of_lane(0);
    const unsigned first_row = threadIdx.x / warp_size % 4 * 16;
    std::array<Line, 16> rows{};
    for (unsigned row = 0; row < 16; ++row)
        rows[row] = described_line(product.left, product.left_transposed, first_row + row);
    for (int column = 0; column < product.columns; ++column) {
        const Line right = described_line(product.right, product.right_transposed, column);
        for (int row = 0; row < 16; ++row) {
            float& sum = of_lane(row % 8 * 4 + column % 8 / 2)
                             ->sums[column / 8 * 4 + row / 8 * 2 + column % 2];
            sum = add_lines(sum, rows[row], right);
        }
    }
}

/// A thread's products that have not been waited for, in batches. The last is still open.
std::deque<std::vector<GroupProduct>>& batches_of_thread() {
    static std::vector<std::deque<std::vector<GroupProduct>>> all(
        1024, std::deque<std::vector<GroupProduct>>(1));
    return all[threadIdx.x];
}

}  // namespace

void ldmatrix(unsigned (&pairs)[4], unsigned row_address, bool transposed) {
    MatrixLoad load{pairs, row_address};
    with_whole_warp(transposed ? load_for_warp<true> : load_for_warp<false>, &load);
}

void mma(float (&sums)[4], const unsigned (&left)[4], unsigned right_first, unsigned right_second) {
    WarpProduct product{sums, left, {right_first, right_second}};
    with_whole_warp(multiply_for_warp, &product);
}

void wgmma(const GroupProduct& product) {
    if (settings().generation != 9) fail("only Hopper has wgmma");
    batches_of_thread().back().push_back(product);
}

void wgmma_commit() { batches_of_thread().emplace_back(); }

void wgmma_wait(int pending) {
    auto& batches = batches_of_thread();
    for (; std::ssize(batches) > pending + 1; batches.pop_front()) {
        for (GroupProduct& product : batches.front()) with_whole_warp(multiply_for_group, &product);
    }
}

}  // namespace emulator

// NOLINTNEXTLINE(readability-identifier-naming)
float __shfl_xor_sync(unsigned /*lanes*/, float value, int flipped_bits) {
    emulator::Shuffle shuffle{value, flipped_bits, 0};
    emulator::with_whole_warp(emulator::shuffle_for_warp, &shuffle);
    return shuffle.result;
}
