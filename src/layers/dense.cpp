#include <cmath>

#include "backend/activation.hpp"
#include "backend/random.hpp"
#include "layers/stage.hpp"
#include "partition/costs.hpp"
#include "partition/ghost_windows.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// A rank's neurons of a dense layer: one matrix under broadcast, or one for each ghost block.
class DenseStage final : public Stage {
public:
    explicit DenseStage(const StageSetting& setting)
        : Stage(setting),
          windows_(GhostWindows::of(setting.layer)),
          neurons_(setting.placed.owners.of(setting.ranks.rank())),
          gathered_(setting.backend, {{{0, windows_.widest()}}}, Order::samples_last) {
        applies_activation = !needs_input(setting.layer.activation);
        undoes_activation = true;
        const bool ghost = setting.layer.ghost();
        const Range own_blocks = ghost ? setting.placed.blocks.of(setting.ranks.rank())
                                       : Range{0, neurons_.empty() ? 0 : 1};
        const Runs held = windows_.window(own_blocks);
        std::vector<Parameter::Block> matrices;
        for (Index block = own_blocks.begin; block < own_blocks.end; ++block) {
            const Range rows = intersect(windows_.neurons_of(block), neurons_);
            matrices.push_back({rows, size_of(windows_.window(block))});
            local_windows_.push_back(positions_in(held, windows_.window(block)));
            list_terms(rows, matrices.size() - 1);
        }
        parameters.emplace_back(setting.backend, ghost ? "window_weight" : "weight",
                                std::vector{windows_.neurons, windows_.widest()}, neurons_,
                                matrices);
        parameters.emplace_back(setting.backend, "bias", std::vector{windows_.neurons}, neurons_);
        initialise();
    }

    // input [inputs][samples] -> output [neurons][samples]
    void forward(const Tensor& input, Tensor& output, const Pass& /*pass*/) override {
        const Index samples = output.samples();
        for (std::size_t block = 0; block < local_windows_.size(); ++block) {
            const Parameter::Block& matrix = weight().blocks()[block];
            const Index row = matrix.rows.begin - neurons_.begin;
            setting_.backend.dense_forward(
                {matrix.shape(), samples, weight().slots().value + matrix.offset,
                 bias().slots().value + row, window_input(input, block),
                 output.data() + row * samples,
                 applies_activation ? setting_.layer.activation : Activation::identity});
        }
    }

    // delta [neurons][samples] -> a term [window][samples] for each subtree or ghost block
    void backward(const Tensor& input, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        if (!terms.empty() || !sends_first_)
            pass_over_weights(input, delta, terms, pass, !sends_first_);
    }

    void finish_backward(const Tensor& input, const Tensor& delta, const Pass& pass) override {
        if (sends_first_) pass_over_weights(input, delta, {}, pass, true);
        bias().reserve(Slot::gradient);
        setting_.backend.sum_rows({{neurons_.size(), delta.samples()},
                                   pass.sample_grain,
                                   delta.data(),
                                   bias().slots(),
                                   pass.update});
    }

private:
    /// Rows of one matrix that are summed into one term of the input gradient.
    struct TermRows {
        std::size_t block;
        Range rows;
    };

    Parameter& weight() { return parameters[0]; }
    Parameter& bias() { return parameters[1]; }

    void pass_over_weights(const Tensor& input, const Tensor& delta, std::span<Tensor* const> terms,
                           const Pass& pass, bool with_weights) {
        const Index samples = delta.samples();
        for (std::size_t term = 0; term < terms_.size(); ++term) {
            const auto [block, rows] = terms_[term];
            const Parameter::Block& matrix = weight().blocks()[block];
            setting_.backend.dense_backward(
                {matrix.shape(), rows, samples, setting_.layer.grain, pass.sample_grain,
                 weight().slots().at(matrix.offset), window_input(input, block),
                 delta.data() + (matrix.rows.begin - neurons_.begin) * samples,
                 terms.empty() ? nullptr : terms[term]->data(), pass.update, with_weights,
                 pass.undo, pass.saved});
        }
    }

    /// Where a window's runs lie among the inputs that this rank holds.
    static Runs positions_in(const Runs& held, const Runs& window) {
        Runs positions;
        for (const Range run : window) {
            Index before = 0;
            for (const Range part : held) before += intersect(part, {0, run.begin}).size();
            if (positions.empty() || positions.back().end != before)
                positions.push_back({before, before});
            positions.back().end += run.size();
        }
        return positions;
    }

    void list_terms(Range neurons, std::size_t block) {
        const Index grain = setting_.layer.grain;
        // The first layer has no input gradient, so nothing calls for subtrees.
        if (setting_.layer.ghost() || setting_.position == 0)
            return terms_.push_back({block, {0, neurons.size()}});
        for (const Range node :
             subtrees(leaves_of(neurons, grain), divide_up(windows_.neurons, grain))) {
            terms_.push_back({block, intersect({node.begin * grain, node.end * grain}, neurons)
                                         .shifted(-neurons.begin)});
        }
    }

    /// A window that wraps round the ends may lie in two places, and is then copied together.
    const float* window_input(const Tensor& input, std::size_t block) {
        const Runs& runs = local_windows_[block];
        const Index samples = input.samples();
        if (runs.size() == 1) return input.data() + runs[0].begin * samples;
        gathered_.resize(samples);
        Index done = 0;
        for (const Range run : runs) {
            const Box box{{done, done + run.size()}};
            setting_.backend.copy(
                packed_view(input.data() + run.begin * samples, box, samples, Order::samples_last),
                gathered_.view(box));
            done += run.size();
        }
        return gathered_.data();
    }

    /// Uniform within 1 / sqrt(inputs seen), as in PyTorch.
    void initialise() {
        for (const Purpose purpose : {Purpose::weight, Purpose::bias}) {
            const RandomStream stream(setting_.seed, purpose, setting_.position);
            Parameter& parameter = purpose == Purpose::weight ? weight() : bias();
            parameter.write(Slot::value, [&](Range rows, std::span<float> values) {
                for (Index neuron = rows.begin; neuron < rows.end; ++neuron) {
                    const Runs window = windows_.window(windows_.block_of(neuron));
                    const auto bound =
                        static_cast<float>(1 / std::sqrt(static_cast<double>(size_of(window))));
                    float* out = &values[(neuron - rows.begin) * parameter.width()];
                    for (const Range run : purpose == Purpose::weight ? window : Runs{{0, 1}}) {
                        stream.uniform(neuron, run, bound, out);
                        out += run.size();
                    }
                }
            });
        }
    }

    GhostWindows windows_;
    Range neurons_;
    bool sends_first_ = setting_.ranks.size() > 1 && (setting_.backend.asynchronous() ||
                                                      sends_first(setting_.layer, neurons_.size()));
    std::vector<Runs> local_windows_;  ///< of each matrix, as positions in the input tensor
    std::vector<TermRows> terms_;
    Tensor gathered_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Dense& /*spec*/, const StageSetting& setting) {
    return std::make_unique<DenseStage>(setting);
}

}  // namespace ganglion
