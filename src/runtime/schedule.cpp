#include <fstream>
#include <utility>

#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "runtime/step.hpp"

namespace ganglion {
namespace {

class Recorder final : public StepVisitor {
public:
    Recorder(std::ostream& out, int rank, int group)
        : out_(out), rank_(rank), first_(rank - rank % group) {}

    void work(Work work) override {
        if (work.multiply_adds + work.bytes > 0)
            out_ << fmt::format("{} work {:.0f} {:.0f} {:.0f}\n", rank_, work.multiply_adds,
                                work.leaves, work.bytes);
    }
    void send(int peer, Index bytes) override { message("send", peer, bytes); }
    void receive(int peer, Index bytes) override { message("receive", peer, bytes); }
    void wait() override {
        if (std::exchange(pending_, false)) out_ << rank_ << " wait\n";
    }

    void exchange(const Terms& from, const Layout& to, Index samples, bool forward,
                  Work meanwhile) override {
        const TransferPlan plan = plan_transfers(from, to, rank_ - first_);
        const Index waves = Waves(from, to).count(samples, chunk_bytes / sizeof(float));
        for (Index wave = 0; wave < waves; ++wave) {
            const auto bytes = [&](const Transfer& transfer) {
                return wave_of(transfer.box, from.order, waves, wave).size() * samples *
                       Index{sizeof(float)};
            };
            double arrived = 0;
            for (const Transfer& transfer : plan.receives) {
                if (first_ + transfer.peer == rank_) continue;
                receive(first_ + transfer.peer, bytes(transfer));
                arrived += static_cast<double>(bytes(transfer));
            }
            for (const Transfer& transfer : plan.sends)
                send(first_ + transfer.peer, bytes(transfer));
            work(std::exchange(meanwhile, {}));
            wait();
            if (!forward && from.join != Terms::Join::copy) work({0, 0, 3 * arrived});
        }
    }

private:
    void message(const char* verb, int peer, Index bytes) {
        for (; bytes > 0; bytes -= message_bytes) {
            out_ << fmt::format("{} {} {} {}\n", rank_, verb, peer, std::min(bytes, message_bytes));
            pending_ = true;
        }
    }

    std::ostream& out_;
    int rank_;
    int first_;  ///< of its replica
    bool pending_ = false;
};

}  // namespace

void write_schedule(const Job& job, Index ranks, const Path& file) {
    const StepPlan step(job, ranks);
    std::ofstream out(file);
    for (int rank = 0; rank < ranks && out; ++rank) {
        Recorder recorder(out, rank, step.group);
        step.walk(rank, recorder);
        out << rank << " agree\n";
    }
    out.close();
    if (!out)
        throw RunError(fmt::format("{} cannot be written: {}", file.string(), system_error_text()));
}

}  // namespace ganglion
