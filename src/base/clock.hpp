#pragma once

#include <chrono>

namespace ganglion {

/// Seconds on a steady clock.
inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

/// Adds the seconds between its construction and its destruction to `total`.
class Stopwatch {
public:
    explicit Stopwatch(double& total) : total_(total) {}
    Stopwatch(const Stopwatch&) = delete;
    Stopwatch& operator=(const Stopwatch&) = delete;
    ~Stopwatch() { total_ += now() - start_; }

private:
    double& total_;
    double start_ = now();
};

}  // namespace ganglion
