#include "output/run_output.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "hdf5/output_file.hpp"
#include "store/frozen.hpp"

namespace ganglion {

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
                             const KeptSteps& kept) {
    manage([&](RunFolder& folder) {
        for (const Path& each : damaged) folder.set_aside(each);
        folder.make_latest(file, step, options_.output.keep, kept);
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
        write([&] { write_file(ranks_, file, checkpoint, [this] { require_lock(); }); });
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

void RunOutput::save_frozen(const Engine& engine) {
    frozen_file_ = frozen_file_name(engine);
    const Path file = options_.output.dir / frozen_file_;
    // Only rank 0 looks for a file that may not exist; see list_checkpoints().
    std::error_code absent;
    if (ranks_.max(folder_ && std::filesystem::exists(file, absent) ? 1 : 0) > 0 &&
        is_sound_frozen_file(ranks_, file))
        return;
    claim(frozen_file_);
    write([&] { write_file(ranks_, file, frozen_contents(engine), [this] { require_lock(); }); });
}

void RunOutput::begin_save(Contents checkpoint, Index step, KeptSteps kept) {
    checkpoint.save_rate_group = "/run";
    save_ = std::make_unique<Save>(ranks_, claim(numbered_name("checkpoint", step)),
                                   std::move(checkpoint), step);
    save_->kept = std::move(kept);
}

std::optional<double> RunOutput::continue_save(const FileWriter::HasTime& has_time) {
    std::unique_ptr<Save> save = std::move(save_);  // so that an error ends it
    bool is_complete = false;
    write([&] {
        const Stopwatch timed(save->seconds);
        if (!save->writer.fill(has_time)) return;
        save->watch.require_none(ranks_);
        is_complete = save->writer.verify(has_time);
        if (is_complete) save->writer.publish([this] { require_lock(); });
    });
    if (!is_complete) {
        save_ = std::move(save);
        return {};
    }
    newest_ = save->file;
    manage([&](RunFolder& folder) {
        const Stopwatch timed(save->seconds);
        folder.make_latest(newest_, save->step, options_.output.keep, save->kept);
        flush_metrics();
    });
    return save->seconds;
}

void RunOutput::abandon_save() {
    if (save_) std::exchange(save_, nullptr)->writer.abandon();
}

std::optional<Index> RunOutput::set_aside_from(Index step, Index given_step) {
    save_.reset();
    Index sound = -1;
    manage(
        [&](RunFolder& folder) { sound = folder.set_aside_from(step, given_step).value_or(-1); });
    sound = ranks_.max(sound);
    return sound >= 0 ? std::optional(sound) : std::nullopt;
}

Path RunOutput::best_checkpoint() {
    const Path link = options_.output.dir / RunFolder::best_name;
    std::error_code unreadable;
    return ranks_.max(folder_ && std::filesystem::is_symlink(link, unreadable) ? 1 : 0) > 0
               ? link
               : Path();
}

void RunOutput::save_trace(const Contents& trace, Index step) {
    const Path file = claim(numbered_name("trace", step));
    write([&] { write_file(ranks_, file, trace, [this] { require_lock(); }); });
}

void RunOutput::start_metrics(const RunRecord& record, Index steps_per_epoch, bool has_norms) {
    manage([&](RunFolder& folder) {
        metrics_ = std::make_unique<Metrics>(folder.claim("metrics.csv"), record, steps_per_epoch,
                                             has_norms);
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

Path RunOutput::claim(const std::string& name) {
    manage([&](RunFolder& folder) { folder.claim(name); });
    return options_.output.dir / name;
}

void RunOutput::require_lock() const {
    if (folder_) folder_->require_lock();
}

void RunOutput::write(const std::function<void()>& work) {
    reserve_.release();
    try {
        work();
    } catch (const RunError& error) {
        if (error.on_all_ranks) manage(&RunFolder::require_lock);
        throw;
    }
    reserve_.hold();
}

}  // namespace ganglion
