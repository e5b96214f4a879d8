#include "backend/formula_loops.hpp"

#include "backend/reference/reference_backend.hpp"

namespace ganglion {

void ReferenceBackend::compute(const Map& task) {
    map_part<PlainLoops>(task, {0, task.rows}, {0, task.columns});
}

void ReferenceBackend::compute(const Fold& task) { fold_part<PlainLoops>(task, {0, task.columns}); }

void ReferenceBackend::compute(const AttentionForward& task) {
    compute(Map{task.heads(), task.tokens(), task});
}

void ReferenceBackend::compute(const AttentionBackward& task) {
    compute(Map{task.heads(), task.tokens(), QueryGradient{task}});
    compute(Map{task.groups, task.tokens(), KeyGradient{task}});
}

}  // namespace ganglion
