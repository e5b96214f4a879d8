// Dense layers for a batch of up to four samples, which fit one Quad. Each thread sums one leaf, so
// even a single sample gives the GPU tens of thousands of threads, all reading the weights in whole
// cache lines. The leaves of a thread block form a subtree.

#include "backend/cuda/dense.hpp"
#include "backend/cuda/sinks.cuh"
#include "partition/tree.hpp"

namespace ganglion::gpu {
namespace {

__device__ Quad add_quads(const Quad& a, const Quad& b) { return a + b; }

/// A block's threads cover `lanes` leaves for each of 128 / lanes neurons. Each thread needs a
/// different run of weights, so together they load 32 terms of every chain into shared memory.
struct NarrowForward {
    static constexpr int threads = 128;
    static constexpr int terms = narrow_terms;
    static constexpr int most_lanes = 16;
    // One quad of padding avoids shared-memory bank conflicts between the chains.
    static constexpr int chain_quads = terms / 4 + 1;
    static constexpr int lane_quads = terms + 1;
    static constexpr int shared_quads = threads * chain_quads + most_lanes * lane_quads;

    const float* weights;
    Index stride;
    const float* input;
    unsigned inputs;
    unsigned leaf;
    int lane_bits;
    Parts parts;
    OutputSink sink;

    constexpr int lanes() const { return 1 << lane_bits; }
    constexpr int neurons() const { return threads >> lane_bits; }
    __device__ int lane_of(int chain) const { return (chain << lane_bits) / threads; }
    __device__ int neuron_of(int chain) const { return chain & (neurons() - 1); }

    /// `first` is the next input that lane 0 needs.
    __device__ void fetch(unsigned first_neuron, unsigned first) const {
        constexpr int each = terms / 4;
        const int quad = static_cast<int>(threadIdx.x % each);
        const auto chain = [](int i) {
            return static_cast<int>(threadIdx.x / each) + i * threads / each;
        };
        Quad held[each]{};
#pragma unroll
        for (int i = 0; i < each; ++i) {
            const unsigned neuron = first_neuron + neuron_of(chain(i));
            const unsigned column = first + lane_of(chain(i)) * leaf + 4 * quad;
            if (neuron < parts.rows && column < inputs)
                held[i] = Quad::load(weights + neuron * stride + column);
        }
        Quad* const values = shared<Quad>() + threads * chain_quads;
        for (unsigned i = threadIdx.x; i < static_cast<unsigned>(lanes() * terms); i += threads) {
            const unsigned column = first + i / terms * leaf + i % terms;
            values[i / terms * lane_quads + i % terms] =
                Quad::load(input + column * sink.samples,
                           column < inputs ? static_cast<int>(sink.samples) : 0);
        }
#pragma unroll
        for (int i = 0; i < each; ++i) shared<Quad>()[chain(i) * chain_quads + quad] = held[i];
    }

    __device__ void add_terms(unsigned first, Quad& sums) const {
        const int lane = lane_of(static_cast<int>(threadIdx.x));
        const unsigned begin = first + lane * leaf;
        const unsigned count = begin < inputs ? inputs - begin : 0;
        const Quad* const values = shared<Quad>() + threads * chain_quads + lane * lane_quads;
#pragma unroll
        for (unsigned quad = 0; quad < terms / 4; ++quad) {
            const Quad own = shared<Quad>()[threadIdx.x * chain_quads + quad];
#pragma unroll
            for (unsigned i = 0; i < 4; ++i) {
                if (4 * quad + i < count) sums.add_product(own.at[i], values[4 * quad + i]);
            }
        }
    }
};

__global__ void __launch_bounds__(NarrowForward::threads)
    narrow_forward_kernel(NarrowForward task, Index tasks) {
    for (Index number = blockIdx.x; number < tasks; number += gridDim.x) {
        const Index part = number % task.parts.count;
        const auto first_neuron = static_cast<unsigned>(number / task.parts.count * task.neurons());
        const auto begin = static_cast<unsigned>(part * task.lanes() * task.leaf);
        Quad sums{};
        for (unsigned first = begin; first < begin + task.leaf && first < task.inputs;
             first += NarrowForward::terms) {
            task.fetch(first_neuron, first);
            __syncthreads();
            task.add_terms(first, sums);
            __syncthreads();
        }
        shared<Quad>()[threadIdx.x] = sums;
        const Index leaves = divide_up(task.inputs - begin, task.leaf);
        join_lanes(shared<Quad>(), leaves < task.lanes() ? static_cast<int>(leaves) : task.lanes(),
                   task.neurons(), add_quads);
        const Place place{0, first_neuron + threadIdx.x, 0, static_cast<int>(task.sink.samples)};
        if (static_cast<int>(threadIdx.x) < task.neurons() && place.row < task.parts.rows)
            finish_part(task.parts, part, task.sink, place, shared<Quad>()[threadIdx.x]);
        __syncthreads();
    }
}

/// A warp handles one leaf of neurons and 128 inputs. Each weight is read once, used for the input
/// gradient, and then updated.
struct NarrowBackward {
    static constexpr int lanes = 8;
    static constexpr int threads = 32 * lanes;
    static constexpr int width = 128;
    static constexpr int in_flight = 4;  ///< rows that a thread reads before it uses one

    const float* input;
    const float* delta;
    Index neurons;
    Index grain;
    Index changed;  ///< how many of the neurons get a weight gradient
    Parts parts;
    WeightSink weights;
    InputGradientSink sink;

    /// sums[i] holds the samples of input `column` + i.
    __device__ void pass(Range rows, unsigned column, Quad (&sums)[4]) const {
        const int samples = static_cast<int>(sink.samples);
        Quad values[4]{};  // [sample][input]
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            if (input != nullptr && i / 4 < samples && column + i % 4 < parts.rows)
                values[i / 4].at[i % 4] = input[(column + i % 4) * sink.samples + i / 4];
        }
        for (Index first = rows.begin; first < rows.end; first += in_flight) {
            const auto place = [&](int i) {
                return Place{0, static_cast<unsigned>(first + i), column, 4};
            };
            WeightSink::Held held[in_flight]{};
            Quad deltas[in_flight]{};
#pragma unroll
            for (int i = 0; i < in_flight; ++i) {
                if (first + i >= rows.end) continue;
                held[i] = weights.fetch(place(i));
                if (!weights.updates())
                    held[i].value = Quad::load(weights.slots.value + weights.offset(place(i)));
                deltas[i] = Quad::load(delta + (first + i) * samples, samples);
            }
#pragma unroll
            for (int i = 0; i < in_flight; ++i) {
                if (first + i >= rows.end) continue;
                Quad gradient{};
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    sums[j].add_product(held[i].value.at[j], deltas[i]);
                    gradient.add_product(deltas[i].at[j], values[j]);
                }
                if (first + i < changed) weights.put(place(i), gradient + Quad{}, held[i]);
            }
        }
    }
};

__global__ void __launch_bounds__(NarrowBackward::threads, 2)
    narrow_backward_kernel(NarrowBackward task, Index tasks) {
    constexpr int width = NarrowBackward::width;
    constexpr int lanes = NarrowBackward::lanes;
    const Index strips = divide_up(task.parts.rows, width);
    const unsigned lane = threadIdx.x / 32;
    for (Index number = blockIdx.x; number < tasks; number += gridDim.x) {
        const Index part = number / strips;
        const auto first_column = static_cast<unsigned>(number % strips * width);
        const unsigned column = first_column + threadIdx.x % 32 * 4;
        const Index begin = (part * lanes + lane) * task.grain;
        Quad sums[4]{};
        if (column < task.parts.rows)
            task.pass(intersect(Range{begin, begin + task.grain}, {0, task.neurons}), column, sums);
        if (task.sink.gradient == nullptr) continue;
#pragma unroll
        for (int i = 0; i < 4; ++i)
            shared<Quad>()[lane * width + column - first_column + i] = sums[i];
        const Index leaves = divide_up(task.neurons, task.grain) - part * lanes;
        join_lanes(shared<Quad>(), leaves < lanes ? static_cast<int>(leaves) : lanes, width,
                   add_quads);
        const Place place{0, first_column + threadIdx.x, 0, static_cast<int>(task.sink.samples)};
        if (threadIdx.x < width && place.row < task.parts.rows)
            finish_part(task.parts, part, task.sink, place, shared<Quad>()[threadIdx.x]);
        __syncthreads();
    }
}

Parts narrow_parts(Index count, Index rows, Index samples) {
    return {nullptr, count, 1, static_cast<unsigned>(rows), static_cast<unsigned>(samples)};
}

}  // namespace

void narrow_forward(Device& device, const DenseForward& task) {
    const Index leaves = divide_up(task.shape.columns, task.input_grain);
    int lane_bits = 0;
    while (1 << lane_bits < std::min<Index>(leaves, NarrowForward::most_lanes)) ++lane_bits;
    Parts parts = narrow_parts(divide_up(leaves, 1 << lane_bits), task.shape.rows, task.samples);
    parts.data = device.scratch.floats(parts.floats());
    const NarrowForward work{task.weights,
                             row_stride(task.shape),
                             task.input,
                             static_cast<unsigned>(task.shape.columns),
                             static_cast<unsigned>(task.input_grain),
                             lane_bits,
                             parts,
                             output_sink(task)};
    const Index tasks = parts.count * divide_up(task.shape.rows, work.neurons());
    launch(device, "a dense layer's narrow forward kernel", narrow_forward_kernel,
           {tasks, NarrowForward::threads, NarrowForward::shared_quads * sizeof(Quad)}, work,
           tasks);
    if (parts.count > 1) join_parts(device, parts, work.sink);
}

void narrow_backward(Device& device, const DenseBackward& task) {
    using Work = NarrowBackward;
    const bool summed = task.input_gradient != nullptr;
    // With no input gradient to sum, the grain does not affect the result.
    const Index grain = summed ? task.grain : 2 * Work::in_flight;
    Parts parts = narrow_parts(divide_up(task.rows.size(), Work::lanes * grain), task.shape.columns,
                               task.samples);
    if (summed) parts.data = device.scratch.floats(parts.floats());
    const Work work{task.input,
                    task.delta + task.rows.begin * task.samples,
                    task.rows.size(),
                    grain,
                    task.weight_rows().size(),
                    parts,
                    weight_sink(task, task.rows.begin),
                    input_gradient_sink(task)};
    const Index tasks = parts.count * divide_up(task.shape.columns, Work::width);
    launch(device, "a dense layer's narrow backward kernel", narrow_backward_kernel,
           {tasks, Work::threads, sizeof(Quad) * Work::lanes * Work::width}, work, tasks);
    if (summed && parts.count > 1) join_parts(device, parts, work.sink);
}

}  // namespace ganglion::gpu
