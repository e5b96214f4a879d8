// Writes what `plan --schedule` gives to a network simulator.

#include <fstream>
#include <utility>

#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "runtime/price.hpp"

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

    void start_exchange(const ExchangeRoute& route, Index samples) override {
        arrived_ = start_wave(route, samples, 0);
    }

    void finish_exchange(const ExchangeRoute& route, Index samples) override {
        for (Index wave = 0; wave < waves_of(route, samples); ++wave) {
            if (wave > 0) arrived_ = start_wave(route, samples, wave);
            wait();
            if (route.from.join != Terms::Join::copy) work(Work::memory(arrived_, 3));
        }
    }

private:
    static Index waves_of(const ExchangeRoute& route, Index samples) {
        return Waves(route.from, route.to).count(samples, chunk_bytes / sizeof(float));
    }

    /// Returns how many floats arrive.
    Index start_wave(const ExchangeRoute& route, Index samples, Index wave) {
        const TransferPlan plan = plan_transfers(route.from, route.to, rank_ - first_);
        const Index waves = waves_of(route, samples);
        const auto floats = [&](const Transfer& transfer) {
            return wave_of(transfer.box, route.from.order, waves, wave).size() * samples;
        };
        Index arriving = 0;
        for (const Transfer& transfer : plan.receives) {
            if (first_ + transfer.peer == rank_) continue;
            receive(first_ + transfer.peer, floats(transfer) * Index{sizeof(float)});
            arriving += floats(transfer);
        }
        for (const Transfer& transfer : plan.sends)
            send(first_ + transfer.peer, floats(transfer) * Index{sizeof(float)});
        return arriving;
    }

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
    Index arrived_ = 0;
};

}  // namespace

void write_schedule(const Job& job, Index ranks, const Path& file) {
    const PlannedLaunch launch(job, ranks);
    std::ofstream out(file);
    for (int rank = 0; rank < ranks && out; ++rank) {
        Recorder recorder(out, rank, launch.replica_ranks);
        visit_step(*launch.schedule(rank), rank, recorder);
        out << rank << " agree\n";
    }
    out.close();
    if (!out)
        throw RunError(fmt::format("{} cannot be written: {}", file.string(), system_error_text()));
}

}  // namespace ganglion
