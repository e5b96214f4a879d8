// The plain arithmetic of a product, on a GPU's ordinary cores. It judges the trials of the other
// kernels, and takes their place if none passes.

#include "backend/cuda/bfloat16/awkward_values.cuh"
#include "backend/cuda/bfloat16/device_product.cuh"
#include "base/clock.hpp"

namespace ganglion::gpu {
namespace {

/// A column of this fold is one result. In a trial, it is one of each `spacing` results.
struct PlainSums {
    using State = float;

    DeviceProduct product;
    Divider<unsigned> columns;
    Divider<unsigned> rows;
    unsigned spacing = 1;
    float* has_differed = nullptr;  ///< if set, the results are compared and not stored

    explicit PlainSums(const RoundedProduct& task)
        : product(task), columns(task.columns()), rows(task.rows()) {}

    __device__ Place place_of(Index number) const {
        // The multiplier scatters the chosen results, so that they line up with no tile.
        auto batch = static_cast<unsigned>(number);
        batch = batch * spacing + __umulhi(batch * 0x9E3779B9U, spacing);
        const unsigned column = columns.take(batch);
        const unsigned row = rows.take(batch);
        return {batch, row, column, 1};
    }
    __device__ float leaf(Index number, Index which) const {
        const Place place = place_of(number);
        const DeviceFactor& left = product.left;
        const DeviceFactor& right = product.right;
        const unsigned row = left.line_at(place.batch, place.row);
        const unsigned column = right.line_at(place.batch, place.column);
        const auto own = static_cast<unsigned>(which);
        return add_by_chain(0, product.terms_of(own), [&](Index i) {
            const auto term = static_cast<unsigned>(i);
            return FactorPair{left.values.narrow()[row + left.term_at(own, term)],
                              right.values.narrow()[column + right.term_at(own, term)]};
        });
    }
    __device__ static float join(float a, float b) { return a + b; }
    __device__ void finish(Index number, float sum) const {
        const Place place = place_of(number);
        const ResultSink& sink = product.sink;
        if (has_differed == nullptr) return finish_sum(sink, place, Quad{{sum}});
        const float wanted = sink.values.is_narrow() ? float{Bfloat16::nearest(sum)} : sum;
        if (std::bit_cast<unsigned>(sink.values[sink.offset(place)]) !=
            std::bit_cast<unsigned>(wanted))
            *has_differed = 1;
        sink.values.set(sink.offset(place), NAN);  // so that the next kernel must write it again
    }
};

void fill_with_awkward_values(const Device& device, const RoundedProduct& task,
                              const ProductFactor& factor, float* room) {
    const DeviceFactor places(task, factor);
    const bool is_right = &factor == &task.right;
    const AwkwardValues values{{is_right ? 2U : 1U, Purpose::weight}, is_right};
    const Digits digits(divide_up(task.terms, 2), factor.lines.count(), task.batches());
    const Divider<unsigned> leaf(task.leaf());
    const Index terms = task.terms;
    const Index padded_leaf = round_up(task.leaf(), 8);  // each leaf has values of its own
    auto* const to = reinterpret_cast<Bfloat16*>(room);
    // Where lines overlap, as a convolution's windows do, any of their values may remain.
    for_each(device, "the factors of a trial",
             divide_up(terms, 2) * factor.lines.count() * task.batches(), [=] __device__(Index i) {
                 const Position p = digits(i);
                 const unsigned start =
                     places.line_at(static_cast<unsigned>(p[2]), static_cast<unsigned>(p[1]));
                 for (Index term = 2 * p[0]; term < std::min(2 * p[0] + 2, terms); ++term) {
                     auto number = static_cast<unsigned>(term);
                     const unsigned own = leaf.take(number);
                     to[start + places.term_at(number, own)] =
                         values(p[2] * places.line_count + p[1], number * padded_leaf + own);
                 }
             });
}

Index results_of(const RoundedProduct& task) {
    return task.batches() * task.rows() * task.columns();
}

}  // namespace

void multiply_on_ordinary_cores(const Device& device, const RoundedProduct& task) {
    const PlainSums sums(task);
    fold_columns(device, "a product on ordinary cores", sums, results_of(task),
                 sums.product.leaves);
}

ProductTrial::ProductTrial(Backend& backend, const Device& device, const RoundedProduct& like)
    : backend_(backend), device_(device), task_(like) {
    task_.bias = {};
    task_.activation = Activation::identity;
    for (ProductFactor* factor : {&task_.left, &task_.right}) {
        // Kernels may treat addresses differently, so the trial's have the same alignment.
        const auto lead =
            static_cast<Index>(reinterpret_cast<std::uintptr_t>(factor->data.get()) % 256 / 2);
        const Index floats = floats_for(lead + extent_of(task_, *factor), Precision::bfloat16);
        const StoredOut all(factors_.emplace_back(device_floats(floats)).get(),
                            Precision::bfloat16);
        factor->data = all.from(lead).data;
        fill_with_awkward_values(device, task_, *factor, all.from(lead).data);
    }
}

bool ProductTrial::passes(const ProductKernel& kernel) const {
    // A large product is sampled, but so densely that every tile of a kernel has many samples.
    constexpr Index widest_spacing = 32;
    const Buffer flag = backend_.allocate(1);
    PlainSums sums(task_);
    sums.spacing =
        static_cast<unsigned>(std::clamp<Index>(results_of(task_) >> 16, 1, widest_spacing));
    sums.has_differed = flag.get();
    kernel.run(task_);
    fold_columns(device_, "the check of a trial", sums, results_of(task_) / sums.spacing,
                 sums.product.leaves);
    float has_differed = 1;
    backend_.download(flag.get(), {&has_differed, 1});
    return has_differed == 0;
}

double ProductTrial::seconds(const ProductKernel& kernel) const {
    constexpr int runs = 4;
    kernel.run(task_);  // which may load code, or allocate
    backend_.wait();
    const double start = now();
    for (int run = 0; run < runs; ++run) kernel.run(task_);
    backend_.wait();
    return (now() - start) / runs;
}

}  // namespace ganglion::gpu
