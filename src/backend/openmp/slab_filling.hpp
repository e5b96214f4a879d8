#pragma once

#include <span>

#include "backend/openmp/kernels.hpp"
#include "backend/openmp/slab.hpp"

namespace ganglion {

/// Fills a slab from an array. The value of a line and a term lies at the sum of their offsets, and
/// the slab's other lines get zeros.
template <class Value>
void fill_slab(const Kernels& kernels, Slab& slab, const Value* array, std::span<const Index> lines,
               std::span<const Index> terms) {
    const auto are_adjacent = [](std::span<const Index> offsets) {
        const auto has_gap = [](Index a, Index b) { return b != a + 1; };
        return std::adjacent_find(offsets.begin(), offsets.end(), has_gap) == offsets.end();
    };
    const Index width = std::ssize(lines);
    const Index depth = std::ssize(terms);
    if (width < Slab::lines) std::fill_n(&slab.values[0][0], depth * Slab::lines, 0.0F);
    if (are_adjacent(lines)) {
        for (Index term = 0; term < depth; ++term) {
            const Value* const run = array + (lines[0] + terms[term]);
            for (Index line = 0; line < width; ++line) slab.values[term][line] = run[line];
        }
    } else if (are_adjacent(terms)) {
        alignas(64) float runs[Slab::lines][Slab::terms];
        for (Index line = 0; line < width; ++line) {
            const Value* const run = array + (lines[line] + terms[0]);
            for (Index term = 0; term < depth; ++term) runs[line][term] = run[term];
        }
        kernels.transpose(&runs[0][0], Slab::terms, &slab.values[0][0], Slab::lines, width, depth);
    } else {
        for (Index line = 0; line < width; ++line) {
            for (Index term = 0; term < depth; ++term)
                slab.values[term][line] = array[lines[line] + terms[term]];
        }
    }
    (std::is_same_v<Value, Bfloat16> ? kernels.code_slab : kernels.round_slab)(slab, depth);
}

}  // namespace ganglion
