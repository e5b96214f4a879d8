#pragma once

// What changes from one run of a program to the next, and how it gets into the program's tensors.

#include <map>
#include <variant>

#include <ganglion/loss.hpp>

#include "backend/tensor.hpp"

namespace ganglion {

class OptimizerState;

/// The keys and values of a sequence so far, as each attention layer has them on this rank.
struct KeyValueCache {
    Index length = 0;  ///< how many positions it has before this step
    std::map<std::size_t, Buffer> layers{};
};

struct StepData {
    /// read_inputs(sample, features, out) supplies a run of the features of one of this replica's
    /// samples. Each rank asks only for those that its first layer reads.
    std::function<void(Index sample, Range features, float* out)> read_inputs{};
    std::vector<float> tokens{};     ///< a sequence model's inputs, as [sample][position]
    KeyValueCache* cache = nullptr;  ///< for StepGoal::new_positions
    /// [this rank's outputs, or its pixels][samples], or only [samples] for StepGoal::labels.
    std::vector<float> targets{};
    /// What the sum of the losses is divided by: the samples of all replicas, less the ignored.
    float divisor = 1;
    Loss* own_loss = nullptr;  ///< for LossKind::custom

    Index step = 0;                 ///< counted from 1
    std::vector<Update> updates{};  ///< one for each parameter
    const OptimizerState* optimizer = nullptr;
    bool is_spot_checked = false;

    /// Of a sequence model's first token in this step.
    Index first_position() const { return cache != nullptr ? cache->length : 0; }
};

// Each feed is an array that the host works out from the StepData. Instructions take all that
// changes between training steps from feeds, since a GPU replays them with the same arguments.

/// The StepNumbers, followed by each parameter's Update.
struct NumbersFeed {
    static constexpr const char* name = "load_numbers";
};

/// A box of some of the replica's samples, one sample after another.
struct InputFeed {
    static constexpr const char* name = "load_inputs";
    Range slots;
    Shape shape;
    Box box;
};

/// Some columns of StepData::targets.
struct TargetFeed {
    static constexpr const char* name = "load_targets";
    Index all_columns;
    Range columns;
};

struct TokenFeed {
    static constexpr const char* name = "load_tokens";
    Range tokens;
};

/// AddToRows::plan, for those of some tokens that are in `rows`.
struct TokenSumsFeed {
    static constexpr const char* name = "load_token_sums";
    Range tokens;
    Range rows;
    Index grain;
};

/// Rotate::angles for the step's positions.
struct AngleFeed {
    static constexpr const char* name = "load_angles";
    double base;
    Index size;
    Index positions;

    auto operator<=>(const AngleFeed&) const = default;  // NOLINT(modernize-use-nullptr)
};

using Feed = std::variant<NumbersFeed, InputFeed, TargetFeed, TokenFeed, TokenSumsFeed, AngleFeed>;

void fill(const Feed& feed, const StepData& step, std::span<float> out);

}  // namespace ganglion
