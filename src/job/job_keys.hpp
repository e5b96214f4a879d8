#pragma once

// Every key of the job file, once. The reader and the writer both walk these lists, calling
// `visit(key, field)`.

#include <optional>
#include <string>
#include <vector>

#include <ganglion/job.hpp>

#include "job/layer_registry.hpp"

namespace ganglion {

/// A block count, which the word "ranks" may stand for.
template <class Field>
struct BlocksKey {
    Field& field;
};

/// A time, written as "55m" or "1:30:00".
struct TimeKey {
    std::optional<double>& seconds;
};

inline constexpr std::array job_sections{"model", "data", "train", "run", "output"};

/// Visits a key that few jobs use, and that is therefore not written while it has its default.
template <class Visitor, class Field>
void visit_unless_default(Visitor& visit, const char* key, Field& field, Field default_value) {
    std::optional<Field> given;
    if (field != default_value) given.emplace(field);
    visit(key, given);
    field = given.value_or(default_value);
}

template <class Visitor>
void visit_train_keys(Visitor& visit, Job& job) {
    TrainOptions& train = job.train;
    visit("loss", train.loss);
    visit("optimizer", train.optimizer);
    visit("lr", train.lr);
    visit("momentum", train.momentum);
    visit("betas", train.betas);
    visit("eps", train.eps);
    visit("weight_decay", train.weight_decay);
    visit("clip_norm", train.clip_norm);
    visit("schedule", train.schedule);
    visit("min_lr", train.min_lr);
    visit("step_size", train.step_size);
    visit("gamma", train.gamma);
    visit("warmup_steps", train.warmup_steps);
    visit("schedule_steps", train.schedule_steps);
    visit("batch", train.batch);
    visit_unless_default(visit, "sample_grain", train.sample_grain, Index{0});
    visit("epochs", job.fit.epochs);
    visit("steps", job.fit.steps);
    visit("seed", job.init.seed);
    visit("shuffle", train.shuffle);
    visit("init", job.init.file);
    visit("init_skip", job.init.skip);
    visit_unless_default(visit, "init_data", job.init.data, true);
    visit_unless_default(visit, "decay", train.decay, Decay::all);
    visit("ignore_class", train.ignore_class);
    visit("validate_every", train.validate_every);
    visit("class_weights", train.class_weights);
    visit_unless_default(visit, "label_smoothing", train.label_smoothing, 0.0F);
    visit_unless_default(visit, "huber_delta", train.huber_delta, 1.0F);
    visit_unless_default(visit, "monitor", train.monitor, Monitor::loss);
    visit("patience", train.patience);
    visit("freeze", job.model.freeze);
}

template <class Visitor>
void visit_keys(Visitor& visit, Job& job, std::string_view section) {
    if (section == "model") {
        visit("input", job.model.input);
        visit("inputs", job.model.inputs);
        visit("outputs", job.model.outputs);
        visit("connectivity", job.model.connectivity);
        visit("blocks", BlocksKey<Index>{job.model.blocks});
        visit("halo", job.model.halo);
        visit("end_tokens", job.model.end_tokens);
        visit_unless_default(visit, "precision", job.model.precision, Precision::float32);
        visit("lora", job.model.lora);
    } else if (section == "data") {
        visit("train", job.data.train);
        visit("test", job.data.test);
        visit("test_fraction", job.data.test_fraction);
        visit("scale", job.data.scale);
        visit("standardize", job.data.standardize);
        visit("synthetic", job.data.synthetic);
        visit("label", job.data.label);
        visit("id", job.data.id);
        visit("ignore", job.data.ignore);
        visit("delimiter", job.data.delimiter);
        visit("decimal", job.data.decimal);
        visit("header", job.data.header);
        visit("classes", job.data.classes);
        visit_unless_default(visit, "augment", job.train.augment, Augment{});
        visit("validation", job.data.validation);
        visit_unless_default(visit, "validation_fraction", job.data.validation_fraction, 0.0);
        visit("text", job.data.text);
        visit("encoding", job.data.encoding);
        visit_unless_default(visit, "missing", job.data.missing, Missing::error);
        visit("categorical", job.data.categorical);
        visit_unless_default(visit, "standardize_targets", job.data.standardize_targets, false);
        visit_unless_default(visit, "pack", job.data.pack, false);
        visit("mean", job.data.mean);
        visit("std", job.data.std);
        visit("resize", job.data.resize);
        visit("crop", job.data.crop);
        visit_unless_default(visit, "interpolation", job.data.interpolation, ImageFilter::bilinear);
    } else if (section == "train") {
        visit_train_keys(visit, job);
    } else if (section == "run") {
        visit("backend", job.run.backend);
        visit("threads", job.run.threads);
        visit("simd", job.run.simd);
        visit("conv_split", job.run.conv_split);
        visit("dense_split", job.run.dense_split);
        visit("math", job.run.math);
        visit("replicas", job.run.replicas);
        visit("stages", job.run.stages);
        visit("microbatch", job.run.microbatch);
        visit("recompute", job.run.recompute);
        visit_unless_default(visit, "gpu_messages", job.run.gpu_messages, GpuMessages::automatic);
        visit_unless_default(visit, "spot_check", job.run.spot_check, true);
        visit("stall_timeout", TimeKey{job.run.stall_timeout});
        visit("time_limit", TimeKey{job.fit.time_limit});
    } else {
        OutputOptions& output = job.fit.output;
        visit("dir", output.dir);
        visit("checkpoint_every", output.checkpoint_every);
        visit("keep", output.keep);
        visit("eval_every", output.eval_every);
        visit_unless_default(visit, "digest_every", output.digest_every,
                             OutputOptions().digest_every);
        visit("trace_steps", output.trace_steps);
        visit("trace_layers", output.trace_layers);
        visit("trace_tensors", output.trace_tensors);
    }
}

template <class Visitor>
void visit_keys(Visitor& visit, Lora& lora) {
    visit("rank", lora.rank);
    visit("alpha", lora.alpha);
    visit("layers", lora.layers);
    visit_unless_default(visit, "dropout", lora.dropout, 0.0);
}

template <class Visitor>
void visit_keys(Visitor& visit, RotaryScaling& scaling) {
    visit("factor", scaling.factor);
    visit("low_freq_factor", scaling.low_freq_factor);
    visit("high_freq_factor", scaling.high_freq_factor);
    visit("original_positions", scaling.original_positions);
}

template <class Visitor>
void visit_keys(Visitor& visit, NamedOutput& output) {
    visit("layer", output.layer);
    visit("loss", output.loss);
    visit("weight", output.weight);
}

template <class Visitor>
void visit_keys(Visitor& visit, Augment& augment) {
    visit("flip", augment.flip);
    visit("shift", augment.shift);
    visit("resized_crop", augment.resized_crop);
}

/// A value that is a small table of its own.
template <class Value>
concept KeyTable = std::is_same_v<Value, Lora> || std::is_same_v<Value, RotaryScaling> ||
    std::is_same_v<Value, NamedOutput> || std::is_same_v<Value, Augment>;

/// All of a layer's keys but `type`.
template <class Visitor>
void visit_keys(Visitor& visit, LayerType& layer) {
    visit("name", layer.name);
    const std::vector<LayerKey> keys = layer.keys();
    for (const LayerKey& key : keys) {
        const auto visit_field = [&]<class Field>(Field field) {
            if constexpr (std::is_pointer_v<Field>) {
                visit(key.name.c_str(), *field);
            } else {
                visit(key.name.c_str(), BlocksKey<std::optional<Index>>{*field.count});
            }
        };
        std::visit(visit_field, key.field);
    }
    visit("activation", layer.activation);
    const auto visit_option = [&](const char* name, auto member) {
        if (std::none_of(keys.begin(), keys.end(),
                         [&](const LayerKey& key) { return key.name == name; }))
            visit_unless_default(visit, name, layer.options.*member, LayerOptions().*member);
    };
    visit_option("inputs", &LayerOptions::inputs);
    visit_option("slope", &LayerOptions::slope);
    visit_option("bias", &LayerOptions::bias);
    visit_option("init_std", &LayerOptions::init_std);
    visit_option("frozen", &LayerOptions::frozen);
    visit_option("lr_scale", &LayerOptions::lr_scale);
    visit_option("weight_decay", &LayerOptions::weight_decay);
}

/// The names of the layers in a job's text, whatever their types. Errors name `file`.
std::vector<std::string> layer_names_in(const std::string& text, const Path& file);

/// One line of a job as it is written out.
struct Setting {
    std::string section;  ///< "train", "layer.fc1"
    std::string key;
    std::string value;  ///< as TOML
};

std::vector<Setting> settings_of(Job job);

/// A sentence for each setting that differs between two jobs and would change the result. The
/// length of the run is left out. So are the settings that find and read the data, because the data
/// is compared by its digest.
std::vector<std::string> result_changes(const Job& before, const Job& after);

}  // namespace ganglion
