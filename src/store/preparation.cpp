#include "store/preparation.hpp"

#include <fmt/format.h>

#include "base/spelling.hpp"
#include "job/names.hpp"
#include "partition/ghost_windows.hpp"
#include "store/run_folder.hpp"
#include "store/stored_file.hpp"

namespace ganglion {
namespace {

/// Throws unless the checkpoint's job and scaling match their digests.
void require_whole_record(const StoredFile& file) {
    for (const char* path : {"/job", "/data/scale", "/data/mean", "/data/deviation", "/data/fill",
                             "/data/target_mean", "/data/target_deviation"}) {
        if (file.has(path) && !file.is_whole(path))
            throw InputError(file.path().string() + ":" + path + " fails its digest");
    }
}

/// The parts of a checkpoint's record that fit the two ends of the job's model.
Preparation fitting_preparation(const StoredFile& file, const Job& job) {
    const Model earlier = file.job().model;
    const DataRecord record = file.data();
    const Shape input = job.model.input;
    Preparation taken;
    if (earlier.input.size() == input.size() ||
        (earlier.input.image && input.image && earlier.input.channels == input.channels)) {
        taken.scaling = record.scaling;
        taken.fill = record.fill;
        taken.names.columns = record.names.columns;
        taken.names.categories = record.names.categories;
        taken.names.decimal_commas = record.names.decimal_commas;
    }
    if (resolve(earlier, 1).output().size() == resolve(job.model, 1).output().size()) {
        taken.names.labels = record.names.labels;
        taken.names.classes = record.names.classes;
        taken.names.numeric_classes = record.names.numeric_classes;
        taken.targets = record.target_scaling;
    }
    taken.names.alphabet = record.names.alphabet;
    return taken;
}

/// A run goes on with the scaling that it began with, whichever release or setting chose that.
Preparation preparation_to_continue(const StoredFile& file, const Job& job) {
    Preparation taken = fitting_preparation(file, job);
    // Only train.init can have moved the columns. Other runs know their data by its digest alone,
    // so their columns may be renamed.
    if (file.job().init.file.empty()) {
        taken.names.columns.clear();
        taken.names.labels.clear();
        taken.names.decimal_commas = false;
        // A table alone never gives an input to each spelling of a name, but a checkpoint may.
        std::vector<Categories>& categories = taken.names.categories;
        if (std::none_of(categories.begin(), categories.end(), [](const Categories& each) {
                return name_spelt_twice(each.values).has_value();
            }))
            categories.clear();
    }
    return taken;
}

Preparation preparation_of_init(const Job& job) {
    std::optional<StoredFile> file;
    try {
        file.emplace(job.init.file).require_checkpoint();
    } catch (const InputError&) {
        return {};  // it holds only weights, or load_weights will say what is wrong with it
    }
    require_whole_record(*file);
    Preparation taken = fitting_preparation(*file, job);
    // The inputs need not be prepared for a first layer that starts afresh, nor the targets for
    // such a last layer.
    std::vector<bool> skipped;
    for (const GraphNode& layer : resolve(job.model, 1).layers) {
        if (weight_count(layer) == 0) continue;
        skipped.push_back(std::count(job.init.skip.begin(), job.init.skip.end(), layer.name) > 0);
    }
    if (skipped.empty() || skipped.back()) {
        taken.names.labels.clear();
        taken.names.classes.clear();
        taken.names.numeric_classes = false;
        taken.targets = {};
    }
    if (skipped.empty() || skipped.front()) {
        taken.names.columns.clear();
        taken.names.categories.clear();
        taken.names.alphabet.clear();
        taken.names.decimal_commas = false;
        taken.scaling.reset();
        taken.fill.clear();
    }
    if (const std::optional<TextUnit> unit = file->job().data.text;
        unit && job.data.text && unit != job.data.text && !skipped.empty() && !skipped.front()) {
        throw SettingError("data.text", fmt::format("is \"{}\", but the tokens of {} are \"{}\"",
                                                    name_of(*job.data.text), file->path().string(),
                                                    name_of(*unit)));
    }
    // A run that did not scale its inputs leaves the choice to this job.
    if (taken.scaling && taken.scaling->scale == 1 && taken.scaling->mean.empty())
        taken.scaling.reset();
    return taken;
}

}  // namespace

Path continued_checkpoint(const FitOptions& fit) {
    std::vector<Path> places;
    if (fit.resume) places = checkpoints_in(fit.output.dir);
    if (!fit.from.empty()) places.push_back(fit.from);
    for (const Path& place : places) {
        try {
            const StoredFile file(checkpoint_in(place));
            file.require_checkpoint();
            require_whole_record(file);
            file.job();
            file.data();
            return file.path();
        } catch (const InputError&) {
            continue;
        }
    }
    return {};
}

Preparation inherited_preparation(const Job& job, const Path& continued) {
    if (!continued.empty()) return preparation_to_continue(StoredFile(continued), job);
    return job.init.data && !job.init.file.empty() ? preparation_of_init(job) : Preparation();
}

Preparation inherited_preparation(const Job& job) {
    return inherited_preparation(job, continued_checkpoint(job.fit));
}

}  // namespace ganglion
