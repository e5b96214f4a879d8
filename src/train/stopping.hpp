#pragma once

#include <optional>
#include <string_view>

#include "store/run_folder.hpp"

namespace ganglion {

/// What to do between two steps. A later one overrides an earlier one.
enum class Verdict { go_on, save, stop_at, time_limit, stop_file, signal };

constexpr bool stops(Verdict verdict) { return verdict > Verdict::save; }
std::string_view cause_of(Verdict verdict);

/// Watches what only some ranks may see: signals, clocks and the STOP file.
class Watch {
public:
    /// `folder` may be null. `checkpoint_bytes` gives a first guess at the time of a save.
    Watch(Communicator ranks, const RunFolder* folder, const FitOptions& options,
          double checkpoint_bytes);

    /// Collective. The same on every rank.
    Verdict poll();

    /// Tells it that a save began at this time and has just ended.
    void saved(double began);

private:
    Verdict own_verdict();

    Communicator ranks_;
    const RunFolder* folder_;
    std::optional<double> time_limit_;
    double save_interval_;
    double save_seconds_;
    double longest_gap_ = 0;
    double last_poll_;
    double last_save_;
    double next_look_ = 0;
};

}  // namespace ganglion
