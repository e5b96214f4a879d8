#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include <ganglion/options.hpp>

namespace ganglion {

/// What to do between two steps. When the ranks differ, the value latest in this list wins.
enum class Decision { go_on, save, stop_at, time_limit, stop_file, signal };

constexpr bool stops(Decision decision) { return decision > Decision::save; }

/// The words that complete "Stopped by ...".
std::string_view cause_of(Decision decision);

/// The same for FitResult::stopped_by.
std::string_view key_of(Decision decision);

/// Whether there is a request_stop() that no fit has seen.
bool stop_is_requested();
/// Forgets a request_stop() that no fit has seen.
void cancel_stop_request();

/// The clock of `run.time_limit`, which starts with the process.
double seconds_since_launch();

/// One rank's view of the signals, the clock and the STOP file. Ranks see these at different
/// moments, so the caller must combine their decisions. Times are from seconds_since_launch().
class StopMonitor {
public:
    /// `save_seconds` is how long a save is expected to take, until one has been timed.
    /// `late_steps` may still be running at a decision.
    StopMonitor(const FitOptions& options, std::function<bool()> has_stop_file, double time,
                double save_seconds, Index late_steps = 0);

    Decision decide(double time);

    /// For a save that goes on between the next steps. note_save() follows when it is complete.
    void note_start_of_save(double time) { last_decision_ = last_save_ = time; }
    void note_save(double began, double ended);

private:
    std::function<bool()> has_stop_file_;
    std::optional<double> time_limit_;
    double save_interval_;
    double save_seconds_;
    double steps_ahead_;      ///< how many steps must end before a save, if the run goes on
    double longest_gap_ = 0;  ///< between two decisions, which is the time of the slowest step
    double last_decision_;
    double last_save_;
    double next_file_check_ = 0;
};

}  // namespace ganglion
