#pragma once

#include <ganglion/network.hpp>

#include "store/scores.hpp"
#include "store/stored_file.hpp"

namespace ganglion {

/// What has happened in a run so far.
struct History {
    std::vector<float> loss;      ///< of each step
    std::vector<double> seconds;  ///< of training, up to the end of each step
    Scores test;
    Scores validation;
    std::vector<Digest> batches;     ///< batch_digest() of each step, or 0 if it was not recorded
    std::map<Index, Digest> states;  ///< Engine::state_digest() after some of the steps

    /// Of each step, as far as any has measured it. NaN stands for one that has not.
    std::vector<float> gradient_norms;

    Index steps() const { return std::ssize(loss); }
    float gradient_norm_of(Index step) const {
        return step > 0 && step <= std::ssize(gradient_norms) ? gradient_norms[step - 1] : NAN;
    }
    /// For the latest step.
    void note_gradient_norm(float norm) {
        gradient_norms.resize(steps(), NAN);
        gradient_norms.back() = norm;
    }
};

/// All of a checkpoint but its weights and the optimiser's state.
struct RunRecord {
    Job job;
    DataRecord data;
    History history;
    Index arithmetic = 0;                 ///< of the file that it was read from
    std::optional<Digest> init_digest{};  ///< of the weights in the file `train.init`
};

RunRecord record_in(const StoredFile& stored);
/// Gives a history the digests of batches and states that a checkpoint lists, if it lists any.
void read_digests(const StoredFile& stored, History& history);
/// Engine::state_digest() of a checkpoint, from the digests that its tensors carry.
Digest state_digest_in(const StoredFile& checkpoint);

/// Collective. The entries refer to the engine's parameters. With a `frozen_file`, the checkpoint
/// links to all that frozen_contents() has.
Contents checkpoint_contents(const Engine& engine, const OptimizerState& optimizer,
                             const RunRecord& record, const std::string& frozen_file);
/// Collective. The same, but the entries own a copy of the values on the GPU, so that training can
/// go on while they are written. There is none if some GPU has no room for it.
std::optional<Contents> copied_checkpoint_contents(const Engine& engine,
                                                   const OptimizerState& optimizer,
                                                   const RunRecord& record,
                                                   const std::string& frozen_file);

/// Collective. Describes the damage to a checkpoint, if it has any. Throws for a file that is not a
/// checkpoint, or that comes from a newer release.
std::optional<std::string> find_damage(const Communicator& ranks, const Path& file);

/// Collective. Refuses a checkpoint that is not sound.
void require_sound(const Communicator& ranks, const Path& file);

/// This and the functions below are collective. They do not check digests: call require_sound
/// first.
RunRecord read_record(const Communicator& ranks, const Path& file);

/// Reads the parameters' values, and the optimiser's state if there is an optimiser.
void read_parameters(Engine& engine, const Path& file, const OptimizerState* optimizer = nullptr);

Network read_network(const Context& context, const Path& file, const Job& job,
                     const RunOptions& run);

}  // namespace ganglion
