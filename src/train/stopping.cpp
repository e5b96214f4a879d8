#include "train/stopping.hpp"

#include <atomic>
#include <csignal>

#include <ganglion/trainer.hpp>

#include "base/clock.hpp"

namespace ganglion {
namespace {

const double launched = now();
std::atomic<bool> stop_requested = false;
static_assert(decltype(stop_requested)::is_always_lock_free);

/// Seconds. Looking for the STOP file at every step would burden a file server.
constexpr double file_check_interval = 0.2;
/// Seconds for what follows the last save: printing the result, and ending MPI.
constexpr double exit_seconds = 0.2;

}  // namespace

void request_stop() { stop_requested = true; }

bool stop_is_requested() { return stop_requested; }

void cancel_stop_request() { stop_requested = false; }

void stop_on_signals() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { request_stop(); };
    action.sa_flags = SA_RESTART;
    for (const int number : {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGXCPU})
        sigaction(number, &action, nullptr);
    // Under nohup, the user wants the run to outlive the terminal.
    struct sigaction inherited {};
    sigaction(SIGHUP, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

std::string_view cause_of(Decision decision) {
    if (decision == Decision::stop_at) return "--stop-at";
    if (decision == Decision::time_limit) return "run.time_limit";
    return decision == Decision::stop_file ? "the STOP file" : "a signal";
}

std::string_view key_of(Decision decision) {
    if (decision == Decision::stop_at) return "stop_at";
    if (decision == Decision::time_limit) return "time_limit";
    return decision == Decision::stop_file ? "stop_file" : "signal";
}

double seconds_since_launch() { return now() - launched; }

StopMonitor::StopMonitor(const FitOptions& options, std::function<bool()> has_stop_file,
                         double time, double save_seconds, Index late_steps)
    : has_stop_file_(std::move(has_stop_file)),
      time_limit_(options.time_limit),
      save_interval_(options.output.checkpoint_every.seconds),
      save_seconds_(save_seconds),
      steps_ahead_(static_cast<double>(1 + late_steps)),
      last_decision_(time),
      last_save_(time) {}

Decision StopMonitor::decide(double time) {
    longest_gap_ = std::max(longest_gap_, time - last_decision_);
    last_decision_ = time;
    if (stop_requested.exchange(false)) return Decision::signal;
    if (time >= next_file_check_) {
        next_file_check_ = time + file_check_interval;
        if (has_stop_file_()) return Decision::stop_file;
    }
    // Going on needs time for one more step and a save, which may be slower than the last.
    if (time_limit_ &&
        time + steps_ahead_ * longest_gap_ + 2 * save_seconds_ + exit_seconds >= *time_limit_)
        return Decision::time_limit;
    const bool save_is_due = save_interval_ > 0 && time - last_save_ >= save_interval_;
    return save_is_due ? Decision::save : Decision::go_on;
}

void StopMonitor::note_save(double began, double ended) {
    last_decision_ = last_save_ = ended;
    save_seconds_ = ended - began;
}

}  // namespace ganglion
