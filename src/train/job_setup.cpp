#include "train/job_setup.hpp"

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "data/files.hpp"
#include "job/validate.hpp"
#include "layers/dense.hpp"
#include "output/run_output.hpp"
#include "partition/microbatches.hpp"
#include "plan/advice.hpp"
#include "store/preparation.hpp"
#include "train/fit.hpp"
#include "train/memory.hpp"

namespace ganglion {
namespace {

Network make_network(const Context& context, const Job& job, const Dataset& train) {
    Graph model;
    context.communicator().agree([&] {
        model = resolve(job.model, context.ranks());
        group_size(job.run, context.ranks(), std::ssize(model.layers));
        check_microbatch(model, job.run, with_sample_grain(job.train, job.model));
    });
    const double bytes =
        training_bytes(context.communicator(), model, job.run, job.train,
                       std::min(job.train.batch, train.size()), !job.fit.output.trace_steps.empty(),
                       has_examples(train) ? std::optional(train.features()) : std::nullopt);
    require_training_memory(context.communicator(), model, job.run, bytes);
    Network network(context, job.model, job.run, job.init.seed);
    network.engine().set_origin(job.init);
    return network;
}

/// The model of the run that a job continues, as far as it can be read. Damage is found later.
std::optional<Model> earlier_model(const Communicator& ranks, const FitOptions& fit) {
    std::vector<Path> places;
    if (fit.resume) places = list_checkpoints(ranks, fit.output.dir);
    places.push_back(fit.from);
    for (const Path& place : places) {
        try {
            return StoredFile(checkpoint_in(place)).job().model;
        } catch (const InputError&) {
            continue;
        }
    }
    return {};
}

/// Collective. What the data's preparation takes from a checkpoint, which the user is told.
Preparation agreed_preparation(const Context& context, const Job& job) {
    const Communicator& ranks = context.communicator();
    std::string continued;
    ranks.on_first_rank([&] { continued = continued_checkpoint(job.fit); });
    ranks.broadcast(continued, 0);
    Preparation taken;
    ranks.agree([&] { taken = inherited_preparation(job, continued); });
    std::vector<std::string> parts;
    if (taken.scaling) parts.emplace_back("scaling (in place of data.scale or data.standardize)");
    if (!taken.names.columns.empty()) parts.emplace_back("columns");
    if (!taken.names.categories.empty()) parts.emplace_back("categories");
    if (!taken.fill.empty() && job.data.missing == Missing::mean)
        parts.emplace_back("means that fill gaps");
    if (!taken.targets.mean.empty()) parts.emplace_back("scaling of the targets");
    if (!taken.names.classes.empty()) parts.emplace_back("classes");
    if (!taken.names.alphabet.empty()) parts.emplace_back("alphabet");
    if (continued.empty() && !parts.empty()) {
        context.say("Taken from " + job.init.file.string() + ": the " + join(parts, ", the ") +
                    ". train.init_data = false would take only its weights");
    }
    return taken;
}

/// One more than the highest class of a dataset, or the number of its classes' names.
Index classes_in(const Dataset& data, const ModelInterface& model) {
    Index classes = std::ssize(data.names().classes);
    std::vector<float> labels(data.target_width());
    for (Index sample = 0; sample < data.size() && classes < model.output.channels; ++sample) {
        data.read_targets(sample, {0, data.target_width()}, labels.data());
        for (const float label : labels)
            classes = std::max(classes, model.ignores(label) ? 0 : static_cast<Index>(label) + 1);
    }
    return classes;
}

/// What is allowed, but is seldom meant.
std::vector<std::string> model_warnings(const Job& job, const Data& data) {
    const Graph graph = resolve(job.model, 1);
    const ModelInterface model = ModelInterface::of(graph, job.train);
    const auto& layers = graph.layers;
    std::vector<std::string> warnings;
    if (!layers.back().needs_gradient &&
        std::any_of(layers.begin(), layers.end(),
                    [](const GraphNode& layer) { return layer.options().frozen; }))
        warnings.emplace_back("every layer with parameters is frozen, so training changes nothing");
    if (job.data.synthetic > 0 || model.positions > 0 ||
        target_kind(data.train, model) == TargetKind::values)
        return warnings;
    if (const Index classes = classes_in(data.train, model); classes < model.output.channels) {
        warnings.push_back(
            fmt::format("layer {} has outputs for {} classes, but the training data has only {}",
                        layers.back().name, model.output.channels, classes));
    }
    return warnings;
}

}  // namespace

Data prepare_job(const Context& context, const Job& job) {
    return prepare_job(context, job, file_loader(job.data));
}

Data prepare_job(const Context& context, const Job& job, const DataLoader& load,
                 const std::optional<Preparation>& given) {
    const StandardFloatMode mode;
    std::optional<Data> data;
    const Communicator node = context.communicator().node();
    context.communicator().agree([&] { validate(job); });
    const Preparation taken = given ? *given : agreed_preparation(context, job);
    context.communicator().agree([&] { data = load_data_on(&node, job, taken, load); });
    for (const std::string& note : data->train.notes()) context.say(note);
    if (data->test && job.data.test_fraction == 0) {
        for (const std::string& note : data->test->notes()) context.say(note);
    }
    if (data->validation && job.data.validation_fraction == 0) {
        for (const std::string& note : data->validation->notes()) context.say(note);
    }
    for (const std::string& note : data->notes) context.say(note);
    for (const std::string& note : idle_settings(job)) context.say("warning: " + note);
    for (const std::string& note : model_warnings(job, *data)) context.say("warning: " + note);
    const TrainOptions train = with_sample_grain(job.train, job.model);
    if (const auto note = uneven_replicas(train, job.run.replicas))
        context.say("warning: " + *note);
    if (const auto note = microbatch_advice(resolve(job.model, 1), job.run, train))
        context.say("note: " + *note);
    return std::move(data).value();
}

Job with_first_blocks(const Communicator& ranks, Job job) {
    if (const std::optional<Model> earlier = earlier_model(ranks, job.fit))
        adopt_block_counts(job.model, *earlier);
    return job;
}

JobSetup::JobSetup(const Context& context, const Job& job, const Dataset& train)
    : network(make_network(context, job, train)), trainer(network, job.train) {
    trainer.state().note_origin(job);
}

void JobSetup::load_first_weights() {
    const InitOptions init = network.engine().origin();
    if (!init.file.empty()) load_weights(network, init.file, init.skip);
    trainer.state().record.init_digest = network.engine().origin_digest();
}

FitResult train_on(const Context& context, const Job& job, const Data& data) {
    JobSetup setup(context, with_first_blocks(context.communicator(), job), data.train);
    return fit(setup.trainer, data, job.fit, [&] { setup.load_first_weights(); });
}

FitResult run_job(const Context& context, const Job& job) {
    const StandardFloatMode mode;
    const StallLimit limit(context.communicator(), job.run);
    return train_on(context, job, prepare_job(context, job));
}

}  // namespace ganglion
