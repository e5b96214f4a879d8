#pragma once

// Products and attention in bfloat16. A tensor core's arithmetic is not part of NVIDIA's contract,
// and neither is the order in which a library sums. So no kernel is used before a trial has shown
// that it gives the bits of backend/tensor_core.hpp, on this GPU and for this shape.

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "backend/cuda/runtime.hpp"
#include "backend/rounded_attention.hpp"
#include "backend/rounded_product.hpp"

namespace ganglion::gpu {

class CublasLt;

/// One way to compute a product whose factors are both in bfloat16.
struct ProductKernel {
    std::string name;
    std::function<void(const RoundedProduct&)> run;
    /// A library's kernel may be wrong, or throw a RunError, with no fault of ours or of the GPU.
    bool is_from_library = false;
    bool needs_hopper = false;  ///< in code for any other GPU, it does nothing
};

/// Chooses a kernel for each shape when it first meets it. That waits for the GPU, and so must not
/// happen while a step is being captured.
class TensorCores {
public:
    TensorCores(Backend& backend, Device& device, Math math);
    TensorCores(const TensorCores&) = delete;
    TensorCores& operator=(const TensorCores&) = delete;
    ~TensorCores();

    void multiply(const RoundedProduct& task);
    /// The backward pass is computed if the task has a `gradient`, and otherwise the forward pass.
    void attend(const RoundedAttentionBackward& task);

    std::optional<std::string> take_note() { return std::exchange(note_, {}); }
    /// The name of the kernel that the latest task was given to.
    const std::string& latest_kernel() const { return latest_kernel_; }
    /// The names of our own kernels that have failed a trial.
    const std::set<std::string>& failed_trials() const { return failed_trials_; }

private:
    using AttentionShape = std::tuple<Index, Index, Index, Index, Index, bool, bool, bool, bool>;

    ProductKernel choose(const RoundedProduct& task);
    std::vector<ProductKernel> candidates(const RoundedProduct& task);
    /// Whether one of our own kernels gives all 32 bits of some awkward sums. A small product alone
    /// might agree by chance.
    bool has_our_instruction(const ProductKernel& kernel);
    /// Returns `passed`, and remembers a failure of one of our own kernels.
    bool record(const std::string& kernel, bool passed);
    void note_ordinary_cores(const std::string& cause);

    Backend& backend_;
    Device& device_;
    Math math_;
    std::optional<std::unique_ptr<CublasLt>> library_;      ///< null if it cannot be loaded
    std::map<std::vector<Index>, ProductKernel> products_;  ///< by shape
    std::map<AttentionShape, bool> attention_passes_;
    std::map<std::string, bool> instructions_;  ///< by kernel
    std::string latest_kernel_;
    std::set<std::string> failed_trials_;
    std::optional<std::string> note_;
    bool has_noted_ = false;
};

// In factors.cu.

/// Whether a task's left or right factor is brought into shared memory across: see boxes.cuh.
bool lies_across(const RoundedProduct& task, const ProductFactor& factor);
/// Whether it is in bfloat16, and can be read in aligned chunks of 8 values that lie that way.
bool has_chunks(const RoundedProduct& task, const ProductFactor& factor);
/// One past the last value that it may read.
Index extent_of(const RoundedProduct& task, const ProductFactor& factor);
/// The same product, with rounded copies of the factors that are in float32 or are slow to read.
RoundedProduct with_packed_factors(Device& device, const RoundedProduct& task);

// In tiled_product.cu.

/// Our own kernels for a product of this width, the likeliest to be fast first.
std::vector<ProductKernel> tiled_kernels(Device& device, Index columns);
/// Adds `count` subtrees as [subtree][batch][row][columns rounded up to 4], and stores the results.
void finish_parts(const Device& device, const RoundedProduct& task, float* sums, Index count);

// In plain_product.cu.

void multiply_on_ordinary_cores(const Device& device, const RoundedProduct& task);

/// A product of a task's shape, on awkward values. It has its own factors, and overwrites the
/// task's results.
class ProductTrial {
public:
    ProductTrial(Backend& backend, const Device& device, const RoundedProduct& like);

    bool passes(const ProductKernel& kernel) const;
    double seconds(const ProductKernel& kernel) const;

private:
    Backend& backend_;
    const Device& device_;
    RoundedProduct task_;
    std::vector<Buffer> factors_;
};

// In attention.cu and plain_attention.cu. Each computes the pass that TensorCores::attend() does.

constexpr Index largest_head_on_tensor_cores = 128;
/// Whether every row of tokens is aligned to 16 bytes.
bool has_chunks(const RoundedAttentionBackward& task);
void attend_on_tensor_cores(const Device& device, const RoundedAttentionBackward& task,
                            bool in_chunks);
void attend_on_ordinary_cores(Device& device, const RoundedAttentionBackward& task);
void find_shifts(const Device& device, const RoundedAttentionBackward& task);
/// Compares the two on awkward values, for one group of heads of one sample.
bool attention_passes_trial(Backend& backend, Device& device, const RoundedAttentionBackward& like);

}  // namespace ganglion::gpu
