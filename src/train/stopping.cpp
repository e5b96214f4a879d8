#include "train/stopping.hpp"

#include <atomic>
#include <csignal>

#include <ganglion/trainer.hpp>

#include "base/clock.hpp"
#include "comm/activity.hpp"

namespace ganglion {
namespace {

const double launched = now();
std::atomic<bool> stop_requested = false;
static_assert(decltype(stop_requested)::is_always_lock_free);

/// A slow shared file system's pace, in bytes a second, assumed until a save has been timed.
constexpr double assumed_disk_speed = 100e6;
/// Looking for a file at every step would burden a file server.
constexpr double look_interval = 0.2;

}  // namespace

void request_stop() { stop_requested = true; }

void stop_on_signals() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { request_stop(); };
    action.sa_flags = SA_RESTART;
    for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

std::string_view cause_of(Verdict verdict) {
    if (verdict == Verdict::stop_at) return "--stop-at";
    if (verdict == Verdict::time_limit) return "run.time_limit";
    return verdict == Verdict::stop_file ? "the STOP file" : "a signal";
}

Watch::Watch(Communicator ranks, const RunFolder* folder, const FitOptions& options,
             double checkpoint_bytes)
    : ranks_(std::move(ranks)),
      folder_(folder),
      time_limit_(options.time_limit),
      save_interval_(options.output.checkpoint_every.seconds),
      save_seconds_(checkpoint_bytes / assumed_disk_speed + 0.1),
      last_poll_(now()),
      last_save_(last_poll_) {}

Verdict Watch::own_verdict() {
    const double time = now();
    longest_gap_ = std::max(longest_gap_, time - last_poll_);
    last_poll_ = time;
    if (stop_requested.exchange(false)) return Verdict::signal;
    if (ranks_.rank() == 0 && folder_ != nullptr && time >= next_look_) {
        next_look_ = time + look_interval;
        if (folder_->asks_to_stop()) return Verdict::stop_file;
    }
    if (time_limit_ && time + longest_gap_ + 2 * save_seconds_ >= launched + *time_limit_)
        return Verdict::time_limit;
    return save_interval_ > 0 && time - last_save_ >= save_interval_ ? Verdict::save
                                                                     : Verdict::go_on;
}

Verdict Watch::poll() {
    const Activity activity("the agreement between two steps");
    return static_cast<Verdict>(ranks_.max(static_cast<Index>(own_verdict())));
}

void Watch::saved(double began) {
    last_poll_ = last_save_ = now();
    save_seconds_ = last_save_ - began;
}

}  // namespace ganglion
