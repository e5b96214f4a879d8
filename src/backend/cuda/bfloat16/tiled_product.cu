// Our own kernel for a RoundedProduct. A block computes a tile of 128 rows, while asynchronous
// copies fill a ring of stages ahead of its tensor cores.

#include "backend/cuda/bfloat16/box_loader.cuh"

namespace ganglion::gpu {
namespace {

/// The stages that are being copied while one is multiplied.
constexpr int stages_ahead = 2;

template <class Core>
struct Ring {
    static constexpr int stages = stages_ahead + 1 + Core::stages_in_use;
    static constexpr int left_bytes = core_rows * box_row_bytes;
    static constexpr int stage_bytes = left_bytes + Core::columns * box_row_bytes;
    static constexpr std::size_t bytes = stages * stage_bytes + box_alignment;
};

/// How a product is shared out. A piece is one tile of one batch, and one subtree of its leaves.
struct Pieces {
    /// Tiles go down a band of this many before they go across, so that the blocks which run at one
    /// time share their factors in the L2 cache.
    static constexpr unsigned band = 16;

    unsigned row_tiles;
    unsigned column_tiles;
    unsigned leaves;  ///< of a piece: a power of two
    unsigned count;
    Parts parts;
    float* waiting;  ///< [block][level - 1][fragment][thread], for the subtrees of 2 leaves or more
    unsigned levels;
};

struct Piece {
    unsigned batch;
    unsigned part;
    unsigned row;
    unsigned column;

    __device__ Piece(const Pieces& all, unsigned number, unsigned tile_columns) {
        const unsigned tiles = all.row_tiles * all.column_tiles;
        const auto parts = static_cast<unsigned>(all.parts.count);
        batch = number / tiles / parts;
        part = number / tiles % parts;
        const unsigned top = number % tiles / (Pieces::band * all.column_tiles) * Pieces::band;
        const unsigned height = std::min(+Pieces::band, all.row_tiles - top);
        const unsigned rest = number % tiles - top * all.column_tiles;
        row = (top + rest % height) * core_rows;
        column = rest / height * tile_columns;
    }
};

/// The subtrees that wait for their right halves. A single leaf waits in registers.
template <int Count>
class WaitingSums {
public:
    __device__ explicit WaitingSums(const Pieces& pieces)
        : memory_(
              pieces.waiting +
              4 * (std::size_t{blockIdx.x} * pieces.levels * Count * core_threads + threadIdx.x)) {
        clear(leaf_);
    }

    /// Takes leaf number `number`. If it is the last, `sums` become those of the whole tree.
    __device__ __forceinline__ void add(Fragment (&sums)[Count], unsigned number, bool is_last) {
        if (number % 2 == 0 && !is_last) {
#pragma unroll
            for (int i = 0; i < 4 * Count; ++i) leaf_[i / 4][i % 4] = sums[i / 4][i % 4];
            return;
        }
        if (number % 2 == 1) {
#pragma unroll
            for (int i = 0; i < 4 * Count; ++i) sums[i / 4][i % 4] += leaf_[i / 4][i % 4];
        }
        // From here on, the tree is one of pairs of leaves.
        unsigned level = 0;
        for (unsigned pair = number / 2; is_last ? pair != 0 : pair % 2 == 1; pair /= 2, ++level) {
            if (pair % 2 == 0) continue;
#pragma unroll
            for (int i = 0; i < Count; ++i) {
                const Quad earlier = Quad::load(at(level, i));
#pragma unroll
                for (int j = 0; j < 4; ++j) sums[i][j] += earlier.at[j];
            }
        }
        if (is_last) return;
#pragma unroll
        for (int i = 0; i < Count; ++i)
            Quad{{sums[i][0], sums[i][1], sums[i][2], sums[i][3]}}.store(at(level, i));
    }

private:
    __device__ float* at(unsigned level, int fragment) const {
        return memory_ + 4 * core_threads * (level * Count + fragment);
    }

    float* memory_;
    Fragment leaf_[Count];
};

/// Passes the sums through shared memory, so that a warp then stores whole rows.
template <class Core>
__device__ __forceinline__ void store_tile(const DeviceProduct& product, const Pieces& pieces,
                                           const Piece& piece, const typename Core::Sums& sums) {
    constexpr int stride = Core::columns + 8;  // so that the 8 rows of a fragment share no bank
    constexpr int quads = Core::columns / 4;
    float* const tile = shared_at<float>(first_box());
    const unsigned lane = threadIdx.x % warp_size;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 2 * (Core::columns / 8); ++i) {
        const auto [row, column] = Core::corner(i / 2);
        *reinterpret_cast<float2*>(tile + (row + lane / 4 + i % 2 * 8) * stride + column +
                                   lane % 4 * 2) = {sums[i / 2][i % 2 * 2],
                                                    sums[i / 2][i % 2 * 2 + 1]};
    }
    __syncthreads();
    const unsigned column = threadIdx.x % quads * 4;
    const int count = quad_count(piece.column + column, pieces.parts.columns);
    const unsigned rows =
        count > 0 ? std::min(pieces.parts.rows - piece.row, unsigned{core_rows}) : 0;
#pragma unroll 2
    for (unsigned row = threadIdx.x / quads; row < rows; row += core_threads / quads) {
        finish_part(pieces.parts, piece.part, product.sink,
                    {piece.batch, piece.row + row, piece.column + column, count},
                    Quad::load(tile + row * stride + column));
    }
    __syncthreads();
}

template <class Core, bool LeftAcross, bool RightAcross>
__global__ void __launch_bounds__(core_threads, Core::blocks)
    tensor_core_kernel(DeviceProduct product, Pieces pieces) {
    using Stages = Ring<Core>;
    const auto stage_at = [](unsigned stage) { return first_box() + stage * Stages::stage_bytes; };
    const auto after = [](unsigned stage) { return stage + 1 == Stages::stages ? 0 : stage + 1; };
    for (unsigned number = blockIdx.x; number < pieces.count; number += gridDim.x) {
        const Piece piece(pieces, number, Core::columns);
        const BoxLoader<core_rows, LeftAcross> left(product.left, piece.batch, piece.row);
        const BoxLoader<Core::columns, RightAcross> right(product.right, piece.batch, piece.column);
        const unsigned first_leaf = piece.part * pieces.leaves;
        const unsigned end_leaf = std::min(first_leaf + pieces.leaves, product.leaves);

        unsigned next_leaf = first_leaf;
        unsigned next_term = 0;
        unsigned next_stage = 0;
        const auto fetch = [&] {
            if (next_leaf < end_leaf) {
                const unsigned box = stage_at(next_stage);
                const unsigned count = product.terms_of(next_leaf);
                left.start(product.left, box, next_leaf, next_term, count);
                right.start(product.right, box + Stages::left_bytes, next_leaf, next_term, count);
                if ((next_term += box_width) >= count) next_term = 0, ++next_leaf;
                next_stage = after(next_stage);
            }
            end_copy_group();
        };
#pragma unroll 1
        for (int i = 0; i < stages_ahead; ++i) fetch();

        typename Core::Sums sums;
        WaitingSums<Core::columns / 8> waiting(pieces);
        unsigned stage = 0;
        unsigned leaf = first_leaf;
        do {
            clear(sums);
            unsigned term = 0;
#pragma unroll 1
            do {
                wait_for_copies<stages_ahead - 1>();
                Core::publish();
                __syncthreads();
                fetch();
                Core::template multiply<LeftAcross, RightAcross>(
                    sums, stage_at(stage), stage_at(stage) + Stages::left_bytes);
                stage = after(stage);
            } while ((term += box_width) < product.terms_of(leaf));
            Core::finish(sums);
            waiting.add(sums, leaf - first_leaf, leaf + 1 == end_leaf);
        } while (++leaf < end_leaf);
        store_tile<Core>(product, pieces, piece, sums);
    }
}

/// The leaves of a piece. Shorter pieces fill an idle GPU, but their sums go through memory.
Index leaves_of_a_piece(const DeviceProduct& product, Index tiles, Index blocks) {
    constexpr Index start_and_end = 4;  // in stages, as is the time of one part's trip
    const auto time = [&](Index leaves) {
        const Index parts = divide_up(product.leaves, leaves);
        const Index stages =
            std::min<Index>(leaves, product.leaves) * divide_up(product.leaf_terms, box_width);
        return divide_up(tiles * parts, blocks) * (stages + start_and_end * (parts > 1 ? 2 : 1));
    };
    auto best = static_cast<Index>(std::bit_ceil(product.leaves));
    for (Index leaves = best / 2;
         leaves > 0 && tiles * divide_up(product.leaves, leaves) < 8 * blocks; leaves /= 2)
        best = time(leaves) < time(best) ? leaves : best;
    return best;
}

template <class Core>
void multiply_in_tiles(Device& device, const RoundedProduct& task) {
    const DeviceProduct product(task);
    const auto small = [](Index count) { return static_cast<unsigned>(count); };
    const Index row_tiles = divide_up(task.rows(), core_rows);
    const Index column_tiles = divide_up(task.columns(), Core::columns);
    const Index tiles = task.batches() * row_tiles * column_tiles;
    const Index most_blocks_at_once = Core::blocks * device.processors;
    const Index leaves = leaves_of_a_piece(product, tiles, most_blocks_at_once);
    Parts parts{nullptr, divide_up(product.leaves, leaves), task.batches(), small(task.rows()),
                small(task.columns())};
    const Index blocks = std::min(tiles * parts.count, most_blocks_at_once);
    const Index levels = std::max(std::countr_zero(small(leaves)) - 1, 0);
    parts.data = device.scratch.floats(
        parts.floats() + blocks * levels * core_rows * Core::columns + 4 * core_threads);
    const auto kernel = lies_across(task, task.left)    ? tensor_core_kernel<Core, true, true>
                        : lies_across(task, task.right) ? tensor_core_kernel<Core, false, true>
                                                        : tensor_core_kernel<Core, false, false>;
    launch(device, "a product on tensor cores", kernel, {blocks, core_threads, Ring<Core>::bytes},
           product,
           {small(row_tiles), small(column_tiles), small(leaves), small(tiles * parts.count), parts,
            parts.data + parts.floats(), small(levels)});
    if (parts.count > 1) finish_parts(device, task, parts.data, parts.count);
}

template <class Core>
void offer(Device& device, std::vector<ProductKernel>& kernels) {
    if (Ring<Core>::bytes > device.shared_bytes) return;
    kernels.push_back(
        {std::string(Core::name) + " on " + std::to_string(Core::columns) + " columns",
         [&device](const RoundedProduct& task) { multiply_in_tiles<Core>(device, task); }, false,
         Core::needs_hopper});
}

}  // namespace

void finish_parts(const Device& device, const RoundedProduct& task, float* sums, Index count) {
    join_parts(device,
               {sums, count, task.batches(), static_cast<unsigned>(task.rows()),
                static_cast<unsigned>(task.columns())},
               ResultSink(task));
}

std::vector<ProductKernel> tiled_kernels(Device& device, Index columns) {
    const bool tries_wide = device.tile_columns != 0 ? device.tile_columns > 64 : columns > 64;
    std::vector<ProductKernel> kernels;
    if (device.has_warp_groups && tries_wide) offer<GroupCore<128>>(device, kernels);
    if (device.has_warp_groups) offer<GroupCore<64>>(device, kernels);
    if (tries_wide) offer<WarpCore<128>>(device, kernels);
    offer<WarpCore<64>>(device, kernels);
    return kernels;
}

}  // namespace ganglion::gpu
