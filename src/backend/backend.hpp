#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include <ganglion/model.hpp>
#include <ganglion/options.hpp>

#include "backend/device_staging.hpp"
#include "backend/image_tasks.hpp"
#include "backend/update.hpp"

namespace ganglion {

/// Floats in a back end's memory. Other code may offset the pointer and hand it back, but reads
/// and writes it only through the back end.
using Buffer = std::unique_ptr<float[], void (*)(float*)>;

inline Buffer no_buffer() { return {nullptr, nullptr}; }

/// Strided values, indexed by sample, channel, row and column.
struct View {
    float* data = nullptr;
    std::array<Index, 4> size{};
    std::array<Index, 4> stride{};

    Index count() const { return size[0] * size[1] * size[2] * size[3]; }
};

using Position = std::array<Index, 4>;

constexpr float& at(const View& view, const Position& p) {
    return view.data[p[0] * view.stride[0] + p[1] * view.stride[1] + p[2] * view.stride[2] +
                     p[3] * view.stride[3]];
}

/// A dense weight matrix: a row for each neuron. Its order in memory is the back end's choice.
struct MatrixShape {
    Index rows = 0;
    Index columns = 0;
};

/// output = activation(weights * input + bias).
struct DenseForward {
    MatrixShape shape;
    Index samples;
    const float* weights;
    const float* bias;   ///< [rows]
    const float* input;  ///< [columns][samples]
    float* output;       ///< [rows][samples]
    Activation activation = Activation::identity;
};

/// Both gradients of some rows of a dense layer.
struct DenseBackward {
    MatrixShape shape;
    Range rows;  ///< starts a leaf, and is summed as a tree of its own
    Index samples;
    Index grain;
    Index sample_grain;
    Slots weights;
    const float* input;        ///< [columns][samples]
    const float* delta;        ///< [shape.rows][samples]: the gradient before the activation
    float* input_gradient;     ///< [columns][samples], from the weights as they were; may be null
    const Update* update;      ///< applied in passing; if null, weights.gradient is stored
    bool with_weights = true;  ///< otherwise it gives the input gradient alone
    Activation fused_derivative =
        Activation::identity;      ///< of the layer before, applied to the input gradient
    const float* saved = nullptr;  ///< what that derivative needs
};

/// The gradient of a parameter with one value for each row, such as a bias: the sum of
/// values[row][sample], in leaves of `leaf`.
struct SumRows {
    MatrixShape shape;
    Index leaf;
    const float* values;
    Slots parameter;
    const Update* update = nullptr;  ///< applied after the gradient is stored
};

struct Fold;
struct Map;

/// Names the random numbers of one dropout mask.
struct DropoutMask {
    std::uint64_t seed;
    Index layer;
    Index step;
    double rate;
    Shape shape;
    Position origin;  ///< the global index of the view's first element
};

/// All arithmetic on weights and activations. Every implementation gives the bits of
/// ReferenceBackend. A call may return before its work is done, but never before its host memory
/// is free, and work is done in order.
class Backend {
public:
    Backend() = default;
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    /// The SIMD target or the device.
    virtual std::string target() const = 0;

    /// Returns when all work is done.
    virtual void wait() {}
    /// Whether work runs behind the caller. Messages then go through a courier.
    virtual bool asynchronous() const { return false; }
    virtual std::unique_ptr<DeviceStaging> make_staging() { return nullptr; }

    /// Filled with zeros.
    virtual Buffer allocate(Index count) = 0;
    virtual void upload(std::span<const float> from, float* to) = 0;
    virtual void download(const float* from, std::span<float> to) = 0;
    /// Between views, of which the first, or the second, is in host memory and has no gaps.
    virtual void copy_in(const View& host, const View& to) = 0;
    virtual void copy_out(const View& from, const View& host) = 0;
    virtual void zero(float* values, Index count) = 0;
    virtual void copy(const View& from, const View& to) = 0;
    /// sum = a + b; it may be either of them.
    virtual void add(const View& a, const View& b, const View& sum) = 0;

    virtual Index matrix_floats(MatrixShape shape) const = 0;
    /// Rows to and from host memory, where they are `stride` apart.
    virtual void write_rows(MatrixShape shape, float* matrix, Range rows, const float* from,
                            Index stride) = 0;
    virtual void read_rows(MatrixShape shape, const float* matrix, Range rows, float* to,
                           Index stride) = 0;

    virtual void dense_forward(const DenseForward& task) = 0;
    virtual void dense_backward(const DenseBackward& task) = 0;
    virtual void sum_rows(const SumRows& task) = 0;
    /// Of each row of a weight matrix, in leaves of `input_leaf`. The sums are in host memory.
    virtual void sum_squares(MatrixShape shape, const float* matrix, std::span<float> sums) = 0;
    /// The same for rows that lie one after another.
    virtual void sum_packed_squares(MatrixShape shape, const float* rows,
                                    std::span<float> sums) = 0;

    virtual void conv_forward(const ConvForward& task) = 0;
    virtual void conv_input_gradient(const ConvInputGradient& task) = 0;
    virtual void conv_weight_gradient(const ConvWeightGradient& task) = 0;
    virtual void pool_forward(const PoolForward& task) = 0;
    virtual void pool_backward(const PoolBackward& task) = 0;
    virtual void channel_sums(const ChannelSums& task) = 0;
    virtual void channel_map(const ChannelMap& task) = 0;

    virtual void map(const Map& task) = 0;
    virtual void fold(const Fold& task) = 0;

    /// `output` may be `input`.
    virtual void activate(Activation kind, const float* input, float* output, Index count) = 0;
    /// In place. `saved` is the activation's input where needs_input(kind), else its output.
    virtual void activate_backward(Activation kind, const float* saved, float* gradient,
                                   Index count) = 0;
    /// Its own adjoint.
    virtual void dropout(const DropoutMask& mask, const View& from, const View& to) = 0;
    virtual void update(const Update& rule, const Slots& slots, Index count) = 0;
};

/// What that back end's matrix_floats gives, without making one.
Index matrix_floats(BackendKind kind, MatrixShape shape);

/// What a back end needs to know of the launch.
struct Surroundings {
    int node_rank = 0;
    bool cuda_aware = false;  ///< whether MPI takes pointers into a GPU's memory
};

/// `run.threads` must already be resolved to 1 or more.
std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings = {});

}  // namespace ganglion
