#pragma once

#include <vector>

#include "backend/attention_arrays.hpp"

namespace ganglion {

/// Cuts each of a task's sequences into parts of up to `part` tokens.
template <class Value>
std::vector<SequencePart> parts_of_sequences(const AttentionArraysOf<Value>& task, Index part) {
    std::vector<SequencePart> parts;
    for (SequencePart own = task.part_from(0, part); own.token() < task.tokens();
         own = task.part_from(own.token() + std::min<Index>(own.count(), part), part))
        parts.push_back(own);
    return parts;
}

/// About how many scores one head has, if a part costs as much as `least` queries.
template <class Value>
Index score_count(const AttentionArraysOf<Value>& task, const std::vector<SequencePart>& parts,
                  Index part, Index least) {
    Index count = 0;
    for (const SequencePart& own : parts) {
        const Index queries = std::min<Index>(own.count(), part);
        count +=
            std::max(queries, least) * task.seen_by(own.sequence, own.first + queries / 2).size();
    }
    return count;
}

}  // namespace ganglion
