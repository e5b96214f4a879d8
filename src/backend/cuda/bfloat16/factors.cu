// How a product's factors lie in memory, and the copies that make them fit for tensor cores.

#include <ganglion/error.hpp>

#include "backend/cuda/bfloat16/device_product.cuh"

namespace ganglion::gpu {
namespace {

Index reach_of(const Nest& nest) {
    Index reach = 0;
    for (const auto [count, stride] : nest.loops) reach += std::max<Index>((count - 1) * stride, 0);
    return reach;
}

void require_32_bit_offsets(std::initializer_list<Index> extents) {
    if (std::max(extents) < Index{1} << 32) return;
    throw RunError(
        "a product has more than 2^32 values in one array on one GPU. Use more ranks, or a smaller "
        "batch or run.microbatch");
}

/// Where a factor's copy has its values. Its fastest axis is padded to whole chunks.
class PackedLayout {
public:
    PackedLayout(const RoundedProduct& task, const ProductFactor& factor)
        : is_across_(lies_across(task, factor)),
          batches_(task.batches()),
          lines_(factor.lines.count()),
          leaves_(task.leaves()),
          leaf_(task.leaf()) {}

    Index width() const { return round_up(is_across_ ? lines_ : leaf_, 8); }
    Index batch_size() const { return width() * leaves_ * (is_across_ ? leaf_ : lines_); }
    Index size() const { return batches_ * batch_size(); }

    ProductFactor in(float* room) const {
        return {.data = room,
                .lines = {{lines_, is_across_ ? 1 : leaves_ * width()}},
                .terms = {{leaf_, is_across_ ? width() : 1}},
                .leaf_stride = is_across_ ? leaf_ * width() : width(),
                .batches = {{batches_, batch_size()}},
                .precision = Precision::bfloat16};
    }

    void fill(const Device& device, const DeviceProduct& product, const DeviceFactor& from,
              Bfloat16* to) const {
        const bool is_across = is_across_;
        const Divider<unsigned> first(width());
        const Divider<unsigned> second(is_across ? leaf_ : leaves_);
        const Divider<unsigned> third(is_across ? leaves_ : lines_);
        for_each(device, "the copy of a factor", size(), [=] __device__(Index i) {
            auto batch = static_cast<unsigned>(i);
            const unsigned digits[]{first.take(batch), second.take(batch), third.take(batch)};
            const unsigned line = is_across ? digits[0] : digits[2];
            const unsigned term = is_across ? digits[1] : digits[0];
            const unsigned leaf = is_across ? digits[2] : digits[1];
            const bool exists = line < from.line_count && term < product.terms_of(leaf);
            to[i] = Bfloat16::nearest(
                exists ? from.values[from.line_at(batch, line) + from.term_at(leaf, term)] : 0);
        });
    }

private:
    bool is_across_;
    Index batches_;
    Index lines_;
    Index leaves_;
    Index leaf_;
};

}  // namespace

/// There is no kernel in which only the left factor lies across.
bool lies_across(const RoundedProduct& task, const ProductFactor& factor) {
    const auto prefers = [](const ProductFactor& each) {
        return !each.terms.is_adjacent() && each.lines.is_adjacent();
    };
    return prefers(factor) || prefers(task.left);
}

bool has_chunks(const RoundedProduct& task, const ProductFactor& factor) {
    const bool is_across = lies_across(task, factor);
    const Nest& fast = is_across ? factor.lines : factor.terms;
    const bool has_runs =
        fast.loops.empty() ||
        (fast.is_adjacent() && (fast.loops.size() == 1 || fast.loops[0].count % 8 == 0));
    Index offsets = factor.first | (task.leaves() > 1 ? factor.leaf_stride : 0);
    for (const Nest* nest : {&factor.batches, &factor.lines, &factor.terms}) {
        for (std::size_t i = nest == &fast ? 1 : 0; i < nest->loops.size(); ++i)
            offsets |= nest->loops[i].stride;
    }
    return factor.values().is_narrow() && has_runs && offsets % 8 == 0 && Quad::fits(factor.data);
}

Index extent_of(const RoundedProduct& task, const ProductFactor& factor) {
    return factor.first + reach_of(factor.batches) + reach_of(factor.lines) +
           reach_of(factor.terms) + std::max<Index>(task.leaves() - 1, 0) * factor.leaf_stride + 1;
}

RoundedProduct with_packed_factors(Device& device, const RoundedProduct& task) {
    const auto packed_size = [&](const ProductFactor& factor) {
        const Index size = PackedLayout(task, factor).size();
        const bool is_worthwhile = !has_chunks(task, factor) && size <= device.most_packed_values;
        return is_worthwhile || !factor.values().is_narrow() ? size : 0;
    };
    const Index left_size = packed_size(task.left);
    const Index right_size = packed_size(task.right);
    require_32_bit_offsets(
        {left_size, right_size, extent_of(task, task.left), extent_of(task, task.right),
         task.out.first + reach_of(task.out.batches) + reach_of(task.out.rows) + task.columns()});
    // Each copy takes whole blocks of 256 bytes. cuBLASLt is fastest at that alignment, and a
    // product keeps its kernel only while its alignment stays the same.
    const auto floats_of = [](Index size) { return round_up(size / 2, 64); };
    const Index left_floats = floats_of(left_size);
    float* const room = device.operand_scratch.floats(left_floats + floats_of(right_size));
    const DeviceProduct product(task);
    const auto pack = [&](const ProductFactor& factor, const DeviceFactor& from, float* place) {
        const PackedLayout layout(task, factor);
        layout.fill(device, product, from, reinterpret_cast<Bfloat16*>(place));
        return layout.in(place);
    };
    RoundedProduct packed = task;
    if (left_size > 0) packed.left = pack(task.left, product.left, room);
    if (right_size > 0) packed.right = pack(task.right, product.right, room + left_floats);
    return packed;
}

}  // namespace ganglion::gpu
