#include "bindings/session.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "comm/merge.hpp"
#include "comm/stall_limit.hpp"
#include "data/data_files.hpp"
#include "job/job_keys.hpp"
#include "job/job_paths.hpp"
#include "output/run_output.hpp"
#include "predict/generate.hpp"
#include "predict/predict.hpp"
#include "scores/objective.hpp"
#include "train/fit.hpp"
#include "train/job_setup.hpp"
#include "train/optimizer.hpp"

namespace ganglion::python {
namespace {

/// The settings that a network is made with, as text.
std::string network_settings(const Job& job) {
    RunOptions run = job.run;
    run.stall_timeout.reset();
    return to_toml({.model = job.model, .init = job.init, .run = run});
}

/// What a job has learnt of its data before it sees any.
DataRecord first_record(const Job& job, const Preparation& given, const Graph& graph) {
    DataRecord record{.scaling = given.scaling.value_or(scaling_of(job.data)),
                      .names = given.names};
    record.fill = given.fill;
    if (record.names.classes.empty()) record.names.classes = job.data.classes;
    record.target_scaling = given.targets;
    record.pixel_classes = job.train.loss == LossKind::cross_entropy && graph.output().image;
    return record;
}

}  // namespace

Job with_given_data(Job job, const std::map<std::string, Samples>& given) {
    const auto whole_path = [&](const Path& path) {
        Path whole = std::filesystem::absolute(path);
        if (whole != path) job.paths_as_given[whole] = path;
        return whole;
    };
    for (const auto& [key, samples] : given) {
        const auto& [x, y] = samples;
        DataOptions& data = job.data;
        (key == "train"  ? data.train
         : key == "test" ? data.test
                         : data.validation) =
            x.type == "file" ? DataFiles{whole_path(x.name), y ? whole_path(y->name) : ""}
                             : DataFiles();
        if (key == "train") data.synthetic = 0;
        if (key == "test") data.test_fraction = 0;
        if (key == "validation") data.validation_fraction = 0;
    }
    return job;
}

Session::Session(std::shared_ptr<Context> context, const Job& job) : context_(std::move(context)) {
    const StallLimit limit(ranks(), job.run);
    start_network(job);
}

Session::Session(std::shared_ptr<Context> context, const Job& job, const Path& checkpoint,
                 bool with_optimizer)
    : context_(std::move(context)), is_trained_(true) {
    const StallLimit limit(ranks(), job.run);
    require_sound(ranks(), checkpoint);
    record_ = read_record(ranks(), checkpoint);
    const bool is_same_run = result_changes(record_.job, job).empty();
    record_.job = job;
    network_ = std::make_unique<Network>(read_network(*context_, checkpoint, job, job.run));
    note_inputs(job);
    if (with_optimizer && is_same_run && job.train.loss != LossKind::custom) {
        trainer_ = std::make_unique<Trainer>(*network_, job.train);
        trainer_->state().restore(checkpoint);
    }
    network_->engine().set_origin(job.init, record_.init_digest);
}

void Session::note_inputs(const Job& job) {
    for (const Path& file : inputs_of(job)) files_read_.insert(file);
}

void Session::start_network(const Job& job) {
    auto network = std::make_unique<Network>(*context_, job.model, job.run, job.init.seed);
    // A resumed run no longer needs the file that it started from.
    const bool is_resumed =
        job.fit.resume && !list_checkpoints(ranks(), job.fit.output.dir).empty();
    if (!job.init.file.empty() && !is_resumed) load_weights(*network, job.init.file, job.init.skip);
    network->engine().set_origin(job.init, network->engine().origin_digest());
    note_inputs(job);
    Preparation given;
    ranks().agree([&] { given = inherited_preparation(job); });
    trainer_.reset();
    network_ = std::move(network);
    record_ = {job, first_record(job, given, network_->engine().graph()), {}};
}

std::optional<Preparation> Session::preparation_for(const Job& job) const {
    if (!is_trained_ || job.fit.resume) return {};
    if (!job.init.data) return Preparation();
    const DataRecord& data = record().data;
    const bool is_scaled = data.scaling.scale != 1 || !data.scaling.mean.empty();
    return Preparation{data.names, is_scaled ? std::optional(data.scaling) : std::nullopt,
                       data.fill, data.target_scaling};
}

std::vector<std::string> Session::changes_in(Job job, const Data& data) const {
    if (!trainer_) return {"the optimiser's state was not loaded"};
    const RunRecord& run = trainer_->state().record;
    job.model = run.job.model;
    job.init = run.job.init;
    job.train = resolved(job.train, job.model);
    if (!job.train.schedule_steps) job.train.schedule_steps = run.job.train.schedule_steps;
    std::vector<std::string> changes = result_changes(run.job, job);
    const auto digest = [](const std::optional<Dataset>& part) {
        return part ? std::optional(part->digest()) : std::nullopt;
    };
    const bool is_same = run.data.digest == data.train.digest() &&
                         run.data.test_digest == digest(data.test) &&
                         run.data.validation_digest == digest(data.validation);
    if (ranks().max(is_same ? 0 : 1) > 0) changes.emplace_back("the data differs");
    return changes;
}

FitResult Session::fit(Job job, const Fit& request) {
    job = with_given_data(std::move(job), request.data);
    const StallLimit limit(ranks(), job.run);
    const Data data =
        prepare_job(*context_, job, loader_of(request.data, job.data), preparation_for(job));
    if (!is_trained_) {
        const Job first = with_first_blocks(ranks(), job);
        if (network_settings(first) != network_settings(record_.job)) start_network(first);
    } else if (network_settings(job) != network_settings(record_.job)) {
        throw on_all_ranks(
            InputError("a trained network keeps its model, its seed, train.init and its keys of "
                       "[run]; to change "
                       "those, save it and load it with other settings"));
    }
    const std::vector<std::string> changes = changes_in(job, data);
    if (!changes.empty()) {
        if (is_trained_ && !job.fit.resume)
            context_->say("Starting a new run from the current weights, since " +
                          join(changes, "; "));
        if (trainer_) record_.data = trainer_->state().record.data;
        trainer_.reset();
        trainer_ = std::make_unique<Trainer>(*network_, job.train);
        trainer_->state().record.data = record_.data;
        folder_.clear();
    }
    note_inputs(job);
    trainer_->state().note_origin(job);
    trainer_->state().record.job.train.patience = job.train.patience;
    trainer_->state().keeps_gradients = request.keep_gradients;
    trainer_->state().callbacks = {[&](Index step, float loss) {
                                       predicted_.reset();
                                       request.callbacks.after_step(step, loss);
                                   },
                                   request.callbacks.after_evaluation};
    if (!request.callbacks.after_step) trainer_->state().callbacks.after_step = {};
    job.fit.resume = job.fit.resume || (!folder_.empty() && folder_ == job.fit.output.dir);
    const Index before = trainer_->steps();
    const auto note_progress = [&] {
        trainer_->state().callbacks = {};
        predicted_.reset();
        if (trainer_->steps() == before) return;
        is_trained_ = true;
        folder_ = job.fit.output.dir;
    };
    try {
        FitResult result = ganglion::fit(*trainer_, data, job.fit);
        note_progress();
        if (before > 0 && result.steps == before)
            context_->say(
                fmt::format("note: the run was already at step {}. Its steps and epochs count from "
                            "its start, so raise them to train on",
                            before));
        return result;
    } catch (...) {
        note_progress();
        throw;
    }
}

Dataset Session::read(const Samples& samples) {
    std::optional<Dataset> data;
    ranks().agree([&] {
        const Expectation expected = prediction_expectation(record().job, record().data);
        data = load_samples(samples, expected);
        check_inputs(*data, expected.model.value());
    });
    for (const Path& file : files_of(data.value())) files_read_.insert(file);
    return std::move(data).value();
}

std::pair<Values, std::vector<Index>> Session::outputs_of(const Dataset& data,
                                                          const PredictOptions& chosen,
                                                          bool probabilities) {
    Engine& engine = network_->engine();
    const StallLimit limit(ranks(), engine.options());
    std::unique_ptr<Predictions> wanted;
    ranks().agree([&] {
        wanted = predictions_of(engine, record(), data, chosen);
        if (probabilities && !wanted->logits)
            throw InputError("the model's loss does not make probabilities of its outputs");
    });
    Values outputs{wanted->shape};
    outputs.shape.insert(outputs.shape.begin(), data.size());
    if (!wanted->starts.empty())
        outputs.shape = {wanted->starts.back(), std::ssize(wanted->neurons)};
    std::vector<Index> classes;
    const bool is_first = ranks().rank() == 0;
    wanted->compute(probabilities, [&](const PredictedRows& rows) {
        outputs.values.insert(outputs.values.end(), rows.values.begin(), rows.values.end());
        if (is_first) classes.insert(classes.end(), rows.classes.begin(), rows.classes.end());
    });
    outputs.values.resize(product(outputs.shape));
    classes.resize(ranks().max(std::ssize(classes)));
    merge_disjoint(ranks(), outputs.values);
    merge_disjoint(ranks(), classes);
    return {std::move(outputs), std::move(classes)};
}

std::pair<Values, std::vector<Index>> Session::predict(const Samples& samples,
                                                       const PredictOptions& chosen,
                                                       bool probabilities) {
    return outputs_of(predicted_.emplace(as_trained(read(samples), record().data)), chosen,
                      probabilities);
}

Values Session::activations(const std::string& layer) {
    return predicted_ ? outputs_of(*predicted_, {.layer = layer}, false).first
                      : network_->layer(layer).activations();
}

Score Session::evaluate(const Samples& samples) {
    Engine& engine = network_->engine();
    const StallLimit limit(ranks(), engine.options());
    const Job& job = record().job;
    const Dataset data = read(samples);
    Objective objective(engine, job.train);
    if (job.train.class_weights.balanced)
        objective.last().set_class_weights(record().data.class_weights);
    std::optional<Dataset> scored;
    ranks().agree([&] {
        scored = samples_to_score(data, job, objective.model());
        if (!scored)
            throw InputError(data.input_array().name() +
                             " has no sample with targets that can be scored");
        scored = as_trained(*scored, record().data);
    });
    objective.check(scored.value());
    return objective.score(scored.value(), 1).value_or(Score());
}

std::vector<Generated> Session::generate(const std::vector<Prompt>& prompts,
                                         const GenerateOptions& options,
                                         const TokenizerCall& tokenizer) {
    return Generator(network_->engine(), {record().job, record().data, {}}, tokenizer)
        .run(prompts, options);
}

Dataset Session::dataset_of(const std::vector<Example>& examples) const {
    std::optional<Dataset> data;
    ranks().agree([&] {
        data.emplace(examples);
        check_inputs(*data, ModelInterface::of(network_->engine().graph(), {}));
    });
    ranks().require_same("examples with the digest " + format_digest(data.value().digest()));
    return std::move(data).value();
}

std::vector<std::vector<float>> Session::logprobs(const std::vector<Example>& examples) {
    predicted_.reset();
    return ganglion::logprobs(*network_, dataset_of(examples));
}

float Session::step(const std::vector<Example>& examples) {
    const StallLimit limit(ranks(), network_->engine().options());
    const Dataset data = dataset_of(examples);
    if (!trainer_) trainer_ = new_trainer();
    predicted_.reset();
    const float loss =
        trainer_->step_on(record().job.data.pack ? data.packed(network_->model()) : data);
    is_trained_ = true;
    // No fit can go on with this run, since its steps no longer follow from one dataset.
    trainer_->state().record.data.digest.reset();
    folder_.clear();
    return loss;
}

std::unique_ptr<Trainer> Session::new_trainer() const {
    auto trainer = std::make_unique<Trainer>(*network_, record_.job.train);
    trainer->state().note_origin(record_.job);
    trainer->state().record.job.data = record_.job.data;
    trainer->state().record.data = record_.data;
    return trainer;
}

void Session::save(const Path& checkpoint) {
    const StallLimit limit(ranks(), network_->engine().options());
    const std::unique_ptr<Trainer> unstarted = trainer_ ? nullptr : new_trainer();
    (trainer_ ? trainer_ : unstarted)
        ->state()
        .save(checkpoint, {files_read_.begin(), files_read_.end()});
}

}  // namespace ganglion::python
