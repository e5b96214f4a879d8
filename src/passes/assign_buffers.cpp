#include <numeric>

#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// Hands out buffers to tensors in the order in which their lifetimes begin.
class BufferPool {
public:
    std::size_t take(const TensorPlan& tensor) {
        for (; !busy_.empty() && busy_.begin()->first <= tensor.lifetime.begin;
             busy_.erase(busy_.begin())) {
            const std::size_t freed = busy_.begin()->second;
            free_list(*users_[freed]).emplace(buffers[freed].floats, freed);
        }
        const std::size_t chosen = choose(tensor);
        buffers[chosen].floats = std::max(buffers[chosen].floats, tensor.floats());
        users_[chosen] = &tensor;
        if (tensor.sharing != Sharing::none) busy_.emplace(tensor.lifetime.end, chosen);
        return chosen;
    }

    std::vector<BufferPlan> buffers;

private:
    using FreeList = std::multimap<Index, std::size_t>;  ///< buffers by their size

    FreeList& free_list(const TensorPlan& tensor) {
        std::vector<Index> key{static_cast<Index>(tensor.sharing)};
        key.insert(key.end(), tensor.shapes.begin(), tensor.shapes.end());
        if (tensor.sharing == Sharing::same_boxes) {
            const Box inside = tensor.inside;
            for (const Box& box : tensor.boxes) {
                for (const Range range :
                     {box.channels, box.rows, box.columns, inside.rows, inside.columns})
                    key.insert(key.end(), {range.begin, range.end});
            }
            key.insert(key.end(), {static_cast<Index>(tensor.order), tensor.samples,
                                   static_cast<Index>(tensor.type)});
        }
        return free_[key];
    }

    /// The smallest free buffer that fits, or else the largest that does not, which then grows. A
    /// tensor leaves a buffer of twice its size to the next large one, which would need another.
    std::size_t choose(const TensorPlan& tensor) {
        FreeList& list = free_list(tensor);
        const auto larger = list.lower_bound(tensor.floats());
        const bool fits = larger != list.end() && larger->first < 2 * tensor.floats();
        if (!fits && larger == list.begin()) {
            buffers.push_back({0, tensor.sharing});
            users_.push_back(nullptr);
            return buffers.size() - 1;
        }
        return list.extract(fits ? larger : std::prev(larger)).mapped();
    }

    std::vector<const TensorPlan*> users_;  ///< the latest of each buffer
    /// Buffers, by the instruction at which they are free again.
    std::multimap<Index, std::size_t> busy_;
    std::map<std::vector<Index>, FreeList> free_;  ///< by what a tensor must match to take them
};

void find_lifetimes(Program& program) {
    for (TensorPlan& tensor : program.tensors) tensor.lifetime = {};
    Index place = 0;
    for (const Instruction& instruction : program.instructions) {
        for (const Use& use : instruction.uses()) {
            TensorPlan& tensor = program[program.tensor_of(use)];
            tensor.lifetime = {tensor.lifetime.empty() ? place : tensor.lifetime.begin,
                               tensor.is_result ? std::ssize(program.instructions) + 1 : place + 1};
        }
        ++place;
    }
}

}  // namespace

void assign_buffers(Program& program) {
    find_lifetimes(program);
    std::vector<TensorPlan*> used;
    for (TensorPlan& tensor : program.tensors) {
        if (tensor.needs_buffer()) used.push_back(&tensor);
    }
    std::stable_sort(used.begin(), used.end(), [](const TensorPlan* a, const TensorPlan* b) {
        return a->lifetime.begin < b->lifetime.begin;
    });
    BufferPool pool;
    for (TensorPlan* tensor : used) tensor->buffer = pool.take(*tensor);

    // Sorted by size, so that the runner can reuse one program's buffers for the next.
    std::vector<std::size_t> order(pool.buffers.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return pool.buffers[a].floats > pool.buffers[b].floats;
    });
    std::vector<BufferPlan> sorted;
    std::vector<std::size_t> new_place(order.size());
    for (const std::size_t buffer : order) {
        new_place[buffer] = sorted.size();
        sorted.push_back(pool.buffers[buffer]);
    }
    for (TensorPlan* tensor : used) tensor->buffer = new_place[tensor->buffer];
    program.buffers = std::move(sorted);
}

}  // namespace ganglion
