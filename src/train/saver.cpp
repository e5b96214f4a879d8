#include "train/saver.hpp"

#include "store/stored_paths.hpp"

namespace ganglion {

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
        copy_ = copied_checkpoint_contents(engine, state_.optimizer, state_.record);
    Contents contents = copy_ ? *copy_ : state_.checkpoint();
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
