#include "backend/cuda/bfloat16/tensor_cores.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/cuda/bfloat16/cublas_lt.hpp"
#include "backend/task.hpp"

namespace ganglion::gpu {
namespace {

constexpr const char* ordinary_cores = "ordinary cores";
constexpr const char* other_bits =
    "this GPU's tensor cores do not give the bits that define bfloat16";

/// All that a kernel's way through a product may depend on.
std::vector<Index> shape_of(const RoundedProduct& task) {
    std::vector<Index> shape{task.terms, task.bias != nullptr ? 1 : 0,
                             static_cast<Index>(task.activation)};
    const auto add = [&](const auto& array, std::initializer_list<const Nest*> nests) {
        shape.insert(shape.end(),
                     {static_cast<Index>(std::bit_cast<std::uintptr_t>(array.data) % 256),
                      static_cast<Index>(array.precision), array.first});
        for (const Nest* nest : nests) {
            shape.push_back(std::ssize(nest->loops));
            for (const auto [count, stride] : nest->loops)
                shape.insert(shape.end(), {count, stride});
        }
    };
    for (const ProductFactor* factor : {&task.left, &task.right}) {
        add(*factor, {&factor->batches, &factor->lines, &factor->terms});
        shape.push_back(factor->leaf_stride);
    }
    add(task.out, {&task.out.batches, &task.out.rows});
    return shape;
}

/// Returns work(), or `otherwise` if the library refuses. A fault of the GPU shows again in the
/// next call.
template <class Result, class Work>
Result unless_refused(bool calls_library, Result otherwise, Work work) {
    try {
        return work();
    } catch (const RunError&) {
        if (!calls_library) throw;
        return otherwise;
    }
}

void sort_by_speed(std::vector<ProductKernel>& kernels, const ProductTrial& trial) {
    std::multimap<double, ProductKernel> timed;
    for (const ProductKernel& kernel : std::exchange(kernels, {}))
        timed.emplace(
            unless_refused(kernel.is_from_library, HUGE_VAL, [&] { return trial.seconds(kernel); }),
            kernel);
    for (const auto& [seconds, kernel] : timed) kernels.push_back(kernel);
}

}  // namespace

TensorCores::TensorCores(Backend& backend, Device& device, Math math)
    : backend_(backend), device_(device), math_(math) {}

TensorCores::~TensorCores() = default;

void TensorCores::multiply(const RoundedProduct& task) {
    if (task.batches() * task.rows() * task.columns() == 0) return;
    const RoundedProduct packed = with_packed_factors(device_, task);
    if (task.terms == 0) return multiply_on_ordinary_cores(device_, packed);
    ProductKernel& kernel = products_[shape_of(packed)];
    if (!kernel.run) kernel = choose(packed);
    latest_kernel_ = kernel.name;
    kernel.run(packed);
}

/// Takes the first kernel that passes. For a large product, that is the fastest one that does.
ProductKernel TensorCores::choose(const RoundedProduct& task) {
    if (std::vector<ProductKernel> kernels = candidates(task); !kernels.empty()) {
        const ProductTrial trial(backend_, device_, task);
        if (task.batches() * task.rows() * task.columns() * task.terms >= device_.least_timed_work)
            sort_by_speed(kernels, trial);
        for (const ProductKernel& kernel : kernels) {
            const auto passes = [&] { return trial.passes(kernel) || math_ == Math::fast; };
            if (unless_refused(kernel.is_from_library, false, passes)) return kernel;
            if (!kernel.is_from_library) failed_trials_.insert(kernel.name);
        }
    }
    note_ordinary_cores(other_bits);
    return {ordinary_cores,
            [this](const RoundedProduct& each) { multiply_on_ordinary_cores(device_, each); }};
}

std::vector<ProductKernel> TensorCores::candidates(const RoundedProduct& task) {
    std::vector<ProductKernel> kernels = tiled_kernels(device_, task.columns());
    std::erase_if(kernels, [&](const ProductKernel& each) {
        return (math_ == Math::exact || each.needs_hopper) && !has_our_instruction(each);
    });
    if (kernels.empty() || !CublasLt::could_take(task)) return kernels;
    if (!library_) library_ = CublasLt::open(device_);
    if (*library_ == nullptr) return kernels;
    // With several leaves, the library has to store the sums of each.
    const std::vector<ProductKernel> offered = unless_refused(
        true, std::vector<ProductKernel>(), [&] { return (*library_)->kernels(task); });
    kernels.insert(task.leaves() == 1 ? kernels.begin() : kernels.end(), offered.begin(),
                   offered.end());
    return kernels;
}

bool TensorCores::has_our_instruction(const ProductKernel& kernel) {
    if (const auto known = instructions_.find(kernel.name); known != instructions_.end())
        return known->second;
    constexpr Index lines = 64;
    constexpr Index terms = 32;
    const Buffer sums = backend_.allocate(lines * lines);
    const ProductFactor factor{
        .lines = {{lines, terms}}, .terms = {{terms, 1}}, .precision = Precision::bfloat16};
    const ProductTrial trial(backend_, device_,
                             {factor, factor, terms, {sums.get(), {{lines, lines}}}});
    return instructions_[kernel.name] = record(kernel.name, trial.passes(kernel));
}

void TensorCores::attend(const RoundedAttentionBackward& task) {
    if (task.heads() * task.tokens() == 0) return;
    const AttentionShape shape{task.group_heads,
                               task.size,
                               task.length,
                               task.window,
                               task.dropout.threshold,
                               task.causal,
                               task.key_stride == task.tokens(),
                               task.gradient != nullptr,
                               has_chunks(task)};
    const bool fits = task.size <= largest_head_on_tensor_cores;
    if (!attention_passes_.contains(shape)) {
        attention_passes_[shape] =
            fits && (math_ == Math::fast ||
                     (has_our_instruction(tiled_kernels(device_, 1).back()) &&
                      record("attention", attention_passes_trial(backend_, device_, task))));
    }
    const bool passes = attention_passes_[shape];
    latest_kernel_ = passes ? "mma.sync" : ordinary_cores;
    if (passes) return attend_on_tensor_cores(device_, task, has_chunks(task));
    note_ordinary_cores(
        fits ? other_bits
             : fmt::format(
                   "attention's kernels for tensor cores take heads of up to {} features, not {}",
                   largest_head_on_tensor_cores, task.size));
    attend_on_ordinary_cores(device_, task);
}

bool TensorCores::record(const std::string& kernel, bool passed) {
    if (!passed) failed_trials_.insert(kernel);
    return passed;
}

void TensorCores::note_ordinary_cores(const std::string& cause) {
    if (std::exchange(has_noted_, true)) return;
    note_ = cause +
            ", so ordinary cores do their work. The results are the same, but that work is "
            "hundreds of times slower; model.precision = \"float32\" is faster here";
}

}  // namespace ganglion::gpu
