#include "runtime/engine.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "comm/carrier_choice.hpp"
#include "comm/gpus.hpp"
#include "comm/merge.hpp"
#include "comm/mpi_carrier.hpp"
#include "compile/compile.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "program/costs.hpp"

namespace ganglion {
namespace {

Graph checked(const Communicator& ranks, const Model& model, const RunOptions& run) {
    Graph graph;
    ranks.agree([&] {
        graph = resolve(model, ranks.size());
        group_size(run, ranks.size(), std::ssize(graph.layers));
    });
    return graph;
}

RankGroups groups_of(const Communicator& ranks, const Placement& placement) {
    const RankCoordinates coordinates = placement.coordinates_of(ranks.rank());
    const Communicator replica =
        placement.replicas.ranks() == 1 ? ranks : ranks.subgroup(coordinates.replica);
    return {ranks, placement.pipelined() ? replica.subgroup(coordinates.stage) : replica,
            ranks.subgroup(replica.rank()), replica.subgroup(coordinates.rank), replica};
}

RunOptions with_threads(RunOptions run, const CoreShare& cores) {
    if (run.threads == 0) run.threads = cores.threads;
    if (run.backend == BackendKind::reference) run.threads = 1;
    return run;
}

void add_partners(const Program& program, Partners& partners) {
    for (const Instruction& instruction : program.instructions) {
        const auto* list = instruction.as<StartMessages>();
        if (list == nullptr) continue;
        const auto add = [&](const std::vector<Message>& messages, std::set<int>& ranks) {
            for (const auto& [peer, data] : messages) {
                if (program.bytes_of(data.view()) > 0)
                    ranks.insert(program.rank_of(list->peers, peer));
            }
        };
        add(list->sends, partners.receivers);
        add(list->receives, partners.senders);
    }
}

}  // namespace

Engine::Engine(const Context& context, const Model& model, const RunOptions& options, Index seed)
    : context_(context),
      graph_(checked(ranks(), model, options)),
      placement_(place(graph_, group_size(options, ranks().size()), options)),
      groups_(groups_of(ranks(), placement_)),
      cores_(share_cores(ranks())),
      options_(with_threads(options, cores_)),
      seed_(seed),
      origin_{.seed = seed},
      inexact_(options.math == Math::fast),
      backend_(open_backend()),
      parameters_(lay_out_parameters(graph_, placement_, coordinates(), options.backend),
                  *backend_),
      carrier_(open_carrier()),
      runner_(groups_, graph_, *backend_, *carrier_, parameters_) {}

StepSetting Engine::setting_for(const StepGoal& goal) const {
    return {graph_,           placement_, ranks().rank(),
            options_.backend, goal,       static_cast<std::uint64_t>(seed_)};
}

std::unique_ptr<Backend> Engine::open_backend() const {
    ranks().require_same(options_.backend == BackendKind::cuda ? "opening a GPU"
                                                               : "opening a back end on the CPU");
    StepGoal least{.share = BatchShare::whole(1)};
    if (graph_.positions() > 0) least.positions = 1;
    const auto one_sample = compile_outline(setting_for(least));
    require_memory(ranks(), options_.backend, program_bytes(*one_sample), "the model");
    const Surroundings surroundings = surroundings_of(ranks());
    std::unique_ptr<Backend> backend;
    ranks().agree([&] { backend = make_backend(options_, surroundings); });
    // The gradients that pass between these groups are cut and ordered by the back end's choices.
    if (options_.replicas > 1 || options_.stages > 1)
        ranks().require_same(fmt::format("the {} back end", name_of(options_.backend)));
    return backend;
}

/// Who talks to whom depends on the placement, so small steps stand in for those that will run.
std::unique_ptr<Carrier> Engine::open_carrier() const {
    if (options_.backend != BackendKind::cuda || ranks().size() == 1)
        return make_mpi_carrier(ranks(), *backend_);
    TrainOptions train;
    train.loss = LossKind::mse;
    train.sample_grain = 1;
    train.clip_norm = 1;
    const int replicas = placement_.replicas.ranks();
    StepGoal goal =
        StepGoal::training(graph_, train, replicas, replicas, coordinates().replica, false);
    Partners partners;
    add_partners(*compile_step(setting_for(goal)), partners);
    goal.kind = StepGoal::Kind::score;
    for (const LossGoal& loss : std::exchange(goal.losses, {})) {
        goal.losses = {loss};
        add_partners(*compile_step(setting_for(goal)), partners);
    }
    return choose_gpu_carrier(context_, *backend_, options_.gpu_messages, partners);
}

/// Generation, and batches of examples of any length, come back to the same few goals.
std::shared_ptr<const Program> Engine::program_for(const StepGoal& goal) {
    constexpr std::size_t most_programs = 16;
    constexpr std::size_t most_instructions = 1 << 15;
    std::deque<std::shared_ptr<const Program>>& recent = recent_programs_;
    if (std::exchange(recent_chunk_floats_, chunk_floats(ranks())) != chunk_floats(ranks()))
        recent.clear();
    const auto known = std::find_if(recent.begin(), recent.end(),
                                    [&](const auto& each) { return each->step.goal == goal; });
    if (known != recent.end()) {
        std::rotate(recent.begin(), known, known + 1);
    } else {
        recent.push_front(compile_step(setting_for(goal), recent_chunk_floats_));
    }
    std::size_t kept = 1;
    for (std::size_t size = 0; kept < std::min(recent.size(), most_programs); ++kept) {
        size += recent[kept]->instructions.size();
        if (size > most_instructions) break;
    }
    recent.resize(kept);
    return recent.front();
}

void Engine::run_step(const StepGoal& goal, const StepData& data) {
    if (program() == nullptr || program()->step.goal != goal) runner_.load(program_for(goal));
    runner_.run(data);
    if (const auto note = backend_->take_note()) say_on_this_rank(*note);
    if (const auto cause = runner_.take_capture_failure()) {
        context_.say(
            fmt::format("note: the step could not be captured as a CUDA graph, so its kernels are "
                        "launched one by one, with the same results ({})",
                        *cause));
    }
}

/// Another rank's GPU may be of another kind, so each speaks for itself.
void Engine::say_on_this_rank(const std::string& note) const {
    if (ranks().rank() == 0) return context_.say("note: " + note);
    if (!context_.quiet)
        fmt::print(stderr, "note: on rank {}, {}\n", ranks().rank(), printable(note));
}

std::vector<float> Engine::download(TensorId id) const {
    const Tensor tensor = runner_.result(id);
    std::vector<float> values(tensor.size());
    if (!tensor.values.is_narrow()) {
        backend_->download(tensor.values.data, values);
        return values;
    }
    const Section all = Section::run({0, tensor.size()});
    backend_->download_through(values, [&](float* array) {
        backend_->run(CopyValues{all.of(tensor.values), all.of(array)});
    });
    return values;
}

ReductionTree& Engine::loss_tree() {
    return runner_.tree(loss_tree_shape(graph_, placement_, program()->step.goal.losses[0].output));
}

std::vector<float> Engine::collect(std::size_t layer, Range features, bool everywhere) const {
    std::vector<float> values;
    if (computes(layer)) {
        values = collect(output(layer), placement_.layers[layer].writes, features, everywhere);
    } else if (everywhere || groups_.stage.rank() == 0) {
        values.resize(features.size() * output(layer).samples);
    }
    merge_disjoint(groups_.pipeline, values);
    return values;
}

std::vector<float> Engine::collect(std::span<const float> values, Range features) const {
    const StepSetting& step = program()->step;
    const Layout& layout = placement_.losses[step.goal.losses[0].output].input().reads;
    const Buffer buffer = backend_->allocate(std::ssize(values));
    backend_->upload(values, buffer.get());
    const Tensor tensor{backend_.get(), buffer.get(), layout.boxes[groups_.stage.rank()],
                        layout.order, step.columns_of(step.output_layer())};
    return collect(tensor, layout, features, false);
}

std::vector<float> Engine::collect(const Tensor& tensor, const Layout& layout, Range features,
                                   bool everywhere) const {
    const Communicator& stage = groups_.stage;
    Layout wanted{layout.shape, Order::samples_last, std::vector<Boxes>(stage.size())};
    std::fill_n(wanted.boxes.begin(), everywhere ? stage.size() : 1,
                boxes_of(features, layout.shape));
    const TransferPlan plan = plan_transfers(terms_of(layout), wanted, stage.rank());
    std::deque<std::vector<float>> sent;
    std::deque<std::vector<float>> arrived;
    Messages messages(stage);
    for (const auto& [peer, term, box] : plan.receives) {
        arrived.push_back(peer == stage.rank() ? tensor.download(box)
                                               : std::vector<float>(box.size() * tensor.samples));
        if (peer != stage.rank())
            messages.receive(peer, std::as_writable_bytes(std::span(arrived.back())), 1);
    }
    for (const auto& [peer, term, box] : plan.sends)
        messages.send(peer, std::as_bytes(std::span(sent.emplace_back(tensor.download(box)))), 1);
    messages.wait();

    const Index width = size_of(wanted.boxes[stage.rank()]);
    const Shape shape = layout.shape;
    std::vector<float> values(width * tensor.samples);
    for (std::size_t i = 0; i < arrived.size(); ++i) {
        const auto [channels, rows, columns] = plan.receives[i].box;
        // Whole channels lie together at both ends, and so are copied as one run.
        const bool is_whole = rows.size() * columns.size() == shape.rows * shape.columns;
        const Index run = is_whole ? plan.receives[i].box.size() : columns.size();
        const float* next = arrived[i].data();
        for (Index start = -features.begin; next != std::to_address(arrived[i].end());
             start += width) {
            for (Index line = 0; line * run < plan.receives[i].box.size(); ++line, next += run) {
                const Index row = (channels.begin + line / rows.size()) * shape.rows + rows.begin +
                                  line % rows.size();
                std::copy_n(next, run, &values[start + row * shape.columns + columns.begin]);
            }
        }
    }
    return values;
}

Digest Engine::digest() const {
    std::vector<Digest> digests;
    for (const Parameter& parameter : parameters_) digests.push_back(parameter.digest());
    ranks().sum(digests);
    return digest_of<Digest>(digests);
}

Digest Engine::state_digest(const OptimizerState& optimizer) const {
    Digest sum = 0;
    for (const auto& [path, parameter, shard] : state_arrays(parameters_, &optimizer))
        sum += weight_in_state(path) * parameter->digest(shard);
    ranks().sum({&sum, 1});
    return sum;
}

}  // namespace ganglion
