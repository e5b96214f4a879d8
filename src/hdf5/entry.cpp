#include "hdf5/entry.hpp"

#include <numeric>

namespace ganglion {
namespace {

template <class Value>
Digest typed_digest(const std::vector<Index>& shape, const Slab& slab, const void* values) {
    if (slab.size() == 0) return 0;
    // The slab is a number of runs of consecutive elements. A run spans the last axes that the slab
    // covers whole, and the axis before them.
    std::size_t outer = shape.size();
    Index run = 1;
    for (bool whole = true; whole && outer > 0; whole = slab.count[outer] == shape[outer])
        run *= slab.count[--outer];
    Digest sum = 0;
    for (Index number = 0; number < slab.size() / run; ++number) {
        Index first = 0;
        Index stride = 1;
        Index rest = number;
        for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
            first += slab.start[axis] * stride;
            if (axis >= outer) continue;
            first += rest % slab.count[axis] * stride;
            rest /= slab.count[axis];
        }
        sum += digest_of(std::span(static_cast<const Value*>(values) + number * run, run), first);
    }
    return sum;
}

}  // namespace

Index element_bytes(Element element) {
    if (element == Element::float32) return 4;
    return element == Element::text || element == Element::uint8 ? 1 : 8;
}

Slab rows_of(const std::vector<Index>& shape, Range rows) {
    Slab slab{std::vector<Index>(shape.size()), shape};
    if (shape.empty()) return slab;
    slab.start[0] = rows.begin;
    slab.count[0] = rows.size();
    return slab;
}

std::vector<Slab> pieces_of(const std::vector<Index>& shape, Range rows) {
    constexpr Index most = Index{1} << 19;
    std::vector<Slab> pieces;
    if (rows.empty() || product(shape) == 0) return pieces;
    if (shape.empty()) return {Slab{}};
    const std::vector<Index> inner(shape.begin() + 1, shape.end());
    const Index step = std::max<Index>(most / product(inner), 1);
    for (Index row = rows.begin; row < rows.end; row += step) {
        if (product(inner) <= most) {
            pieces.push_back(rows_of(shape, {row, std::min(row + step, rows.end)}));
            continue;
        }
        for (Slab piece : pieces_of(inner, {0, inner[0]})) {
            piece.start.insert(piece.start.begin(), row);
            piece.count.insert(piece.count.begin(), 1);
            pieces.push_back(std::move(piece));
        }
    }
    return pieces;
}

Digest slab_digest(Element element, const std::vector<Index>& shape, const Slab& slab,
                   const void* values) {
    if (element == Element::float32) return typed_digest<float>(shape, slab, values);
    if (element == Element::int64) return typed_digest<Index>(shape, slab, values);
    if (element == Element::text) return typed_digest<char>(shape, slab, values);
    return typed_digest<double>(shape, slab, values);
}

std::vector<Digest> digests_of(const Communicator& ranks, const std::vector<Entry>& entries) {
    std::vector<Digest> digests;
    for (const Entry& entry : entries) {
        digests.push_back(0);
        entry.produce([&](const Slab& slab, const void* values) {
            digests.back() += slab_digest(entry.element, entry.shape, slab, values);
        });
    }
    ranks.sum(digests);
    return digests;
}

}  // namespace ganglion
