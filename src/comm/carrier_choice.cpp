#include "comm/carrier_choice.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/gpu.hpp"
#include "comm/activity.hpp"
#include "comm/gpus.hpp"
#include "comm/mpi_carrier.hpp"
#include "job/names.hpp"

namespace ganglion {
namespace {

/// Enough that NCCL and MPI use their protocols for long messages.
constexpr Index pattern_floats = Index{1} << 15;

/// Whole numbers, which differ from place to place and from pair to pair.
std::vector<float> pattern_between(int sender, int receiver) {
    std::vector<float> values(pattern_floats);
    for (Index i = 0; i < pattern_floats; ++i)
        values[i] = static_cast<float>(
            (Index{sender} * 7919 + Index{receiver} * 104729 + i) % 0xFFFFFB + 1);
    return values;
}

/// Collective.
void test_carrier(const Communicator& ranks, Backend& backend, Carrier& carrier,
                  const Partners& partners) {
    const int rank = ranks.rank();
    Buffer memory = no_buffer();
    Parcels parcels;
    ranks.agree([&] {
        memory = backend.allocate(pattern_floats *
                                  (std::ssize(partners.receivers) + std::ssize(partners.senders)));
        float* next = memory.get();
        const auto parcel_for = [&](int peer) {
            const std::span place(std::exchange(next, next + pattern_floats), pattern_floats);
            return Parcel{peer, std::as_writable_bytes(place)};
        };
        for (const int peer : partners.receivers) {
            backend.upload(pattern_between(rank, peer), next);
            parcels.sends.push_back(parcel_for(peer));
        }
        for (const int peer : partners.senders) parcels.receives.push_back(parcel_for(peer));
    });
    ranks.agree([&] {
        carrier.try_out(parcels);
        std::vector<float> arrived(pattern_floats);
        for (const auto& [peer, bytes] : parcels.receives) {
            backend.download(reinterpret_cast<const float*>(bytes.data()), arrived);
            if (arrived == pattern_between(peer, rank)) continue;
            throw RunError(fmt::format(
                "in the start-up test, rank {} received wrong bytes from rank {}", rank, peer));
        }
    });
}

/// The others wait for a rank that is still trying, so it must give up before they report a stall.
double start_seconds(const Communicator& ranks) {
    constexpr double longest = 120;
    return ranks.stall_timeout() > 0 ? std::min(longest, ranks.stall_timeout() / 2) : longest;
}

/// Collective. If NCCL cannot be used, every rank throws a RunError.
std::unique_ptr<Carrier> open_nccl_carrier(const Communicator& ranks, Backend& backend,
                                           const Partners& partners) {
    if (most_ranks_on_a_gpu(ranks) > 1)
        throw on_all_ranks(RunError("NCCL cannot connect ranks that share a GPU"));
    NcclMember member{"", ranks.rank(), ranks.size(), start_seconds(ranks),
                      [ranks](const std::function<bool()>& is_done) {
                          ranks.await(is_done, "its GPU's messages");
                      }};
    ranks.agree(load_nccl);
    ranks.on_first_rank([&] { member.id = make_nccl_id(); });
    ranks.broadcast(member.id, 0);
    std::unique_ptr<Carrier> carrier;
    ranks.agree([&] { carrier = make_nccl_carrier(backend, member); });
    test_carrier(ranks, backend, *carrier, partners);
    ranks.watch(carrier->failure_check());
    return carrier;
}

}  // namespace

std::unique_ptr<Carrier> choose_gpu_carrier(const Context& context, Backend& backend,
                                            GpuMessages wanted, const Partners& partners) {
    const Communicator& ranks = context.communicator();
    const Activity activity("the start-up test of the GPUs' messages");
    ranks.require_same(fmt::format("run.gpu_messages = \"{}\"", name_of(wanted)));
    try {
        if (wanted != GpuMessages::mpi) return open_nccl_carrier(ranks, backend, partners);
    } catch (const RunError& error) {
        if (!error.on_all_ranks) throw;
        if (wanted == GpuMessages::nccl) {
            throw on_all_ranks(SettingError(
                "run.gpu_messages",
                fmt::format("is \"nccl\", but {}. \"mpi\" gives the same bits", error.what())));
        }
        context.say(fmt::format("note: messages go through MPI, which is slower, because {}",
                                error.what()));
    }
    std::unique_ptr<Carrier> carrier = make_mpi_carrier(ranks, backend);
    test_carrier(ranks, backend, *carrier, partners);
    return carrier;
}

}  // namespace ganglion
