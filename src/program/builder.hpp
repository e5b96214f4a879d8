#pragma once

#include "program/program.hpp"

namespace ganglion {

/// Appends tensors and instructions to a program.
class ProgramBuilder {
public:
    explicit ProgramBuilder(Program& its_program) : program(its_program) {}

    Program& program;
    const StepSetting& step = program.step;
    /// Of the instructions that are added next.
    Origin origin;

    void enter(Phase phase, std::optional<std::size_t> layer = {}) {
        origin.phase = phase;
        origin.layer = layer;
        if (layer) positions = step.positions_of(*layer);
    }
    void enter_loss(const LossGoal& loss) {
        enter(Phase::loss);
        positions = step.positions_of(step.layer_of(loss));
    }
    /// Of each sample, for the layer or the loss that was entered last.
    Index positions = 1;
    /// The samples of the present microbatch, numbered among those of the replica.
    Range slots() const {
        return intersect(
            Range{0, step.microbatch_size}.shifted(origin.microbatch * step.microbatch_size),
            {0, step.goal.share.samples()});
    }
    // On a sequence, the next four count tokens.
    Index samples() const { return slots().size() * positions; }
    /// The same samples, numbered among those of the replica.
    Range columns() const { return {slots().begin * positions, slots().end * positions}; }
    Index sample_grain() const {
        return positions > 1 ? token_grain(step.goal.sample_grain, positions)
                             : step.goal.sample_grain;
    }
    /// A product in bfloat16 does not cut a leaf of samples into shorter leaves of tokens.
    Index long_sample_grain() const { return step.goal.sample_grain * positions; }

    // New tensors. Each lives from the first instruction that uses it to the last, and starts
    // undefined.

    /// This rank's boxes of a layout, for every sample. What lies outside the shape is always zero.
    View tensor(const Layout& layout, Precision precision = Precision::float32) {
        return tensor(layout, samples(), precision);
    }
    View tensor(const Layout& layout, Index width, Precision precision = Precision::float32);
    /// One that is laid out and stored as a layer's output.
    View like_output(std::size_t layer) {
        return tensor(step.placement.layers[layer].writes,
                      slots().size() * step.positions_of(layer), step.graph.layers[layer].storage);
    }
    /// `width` values of each feature. That is usually samples().
    View tensor(const Boxes& boxes, Order order, Index width,
                Precision precision = Precision::float32);
    View scratch(Index count, ValueType type = ValueType::float32);
    /// A tensor in which to compute values before they are rounded into `stored`. If that is in
    /// float32, it is `stored` itself.
    View unrounded(const View& stored);
    /// A tensor that the host fills in each step.
    View load(const Feed& feed, Index floats, ValueType type = ValueType::float32);
    /// Makes a tensor live to the end of the step, so that it can be read afterwards.
    static TensorId keep(const View& view);

    // Tensors that are made once, and then shared by all who ask for them.

    View zeros(Index floats);
    /// It is left out if there are no values.
    View constants(const std::vector<float>& values);
    /// The Sequence of each of the microbatch's tokens, if a sample has this many.
    View sequences(Index length);
    View angles(const Rotation& rotation);
    View values(const ParameterLayout& parameter);
    /// The array for a parameter's gradient, all of which its layer must write. Every call gives
    /// the same until take_gradient(). Nothing reads that of a parameter which is not trained.
    View gradient(const ParameterLayout& parameter);
    bool has_gradient(const ParameterLayout& parameter) const {
        return gradients_.contains(parameter.index);
    }
    View take_gradient(const ParameterLayout& parameter);
    /// This rank's shard of one of the optimiser's arrays. It is left out if there is no such
    /// array.
    View optimizer_array(const ParameterLayout& parameter, Index which);
    /// The keys and values that a layer has seen, which outlive the step.
    View cache(const GraphNode& layer, Index count);
    /// A flag that a loss which is not finite sets to 1.
    View halted();

    // The step's numbers, which only a training step has.

    void load_numbers();
    View numbers() const { return numbers_.part(0, numbers_floats); }
    View step_number() const {
        return numbers_.part(offsetof(StepNumbers, step) / sizeof(float), 1);
    }
    View divisor() const {
        return numbers_.part(offsetof(StepNumbers, divisor) / sizeof(float), 1);
    }
    View rules() const { return numbers_.from(numbers_floats); }
    View rule(const ParameterLayout& parameter) const {
        return rules().part(static_cast<Index>(parameter.index) * rule_floats, rule_floats);
    }

    // Instructions.

    void add(Operation operation) {
        program.instructions.emplace_back(std::move(operation), origin);
    }
    void clear(const View& values) { add(Clear{values, values.size()}); }
    void copy(const View& from, const View& to) { add(CopyValues{from, to}); }
    /// Finishes what unrounded() began.
    void round(const View& from, const View& stored) {
        if (from.tensor() != stored.tensor()) copy(from, stored);
    }
    /// `sum` may be `a` or `b`.
    void add_values(const View& a, const View& b, const View& sum) { add(AddValues{a, b, sum}); }

    /// Starts messages. Adding the result as an instruction waits for them.
    [[nodiscard]] FinishMessages start(Peers peers, std::vector<Message> sends,
                                       std::vector<Message> receives);
    void exchange(const ExchangeRoute& route, const Views& terms, const View& to);
    /// Copies a tensor along a route, in its own precision or in another. The result may be `from`
    /// itself.
    View fetch(const ExchangeRoute& route, const View& from,
               std::optional<Precision> precision = {});

    /// The next instructions are a new strand, until `origin` is set back. It holds about this many
    /// floats.
    void start_strand(Index floats);

private:
    static constexpr Index numbers_floats = sizeof(StepNumbers) / sizeof(float);
    static constexpr Index rule_floats = sizeof(Update) / sizeof(float);

    SequenceFeed sequence_feed(Index length) const {
        return {{slots().begin * length, slots().end * length}, length};
    }
    /// The tensor that another home keeps.
    View kept_by(Home home, std::size_t owner, std::size_t which, Index count,
                 Precision precision = Precision::float32);

    std::map<Index, View> zeros_;
    std::map<std::pair<Index, Index>, View> sequences_;  ///< by microbatch and length
    std::map<std::tuple<Rotation, Index, Index>, View> angles_;
    std::map<std::size_t, View> gradients_;  ///< by parameter
    std::map<std::tuple<Home, std::size_t, std::size_t>, View> elsewhere_;
    View numbers_;
};

}  // namespace ganglion
