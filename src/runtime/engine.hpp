#pragma once

#include <ganglion/context.hpp>

#include <deque>
#include <ganglion/network.hpp>
#include "comm/node.hpp"
#include "runtime/runner.hpp"

namespace ganglion {

/// The live network on this rank: what stands behind Network, Layer and Neuron.
class Engine {
public:
    /// Collective.
    Engine(const Context& context, const Model& model, const RunOptions& options, Index seed);

    const Context& context() const { return context_; }
    const Communicator& ranks() const { return context_.communicator(); }
    const RankGroups& groups() const { return groups_; }
    const Graph& graph() const { return graph_; }
    const Placement& placement() const { return placement_; }
    RankCoordinates coordinates() const { return placement_.coordinates_of(ranks().rank()); }
    /// Whether a layer is on this rank's stage.
    bool computes(std::size_t layer) const {
        return placement_.stage_of(layer) == coordinates().stage;
    }
    const CoreShare& cores() const { return cores_; }
    /// With the thread count filled in.
    const RunOptions& options() const { return options_; }
    Backend& backend() const { return *backend_; }
    const Carrier& carrier() const { return *carrier_; }
    const ParameterStore& parameters() const { return parameters_; }

    /// Where the first weights came from.
    const InitOptions& origin() const { return origin_; }
    /// The digest of the weights in that file, if they were read from it.
    std::optional<Digest> origin_digest() const { return origin_digest_; }
    void set_origin(InitOptions origin, std::optional<Digest> digest = {}) {
        origin_ = std::move(origin);
        origin_digest_ = digest;
    }
    /// What `ganglion-import` has recorded of the model that the weights came from, such as its
    /// tokenizer. It is empty for other weights. Only the Python tools read it.
    const std::string& pretrained() const { return pretrained_; }
    void set_pretrained(std::string text) { pretrained_ = std::move(text); }
    /// Whether the weights owe anything to `math = "fast"`, in this launch or in an earlier one.
    bool inexact() const { return inexact_; }
    void mark_inexact() { inexact_ = true; }

    /// Collective. Runs one step. A traced step pauses before its update, until finish_step().
    void run_step(const StepGoal& goal, const StepData& data);
    void finish_step(const StepData& data) { runner_.resume(data); }
    /// See Runner::take_outcome() and Runner::recover().
    StepOutcome take_outcome() { return runner_.take_outcome(); }
    void recover() { runner_.recover(); }

    // What the latest step has left, if its goal keeps it.

    /// Null before the first step.
    const Program* program() const { return runner_.program(); }
    Tensor output(std::size_t layer) const {
        return runner_.result(program()->results.outputs[layer]);
    }
    Tensor output_gradient(std::size_t layer) const {
        return runner_.result(program()->results.output_gradients[layer]);
    }
    /// This rank's shard of it.
    const float* gradient(const Parameter& parameter) const {
        return runner_.result(program()->results.parameter_gradients[parameter.index]).values.data;
    }
    /// The goal's output in host memory, as [loss_tree().elements()][sample].
    std::vector<float> final_outputs() const { return download(program()->results.loss_input); }
    /// The loss of each of this replica's samples, in host memory.
    std::vector<float> sample_losses() const { return download(program()->results.losses[0]); }

    /// The State of each sample's loss, after a step that has a cache.
    std::vector<float> loss_sums() const { return download(program()->results.loss_sums); }
    /// Collective, the first time. Says which values of the goal's output each rank of a stage has.
    ReductionTree& loss_tree();

    /// Collective. A run of a layer's outputs as [sample][feature], on rank 0 of each stage, or
    /// on every rank if `everywhere` is set.
    std::vector<float> collect(std::size_t layer, Range features, bool everywhere) const;
    /// Collective. The same, on rank 0, for values that are laid out as final_outputs().
    std::vector<float> collect(std::span<const float> values, Range features) const;

    /// Collective. Equal digests mean equal parameters.
    Digest digest() const;
    /// Collective. The same for the parameters together with an optimiser's state.
    Digest state_digest(const OptimizerState& optimizer) const;

    const SpotChecker& spot_checker() const { return runner_.spot_checker(); }

    void call_after_tasks(std::function<void(const Task&)> call) {
        runner_.after_task = std::move(call);
    }
    /// See Runner::start_profile().
    void start_profile() { runner_.start_profile(); }
    std::vector<double> finish_profile() { return runner_.finish_profile(); }
    void restart_costs(bool waited_for) { runner_.restart_costs(waited_for); }
    const std::vector<LayerCost>& costs() const { return runner_.costs(); }

private:
    std::vector<float> collect(const Tensor& tensor, const Layout& layout, Range features,
                               bool everywhere) const;
    std::vector<float> download(TensorId id) const;
    void say_on_this_rank(const std::string& note) const;
    StepSetting setting_for(const StepGoal& goal) const;
    std::shared_ptr<const Program> program_for(const StepGoal& goal);
    std::unique_ptr<Backend> open_backend() const;
    std::unique_ptr<Carrier> open_carrier() const;

    const Context& context_;
    Graph graph_;
    Placement placement_;
    RankGroups groups_;
    CoreShare cores_;
    RunOptions options_;
    Index seed_;
    InitOptions origin_;
    std::optional<Digest> origin_digest_;
    std::string pretrained_;
    bool inexact_;
    std::unique_ptr<Backend> backend_;
    ParameterStore parameters_;
    std::unique_ptr<Carrier> carrier_;
    Runner runner_;
    std::deque<std::shared_ptr<const Program>> recent_programs_;  ///< the latest first
    Index recent_chunk_floats_ = 0;                               ///< that they were compiled for
};

/// Collective. A network whose parameters are all zeros, for a caller that is about to load them.
Network blank_network(const Context& context, const Model& model, const RunOptions& run,
                      Index seed);

}  // namespace ganglion
