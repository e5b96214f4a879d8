#include "output/run_output.hpp"

#include <cmath>

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "hdf5/output_file.hpp"

namespace ganglion {
namespace {

/// Looks at this rank's part of a tensor.
bool is_finite(const Entry& entry) {
    int flawed = 0;
    entry.produce([&](const Slab& slab, const void* values) {
        int found = 0;  // not a bool, so that the loop is vectorised
        for (const float value : std::span(static_cast<const float*>(values), slab.size()))
            found |= std::isfinite(value) ? 0 : 1;
        flawed |= found;
    });
    return flawed == 0;
}

}  // namespace

void require_finite_state(const Communicator& ranks, const Contents& checkpoint, Index step) {
    const std::vector<Entry>& entries = checkpoint.entries;
    Index from_end = 0;
    ranks.agree([&] {
        from_end = entries.end() - std::find_if(entries.begin(), entries.end(), [](auto& entry) {
                       return entry.element == Element::float32 &&
                              (entry.path.starts_with("/layers/") ||
                               entry.path.starts_with("/optimizer/")) &&
                              !is_finite(entry);
                   });
    });
    from_end = ranks.max(from_end);
    if (from_end == 0) return;
    throw on_all_ranks(RunError(fmt::format(
        "after step {}, {} holds a value that is not finite, so that step was not saved. Lower "
        "train.lr, set train.clip_norm, or scale the data",
        step, (entries.end() - from_end)->path)));
}

std::vector<Path> list_checkpoints(const Communicator& ranks, const Path& folder) {
    std::string names;
    ranks.on_first_rank([&] {
        for (const Path& file : checkpoints_in(folder)) names += file.filename().string() + "\n";
    });
    ranks.broadcast(names, 0);
    std::vector<Path> files;
    for (const std::string& name : lines_of(names)) files.push_back(folder / name);
    return files;
}

RunOutput::RunOutput(Communicator ranks, const FitOptions& options, const Graph& model)
    : ranks_(std::move(ranks)), options_(options), reserve_(model) {
    const Path& folder = options.output.dir;
    ranks_.on_first_rank([&] { folder_.emplace(folder, options.resume); });
    ranks_.agree([&] {
        if (!std::filesystem::is_directory(folder))
            throw InputError(folder.string() + " is not on a file system that every node shares");
    });
}

void RunOutput::resumed_from(const Path& file, Index step, const std::vector<Path>& damaged,
                             const std::vector<Index>& best) {
    manage([&](RunFolder& folder) {
        for (const Path& each : damaged) folder.set_aside(each);
        folder.make_latest(file, step, options_.output.keep, best);
    });
    const bool renamed = file.filename() == RunFolder::latest_name;
    newest_ = renamed ? options_.output.dir / numbered_name("checkpoint", step) : file;
}

double RunOutput::trial_save(Contents checkpoint) {
    Index rate = 0;
    ranks_.on_first_rank([&] {
        if (!newest_.empty())
            rate = InputFile(newest_).integer_attribute("/run", save_rate_name).value_or(0);
    });
    rate = ranks_.max(rate);
    // Writing every value takes as long as a real save, so do that only if its time is needed.
    if (!options_.time_limit || rate > 0) {
        for (Entry& entry : checkpoint.entries) {
            if (product(entry.shape) > 1 << 16) entry.produce = [](const Entry::Sink&) {};
        }
    }
    const Path file = options_.output.dir / RunFolder::trial_name;
    const double began = now();
    try {
        write(file, checkpoint);
    } catch (const RunError& error) {
        RunError failure(fmt::format("{} cannot take a checkpoint, as a trial save showed: {}",
                                     options_.output.dir.string(), error.what()));
        failure.on_all_ranks = error.on_all_ranks;
        throw RunError(failure);
    }
    ranks_.on_first_rank([&] { std::filesystem::remove(file); });
    return rate > 0 ? static_cast<double>(file_bytes(checkpoint)) / static_cast<double>(rate)
                    : now() - began;
}

void RunOutput::save_checkpoint(Contents checkpoint, Index step, const std::vector<Index>& best) {
    checkpoint.save_rate_group = "/run";
    newest_ = claim_and_write(numbered_name("checkpoint", step), checkpoint);
    manage(
        [&](RunFolder& folder) { folder.make_latest(newest_, step, options_.output.keep, best); });
}

Path RunOutput::best_checkpoint() {
    const Path link = options_.output.dir / RunFolder::best_name;
    std::error_code unreadable;
    return ranks_.max(folder_ && std::filesystem::is_symlink(link, unreadable) ? 1 : 0) > 0
               ? link
               : Path();
}

void RunOutput::save_trace(const Contents& trace, Index step) {
    claim_and_write(numbered_name("trace", step), trace);
}

void RunOutput::start_metrics(const RunRecord& record, Index steps_per_epoch) {
    manage([&](RunFolder& folder) {
        metrics_ = std::make_unique<Metrics>(folder.claim("metrics.csv"), record, steps_per_epoch);
    });
}

void RunOutput::flush_metrics() const {
    if (metrics_) metrics_->catch_up();
}

void RunOutput::finish() {
    manage([&](RunFolder& folder) {
        folder.finish();
        flush_metrics();
    });
}

void RunOutput::manage(const std::function<void(RunFolder&)>& work) {
    ranks_.agree([&] {
        if (!folder_) return;
        try {
            work(*folder_);
        } catch (const std::exception&) {
            folder_->require_lock();
            throw;
        }
    });
}

Path RunOutput::claim_and_write(const std::string& name, const Contents& contents) {
    manage([&](RunFolder& folder) { folder.claim(name); });
    Path file = options_.output.dir / name;
    write(file, contents);
    return file;
}

void RunOutput::write(const Path& file, const Contents& contents) {
    reserve_.release();
    try {
        write_file(ranks_, file, contents, [&] {
            if (folder_) folder_->require_lock();
        });
    } catch (const RunError& error) {
        if (error.on_all_ranks) manage(&RunFolder::require_lock);
        throw;
    }
    reserve_.hold();
}

}  // namespace ganglion
