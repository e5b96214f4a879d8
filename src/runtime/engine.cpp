#include "runtime/engine.hpp"

#include <utility>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/activation.hpp"
#include "base/clock.hpp"
#include "comm/activity.hpp"
#include "comm/gpus.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "partition/costs.hpp"

namespace ganglion {
namespace {

Graph checked(const Communicator& ranks, const Model& model, const RunOptions& run) {
    Graph resolved;
    ranks.agree([&] {
        group_size(run, ranks.size());
        resolved = resolve(model, ranks.size());
    });
    return resolved;
}

RunOptions with_threads(RunOptions run, const CoreShare& cores) {
    if (run.threads == 0) run.threads = cores.threads;
    if (run.backend == BackendKind::reference) run.threads = 1;
    return run;
}

/// Calls body(run) for the runs of features that make up a box, in order.
template <class Body>
void for_each_run(const Box& box, Shape shape, Body body) {
    const auto feature = [&](Index channel, Index row) {
        return (channel * shape.rows + row) * shape.columns + box.columns.begin;
    };
    const bool whole_rows = box.columns.size() == shape.columns;
    const Index rows = whole_rows ? box.rows.size() : 1;
    const Index channels = rows == shape.rows && whole_rows ? box.channels.size() : 1;
    for (Index channel = box.channels.begin; channel < box.channels.end; channel += channels) {
        for (Index row = box.rows.begin; row < box.rows.end; row += rows) {
            body(Range{0, channels * rows * box.columns.size()}.shifted(feature(channel, row)));
        }
    }
}

}  // namespace

Engine::Engine(const Context& owner, const Model& description, const RunOptions& options,
               Index seed)
    : context(owner),
      ranks(owner.communicator()),
      model(checked(ranks, description, options)),
      group(options.replicas == 1
                ? ranks
                : ranks.subgroup(ranks.rank() / group_size(options, ranks.size()))),
      replicas(ranks.subgroup(group.rank())),
      placement(place(model, group.size(), options.conv_split)),
      cores(share_cores(ranks)),
      run(with_threads(options, cores)),
      init{.seed = seed},
      loss_tree(group, placement.loss.of(group.rank()).size(), model.layers.back().grain) {
    require_memory(ranks, run.backend, rank_bytes(model, placement, group.rank(), 1, 1),
                   "the model");
    const Surroundings surroundings = surroundings_of(ranks);
    ranks.agree([&] { backend = make_backend(run, surroundings); });
    // Replicas add their gradients in the back end's own layout.
    if (replicas.size() > 1)
        ranks.require_same(fmt::format("the {} back end", name_of(run.backend)));
    over_replicas = std::make_unique<ArraySum>(replicas, *backend);
    build();
    for_each_parameter([&](const GraphNode&, Parameter& parameter) {
        parameter.saved = even_part(parameter.owned.size(), replicas.size(), replicas.rank())
                              .shifted(parameter.owned.begin);
    });
}

void Engine::build() {
    const auto tensor = [&](const Layout& layout) {
        return Tensor(*backend, layout.boxes[group.rank()], layout.order);
    };
    input_ = tensor(placement.layers[0].reads);
    nodes.reserve(model.layers.size());
    for (std::size_t position = 0; position < model.layers.size(); ++position) {
        const LayerPlacement& placed = placement.layers[position];
        const StageSetting setting{group,
                                   *over_replicas,
                                   *backend,
                                   model.layers[position],
                                   placed,
                                   static_cast<Index>(position),
                                   static_cast<std::uint64_t>(init.seed)};
        nodes.push_back({std::visit([&](const auto& spec) { return make_stage(spec, setting); },
                                    setting.layer.spec),
                         {},
                         tensor(placed.writes),
                         tensor(placed.writes),
                         tensor(placed.writes),
                         tensor(placed.writes)});
        if (position == 0) continue;
        nodes.back().from_before.emplace(group, *backend, placement.layers[position - 1].writes,
                                         placed.reads, placed.input_gradient);
    }
    const Layout loss = split_layout(model.output(), placement.loss);
    to_loss_.emplace(group, *backend, placement.layers.back().writes, loss, terms_of(loss));
}

/// Adds the time of some work to `seconds`, except that of its messages, which is the exchange's.
template <class Work>
void Engine::count(LayerCost& cost, double& seconds, Work work) {
    if (in_step) backend->wait();
    const Stopwatch timed(seconds);
    const Traffic before = ranks.traffic();
    work();
    if (in_step) backend->wait();
    const Traffic after = ranks.traffic();
    cost.bytes_sent += after.bytes_sent - before.bytes_sent;
    cost.exchange_seconds += after.seconds - before.seconds;
    seconds -= after.seconds - before.seconds;
}

void Engine::feed(Index samples, const Source& read, Share part) {
    share = part;
    const Shape shape = model.model.input;
    input_->resize(samples);
    for (const Box& held : input_->boxes()) {
        const Box box = intersect(held, whole(shape));
        if (box.empty()) continue;
        host_input_.resize(box.size() * samples);
        float* out = host_input_.data();
        for (Index sample = 0; sample < samples; ++sample) {
            for_each_run(box, shape, [&](Range features) {
                read(sample, features, out);
                out += features.size();
            });
        }
        input_->upload(box, Order::channels_first, host_input_);
    }
}

void Engine::forward(Pass pass, std::size_t layers) {
    pass.share = share;
    for (std::size_t position = 0; position < layers; ++position) {
        Node& node = nodes[position];
        const Activity activity("the forward pass of layer ", model.layers[position].name.c_str());
        node.input = &*input_;
        if (node.from_before) {
            count(node.cost, node.cost.exchange_seconds,
                  [&] { node.input = &node.from_before->forward(nodes[position - 1].output); });
        }
        const Activation activation = model.layers[position].activation;
        Tensor& raw = needs_input(activation) ? node.before_activation : node.output;
        raw.resize(input_->samples());
        node.output.resize(input_->samples());
        count(node.cost, node.cost.forward_seconds, [&] {
            node.stage->forward(*node.input, raw, pass);
            if (activation != Activation::identity && !node.stage->applies_activation)
                backend->activate(activation, raw.data(), node.output.data(), raw.size());
        });
    }
}

const Tensor& Engine::forward(const Pass& pass) {
    forward(pass, nodes.size());
    return to_loss_->forward(nodes.back().output);
}

void Engine::replace_outputs(std::span<const float> values) {
    Tensor& to = nodes.back().output;
    for (Tensor* term : to_loss_->gradient_terms(to)) backend->upload(values, term->data());
    to_loss_->backward(to);
}

void Engine::backward(Criterion& criterion, const Pass& pass, bool keep_gradients) {
    for (Node& node : nodes) node.gradient.resize(input_->samples());
    for (Tensor* term : to_loss_->gradient_terms(nodes.back().gradient))
        criterion.backward(term->data(), share.batch);
    to_loss_->backward(nodes.back().gradient);
    bool is_delta = false;
    for (std::size_t position = nodes.size(); position-- > 0;) {
        Node& node = nodes[position];
        if (keep_gradients) {
            node.kept_gradient.resize(node.gradient.samples());
            for (const Box& box : node.gradient.boxes())
                backend->copy(node.gradient.view(box), node.kept_gradient.view(box));
        }
        is_delta = backward_layer(position, pass, is_delta, !keep_gradients);
    }
}

/// `is_delta` says that the activation's derivative is already in this layer's gradient. Returns
/// the same for the layer before.
bool Engine::backward_layer(std::size_t position, Pass pass, bool is_delta, bool may_undo) {
    const auto saved = [&](std::size_t layer) {
        return (needs_input(model.layers[layer].activation) ? nodes[layer].before_activation
                                                            : nodes[layer].output)
            .data();
    };
    Node& node = nodes[position];
    const Activity activity("the backward pass of layer ", model.layers[position].name.c_str());
    const bool replicated = replicas.size() > 1 && !node.stage->spans_replicas;
    const Update* const update = replicated ? std::exchange(pass.update, nullptr) : nullptr;
    pass.share = share;
    std::span<Tensor* const> terms;
    if (node.from_before) terms = node.from_before->gradient_terms(nodes[position - 1].gradient);
    const bool undoes = may_undo && node.stage->undoes_activation && !terms.empty() &&
                        terms[0] == &nodes[position - 1].gradient;
    if (undoes) {
        pass.undo = model.layers[position - 1].activation;
        pass.saved = saved(position - 1);
    }
    count(node.cost, node.cost.backward_seconds, [&] {
        const Activation activation = model.layers[position].activation;
        if (activation != Activation::identity && !is_delta)
            backend->activate_backward(activation, saved(position), node.gradient.data(),
                                       node.gradient.size());
        node.stage->backward(*node.input, node.gradient, terms, pass);
    });
    const auto exchange = [&](void (Redistribution::*half)(Tensor&)) {
        if (!node.from_before) return;
        count(node.cost, node.cost.exchange_seconds,
              [&] { (*node.from_before.*half)(nodes[position - 1].gradient); });
    };
    exchange(&Redistribution::start_backward);
    count(node.cost, node.cost.backward_seconds,
          [&] { node.stage->finish_backward(*node.input, node.gradient, pass); });
    exchange(&Redistribution::finish_backward);
    if (replicated)
        count(node.cost, node.cost.backward_seconds, [&] { join_replicas(node, update); });
    return undoes;
}

void Engine::join_replicas(Node& node, const Update* update) {
    for (Parameter& parameter : node.stage->parameters) {
        over_replicas->run(parameter.slots().gradient, parameter.floats(), share.idle);
        if (update != nullptr) parameter.update(*update);
    }
}

std::vector<float> Engine::collect(std::size_t position, Range features, bool everywhere) {
    const Layout& written = placement.layers[position].writes;
    Layout wanted{written.shape, Order::samples_last, std::vector<Boxes>(group.size())};
    std::fill_n(wanted.boxes.begin(), everywhere ? group.size() : 1,
                boxes_of(features, written.shape));
    const Tensor* output = &nodes[position].output;
    const Index samples = output->samples();
    Tensor gathered(*backend, wanted.boxes[group.rank()], wanted.order);
    gathered.resize(samples);
    Exchange(group, *backend, terms_of(written), wanted).run({&output, 1}, gathered);

    const Box flat{{0, gathered.features()}};
    const Buffer turned = backend->allocate(gathered.size());
    backend->copy(packed_view(gathered.data(), flat, samples, Order::samples_last),
                  packed_view(turned.get(), flat, samples, Order::channels_first));
    std::vector<float> values(gathered.size());
    backend->download(turned.get(), values);
    return values;
}

Digest Engine::digest() const {
    std::vector<Digest> digests;
    for_each_parameter([&](const GraphNode&, const Parameter& parameter) {
        digests.push_back(parameter.digest());
    });
    ranks.sum(digests);
    return digest_of<Digest>(digests);
}

}  // namespace ganglion
