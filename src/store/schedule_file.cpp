// Writes what `plan --schedule` gives to a network simulator.

#include <fstream>
#include <utility>

#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "job/job_paths.hpp"
#include "plan/price.hpp"
#include "store/output_guard.hpp"

namespace ganglion {
namespace {

class Recorder final : public StepVisitor {
public:
    Recorder(const Program& recorded, std::ostream& out) : StepVisitor(recorded), out_(out) {}

    void work(Work work) override {
        if (work.multiply_adds + work.bytes > 0)
            out_ << fmt::format("{} work {:.0f} {:.0f} {:.0f}\n", rank, work.multiply_adds,
                                work.leaves, work.bytes);
    }
    void send(int peer, Index bytes) override { pending_ |= message("send", peer, bytes); }
    void receive(int peer, Index bytes) override { pending_ |= message("receive", peer, bytes); }
    void post(int peer, Index bytes) override { message("post", peer, bytes); }
    void wait() override {
        if (std::exchange(pending_, false)) out_ << rank << " wait\n";
    }

private:
    /// Returns whether there is anything to send.
    bool message(const char* verb, int peer, Index bytes) {
        for (Index rest = bytes; rest > 0; rest -= message_bytes)
            out_ << fmt::format("{} {} {} {}\n", rank, verb, peer, std::min(rest, message_bytes));
        return bytes > 0;
    }

    std::ostream& out_;
    bool pending_ = false;
};

}  // namespace

void write_schedule(const Job& job, Index ranks, const Path& file) {
    const StandardFloatMode mode;
    guard_output(file, OutputKind::text, inputs_of(job));
    const PlannedLaunch launch(job, ranks);
    std::ofstream out(file);
    for (int rank = 0; rank < ranks && out; ++rank) {
        const auto program = compile_step(launch.step(rank));
        Recorder recorder(*program, out);
        for (const Instruction& instruction : program->instructions) recorder.visit(instruction);
        out << rank << " agree\n";
    }
    out.close();
    if (!out)
        throw RunError(fmt::format("{} cannot be written: {}", file.string(), system_error_text()));
}

}  // namespace ganglion
