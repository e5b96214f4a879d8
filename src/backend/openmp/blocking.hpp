#pragma once

// Cutting a product into pieces: tasks for the threads, blocks for the cache, and strips for the
// registers.
//
// A product is out[row][column] = the sum over terms of a[row][term] * b[term][column]. A task
// packs a block of `b`, which then stays in the second cache while its rows of `a` pass by.

#include <bit>

#include "backend/openmp/kernels.hpp"

namespace ganglion {

/// The widest tile has this many rows, and a group of rows has eight such tiles.
constexpr Index tile_rows = 6;
constexpr Index group_rows = 8 * tile_rows;
/// So many terms make up for starting and ending a call of a tile.
constexpr Index ample_terms = 256;

/// The usual terms of a block. With 256 columns, it fills half of the second cache.
inline Index block_terms(const Kernels& kernels) {
    return std::max(kernels.cache_floats / 512, ample_terms);
}

/// Splits `count` items as evenly as possible into the fewest parts of at most `most` items.
class Parts {
public:
    Parts(Index count, Index most)
        : parts_(divide_up(count, most)), size_(count / parts_), larger_(count % parts_) {}

    Index size() const { return parts_; }
    Index largest() const { return size_ + (larger_ > 0 ? 1 : 0); }
    /// How many parts, from this one on, have its size.
    Index equal_from(Index part) const { return (part < larger_ ? larger_ : parts_) - part; }
    Range operator[](Index part) const { return {start(part), start(part + 1)}; }

private:
    Index start(Index part) const { return part * size_ + std::min(part, larger_); }

    Index parts_;
    Index size_;
    Index larger_;
};

/// The greatest number of subtrees that a sum of this many leaves keeps on its stack.
inline Index stack_levels(Index leaves) {
    return static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(leaves - 1)));
}

/// The largest power of two that is at most `count`, or else 1.
inline Index power_of_two_within(Index count) {
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::max<Index>(count, 1)));
}

/// Cuts columns into strips that are each one tile wide. Packed, they are [strip][term][pitch].
class Strips {
public:
    Strips(const Kernels& kernels, Index columns)
        : columns_(columns),
          lanes_(kernels.lanes),
          vectors_(divide_up(columns, lanes_), kernels.vectors) {}

    Index size() const { return vectors_.size(); }
    Index vectors(Index strip) const { return vectors_[strip].size(); }
    Index pitch() const { return vectors(0) * lanes_; }
    /// Of all strips.
    Index padded() const { return size() * pitch(); }
    Range operator[](Index strip) const {
        const Range own = vectors_[strip];
        return {own.begin * lanes_, std::min(own.end * lanes_, columns_)};
    }

private:
    Index columns_;
    Index lanes_;
    Parts vectors_;
};

/// Packs strips from an array [term][column], whose terms are `distance` apart. The packed strips
/// have room for `all_terms`, if that is given.
void pack_strips(const Kernels& kernels, const Strips& strips, const float* from, Index distance,
                 Index terms, float* to, Index all_terms = 0);
/// The same from an array [column][term].
void pack_turned(const Kernels& kernels, const Strips& strips, const float* from, Index distance,
                 Index terms, float* to);

struct ProductSize {
    Index row_groups;  ///< a task has whole groups of rows
    Index rows;        ///< of all of them
    Index columns;
    Index terms;
    Index leaf;
    Index most_terms;     ///< that a block should have
    Index least_columns;  ///< that a block should have, to make up for reading `a`
    Index column_unit;    ///< a task's columns start at a multiple of this
    Index groups = 1;     ///< of a convolution. Each has its own columns, and its own `a`.
    Index copies = 1;     ///< how many such products the threads share
};

/// The part of the output that one task computes.
struct ProductTask {
    Index copy;
    Index column_block;  ///< tasks of one copy that share this have the same columns
    Range groups;
    Range columns;  ///< of each of those
    Range row_groups;
};

class Blocking {
public:
    Blocking(const ProductSize& size, const Kernels& kernels, Index threads);

    Index tasks() const { return size_.copies * column_blocks_ * row_chunks_; }
    ProductTask task(Index number) const;

    /// Each block of terms is one subtree of the sum.
    Index blocks() const { return divide_up(size_.terms, block_terms_); }
    Range terms(Index block) const {
        return {block * block_terms_, std::min((block + 1) * block_terms_, size_.terms)};
    }

private:
    void share_among(Index threads);

    ProductSize size_;
    Index unit_;        ///< of columns: a whole group, if there are several
    Index units_;       ///< of all groups
    Index ample_rows_;  ///< so many rows make up for packing a block
    Index block_terms_;
    Index column_blocks_;
    Index row_chunks_;
};

}  // namespace ganglion
