#include "train/spot_rounds.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "machine/machine.hpp"

namespace ganglion {

void SpotRounds::conclude(Index step) {
    const Communicator& ranks = engine_.ranks();
    const SpotChecker& checker = engine_.spot_checker();
    const std::optional<std::string>& fault = checker.fault();
    const int faulty =
        ranks.size() - static_cast<int>(ranks.max(fault ? ranks.size() - ranks.rank() : 0));
    if (faulty == ranks.size()) {
        last_clean_ = step;
        next_ = step +
                ranks.max(checker.steps_for_a_round(*engine_.program(), engine_.options().threads));
        return;
    }
    hasten();
    std::string message = fmt::format(
        "host {} computes wrongly: a spot check of step {} on rank {} ({}) found, twice, that {}",
        host_name(), step, ranks.rank(), engine_.backend().device_name(), fault.value_or(""));
    ranks.broadcast(message, faulty);
    throw on_all_ranks(HardwareError(message));
}

}  // namespace ganglion
