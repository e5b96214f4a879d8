#include "runtime/engine.hpp"

#include <fmt/format.h>

#include "comm/gpus.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "runtime/scheduler.hpp"

namespace ganglion {
namespace {

Graph checked(const Communicator& ranks, const Model& model, const RunOptions& run) {
    Graph graph;
    ranks.agree([&] {
        group_size(run, ranks.size());
        graph = resolve(model, ranks.size());
    });
    return graph;
}

RankGroups groups_of(const Communicator& ranks, const RunOptions& run) {
    const Communicator replica =
        run.replicas == 1 ? ranks : ranks.subgroup(ranks.rank() / group_size(run, ranks.size()));
    return {ranks, replica, ranks.subgroup(replica.rank())};
}

RunOptions with_threads(RunOptions run, const CoreShare& cores) {
    if (run.threads == 0) run.threads = cores.threads;
    if (run.backend == BackendKind::reference) run.threads = 1;
    return run;
}

}  // namespace

Engine::Engine(const Context& context, const Model& model, const RunOptions& options, Index seed)
    : context_(context),
      graph_(checked(ranks(), model, options)),
      groups_(groups_of(ranks(), options)),
      placement_(place(graph_, groups_.replica.size(), options)),
      cores_(share_cores(ranks())),
      options_(with_threads(options, cores_)),
      origin_{.seed = seed},
      inexact_(options.math == Math::fast),
      backend_(open_backend()),
      parameters_(lay_out_parameters(graph_, placement_, groups_.replica.rank(), options.backend),
                  *backend_, seed, groups_.counterparts.size(), groups_.counterparts.rank()),
      runner_(groups_, graph_, *backend_, parameters_, seed) {}

std::unique_ptr<Backend> Engine::open_backend() const {
    const auto one_sample = schedule_step(graph_, placement_, groups_.replica.rank(),
                                          options_.backend, {.share = BatchShare::whole(1)});
    require_memory(ranks(), options_.backend, schedule_bytes(*one_sample), "the model");
    const Surroundings surroundings = surroundings_of(ranks());
    std::unique_ptr<Backend> backend;
    ranks().agree([&] { backend = make_backend(options_, surroundings); });
    // Replicas add their gradients in the back end's own layout.
    if (options_.replicas > 1)
        ranks().require_same(fmt::format("the {} back end", name_of(options_.backend)));
    return backend;
}

void Engine::run_step(const StepGoal& goal, StepData& data) {
    if (schedule() == nullptr || schedule()->goal != goal)
        runner_.load(
            schedule_step(graph_, placement_, groups_.replica.rank(), options_.backend, goal));
    runner_.run(data);
}

const Tensor& Engine::output(std::size_t layer) const {
    return runner_[schedule()->results.outputs[layer]];
}

const Tensor& Engine::output_gradient(std::size_t layer) const {
    return runner_[schedule()->results.output_gradients[layer]];
}

const float* Engine::gradient(const Parameter& parameter) const {
    return runner_.data(schedule()->results.parameter_gradients[parameter.index]);
}

std::vector<float> Engine::final_outputs() const {
    const Tensor& outputs = runner_[schedule()->results.loss_input];
    std::vector<float> values(outputs.size());
    backend_->download(outputs.data(), values);
    return values;
}

ReductionTree& Engine::loss_tree() { return runner_.tree(loss_tree_shape(graph_, placement_)); }

std::vector<float> Engine::collect(std::size_t layer, Range features, bool everywhere) const {
    return collect(output(layer), placement_.layers[layer].writes, features, everywhere);
}

std::vector<float> Engine::collect(std::span<const float> values, Range features) const {
    const Layout& layout = placement_.loss.input().reads;
    const Buffer buffer = backend_->allocate(std::ssize(values));
    backend_->upload(values, buffer.get());
    const Tensor tensor(*backend_, buffer.get(), layout.boxes[groups_.replica.rank()], layout.order,
                        schedule()->samples());
    return collect(tensor, layout, features, false);
}

std::vector<float> Engine::collect(const Tensor& tensor, const Layout& layout, Range features,
                                   bool everywhere) const {
    const Communicator& replica = groups_.replica;
    Layout wanted{layout.shape, Order::samples_last, std::vector<Boxes>(replica.size())};
    std::fill_n(wanted.boxes.begin(), everywhere ? replica.size() : 1,
                boxes_of(features, layout.shape));
    const Boxes& boxes = wanted.boxes[replica.rank()];
    const Buffer buffer = backend_->allocate(size_of(boxes) * tensor.samples());
    const Tensor gathered(*backend_, buffer.get(), boxes, wanted.order, tensor.samples());
    Exchange exchange(replica, *backend_, ExchangeRoute::copy(layout, wanted));
    exchange.start(std::array{&tensor}, gathered);
    exchange.finish(gathered);

    const Box flat{{0, gathered.features()}};
    std::vector<float> values(gathered.size());
    if (values.empty()) return values;
    Tensor(*backend_, buffer.get(), {flat}, wanted.order, tensor.samples())
        .download(flat, Order::channels_first, values);
    return values;
}

Digest Engine::digest() const {
    std::vector<Digest> digests;
    for (const Parameter& parameter : parameters_) digests.push_back(parameter.digest());
    ranks().sum(digests);
    return digest_of<Digest>(digests);
}

}  // namespace ganglion
