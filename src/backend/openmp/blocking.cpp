#include "backend/openmp/blocking.hpp"

namespace ganglion {

void pack_strips(const Kernels& kernels, const Strips& strips, const float* from, Index distance,
                 Index terms, float* to, Index all_terms) {
    // A few terms at a time go to all strips, so that memory is read nearly in order.
    constexpr Index together = 8;
    const Index pitch = strips.pitch();
    for (Index first = 0; first < terms; first += together) {
        for (Index strip = 0; strip < strips.size(); ++strip)
            kernels.pack_rows(from + first * distance + strips[strip].begin, distance,
                              to + (strip * std::max(terms, all_terms) + first) * pitch, pitch,
                              std::min(together, terms - first), strips[strip].size());
    }
}

void pack_turned(const Kernels& kernels, const Strips& strips, const float* from, Index distance,
                 Index terms, float* to) {
    const Index pitch = strips.pitch();
    for (Index strip = 0; strip < strips.size(); ++strip, to += terms * pitch) {
        const Range own = strips[strip];
        if (own.size() % kernels.lanes != 0) std::fill_n(to, terms * pitch, 0.0F);
        kernels.transpose(from + own.begin * distance, distance, to, pitch, own.size(), terms);
    }
}

Blocking::Blocking(const ProductSize& size, const Kernels& kernels, Index threads)
    : size_(size),
      unit_(size.groups > 1 ? round_up(size.columns, kernels.lanes) : size.column_unit),
      units_(size.groups > 1 ? size.groups : divide_up(size.columns, unit_)),
      ample_rows_(48 * kernels.lanes) {
    // The other half of the cache is for the rows of `a` and of the output, and the next of each.
    const Index block_floats = kernels.cache_floats / 2;
    const Index least_columns = std::clamp(size.least_columns, unit_, units_ * unit_);
    const Index most_terms = std::min(size.most_terms, block_floats / least_columns);
    block_terms_ = size.terms <= most_terms
                       ? size.terms
                       : size.leaf * power_of_two_within(most_terms / size.leaf);
    // A short sum still gets few enough columns that a group's output stays in the cache.
    const Index most_columns = block_floats / std::max(terms(0).size(), block_terms(kernels));
    column_blocks_ = divide_up(units_, std::max<Index>(most_columns / unit_, 1));
    // Between blocks, the unfinished sums of all rows of a task wait in the last cache.
    const Index most_rows = 4 * ample_rows_;
    row_chunks_ = std::min(blocks() > 1 ? divide_up(size.rows, most_rows) : 1, size.row_groups);
    if (threads > 1) share_among(threads);
}

void Blocking::share_among(Index threads) {
    // More blocks of columns read `a` more often, and more chunks of rows pack `b` more often.
    while (tasks() % threads != 0 && tasks() < 8 * threads) {
        const bool has_rows = row_chunks_ < size_.row_groups;
        const bool is_wide = units_ * unit_ * row_chunks_ > size_.rows * column_blocks_;
        if (column_blocks_ < units_ && (is_wide || !has_rows)) {
            ++column_blocks_;
        } else if (has_rows) {
            ++row_chunks_;
        } else {
            return;
        }
    }
    // Where they cost little, smaller tasks let a fast thread help a slow one. A thread packs a
    // lone block only once for all of its tasks.
    const Index least_rows = blocks() > 1 ? ample_rows_ : group_rows;
    const Index most_chunks = std::min(size_.rows / least_rows, size_.row_groups);
    row_chunks_ *= std::max<Index>(
        std::min(most_chunks / row_chunks_, (blocks() > 1 ? 8 : 16) * threads / tasks()), 1);
}

ProductTask Blocking::task(Index number) const {
    // Copies may differ in size, so each thread gets some of all.
    const Index copy = number % size_.copies;
    number /= size_.copies;
    const Index block = number / row_chunks_;
    const Range units = even_part(units_, column_blocks_, block);
    const bool has_groups = size_.groups > 1;
    const Range all{0, size_.columns};
    return {copy, block, has_groups ? units : Range{0, 1},
            has_groups ? all : intersect({units.begin * unit_, units.end * unit_}, all),
            even_part(size_.row_groups, row_chunks_, number % row_chunks_)};
}

}  // namespace ganglion
