#pragma once

// The matrix product, summed in tree order, that wide dense layers and convolutions share.

#include "backend/cuda/sinks.cuh"
#include "backend/cuda/tile.cuh"

namespace ganglion::gpu {

/// Each of batches x rows x columns results is a sum of `terms`, in leaves of `leaf`.
struct Product {
    Index rows;
    Index columns;
    Index terms;
    Index leaf;
    Index batches = 1;

    Index leaves() const { return std::max<Index>(divide_up(terms, leaf), 1); }
    Index tiles(int width) const {
        return batches * divide_up(rows, 128) * divide_up(columns, width);
    }
};

/// How a product is divided among thread blocks. A task is one tile and one part of its terms.
struct Tasks {
    Index count;
    Digits digits;  ///< splits a task number into tile column, tile row, part and batch
    unsigned terms;
    unsigned leaf;
    Index part_terms;  ///< a power of two of leaves, and so a subtree
    Parts parts;
    float* levels;  ///< of each block's TileTree
    Index block_floats;
};

/// Loads a run of terms into shared memory, in stages that never cross the end of a leaf. The next
/// stage is fetched while the current one is multiplied.
template <class Sums, class Left, class Right>
class Stages {
public:
    __device__ Stages(Left& left, Right& right, unsigned begin, unsigned end, unsigned leaf)
        : left_(left), right_(right), next_(begin), leaf_end_(begin), end_(end), leaf_(leaf) {
        fetch();
    }

    /// The number of terms in the next stage, or 0 if there is none.
    __device__ int terms() const { return terms_; }
    __device__ bool starts_leaf() const { return starts_leaf_; }

    __device__ __forceinline__ const float* take() {
        side_ = Sums::stage_floats - side_;
        float* const stage = shared<float>() + side_;
        left_.store(stage);
        right_.store(stage + stage_terms * stage_stride(Sums::rows));
        __syncthreads();
        fetch();
        return stage;
    }

private:
    __device__ __forceinline__ void fetch() {
        starts_leaf_ = next_ == leaf_end_;
        if (starts_leaf_) leaf_end_ = end_ - next_ < leaf_ ? end_ : next_ + leaf_;
        terms_ =
            leaf_end_ - next_ < stage_terms ? static_cast<int>(leaf_end_ - next_) : stage_terms;
        if (terms_ == 0) return;
        left_.fetch(next_, terms_);
        right_.fetch(next_, terms_);
        next_ += terms_;
    }

    Left& left_;
    Right& right_;
    unsigned next_;
    unsigned leaf_end_;
    unsigned end_;
    unsigned leaf_;
    int side_ = 0;
    int terms_ = 0;
    bool starts_leaf_ = false;
};

/// This uses nested loops rather than one loop with branches, so that nvcc does not copy a tile in
/// the inner loop.
template <class Sums, class Source>
__device__ __forceinline__ void sum_terms(Sums& tile, Source stages, TileTree<Sums> tree) {
    for (;;) {
        tile = {};
        bool ended = stages.terms() == 0;
#pragma unroll 1
        while (!ended && stages.terms() == stage_terms) {
            tile.multiply(stages.take());
            ended = stages.starts_leaf();
        }
        if (const int terms = stages.terms(); !ended) tile.multiply(stages.take(), terms);
        if (stages.terms() == 0) return tree.finish(tile);
        tree.push(tile);
    }
}

template <class Sums, class Sink>
__device__ __forceinline__ void put_tile(const Sums& tile, const Sink& sink, Place corner,
                                         Index part, const Parts& parts) {
#pragma unroll
    for (int group = 0; group < Sums::own_rows / 4 * Sums::own_quads; ++group) {
        const int first = group / Sums::own_quads * 4;
        const int j = group % Sums::own_quads;
        const unsigned row = corner.row + Sums::row(first);
        const unsigned column = corner.column + Sums::column(j);
        const int columns = quad_count(column, parts.columns);
        const int rows = columns > 0 ? quad_count(row, parts.rows) : 0;
        typename Sink::Held held[4]{};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (i < rows && parts.count == 1)
                held[i] = sink.fetch({corner.batch, row + i, column, columns});
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const Place place{corner.batch, row + i, column, columns};
            if (i < rows && parts.count == 1)
                sink.put(place, tile.sums[first + i][j] + Quad{}, held[i]);
            if (i < rows && parts.count > 1) parts.store(part, place, tile.sums[first + i][j]);
        }
    }
}

template <class Sums, class Left, class Right, class Sink>
__global__ void __launch_bounds__(Sums::threads, Sums::resident)
    product_kernel(Left left, Right right, Sink sink, Tasks tasks) {
    unsigned* const table = shared<unsigned>() + 2 * Sums::stage_floats;
    for (Index task = blockIdx.x; task < tasks.count; task += gridDim.x) {
        const Position p = tasks.digits(task);
        const Place corner{static_cast<unsigned>(p[3]), static_cast<unsigned>(p[1] * Sums::rows),
                           static_cast<unsigned>(p[0] * Sums::columns), 0};
        typename Left::template Loader<Sums::rows, Sums::threads> rows(left, corner.row,
                                                                       corner.batch, table);
        typename Right::template Loader<Sums::columns, Sums::threads> columns(
            right, corner.column, corner.batch, table + Sums::rows);
        // Wait until the tables are filled and the previous task has finished its last stage.
        __syncthreads();
        const Index begin = p[2] * tasks.part_terms;
        const Index end = begin + tasks.part_terms;
        Sums tile;
        sum_terms(tile,
                  Stages<Sums, decltype(rows), decltype(columns)>(
                      rows, columns, static_cast<unsigned>(begin),
                      end < tasks.terms ? static_cast<unsigned>(end) : tasks.terms, tasks.leaf),
                  TileTree<Sums>(tasks.levels + blockIdx.x * tasks.block_floats));
        put_tile(tile, sink, corner, p[2], tasks.parts);
    }
}

/// Chooses the number of leaves in a part: the power of two with the lowest estimated time. More
/// parts fill the GPU better, but each costs about as much as 64 terms to start, store and join.
inline Index leaves_of_part(const Product& product, Index tiles, Index blocks) {
    const auto time = [&](Index leaves) {
        const Index parts = divide_up(product.leaves(), leaves);
        return divide_up(tiles * parts, blocks) *
                   (std::min(leaves * product.leaf, product.terms) + 64) +
               (parts > 1 ? 64 : 0);
    };
    auto best = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(product.leaves())));
    // Beyond 16 rounds of blocks the GPU is rarely idle, and more parts would only use memory.
    for (Index leaves = best / 2; leaves > 0 && tiles * (product.leaves() / leaves) <= 16 * blocks;
         leaves /= 2) {
        if (time(leaves) < time(best)) best = leaves;
    }
    return best;
}

template <class Sums, class Left, class Right, class Sink>
void multiply_in_tiles(Device& device, const char* name, const Product& product, const Left& left,
                       const Right& right, const Sink& sink) {
    const Index tiles = product.tiles(Sums::columns);
    const Index resident = device.processors * Sums::resident;
    const Index leaves = leaves_of_part(product, tiles, resident);
    Parts parts{nullptr, divide_up(product.leaves(), leaves), product.batches,
                static_cast<unsigned>(product.rows), static_cast<unsigned>(product.columns)};
    const Index blocks = std::min(tiles * parts.count, resident);
    const Index block_floats =
        TileTree<Sums>::level_floats *
        static_cast<Index>(std::bit_width(static_cast<std::uint64_t>((leaves - 1) / 2)));
    parts.data = device.scratch.floats(parts.floats() + blocks * block_floats);
    launch(device, name, product_kernel<Sums, Left, Right, Sink>,
           {blocks, Sums::threads,
            (2 * Sums::stage_floats + Sums::rows + Sums::columns) * sizeof(float)},
           left, right, sink,
           {tiles * parts.count,
            {divide_up(product.columns, Sums::columns), divide_up(product.rows, Sums::rows),
             parts.count},
            static_cast<unsigned>(product.terms),
            static_cast<unsigned>(std::min(product.leaf, product.terms)),
            leaves * product.leaf,
            parts,
            parts.data + parts.floats(),
            block_floats});
    if (parts.count > 1) join_parts(device, parts, sink);
}

/// Multiplies using the widest tile, up to `Width`, that is more than half full and leaves work for
/// every multiprocessor.
template <int Width, class Left, class Right, class Sink>
void multiply(Device& device, const char* name, const Product& product, const Left& left,
              const Right& right, const Sink& sink) {
    if constexpr (Width > 16) {
        if (product.columns <= Width / 2 ||
            product.tiles(Width) * product.leaves() < device.processors)
            return multiply<Width / 2>(device, name, product, left, right, sink);
    }
    multiply_in_tiles<Tile<Width>>(device, name, product, left, right, sink);
}

}  // namespace ganglion::gpu
