#include "runtime/step.hpp"

#include <bit>
#include <utility>

#include "backend/formulas.hpp"
#include "job/validate.hpp"
#include "layers/parameter.hpp"
#include "partition/costs.hpp"
#include "partition/ghost_windows.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

constexpr Index float_bytes = sizeof(float);
constexpr Index whole_chunk = chunk_bytes / float_bytes;

double real(Index count) { return static_cast<double>(count); }

Work operator+(Work a, Work b) {
    return {a.multiply_adds + b.multiply_adds, a.leaves + b.leaves, a.bytes + b.bytes};
}

Work passes_over(Index floats, Index passes) {
    return {0, 0, real(floats) * real(passes * float_bytes)};
}

Index loss_state_bytes(LossKind kind) {
    if (kind == LossKind::mse) return sizeof(MeanSquare::State);
    return kind == LossKind::l1_lmax ? sizeof(MeanPlusMax::State) : sizeof(CrossEntropy::State);
}

Index fan_in(const GraphNode& layer) {
    return layer.is<Dense>() ? GhostWindows::of(layer).widest()
                             : layer.input.channels * layer.window.kernel.size();
}

/// Without counting a ghost layer's, which takes a time for each block.
bool has_parameters(const GraphNode& layer) { return layer.is<Dense>() || weight_count(layer) > 0; }

int checked_group(const Job& job, Index ranks) {
    check_between("--ranks", ranks, 1, Index{1} << 22);
    validate(job.train);
    return group_size(job.run, ranks);
}

}  // namespace

class StepPlan::Walk {
public:
    Walk(const StepPlan& plan, int rank, StepVisitor& visitor)
        : plan_(plan),
          visitor_(visitor),
          in_group_{rank % plan.group, plan.group, rank - rank % plan.group, 1},
          in_replicas_{rank / plan.group, plan.replicas, rank % plan.group, plan.group},
          rank_(in_group_.rank),
          samples_(plan.samples_of(rank)) {}

    void run() {
        const std::size_t layers = plan_.model.layers.size();
        for (std::size_t position = 0; position < layers; ++position) {
            if (position > 0) gather(position);
            forward(plan_.model.layers[position], plan_.placement.layers[position]);
        }
        gather(layers);
        reduce(in_group_, plan_.placement.loss, 1, plan_.model.layers.back().grain,
               samples_ * loss_state_bytes(plan_.job.train.loss));
        reduce(in_replicas_, plan_.one_each_, 1, 1, float_bytes);
        give_back(layers, {});
        for (std::size_t position = layers; position-- > 0;) backward(position);
        for (std::size_t position = 0; position < layers && plan_.job.train.clip_norm; ++position) {
            if (!has_parameters(plan_.model.layers[position])) continue;
            for (int parameter = 0; parameter < 2; ++parameter)
                reduce(in_group_, plan_.placement.layers[position].owners, 1, 1, float_bytes);
        }
    }

private:
    /// A communicator, as this rank sees it.
    struct Team {
        int rank;
        int size;
        int first;
        int stride;

        int overall(int member) const { return first + member * stride; }
    };

    void trade(const Team& team, int peer, Range send, Range receive) {
        visitor_.receive(team.overall(peer), receive.size() * float_bytes);
        visitor_.send(team.overall(peer), send.size() * float_bytes);
    }

    void halve(const Team& team, Butterfly butterfly, Index width, Work meanwhile) {
        for (const Hop& hop : butterfly.hops(team.rank, width, whole_chunk)) {
            trade(team, hop.peer, hop.send, hop.receive);
            visitor_.work(std::exchange(meanwhile, {}));
            visitor_.wait();
            visitor_.work(passes_over(hop.receive.size(), 3));
        }
        visitor_.work(meanwhile);
    }

    void spread(const Team& team, Butterfly butterfly, Index width) {
        const std::vector<Hop> hops =
            butterfly.hops(team.rank, width, std::max<Index>(butterfly.items * width, 1));
        for (auto hop = hops.rbegin(); hop != hops.rend(); ++hop) {
            trade(team, hop->peer, hop->receive, hop->send);
            visitor_.wait();
        }
    }

    /// ArraySum.
    void sum_over_replicas(Index floats) {
        if (std::has_single_bit(static_cast<unsigned>(in_replicas_.size))) {
            halve(in_replicas_, {in_replicas_.size, floats}, 1, {});
            return spread(in_replicas_, {in_replicas_.size, floats}, 1);
        }
        for (Index begin = 0; begin < floats; begin += whole_chunk) {
            const Range chunk{begin, std::min(begin + whole_chunk, floats)};
            const std::vector<Hop> hops = scatter_hops(chunk, in_replicas_.size, in_replicas_.rank);
            for (const Hop& hop : hops) trade(in_replicas_, hop.peer, hop.send, hop.receive);
            visitor_.wait();
            visitor_.work(passes_over(chunk.size(), 3));
            for (const Hop& hop : hops) trade(in_replicas_, hop.peer, hop.receive, hop.send);
            visitor_.wait();
        }
    }

    /// ReductionTree, over items of `each` elements.
    void reduce(const Team& team, const Split& items, Index each, Index grain, Index node_bytes) {
        const auto bytes_of = [&](Range ranks) {
            const Range elements{items.starts[ranks.begin] * each, items.starts[ranks.end] * each};
            return node_bytes * std::ssize(subtrees(leaves_of(elements, grain),
                                                    divide_up(items.total() * each, grain)));
        };
        const int members = pairing_ranks(items.starts);
        for (const Pairing& pairing : pairings(members, team.rank)) {
            for (const int peer : pairing.targets(team.rank))
                visitor_.send(team.overall(peer), bytes_of(pairing.own));
            visitor_.receive(team.overall(pairing.source(team.rank)), bytes_of(pairing.other));
            visitor_.wait();
        }
        if (team.rank >= members) visitor_.receive(team.overall(team.rank - members), node_bytes);
        if (team.rank + members < team.size)
            visitor_.send(team.overall(team.rank + members), node_bytes);
        visitor_.wait();
    }

    void reduce_features(const GraphNode& layer, const LayerPlacement& placed, Index state_bytes) {
        const Shape shape = layer.output;
        reduce(in_group_, placed.owners, shape.rows * shape.columns,
               shape.image ? shape.columns : layer.grain, samples_ * state_bytes);
    }

    /// PixelSums.
    void sum_pixels(const LayerPlacement& placed, Index width) {
        if (placed.banded())
            reduce(in_group_, placed.bands, 1, 1,
                   divide_up(samples_, plan_.job.train.sample_grain) * width * float_bytes);
    }

    void sum_channels(const LayerPlacement& placed) {
        sum_pixels(placed, 2 * held_rows(placed));
        sum_over_replicas(2 * held_rows(placed));
    }

    Index held_rows(const LayerPlacement& placed) const {
        return placed.banded() ? placed.owners.total() : placed.owners.of(rank_).size();
    }

    void gather(std::size_t position) {
        const Joint& joint = plan_.joints_[position];
        visitor_.exchange(joint.written, joint.route.reads, samples_, true, {});
        spread(in_group_, joint.route.butterfly, samples_);
    }

    void give_back(std::size_t position, Work meanwhile) {
        const InputRoute& route = plan_.joints_[position].route;
        if (route.butterfly.ranks > 0)
            halve(in_group_, route.butterfly, samples_, std::exchange(meanwhile, {}));
        visitor_.exchange(route.gradient, plan_.placement.layers[position - 1].writes, samples_,
                          false, meanwhile);
    }

    /// One of a layer's three products, which reads the weights `passes` times.
    Work product(const GraphNode& layer, const LayerPlacement& placed, Index leaf,
                 Index passes) const {
        const Index outputs = size_of(placed.writes.boxes[rank_]);
        const Index inputs = size_of(placed.reads.boxes[rank_]);
        const bool weighted = layer.is<Dense>() || layer.is<Conv>();
        const double terms = weighted ? real(outputs * samples_) * real(fan_in(layer)) : 0;
        return Work{terms, terms / real(leaf)} + passes_over((inputs + outputs) * samples_, 1) +
               passes_over(stored_parameters(layer, placed, rank_), passes);
    }

    void forward(const GraphNode& layer, const LayerPlacement& placed) {
        if (layer.is<LayerNorm>()) reduce_features(layer, placed, sizeof(SampleMoments::State));
        for (int pass = 0; pass < 2 && layer.is<BatchNorm>(); ++pass) sum_channels(placed);
        visitor_.work(product(layer, placed, input_leaf, 1));
    }

    /// In the back end's layout.
    Index weight_floats(const GraphNode& layer, const LayerPlacement& placed) const {
        if (!layer.is<Dense>())
            return held_rows(placed) * (weight_count(layer) / layer.output.channels);
        const BackendKind kind = plan_.job.run.backend;
        if (!layer.ghost())
            return held_rows(placed) > 0
                       ? matrix_floats(kind, {held_rows(placed), layer.input.size()})
                       : 0;
        const GhostWindows windows = GhostWindows::of(layer);
        Index floats = 0;
        for (Index block = placed.blocks.of(rank_).begin; block < placed.blocks.of(rank_).end;
             ++block)
            floats += matrix_floats(
                kind, {windows.neurons_of(block).size(), size_of(windows.window(block))});
        return floats;
    }

    void backward(std::size_t position) {
        const GraphNode& layer = plan_.model.layers[position];
        const LayerPlacement& placed = plan_.placement.layers[position];
        const TrainOptions& train = plan_.job.train;
        const int fetches = layer.is<MaxPool>()                       ? 2
                            : layer.is<AvgPool>() || layer.is<Conv>() ? 1
                                                                      : 0;
        for (int fetch = 0; fetch < fetches && position > 0; ++fetch)
            visitor_.exchange(plan_.joints_[position + 1].written, placed.backward_reads, samples_,
                              true, {});
        if (layer.is<LayerNorm>()) reduce_features(layer, placed, sizeof(MomentGradients::State));
        if (layer.is<BatchNorm>()) sum_channels(placed);

        const bool apart =
            !layer.is<Dense>() || (plan_.group > 1 && sends_first(layer, held_rows(placed)));
        const Index copies = parameter_copies(train, plan_.job.run, false);
        const Work weights = product(layer, placed, train.sample_grain, 2 * copies);
        const Work inputs =
            position > 0
                ? product(layer, placed, layer.grain * layer.window.kernel.size(), apart ? 1 : 0)
                : Work{};
        visitor_.work(apart && position > 0 ? inputs : inputs + weights);
        if (position > 0) give_back(position, apart ? weights : Work{});
        if (layer.is<Conv>()) sum_pixels(placed, stored_parameters(layer, placed, rank_));

        if (plan_.replicas == 1 || layer.is<BatchNorm>() || !has_parameters(layer)) return;
        const Index floats = weight_floats(layer, placed);
        sum_over_replicas(floats);
        sum_over_replicas(layer.is<LayerNorm>() ? floats : held_rows(placed));
    }

    const StepPlan& plan_;
    StepVisitor& visitor_;
    Team in_group_;
    Team in_replicas_;
    int rank_;
    Index samples_;
};

StepPlan::StepPlan(const Job& planned, Index ranks)
    : job(planned),
      group(checked_group(job, ranks)),
      replicas(static_cast<int>(job.run.replicas)),
      batch(job.data.synthetic > 0 ? std::min(job.train.batch, job.data.synthetic)
                                   : job.train.batch),
      model(resolve(job.model, static_cast<int>(ranks))),
      placement(place(model, group, job.run.conv_split)),
      one_each_(split_evenly(replicas, replicas)),
      joints_(1) {
    for (std::size_t position = 1; position < model.layers.size(); ++position) {
        const LayerPlacement& placed = placement.layers[position];
        joints_.push_back({terms_of(placement.layers[position - 1].writes),
                           route_of(placed.reads, placed.input_gradient)});
    }
    const Layout loss = split_layout(model.output(), placement.loss);
    joints_.push_back({terms_of(placement.layers.back().writes), route_of(loss, terms_of(loss))});
}

Index StepPlan::samples_of(int rank) const {
    return std::max<Index>(
        replica_share(batch, job.train.sample_grain, replicas, rank / group).size(), 1);
}

void StepPlan::walk(int rank, StepVisitor& visitor) const { Walk(*this, rank, visitor).run(); }

}  // namespace ganglion
