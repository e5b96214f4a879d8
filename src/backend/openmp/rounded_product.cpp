// Products in bfloat16. A thread computes a block of the result, and fills its own slabs as it
// goes.

#include "backend/rounded_product.hpp"

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/slab_filling.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// A factor, and how its lines are cut into blocks.
struct ProductSide {
    const ProductFactor& factor;
    Index lines = factor.lines.count();
    std::vector<Index> terms = factor.terms.offsets();
    /// In a block. Each slab is filled once for this many of the other side's.
    Index slabs = std::min<Index>(divide_up(lines, Slab::lines), 6);

    Index blocks() const { return divide_up(lines, slabs * Slab::lines); }
    Range block(Index number) const {
        return intersect(Range{0, slabs * Slab::lines}.shifted(number * slabs * Slab::lines),
                         {0, lines});
    }
};

/// The lines of one side that a block has.
class BlockSide {
public:
    BlockSide(const ProductSide& side, Index batch, Index number)
        : lines(side.block(number)), side_(side) {
        const ProductFactor& factor = side.factor;
        for (Index line = lines.begin; line < lines.end; ++line)
            offsets_.push_back(factor.first + factor.batches.offset(batch) +
                               factor.lines.offset(line));
    }

    const Range lines;

    Index slabs() const { return divide_up(lines.size(), Slab::lines); }
    Index lines_of(Index slab) const {
        return std::min(Slab::lines, lines.size() - slab * Slab::lines);
    }
    void fill(const Kernels& kernels, Slab& slab, Index number, Index leaf, Range terms) const {
        const StoredIn values = side_.factor.values().from(leaf * side_.factor.leaf_stride);
        const auto own = std::span(offsets_).subspan(number * Slab::lines, lines_of(number));
        const auto taken = std::span(side_.terms).subspan(terms.begin, terms.size());
        if (values.is_narrow()) return fill_slab(kernels, slab, values.narrow(), own, taken);
        fill_slab(kernels, slab, values.data.get(), own, taken);
    }

private:
    const ProductSide& side_;
    std::vector<Index> offsets_;
};

class ProductBlock {
public:
    /// The lines of `across` go in the vectors' lanes, and those of `down` are taken one by one.
    ProductBlock(const RoundedProduct& task, const Kernels& kernels, BlockSide down,
                 BlockSide across, Scratch& scratch)
        : task_(task), kernels_(kernels), down_(std::move(down)), across_(std::move(across)) {
        const auto levels = std::bit_width(static_cast<std::uint64_t>(task.leaves())) + 1;
        const Index slabs = 1 + across_.slabs();
        const std::size_t bytes = slabs * sizeof(Slab) + levels * tiles_ * sizeof(SlabSums);
        slabs_ = reinterpret_cast<Slab*>(scratch.floats(static_cast<Index>(bytes / sizeof(float))));
        stack_ = reinterpret_cast<SlabSums*>(slabs_ + slabs);
    }

    void sum() {
        const Index floats = tiles_ * Slab::lines * Slab::lines;
        const auto floats_at = [&](Index place) { return &stack_[place * tiles_].at[0][0]; };
        walk_tree(
            std::max<Index>(task_.leaves(), 1),
            [&](Index leaf, Index place) {
                std::fill_n(floats_at(place), floats, 0.0F);
                const Index count = task_.terms_of(leaf);
                for (Index first = 0; first < count; first += Slab::terms)
                    add_terms(leaf, {first, std::min(first + Slab::terms, count)}, place);
            },
            [&](Index left) {
                kernels_.add(floats_at(left), floats_at(left + 1), floats_at(left), floats);
            });
    }

    /// If `is_turned`, the lanes have the result's rows.
    void store(Index batch, bool is_turned) const {
        const ProductResult& out = task_.out;
        const BlockSide& rows = is_turned ? across_ : down_;
        const BlockSide& columns = is_turned ? down_ : across_;
        const Index first_bias = batch * task_.columns();
        for (Index i = 0; i < rows.lines.size(); ++i) {
            const Index row = rows.lines.begin + i;
            const Index start = out.first + out.batches.offset(batch) + out.rows.offset(row);
            for (Index slab = 0; slab < columns.slabs(); ++slab) {
                const Index column = columns.lines.begin + slab * Slab::lines;
                std::array<float, Slab::lines> room;
                const std::span sums(room.data(), columns.lines_of(slab));
                if (is_turned) {
                    const SlabSums& tile = stack_[slab * across_.slabs() + i / Slab::lines];
                    for (Index j = 0; j < std::ssize(sums); ++j)
                        sums[j] = tile.at[j][i % Slab::lines];
                } else {
                    const SlabSums& tile = stack_[i / Slab::lines * across_.slabs() + slab];
                    std::copy_n(tile.at[i % Slab::lines], Slab::lines, room.begin());
                }
                finish(sums, row, first_bias + column, out.values().from(start + column));
            }
        }
    }

private:
    void add_terms(Index leaf, Range terms, Index place) {
        SlabSums* sums = stack_ + place * tiles_;
        for (Index j = 0; j < across_.slabs(); ++j)
            across_.fill(kernels_, slabs_[1 + j], j, leaf, terms);
        for (Index i = 0; i < down_.slabs(); ++i) {
            down_.fill(kernels_, slabs_[0], i, leaf, terms);
            for (Index j = 0; j < across_.slabs(); ++j)
                kernels_.multiply_slabs({slabs_, slabs_ + 1 + j, down_.lines_of(i),
                                         across_.lines_of(j), terms.size(), sums++});
        }
    }

    void finish(std::span<float> sums, Index row, Index first_bias, StoredOut out) const {
        const Index count = std::ssize(sums);
        if (task_.bias != nullptr && task_.bias_by_column) {
            kernels_.add(sums.data(), task_.bias + first_bias, sums.data(), count);
        } else if (task_.bias != nullptr) {
            kernels_.add_bias(Activation::identity, task_.bias[row], sums);
        }
        if (task_.activation != Activation::identity)
            kernels_.activate(task_.activation, sums.data(), sums.data(), count);
        if (out.is_narrow()) {
            std::transform(sums.begin(), sums.end(), out.narrow(),
                           [](float sum) { return Bfloat16::nearest(sum); });
        } else {
            std::copy(sums.begin(), sums.end(), out.data.get());
        }
    }

    const RoundedProduct& task_;
    const Kernels& kernels_;
    BlockSide down_;
    BlockSide across_;
    Index tiles_ = down_.slabs() * across_.slabs();
    Slab* slabs_;      ///< one of `down_`, and then all of `across_`
    SlabSums* stack_;  ///< [place][tile], as walk_tree() uses it
};

}  // namespace

void OpenmpBackend::compute(const RoundedProduct& task) {
    const Index rows = task.rows();
    const Index columns = task.columns();
    if (rows * columns == 0) return;
    const Index lanes = 2 * kernels_.lanes;
    const bool is_turned = columns * round_up(rows, lanes) < rows * round_up(columns, lanes);
    ProductSide down{is_turned ? task.right : task.left};
    ProductSide across{is_turned ? task.left : task.right};

    const Index work = task.batches() * rows * columns * (task.terms * slab_cost + stream_cost);
    const auto blocks = [&] { return down.blocks() * across.blocks(); };
    const Index wanted = 4 * (team_.threads_for(work) - 1);
    while (task.batches() * blocks() < wanted && down.slabs * across.slabs > 1)
        --(down.slabs > across.slabs ? down : across).slabs;
    team_.run(task.batches() * blocks(), work, [&](Index number, Scratch& scratch) {
        const Index batch = number / blocks();
        ProductBlock block(task, kernels_, {down, batch, number % blocks() / across.blocks()},
                           {across, batch, number % across.blocks()}, scratch);
        block.sum();
        block.store(batch, is_turned);
    });
}

}  // namespace ganglion
