#pragma once

#include <ganglion/analysis.hpp>

#include "bindings/sources.hpp"
#include "predict/tokenizer.hpp"
#include "train/trainer_state.hpp"

namespace ganglion::python {

/// What stands behind ganglion.Network: a network, with the run that it is in the middle of and the
/// way that run prepares its data. Every call that is not an accessor is collective.
class Session {
public:
    struct Fit {
        std::map<std::string, Samples> data;
        Callbacks callbacks;
        bool keep_gradients;
    };

    /// With the weights of the job's seed, or of `train.init`.
    Session(std::shared_ptr<Context> context, const Job& job);
    /// From a checkpoint. `job` is its own, with any changes.
    Session(std::shared_ptr<Context> context, const Job& job, const Path& checkpoint,
            bool with_optimizer);

    /// Continues the run if the job and the data are the same, and otherwise starts a new one from
    /// the current weights.
    FitResult fit(Job job, const Fit& request);

    /// The outputs of a layer, by default the last, and each sample's class if there is one.
    std::pair<Values, std::vector<Index>> predict(const Samples& samples,
                                                  const PredictOptions& chosen, bool probabilities);
    Score evaluate(const Samples& samples);
    std::vector<Generated> generate(const std::vector<Prompt>& prompts,
                                    const GenerateOptions& options, const TokenizerCall& tokenizer);
    /// One step of the optimiser on all of these examples. It continues the present run.
    float step(const std::vector<Example>& examples);
    std::vector<std::vector<float>> logprobs(const std::vector<Example>& examples);
    /// A layer's outputs for the data of the latest predict(), or in the latest step after that.
    Values activations(const std::string& layer);
    void save(const Path& checkpoint);

    Network& network() { return *network_; }
    const RunRecord& record() const { return trainer_ ? trainer_->state().record : record_; }

private:
    const Communicator& ranks() const { return context_->communicator(); }
    void start_network(const Job& job);
    void note_inputs(const Job& job);
    Dataset read(const Samples& samples);
    Dataset dataset_of(const std::vector<Example>& examples) const;
    /// A trainer for a run that no fit has begun.
    std::unique_ptr<Trainer> new_trainer() const;
    std::pair<Values, std::vector<Index>> outputs_of(const Dataset& data,
                                                     const PredictOptions& chosen,
                                                     bool probabilities);
    std::optional<Preparation> preparation_for(const Job& job) const;
    /// Says what keeps a fit from continuing the run; nothing if it can.
    std::vector<std::string> changes_in(Job job, const Data& data) const;

    std::shared_ptr<Context> context_;
    std::unique_ptr<Network> network_;
    std::unique_ptr<Trainer> trainer_;
    RunRecord record_;           ///< stands in for that of `trainer_`, while there is none
    bool is_trained_ = false;    ///< the weights are no longer those that the job starts with
    Path folder_;                ///< that the run was last written to
    std::set<Path> files_read_;  ///< which save() must not replace
    std::optional<Dataset> predicted_;
};

/// Keeps the job from naming other data in place of what is given.
Job with_given_data(Job job, const std::map<std::string, Samples>& given);

}  // namespace ganglion::python
