#include "backend/formulas.hpp"

#include "backend/reference/reference_backend.hpp"

namespace ganglion {
namespace {

/// The inner loops run over columns, so that the compiler can vectorise them.
template <class Formula>
void fold_columns(const Formula formula, const Fold& task) {
    using State = typename Formula::State;
    const Index columns = task.columns;
    const Index leaves = divide_up(task.rows.size(), task.grain);
    thread_local std::vector<State> stack;
    stack.resize(columns * static_cast<Index>(std::bit_width<std::uint64_t>(leaves) + 1));
    const auto make_leaf = [&](Index leaf, Index place) {
        State* const top = stack.data() + place * columns;
        const Index first = task.rows.begin + leaf * task.grain;
        for (Index c = 0; c < columns; ++c) top[c] = formula.term(first, c);
        for (Index row = first + 1; row < std::min(first + task.grain, task.rows.end); ++row) {
            for (Index c = 0; c < columns; ++c)
                top[c] = Formula::join(top[c], formula.term(row, c));
        }
    };
    walk_tree(leaves, make_leaf, [&](Index place) {
        State* const left = stack.data() + place * columns;
        for (Index c = 0; c < columns; ++c) left[c] = Formula::join(left[c], left[columns + c]);
    });
    std::copy_n(stack.data(), columns, static_cast<State*>(task.states));
}

}  // namespace

void ReferenceBackend::map(const Map& task) { map_part(task, {0, task.rows}, {0, task.columns}); }

void ReferenceBackend::fold(const Fold& task) {
    std::visit([&](const auto& formula) { fold_columns(formula, task); }, task.formula);
}

}  // namespace ganglion
