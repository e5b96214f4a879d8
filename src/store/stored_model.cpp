#include "store/stored_model.hpp"

#include <fmt/format.h>

#include "runtime/engine.hpp"
#include "store/frozen.hpp"
#include "store/preparation.hpp"
#include "store/run_folder.hpp"

namespace ganglion {
namespace {

/// Empty unless the place is a folder with a job.toml and no checkpoint.
Path imported_job_in(const Path& place) {
    std::error_code ignored;
    const Path job = place / "job.toml";
    return std::filesystem::is_regular_file(job, ignored) && checkpoints_in(place).empty() ? job
                                                                                           : Path();
}

}  // namespace

StoredModel StoredModel::glance_at(const Path& place) {
    if (const Path file = imported_job_in(place); !file.empty()) {
        const Job job = read_job(file);
        if (job.init.file.empty() || !job.init.skip.empty()) {
            throw InputError(
                fmt::format("{} holds no checkpoint, and its job.toml does not take all its "
                            "weights from train.init",
                            place.string()));
        }
        const Preparation given = inherited_preparation(job, {});
        if (job.data.standardize && !given.scaling)
            throw InputError(place.string() +
                             " holds no checkpoint, and its job.toml has data.standardize, which "
                             "needs training");
        DataRecord data{.scaling = given.scaling.value_or(scaling_of(job.data)),
                        .names = given.names,
                        .fill = given.fill,
                        .target_scaling = given.targets};
        if (data.names.classes.empty()) data.names.classes = job.data.classes;
        data.pixel_classes =
            job.train.loss == LossKind::cross_entropy && resolve(job.model, 1).output().image;
        return {file, {job, data, {}}, true};
    }
    const StoredFile stored(best_checkpoint_in(place));
    stored.require_checkpoint();
    return {stored.path(), {stored.job(), stored.data(), {}}};
}

StoredModel StoredModel::open(const Context& context, const Path& place) {
    const Communicator& ranks = context.communicator();
    StoredModel model;
    ranks.agree([&] {
        if (imported_job_in(place).empty()) {
            model.file = best_checkpoint_in(place);
        } else {
            model = glance_at(place);
        }
    });
    if (model.is_job) return model;
    require_sound(ranks, model.file);
    if (model.file != place && model.file.filename() == RunFolder::best_name) {
        context.say(fmt::format("Using {}, the best step; {} is the last", model.file.string(),
                                (place / RunFolder::latest_name).string()));
    }
    model.record = read_record(ranks, model.file);
    return model;
}

std::string StoredModel::pretrained(const Communicator& ranks) const {
    std::string text;
    ranks.agree([&] { text = pretrained_in(InputFile(is_job ? record.job.init.file : file)); });
    return text;
}

Network StoredModel::network(const Context& context, const RunOptions& run) const {
    if (!is_job) return read_network(context, file, record.job, run);
    Network made = blank_network(context, record.job.model, run, record.job.init.seed);
    // The file has every parameter, except perhaps those of adapters.
    for (const Parameter& parameter : made.engine().parameters()) {
        if (parameter.layer->is_adapter) parameter.initialise(record.job.init.seed);
    }
    load_weights(made, record.job.init.file);
    return made;
}

Network load_network(const Context& context, const Path& checkpoint, const RunOptions& run) {
    return StoredModel::open(context, checkpoint).network(context, run);
}

}  // namespace ganglion
