#pragma once

#include <atomic>
#include <string>

#include <ganglion/shape.hpp>

namespace ganglion {

/// Names what this rank is doing while the object lives, for the message that reports a stall.
class Activity {
public:
    /// A rank's current activity. The stall detector's thread reads it too.
    struct Record {
        std::atomic<const char*> what = "a collective call";
        std::atomic<const char*> subject = "";
        std::atomic<Index> step = 0;

        std::string text() const {
            const Index number = step;
            return std::string(what) + subject.load() +
                   (number > 0 ? " (step " + std::to_string(number) + ")" : "");
        }
    };

    /// Both texts must outlive the object.
    explicit Activity(const char* what, const char* subject = "") { set(what, subject); }
    Activity(const Activity&) = delete;
    Activity& operator=(const Activity&) = delete;
    ~Activity() { set(outer_what_, outer_subject_); }

    static void set_step(Index step) { record().step.store(step, std::memory_order_relaxed); }
    static std::string text() { return record().text(); }

    static Record& record() {
        thread_local Record of_this_thread;
        return of_this_thread;
    }

private:
    static void set(const char* what, const char* subject) {
        record().what.store(what, std::memory_order_relaxed);
        record().subject.store(subject, std::memory_order_relaxed);
    }

    const char* outer_what_ = record().what;
    const char* outer_subject_ = record().subject;
};

}  // namespace ganglion
