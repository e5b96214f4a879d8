#pragma once

// What changes from one run of a program to the next, and how it gets into the program's tensors.

#include <map>
#include <variant>

#include <ganglion/loss.hpp>

#include <optional>
#include "backend/sequence.hpp"
#include "backend/tensor.hpp"

namespace ganglion {

class OptimizerState;

/// The keys and values of the sequences so far, as each attention layer has them on this rank.
using KeyValueCache = std::map<std::size_t, Buffer>;

/// What one of a step's losses needs.
struct LossData {
    /// [this rank's outputs, or its pixels][samples], or only [samples] for LossGoal::labels.
    std::vector<float> targets{};
    std::vector<float> weights{};  ///< of each target, for LossGoal::weighted
};

struct StepData {
    /// read_inputs(sample, features, out) supplies a run of the features of one of this replica's
    /// samples. Each rank asks only for those that its first layer reads.
    std::function<void(Index sample, Range features, float* out)> read_inputs{};
    std::vector<float>
        tokens{};  ///< if not empty, these [sample][position] stand in for read_inputs
    /// The Sequence of each of those tokens. If it is empty, each sample is one sequence.
    std::vector<Sequence> sequences{};
    KeyValueCache* cache = nullptr;  ///< for StepGoal::cache_columns

    std::vector<LossData> losses = std::vector<LossData>(1);
    /// What the sum of the losses is divided by: the samples of all replicas, less the ignored.
    float divisor = 1;
    Loss* own_loss = nullptr;  ///< for LossKind::custom

    Index step = 0;                 ///< counted from 1
    std::vector<Update> updates{};  ///< one for each parameter
    const OptimizerState* optimizer = nullptr;
    bool is_spot_checked = false;

    /// Appends tokens that see only each other, and any `earlier` ones from column `first_key` of
    /// the cache on.
    void add_sequence(std::span<const float> its_tokens, Index earlier = 0,
                      std::optional<Index> first_key = {});
    /// Appends padding, until there are `count` tokens. It comes in short sequences, which cost
    /// attention little and fit a model of `positions`. Their keys go to the columns of their own
    /// numbers.
    void pad_to(Index count, Index positions);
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
    Index first_feature;  ///< of that input
};

/// Some columns of LossData::targets.
struct TargetFeed {
    static constexpr const char* name = "load_targets";
    Index all_columns;
    Range columns;
    std::size_t loss;
};

/// Some of LossData::weights.
struct WeightFeed {
    static constexpr const char* name = "load_weights";
    Range columns;
    std::size_t loss;
};

/// The Sequence of each of a microbatch's tokens, whose samples have this many positions.
struct SequenceFeed {
    static constexpr const char* name = "load_sequences";
    Range tokens;
    Index positions;
};

struct TokenFeed {
    static constexpr const char* name = "load_tokens";
    Range slots;
    Range features;  ///< that are the tokens of a sample
};

/// AddToRows::plan, for those of some tokens that are in `rows`.
struct TokenSumsFeed {
    static constexpr const char* name = "load_token_sums";
    TokenFeed of;
    Range rows;
    Index grain;
};

/// How fast each pair of a head's features turns.
struct Rotation {
    double base;
    Index size;
    RotaryScaling scaling;

    auto operator<=>(const Rotation&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Rotate::angles for a microbatch's tokens.
struct AngleFeed {
    static constexpr const char* name = "load_angles";
    Rotation rotation;
    SequenceFeed of;
};

using Feed = std::variant<NumbersFeed, InputFeed, TargetFeed, WeightFeed, SequenceFeed, TokenFeed,
                          TokenSumsFeed, AngleFeed>;

void fill(const Feed& feed, const StepData& step, std::span<float> out);

}  // namespace ganglion
