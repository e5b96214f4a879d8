// The kernels that multiply, and those that pack their operands.

#include "backend/openmp/kernels.hpp"
#include "backend/openmp/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/openmp/product_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/openmp/lanewise-inl.hpp"
#include "backend/openmp/narrow-inl.hpp"
#include "backend/openmp/sparse-inl.hpp"
#include "backend/openmp/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

void pack_rows(const float* from, Index from_row, float* to, Index to_row, Index rows,
               Index columns) {
    constexpr Index rows_ahead = 8;
    const Index whole = columns / lanes * lanes;
    const auto is_column = hn::FirstN(Tag(), columns - whole);
    for (Index row = 0; row < rows; ++row, from += from_row, to += to_row) {
        for (Index at = 0; at < whole; at += lanes) {
            __builtin_prefetch(from + rows_ahead * from_row + at);
            hn::StoreU(hn::LoadU(Tag(), from + at), Tag(), to + at);
        }
        // The last vector may read past the row, as the slack after every buffer allows.
        if (whole < columns)
            hn::StoreU(hn::IfThenElseZero(is_column, hn::LoadU(Tag(), from + whole)), Tag(),
                       to + whole);
    }
}

void list_products(Kernels& kernels) {
    list_tiles(kernels);
    list_lanewise(kernels);
    list_narrow(kernels);
    list_sparse(kernels);
    kernels.transpose = transpose<lanes>;
    kernels.pack_rows = pack_rows;
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
