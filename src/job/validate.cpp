#include "job/validate.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "base/text_file.hpp"
#include "job/graph.hpp"
#include "job/learning_rate.hpp"
#include "job/names.hpp"

namespace ganglion {
namespace {

constexpr Index step_limit = Index{1} << 40;

void check_count(const std::string& key, std::optional<Index> value, Index most = step_limit) {
    if (value) check_between(key, *value, 1, most);
}

void check_among(const std::string& key, const std::vector<std::string>& values,
                 const std::vector<std::string>& known) {
    for (const std::string& value : values) {
        if (std::find(known.begin(), known.end(), value) == known.end()) {
            throw SettingError(key,
                               fmt::format("names '{}', which is none of {}", value, join(known)));
        }
    }
}

/// With all of its digits. Most settings are float32, and show no more digits than that has.
std::string exact_text(double value) {
    const auto narrow = static_cast<float>(value);
    return narrow == value ? fmt::format("{}", narrow) : fmt::format("{}", value);
}

void validate_loss(const TrainOptions& train) {
    const bool has_classes = train.loss == LossKind::cross_entropy || train.loss == LossKind::bce;
    if (train.label_smoothing != 1) check_fraction("train.label_smoothing", train.label_smoothing);
    if (!has_classes && (train.class_weights || train.label_smoothing != 0))
        throw SettingError(train.class_weights ? "train.class_weights" : "train.label_smoothing",
                           "needs the cross_entropy or the bce loss");
    const std::vector<float>& weights = train.class_weights.values;
    for (const float weight : weights) check_not_negative("train.class_weights", weight);
    if (!weights.empty() && *std::max_element(weights.begin(), weights.end()) == 0)
        throw SettingError("train.class_weights", "must not all be 0");
    if (!(train.huber_delta > 0 && std::isfinite(train.huber_delta)))
        throw SettingError("train.huber_delta", "must be finite and above 0");
    if (!train.ignore_class) return;
    check_between("train.ignore_class", *train.ignore_class, -vocabulary_limit, vocabulary_limit);
    if (train.loss != LossKind::cross_entropy)
        throw SettingError("train.ignore_class", "needs the cross_entropy loss");
}

/// The replicas and stages that fit a launch, and differ from those asked for by the least factor.
std::string nearest_layout(const RunOptions& run, Index ranks, Index layers) {
    const auto factor = [](Index a, Index b) {
        return static_cast<double>(std::max(a, b)) / static_cast<double>(std::min(a, b));
    };
    std::tuple<double, Index, Index> best{INFINITY, 1, 1};
    for (const Index replicas : divisors(ranks)) {
        for (const Index stages : divisors(ranks / replicas)) {
            if (stages > layers) break;
            best = std::min(best, {factor(replicas, run.replicas) * factor(stages, run.stages),
                                   replicas, stages});
        }
    }
    return fmt::format("run.replicas = {} and run.stages = {}", std::get<1>(best),
                       std::get<2>(best));
}

/// The keys that prepare a model's only input, channel by channel.
void validate_images(const DataOptions& data, const Graph& graph) {
    const Shape input = graph.model.input;
    for (const auto& [key, count] :
         {std::pair{"data.mean", std::ssize(data.mean)}, {"data.std", std::ssize(data.std)}}) {
        if (count > 0 && (graph.positions() > 0 || !graph.model.inputs.empty()))
            throw SettingError(key,
                               "needs a model that has one input, of values and not of tokens");
        if (count > 1 && count != input.channels)
            throw SettingError(key, fmt::format("has {} numbers, but model.input has {}", count,
                                                counted(input.channels, "channel")));
    }
    for (const auto& [key, sides] :
         {std::pair{"data.resize", data.resize}, {"data.crop", data.crop}}) {
        if (sides.empty()) continue;
        if (!input.image || input.axes != 2 || sides.size() > 2)
            throw SettingError(
                key, "must be one side or [rows, columns], for a model whose input is an image");
        for (const Index side : sides) check_between(key, side, 1, 1 << 14);
    }
    const std::vector<Index>& last =
        data.crop.empty() && data.resize.size() == 2 ? data.resize : data.crop;
    if (!last.empty() && (last.front() != input.rows || last.back() != input.columns))
        throw SettingError(data.crop.empty() ? "data.resize" : "data.crop",
                           fmt::format("gives images of {}x{}, but model.input is {}", last.front(),
                                       last.back(), format_shape(input)));
}

/// What has no meaning for several outputs together.
void validate_outputs(const Job& job) {
    const auto refuse = [&](bool is_set, const char* key) {
        if (is_set && !job.model.outputs.empty())
            throw SettingError(key, "is not for a model that has model.outputs");
    };
    refuse(bool(job.train.class_weights), "train.class_weights");
    refuse(job.data.standardize_targets, "data.standardize_targets");
    refuse(!job.data.classes.empty(), "data.classes");
    refuse(job.data.pack, "data.pack");
    refuse(job.train.loss == LossKind::custom, "train.loss");
}

}  // namespace

void check_between(const std::string& key, Index value, Index least, Index most) {
    if (value < least)
        throw SettingError(key, fmt::format("must be at least {}, not {}", least, value));
    if (value > most)
        throw SettingError(key, fmt::format("must be at most {}, not {}", most, value));
}

void check_fraction(const std::string& key, double value) {
    if (!(value >= 0 && value < 1)) {
        throw SettingError(
            key, fmt::format("must be at least 0 and below 1, not {}", exact_text(value)));
    }
}

void check_not_negative(const std::string& key, double value) {
    if (!(value >= 0 && std::isfinite(value))) {
        throw SettingError(key,
                           fmt::format("must be finite and at least 0, not {}", exact_text(value)));
    }
}

void validate(const DataOptions& data) {
    check_between("data.synthetic", data.synthetic, 0, size_limit);
    check_fraction("data.test_fraction", data.test_fraction);
    check_fraction("data.validation_fraction", data.validation_fraction);
    if (data.validation_fraction > 0 && !data.validation.x.empty())
        throw SettingError("data.validation_fraction",
                           "stands in place of data.validation; give only one");
    if (!std::isfinite(data.scale) || data.scale == 0) {
        throw SettingError("data.scale", "must be finite and not 0");
    }
    if (data.delimiter.size() > 1 || data.delimiter.find_first_of("\"\r\n") == 0)
        throw SettingError("data.delimiter",
                           R"(must be one ASCII character, such as ";", "\t" or " ")");
    if (!data.decimal.empty() && data.decimal != "." && data.decimal != ",")
        throw SettingError("data.decimal", R"(must be "." or ",")");
    check_encoding(data.encoding);
    std::set<std::string> classes;
    for (const std::string& name : data.classes) {
        if (name.empty() || name.find('\n') != name.npos)
            throw SettingError("data.classes",
                               "must not have a name that is empty or has two lines");
        if (!classes.insert(name).second)
            throw SettingError("data.classes", fmt::format("has '{}' twice", name));
    }
    if (data.synthetic > 0 && !data.train.x.empty()) {
        throw SettingError("data.synthetic", "stands in place of data.train; give only one");
    }
    if (data.test_fraction > 0 && !data.test.x.empty()) {
        throw SettingError("data.test_fraction", "stands in place of data.test; give only one");
    }
    for (const float mean : data.mean) {
        if (!std::isfinite(mean)) throw SettingError("data.mean", "must be finite");
    }
    for (const float deviation : data.std) {
        if (!(deviation > 0 && std::isfinite(deviation)))
            throw SettingError("data.std", "must be finite and above 0");
    }
    if (data.standardize && !(data.mean.empty() && data.std.empty()))
        throw SettingError("data.standardize",
                           "stands in place of data.mean and data.std; give only one");
    if (data.standardize && data.scale != 1) {
        throw SettingError("data.standardize", "stands in place of data.scale; give only one");
    }
}

void validate(const InitOptions& init, const Graph& model) {
    check_between("train.seed", init.seed, 0, std::numeric_limits<Index>::max());
    check_among("train.init_skip", init.skip, model.layer_names());
}

void validate(const TrainOptions& train) {
    check_not_negative("train.lr", train.lr);
    check_not_negative("train.min_lr", train.min_lr);
    check_not_negative("train.momentum", train.momentum);
    check_not_negative("train.eps", train.eps);
    check_not_negative("train.gamma", train.gamma);
    check_not_negative("train.weight_decay", train.weight_decay.value_or(0));
    if (!(train.clip_norm.value_or(1) > 0))
        throw SettingError("train.clip_norm", "must be above 0");
    for (const double beta : train.betas) check_fraction("train.betas", beta);
    check_between("train.warmup_steps", train.warmup_steps, 0, step_limit);
    check_count("train.step_size", train.step_size);
    check_count("train.schedule_steps", train.schedule_steps);
    check_count("train.validate_every", train.validate_every);
    check_count("train.patience", train.patience);
    validate_loss(train);
    check_count("train.batch", train.batch, size_limit);
    check_between("train.sample_grain", train.sample_grain, 0, size_limit);
    if (train.schedule == Schedule::step && !train.step_size) {
        throw SettingError("train.schedule", "= \"step\" needs train.step_size");
    }
}

void validate(const Augment& augment, const Graph& model) {
    if (augment == Augment{}) return;
    const Shape input = model.model.input;
    if (!model.model.inputs.empty())
        throw SettingError("data.augment", "needs a model that has one input");
    if (const auto& areas = augment.resized_crop) {
        if (!((*areas)[0] > 0 && (*areas)[0] <= (*areas)[1] && (*areas)[1] <= 1) || !input.image ||
            input.axes != 2)
            throw SettingError(
                "data.augment",
                "needs images for resized_crop, and two shares of their area, as in [0.08, 1]");
    }
    if (!input.image) {
        throw SettingError(
            "data.augment",
            fmt::format("needs a signal, an image or a volume, but model.input is a vector of {}",
                        input.size()));
    }
    const std::vector<Index> extents = input.extents();
    const Index shortest = *std::min_element(extents.begin() + 1, extents.end());
    if (augment.shift < 0 || augment.shift >= shortest) {
        throw SettingError(
            "data.augment",
            fmt::format("has shift = {}, which must be from 0 to {} for inputs of {}",
                        augment.shift, shortest - 1, format_shape(input)));
    }
}

void validate(const RunOptions& run) {
    check_between("run.threads", run.threads, 0, 4096);
    check_among("run.simd", {run.simd}, {"auto", "avx512", "avx2", "neon", "portable"});
    if (run.math == Math::fast && run.backend != BackendKind::cuda)
        throw SettingError("run.math", "= \"fast\" needs the CUDA back end");
    check_count("run.replicas", run.replicas, size_limit);
    check_count("run.stages", run.stages, size_limit);
    check_between("run.microbatch", run.microbatch, 0, size_limit);
    check_not_negative("run.stall_timeout", run.stall_timeout.value_or(0));
}

int group_size(const RunOptions& run, Index ranks, Index layers) {
    validate(run);
    const Index groups = run.replicas * run.stages;
    if (ranks % groups == 0 && run.stages <= layers) return static_cast<int>(ranks / groups);
    const std::string remedy =
        "; the nearest layout that can be has " + nearest_layout(run, ranks, layers);
    if (run.stages > layers) {
        throw SettingError("run.stages", fmt::format("is {}, but the model has only {}{}",
                                                     run.stages, counted(layers, "layer"), remedy));
    }
    const bool replicas_fit = ranks % run.replicas == 0;
    throw SettingError(
        replicas_fit ? "run.stages" : "run.replicas",
        fmt::format("is {}, which does not divide {} {}{}",
                    replicas_fit ? run.stages : run.replicas,
                    replicas_fit && run.replicas > 1 ? "a replica's" : "the launch's",
                    counted(replicas_fit ? ranks / run.replicas : ranks, "rank"), remedy));
}

void validate(const FitOptions& fit, const Graph& model) {
    if (fit.epochs && fit.steps) {
        throw SettingError("train.steps", "stands in place of train.epochs; give only one");
    }
    check_between("train.epochs", fit.epochs.value_or(0), 0, size_limit);
    check_between("train.steps", fit.steps.value_or(0), 0, step_limit);
    check_not_negative("run.time_limit", fit.time_limit.value_or(0));
    const OutputOptions& output = fit.output;
    check_between("output.checkpoint_every", output.checkpoint_every.steps, 0, step_limit);
    check_not_negative("output.checkpoint_every", output.checkpoint_every.seconds);
    check_between("output.digest_every", output.digest_every, 0, step_limit);
    check_count("output.keep", output.keep);
    check_between("output.eval_every", output.eval_every.value_or(0), 0, step_limit);
    for (const Index step : output.trace_steps) check_count("output.trace_steps", step);
    check_among("output.trace_layers", output.trace_layers, model.layer_names());
    std::set<std::string> tensors(trace_tensor_names.begin(), trace_tensor_names.end());
    for (const GraphNode& layer : model.layers) {
        for (const ParameterSpec& parameter : layer.parameters) {
            if (parameter.trained) tensors.insert(parameter.name + "_grad");
        }
    }
    check_among("output.trace_tensors", output.trace_tensors, {tensors.begin(), tensors.end()});
}

void validate(const Job& job) {
    const Graph model = resolve(job.model, 1);
    validate(job.data);
    if (!job.model.end_tokens.empty() && model.positions() == 0)
        throw SettingError("model.end_tokens", "needs a model whose first layer is an embedding");
    for (const Index token : job.model.end_tokens)
        check_between("model.end_tokens", token, 0, model.output().size() - 1);
    if (job.data.text && model.positions() == 0)
        throw SettingError("data.text", "needs a model whose first layer is an embedding");
    validate_images(job.data, model);
    validate_outputs(job);
    const bool has_tokens = std::any_of(
        model.layers.begin(), model.layers.end(),
        [](const GraphNode& layer) { return !layer.source() && layer.inputs[0].positions > 0; });
    if (job.data.pack && model.layers.back().positions == 0 && has_tokens)
        throw SettingError("data.pack", "needs a model that has an output at each position");
    if (has_tokens && (job.data.standardize || job.data.scale != 1))
        throw SettingError(job.data.standardize ? "data.standardize" : "data.scale",
                           "would change the tokens of a sequence model");
    for (const GraphNode& layer : model.layers)
        check_between("train.batch", job.train.batch, 1, size_limit / layer.columns());
    if (job.data.standardize_targets &&
        (job.train.loss == LossKind::cross_entropy || job.train.loss == LossKind::bce))
        throw SettingError("data.standardize_targets",
                           "needs a loss of values, such as train.loss = \"mse\"");
    if (has_tokens && (job.data.missing == Missing::mean || !job.data.categorical.empty()))
        throw SettingError(job.data.categorical.empty() ? "data.missing" : "data.categorical",
                           "would change the tokens of a sequence model");
    validate(job.init, model);
    validate(job.train);
    validate(job.train.augment, model);
    validate(job.run);
    validate(job.fit, model);
}

std::vector<std::string> idle_settings(const Job& job) {
    const TrainOptions& train = job.train;
    const TrainOptions plain;
    std::vector<std::string> notes;
    const auto note = [&](bool idle, std::string_view key, std::string_view needs) {
        if (idle) notes.push_back(fmt::format("{} has no effect without {}", key, needs));
    };
    const bool sgd = train.optimizer == Optimizer::sgd;
    const bool stepped = train.schedule == Schedule::step;
    note(!sgd && train.momentum != 0, "train.momentum", "the sgd optimizer");
    note(sgd && train.betas != plain.betas, "train.betas", "adam or adamw");
    note(sgd && train.eps != plain.eps, "train.eps", "adam or adamw");
    note(!decays_to_its_end(train.schedule) && train.min_lr != 0, "train.min_lr",
         "the cosine or the linear schedule");
    note(!stepped && train.step_size, "train.step_size", "the step schedule");
    note(!stepped && train.gamma != plain.gamma, "train.gamma", "the step schedule");
    note(train.loss != LossKind::huber && train.huber_delta != 1, "train.huber_delta",
         "the huber loss");
    const bool validates = !job.data.validation.x.empty() || job.data.validation_fraction > 0;
    note(train.validate_every && !validates, "train.validate_every", "validation data");
    note(job.init.file.empty() && !job.init.skip.empty(), "train.init_skip", "train.init");
    note(job.init.file.empty() && !job.init.data, "train.init_data", "train.init");
    return notes;
}

}  // namespace ganglion
