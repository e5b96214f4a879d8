#include "backend/reference/reference_backend.hpp"
#include "backend/rounded_attention_loops.hpp"

namespace ganglion {

void ReferenceBackend::compute(const RoundedAttentionForward& task) {
    std::vector<float> room(AttentionRoom::floats(task.size));
    for (Index head = 0; head < task.heads(); ++head) {
        for (Index token = 0; token < task.tokens(); ++token)
            attend(task, head, token, AttentionRoom(room.data()));
    }
}

void ReferenceBackend::compute(const RoundedAttentionBackward& task) {
    std::vector<float> room(AttentionRoom::floats(task.size));
    for (Index head = 0; head < task.heads(); ++head) {
        for (Index token = 0; token < task.tokens(); ++token) {
            task.find_shift(head, token);
            find_query_gradient(task, head, token, AttentionRoom(room.data()));
        }
    }
    for (Index group = 0; group < task.groups; ++group) {
        for (Index token = 0; token < task.tokens(); ++token)
            find_key_gradient(task, group, token, AttentionRoom(room.data()));
    }
}

}  // namespace ganglion
