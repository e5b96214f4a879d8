#include <set>

#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// Whether one tensor is a band of another's rows, and both are free to move.
bool is_band_of(const TensorPlan& band, const TensorPlan& all) {
    const auto can_move = [](const TensorPlan& plan) {
        return plan.is_float_image() && plan.home == Home::step && plan.sharing == Sharing::any &&
               plan.count() > 0;
    };
    if (!can_move(band) || !can_move(all) || band.samples != all.samples) return false;
    const Box& own = band.boxes[0];
    const Box& box = all.boxes[0];
    return own.channels == box.channels && own.columns == box.columns &&
           box.rows.contains(own.rows);
}

/// For each band that can lie in the result of its exchange, that result.
std::map<TensorId, TensorId> find_hosts(Program& program) {
    std::map<TensorId, TensorId> hosts;
    std::map<TensorId, TensorId> bands;  // of each host
    std::set<TensorId> seen;
    std::set<TensorId> unfit;
    for (const Instruction& instruction : program.instructions) {
        const Exchange* exchange = instruction.exchange();
        const TensorId result =
            exchange != nullptr ? program.view(exchange->to).tensor() : TensorId::none;
        if (exchange != nullptr && exchange->terms.size() == 1 && !seen.contains(result)) {
            const TensorId band = program.view(exchange->terms[0]).tensor();
            if (is_band_of(program[band], program[result]) && hosts.emplace(band, result).second)
                bands.emplace(result, band);
        }
        const bool only_copies =
            exchange != nullptr && exchange->route->from.join == Terms::Join::copy;
        for (const Use& use : instruction.uses()) {
            const TensorId tensor = program.tensor_of(use);
            seen.insert(tensor);
            // An exchange takes whole tensors, and would add or write more than the band.
            if (exchange != nullptr && (tensor == result || !only_copies)) unfit.insert(tensor);
            // Once the exchange has started, nothing else may change either of the two.
            if (use.access == Access::read) continue;
            if (hosts.contains(tensor)) unfit.insert(tensor);
            if (bands.contains(tensor) && !only_copies) unfit.insert(bands[tensor]);
        }
    }
    for (const TensorId tensor : unfit) hosts.erase(tensor);
    return hosts;
}

}  // namespace

void embed_bands(Program& program) {
    if (std::ranges::none_of(program.tensors, &TensorPlan::is_float_image)) return;
    const std::map<TensorId, TensorId> hosts = find_hosts(program);
    const auto place_of = [&](TensorId band) {
        return program.view(hosts.at(band)).box(program[band].boxes[0]);
    };
    for (const auto& [band, host] : hosts) {
        program[band].host = host;
        program[band].offset_in_host = place_of(band).section().offset;
        program[host].is_result |= program[band].is_result;
    }
    const auto is_band = [&](const Use& use) { return hosts.contains(program.tensor_of(use)); };
    for (Instruction& instruction : program.instructions) {
        if (std::ranges::none_of(instruction.uses(), is_band)) continue;
        instruction = instruction.with_views([&](const Use& use) {
            if (!is_band(use)) return use.view;
            const TensorId band = program.tensor_of(use);
            const View place = instruction.exchange() != nullptr
                                   ? program.view(hosts.at(band))
                                   : place_of(band).part(program[use.view].section);
            return program.add_view({place.tensor(), place.section()});
        });
    }
}

}  // namespace ganglion
