#include "backend/openmp/blocking.hpp"
#include "backend/openmp/dense_sparse.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/wide_product.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

bool is_narrow(const DenseForward& task, const Kernels& kernels) {
    // The narrow kernel loads four columns at a time, which must not reach past a panel's row.
    return task.samples <= kernels.narrow_samples && task.input_grain % 4 == 0;
}

/// The forward pass vectorised over neurons, for a batch that would leave half the lanes empty.
void forward_narrow(const DenseForward& task, const Kernels& kernels, Range neurons,
                    Followers& followers, Scratch& scratch) {
    const Panels panels(task.shape);
    const Index leaves = divide_up(task.shape.columns, task.input_grain);
    const Index padded = round_up(neurons.size(), NarrowChains::unit);
    const Index floats = padded * task.samples;
    float* const bottom = scratch.floats((1 + stack_levels(leaves)) * floats);
    const auto make_leaf = [&](Index leaf, Index place) {
        float* const top = bottom + place * floats;
        std::fill_n(top, floats, 0.0F);
        const Range columns = intersect(Range{0, task.input_grain}.shifted(leaf * task.input_grain),
                                        {0, task.shape.columns});
        for (Index panel = columns.begin / panels.width; panel * panels.width < columns.end;
             ++panel) {
            const Range part = intersect(columns, panels.columns(panel));
            const float* weights =
                task.weights + panels.offset(panel, neurons.begin) + part.begin % panels.width;
            kernels.narrow[task.samples](
                {weights, task.weights + panels.offset(panel + 1, neurons.begin), panels.width,
                 padded, part.size(), task.input + part.begin * task.samples, top});
        }
    };
    walk_tree(leaves, make_leaf, [&](Index place) {
        float* const left = bottom + place * floats;
        kernels.add(left, left + floats, left, floats);
    });
    for (Index sample = 0; sample < task.samples; ++sample) {
        for (Index neuron = neurons.begin; neuron < neurons.end; ++neuron) {
            task.output[neuron * task.samples + sample] =
                (bottom[sample * padded + neuron - neurons.begin] + 0.0F) + task.bias[neuron];
        }
    }
    followers.take({neurons.begin * task.samples, neurons.size() * task.samples});
}

}  // namespace

void OpenmpBackend::compute(const DenseForward& task, Followers& followers) {
    const bool rectifies = task.activation == Activation::relu && !is_narrow(task, kernels_);
    if (!rectifies) followers.activate_first(task.activation, task.output);
    const SparseDense sparse{kernels_, team_, shared_};
    const auto [rows, columns] = task.shape;
    if (!sparse.suits(rows, columns, task.samples) ||
        share_of_zeros(task.input, columns * task.samples) < SparseDense::least_zeros)
        return multiply_all(task, followers);
    races_[{task.weights, {power_of_two_within(task.samples), rows}}].run(
        task.samples, [&] { sparse.forward(task, followers); },
        [&] { multiply_all(task, followers); });
}

void OpenmpBackend::multiply_all(const DenseForward& task, Followers& followers) {
    if (!is_narrow(task, kernels_)) {
        const WideProduct product{.panels = Panels(task.shape),
                                  .weights = task.weights,
                                  .transposed = false,
                                  .terms = {0, task.shape.columns},
                                  .leaf = task.input_grain,
                                  .samples = task.samples,
                                  .values = task.input,
                                  .out = task.output,
                                  .bias = task.bias,
                                  .rectifies = task.activation == Activation::relu};
        return product.run(kernels_, team_, followers);
    }
    // Chunks of up to 1,024 neurons read 256 KiB contiguously, which hardware prefetchers need.
    const Index work = task.shape.rows * task.shape.columns * stream_cost;
    const Index groups = divide_up(task.shape.rows, 16);
    const Parts chunks(groups, std::min<Index>(64, divide_up(groups, team_.threads_for(work))));
    team_.run(chunks.size(), work, [&](Index chunk, Scratch& scratch) {
        const Range neurons{16 * chunks[chunk].begin,
                            std::min(16 * chunks[chunk].end, task.shape.rows)};
        forward_narrow(task, kernels_, neurons, followers, scratch);
    });
}

}  // namespace ganglion
