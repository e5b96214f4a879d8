#pragma once

// What this process is doing, for the message that a stall gives. Another thread may read it.

#include <atomic>
#include <string>

#include <ganglion/shape.hpp>

namespace ganglion {

class Activity {
public:
    /// Both texts must outlive it.
    explicit Activity(const char* what, const char* subject = "")
        : outer_what_(current_what.exchange(what, relaxed)),
          outer_subject_(current_subject.exchange(subject, relaxed)) {}
    Activity(const Activity&) = delete;
    Activity& operator=(const Activity&) = delete;
    ~Activity() {
        current_what.store(outer_what_, relaxed);
        current_subject.store(outer_subject_, relaxed);
    }

    static void set_step(Index step) { current_step.store(step, relaxed); }

    static std::string text() {
        const Index step = current_step;
        return std::string(current_what) + current_subject.load() +
               (step > 0 ? " (step " + std::to_string(step) + ")" : "");
    }

private:
    static constexpr std::memory_order relaxed = std::memory_order_relaxed;
    static inline std::atomic<const char*> current_what = "a collective call";
    static inline std::atomic<const char*> current_subject = "";
    static inline std::atomic<Index> current_step = 0;

    const char* outer_what_;
    const char* outer_subject_;
};

}  // namespace ganglion
