#include "backend/backend.hpp"
#include "backend/formulas.hpp"

namespace ganglion {

void Backend::attention_forward(const AttentionForward& task) {
    map({task.heads(), task.tokens(), task});
}

void Backend::attention_backward(const AttentionBackward& task) {
    map({task.heads(), task.tokens(), QueryGradient{task}});
    map({task.groups, task.tokens(), KeyGradient{task}});
}

}  // namespace ganglion
