#include "backend/openmp/kernels.hpp"

#include "backend/activation.hpp"
#include "backend/channels.hpp"
#include "backend/formula_loops.hpp"
#include "backend/openmp/dropout_runs.hpp"
#include "backend/openmp/rounded_softmax.hpp"
#include "backend/openmp/softmax.hpp"
#include "backend/openmp/targets.hpp"
#include "backend/pooling.hpp"
#include "backend/resample.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/openmp/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/openmp/channels-inl.hpp"
#include "backend/openmp/formulas-inl.hpp"
#include "backend/openmp/pool-inl.hpp"
#include "backend/openmp/slab-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

// The shared scalar loops are inlined here, where the compiler vectorises them for this target.

HWY_FLATTEN void update(const Update& rule, const Slots& slots, Index count) {
    update_all(rule, slots, count);
}

void add_bias(Activation activation, float bias, std::span<float> values) {
    for (float& value : values) value += bias;
    if (activation != Activation::identity)
        activate(activation, values.data(), values.data(), std::ssize(values));
}

HWY_FLATTEN void map_values(const ChannelMap& task, Range values) { map_channels(task, values); }

HWY_FLATTEN void drop(const ApplyDropout& task, Range values) { drop_values(task, values); }

HWY_FLATTEN void resample_pixels(const Resample& task, Pixel start) { resample_line(task, start); }

HWY_FLATTEN void map_formula(const Map& task, Range rows, Range columns) {
    map_part<TunedLoops>(task, rows, columns);
}

HWY_FLATTEN void fold_formula(const Fold& task, Range columns) {
    fold_part<TunedLoops>(task, columns);
}

constexpr int score_pitch = widest_tile * lanes;

// Most strips are full, and their loops have a known length.

HWY_FLATTEN void softmax(ScoreStrip& strip) {
    if (strip.width == score_pitch) return find_weights<score_pitch>(strip, score_pitch);
    find_weights<score_pitch>(strip, strip.width);
}

HWY_FLATTEN void softmax_backward(const ScoreStrip& strip, const float* deltas,
                                  const float* outputs, Index size) {
    if (strip.width == score_pitch)
        return find_slopes<score_pitch>(strip, score_pitch, deltas, outputs, size);
    find_slopes<score_pitch>(strip, strip.width, deltas, outputs, size);
}

HWY_FLATTEN void exponentials(const RoundedAttention& task, ScoreTile& tile) {
    find_exponentials(task, tile);
}

template <bool OwnsQueries>
HWY_FLATTEN void rounded_slopes(const RoundedAttention& task, ScoreTile& tile) {
    find_rounded_slopes<OwnsQueries>(task, tile);
}

void add(const float* a, const float* b, float* sum, Index count) {
    for (Index i = 0; i < count; ++i) sum[i] = a[i] + b[i];
}

void add_squares(const float* values, Index terms, float* sums) {
    for (Index j = 0; j < 16; j += lanes) {
        Vector sum = hn::LoadU(Tag(), sums + j);
        for (Index t = 0; t < terms; ++t) {
            const Vector value = hn::LoadU(Tag(), values + t * 16 + j);
            sum = fused(value, value, sum);
        }
        hn::StoreU(sum, Tag(), sums + j);
    }
}

void list_products(Kernels& kernels);  // in product_kernels.cpp

Kernels list_kernels(const char* name) {
    Kernels kernels{};
    kernels.name = name;
    kernels.lanes = lanes;
    list_products(kernels);
    kernels.add = add;
    kernels.add_squares = add_squares;
    kernels.pool_line = pool_line;
    kernels.unpool_line = unpool_line;
    kernels.resample_line = resample_pixels;
    kernels.map = map_formula;
    kernels.fold = fold_formula;
    kernels.softmax = softmax;
    kernels.softmax_backward = softmax_backward;
    kernels.add_channel_sums = sum_pixels;
    kernels.map_channels = map_values;
    kernels.drop = drop;
    kernels.update = update;
    kernels.activate = activate;
    kernels.add_bias = add_bias;
    kernels.activate_backward = activate_backward;
    kernels.round_slab = prepare_slab<false>;
    kernels.code_slab = prepare_slab<true>;
    kernels.multiply_slabs = multiply_slabs;
    kernels.exponentials = exponentials;
    kernels.query_slopes = rounded_slopes<true>;
    kernels.key_slopes = rounded_slopes<false>;
    return kernels;
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ganglion {

std::vector<Kernels> available_kernels() {
    std::vector<Kernels> list;
    const auto offer = [&](std::int64_t target, const char* name, Kernels (*make)(const char*)) {
        if (make != nullptr && (HWY_SUPPORTED_TARGETS & target) != 0) list.push_back(make(name));
    };
    offer(HWY_AVX3, "avx512", HWY_CHOOSE_AVX3(list_kernels));
    offer(HWY_AVX2, "avx2", HWY_CHOOSE_AVX2(list_kernels));
    offer(HWY_NEON, "neon", HWY_CHOOSE_NEON(list_kernels));
    offer(~std::int64_t{0}, "portable", HWY_CHOOSE_FALLBACK(list_kernels));
    return list;
}

}  // namespace ganglion
#endif
