#include "train/saver.hpp"

#include <fmt/format.h>

#include "store/stored_paths.hpp"

namespace ganglion {

Decision Saver::guard(const std::function<Decision()>& steps) {
    try {
        return steps();
    } catch (const HardwareError& error) {
        if (output_ == nullptr) throw;
        const std::optional<Index> sound = output_->set_aside_from(clean_step(), first_step_);
        throw on_all_ranks(HardwareError(
            fmt::format("{}. On other hardware, --resume {}", error.what(),
                        sound ? fmt::format("continues from step {}", *sound) : "starts again")));
    } catch (const std::exception& error) {
        const auto* own = dynamic_cast<const Error*>(&error);
        if (state_.engine.ranks().size() == 1 || (own != nullptr && own->on_all_ranks)) finish();
        if (output_ != nullptr) output_->abandon_save();
        throw;
    }
}

Index Saver::clean_step() const {
    const SpotRounds& rounds = state_.spot_rounds;
    return rounds.are_on() ? std::max(rounds.last_clean(), first_clean_step_) : 0;
}

void Saver::save(KeptSteps kept, bool may_overlap) {
    finish();
    Engine& engine = state_.engine;
    if (output_ == nullptr) {
        const double began = seconds_since_launch();
        require_finite_state(engine.ranks(), state_.checkpoint(), state_.steps());
        return monitor_.note_save(began, seconds_since_launch());
    }
    if (state_.is_digest_due()) state_.record_state();
    state_.spot_rounds.hasten();  // so that the checkpoint is soon trusted
    if (may_overlap && engine.backend().asynchronous())
        copy_ = copied_checkpoint_contents(engine, state_.optimizer, state_.record,
                                           output_->frozen_file());
    Contents contents = copy_ ? *copy_ : state_.linked_checkpoint(output_->frozen_file());
    store_path_starts(contents, engine.ranks(), state_.record.job,
                      state_.record.job.fit.output.dir);
    output_->begin_save(std::move(contents), state_.steps(), std::move(kept));
    monitor_.note_start_of_save(seconds_since_launch());
    if (!copy_) finish();
}

void Saver::go_on() {
    work([this] { return state_.engine.backend().is_busy(); });
}

void Saver::finish() {
    work([] { return true; });
}

void Saver::work(const FileWriter::HasTime& has_time) {
    if (output_ == nullptr || !output_->is_saving()) return;
    if (const std::optional<double> seconds = output_->continue_save(has_time)) {
        // Freeing the copy waits for the GPU too, but would not notice a failure of NCCL.
        state_.engine.backend().wait();
        copy_.reset();
        const double time = seconds_since_launch();
        monitor_.note_save(time - *seconds, time);
    }
}

}  // namespace ganglion
