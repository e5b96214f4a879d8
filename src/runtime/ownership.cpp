#include "runtime/ownership.hpp"

#include <fmt/format.h>

#include <charconv>
#include "base/text.hpp"
#include "comm/gpus.hpp"
#include "job/names.hpp"
#include "partition/ghost_windows.hpp"
#include "plan/advice.hpp"

namespace ganglion {
namespace {

std::string owners_text(const Split& owners) {
    std::vector<std::string> parts;
    for (int rank = 0; rank < owners.ranks(); ++rank) {
        const Range own = owners.of(rank);
        if (!own.empty()) parts.push_back(fmt::format("{}: {}-{}", rank, own.begin, own.end - 1));
    }
    if (parts.size() > 4) {
        parts.erase(parts.begin() + 3, parts.end() - 1);
        parts[2] = "...";
    }
    return join(parts, "  ");
}

std::string type_text(const GraphNode& layer, const LayerPlacement& placed) {
    if (layer.ghost())
        return fmt::format("ghost, {}, halo {}", counted(layer.weights.blocks, "block"),
                           layer.weights.halo);
    if (!placed.grid.splits_inputs()) return std::string(layer.type_name());
    return fmt::format("{}, grid {} x {}", layer.type_name(), placed.grid.rows.ranks(),
                       placed.grid.columns.ranks());
}

/// A layer of a repeat is called NAME, the number of its repetition, and `_PART`.
struct Repetition {
    std::string name;
    Index number = 0;  ///< 0 for a layer whose name has another form
    std::string part{};

    explicit Repetition(const std::string& layer) {
        const std::size_t end = layer.find('_');
        const std::size_t digits = layer.find_last_not_of("0123456789", end - 1) + 1;
        if (end == std::string::npos || digits == 0 || digits >= end) return;
        name = layer.substr(0, digits);
        part = layer.substr(end);
        std::from_chars(&layer[digits], &layer[end], number);
    }
};

using TableRows = std::vector<std::vector<std::string>>;

/// Whether a row says the same as the one `period` rows before it, of the next repetition.
bool repeats_row(const TableRows& rows, std::size_t row, std::size_t period) {
    const Repetition own(rows[row][0]);
    const Repetition earlier(rows[row - period][0]);
    return earlier.number > 0 && own.number == earlier.number + 1 && own.name == earlier.name &&
           own.part == earlier.part &&
           std::equal(rows[row].begin() + 1, rows[row].end(), rows[row - period].begin() + 1);
}

/// Puts one row in place of repetitions that only repeat the one before them.
TableRows without_repetitions(const TableRows& rows) {
    TableRows kept;
    for (std::size_t first = 0; first < rows.size();) {
        const Repetition shown(rows[first][0]);
        const std::string prefix = fmt::format("{}{}_", shown.name, shown.number);
        std::size_t period = 1;
        while (shown.number > 0 && first + period < rows.size() &&
               rows[first + period][0].starts_with(prefix))
            ++period;
        std::size_t end = first + period;
        while (end < rows.size() && repeats_row(rows, end, period)) ++end;
        const auto times = static_cast<Index>((end - first) / period);
        std::copy_n(rows.begin() + static_cast<Index>(first), period, std::back_inserter(kept));
        if (times > 1) {
            const std::string last =
                times > 2 ? fmt::format(" to {}{}", shown.name, shown.number + times - 1) : "";
            kept.push_back({fmt::format("{}{}{}", shown.name, shown.number + 1, last),
                            fmt::format("as {}{}", shown.name, shown.number), "", "", "", ""});
        }
        first += times * period;
    }
    return kept;
}

std::string layer_table(const Engine& engine) {
    std::vector<std::vector<std::string>> rows{
        {"layer", "type", "output", "weights", "ranks", "rank: neurons"}};
    for (std::size_t position = 0; position < engine.graph().layers.size(); ++position) {
        const GraphNode& layer = engine.graph().layers[position];
        const LayerPlacement& placed = engine.placement().layers[position];
        const Split owners = engine.placement().in_replica(position, placed.work_split());
        const std::string unit = placed.banded()      ? "rows  "
                                 : layer.output.image ? "channels  "
                                                      : "";
        rows.push_back({layer.name, type_text(layer, placed), format_shape(layer.output),
                        format_count(weight_count(layer)), std::to_string(placed.busy_ranks()),
                        unit + owners_text(owners)});
    }
    return format_table(without_repetitions(rows));
}

void say_sparsity(const Engine& engine) {
    Index real = 0;
    Index full = 0;
    for (const GraphNode& layer : engine.graph().layers) {
        real += weight_count(layer);
        full += layer.ghost() ? layer.input.size() * layer.output.size() : weight_count(layer);
    }
    if (real == full) return;
    engine.context().say(
        fmt::format("This ghost network is a different, sparser model than the broadcast one: it "
                    "has {} weights in place of {} ({:.1f}%).",
                    format_count(real), format_count(full),
                    100.0 * static_cast<double>(real) / static_cast<double>(full)));
}

void warn_of_idle_ranks(const Engine& engine, const GraphNode& layer,
                        const LayerPlacement& placed) {
    const Split& owners = placed.work_split();
    const int ranks = owners.ranks();
    const int idle = ranks - placed.busy_ranks();
    if (idle == 0 || layer.fan_in == 0 || !layer.split.has_grain_key || layer.is_adapter ||
        Repetition(layer.name).number > 1)
        return;
    const Index size = owners.total();
    std::string advice = "an aligned cut sends less, and the busiest rank has at most 4% more work";
    if (placed.grid.splits_inputs()) {
        advice =
            fmt::format("its best grid is {} x {}, of whole leaves of {} neurons and {} inputs",
                        placed.grid.rows.ranks(), placed.grid.columns.ranks(), layer.grain,
                        layer.weights.input_grain);
    } else if (layer.split.can_split_rows && size < ranks) {
        advice = fmt::format("it has only {}", counted(size, placed.banded() ? "row" : "filter"));
        if (std::max(layer.output.rows, layer.output.channels) >= ranks)
            advice +=
                fmt::format("; see --set run.conv_split={}", placed.banded() ? "filters" : "rows");
    } else if (size < ranks) {
        advice = fmt::format("it has only {}", counted(size, "neuron"));
        if (!layer.ghost() && layer.grain > 1)
            advice += fmt::format("; --set layer.{}.grain=1 would use {} ranks", layer.name, size);
    } else if (layer.ghost()) {
        advice = fmt::format(
            "ranks own whole blocks; --set layer.{}.blocks={} would use them all (it changes the "
            "model)",
            layer.name, ranks);
    } else if (!placed.banded() && divide_up(size, layer.grain) < ranks) {
        advice = fmt::format(
            "ranks own whole leaves of {} neurons; --set layer.{}.grain={} would use them (it "
            "changes the bits)",
            layer.grain, layer.name, grain_for_ranks(size, ranks));
    }
    engine.context().say(fmt::format("warning: layer {} leaves {} of {} ranks idle: {}", layer.name,
                                     idle, ranks, advice));
}

void warn_of_binding(const Engine& engine) {
    const CoreShare& cores = engine.cores();
    const int each = cores.offered / cores.node_ranks;
    if (engine.options().backend != BackendKind::openmp) return;
    if (cores.in_use < cores.offered && each > cores.bound) {
        engine.context().say(
            fmt::format("warning: mpirun bound this node's ranks to {} of its {} cores; use mpirun "
                        "--map-by ppr:{}:node:PE={} or --bind-to none",
                        cores.in_use, cores.offered, cores.node_ranks, each));
    } else if (engine.options().threads > cores.bound) {
        engine.context().say(fmt::format(
            "warning: {} threads share {}; use --threads {}, or give each rank more cores",
            engine.options().threads, counted(cores.bound, "core"), cores.bound));
    }
}

}  // namespace

void say_ownership(const Engine& engine) {
    const Index most = engine.ranks().max(engine.options().threads);
    const Index fewest = -engine.ranks().max(-engine.options().threads);
    engine.context().say(
        fmt::format("{} x {}{}, {} back end ({})", counted(engine.ranks().size(), "rank"),
                    fewest < most ? fmt::format("{} to ", fewest) : "", counted(most, "thread"),
                    name_of(engine.options().backend), engine.backend().target()));
    if (engine.groups().counterparts.size() > 1) {
        engine.context().say(fmt::format(
            "{} replicas, each of {} placed like the first:", engine.groups().counterparts.size(),
            counted(engine.groups().replica.size(), "rank")));
    }
    if (engine.placement().pipelined()) {
        std::vector<std::string> firsts;
        firsts.reserve(engine.options().stages);
        for (int stage = 0; stage < engine.options().stages; ++stage)
            firsts.push_back(engine.graph().layers[engine.placement().stages.starts[stage]].name);
        engine.context().say(fmt::format("{} stages of {}, which start at {}", firsts.size(),
                                         counted(engine.placement().ranks(), "rank"),
                                         join(firsts)));
    }
    if (engine.options().backend == BackendKind::cuda) {
        for (const std::string& line : describe_gpus(engine.ranks())) engine.context().say(line);
        if (engine.ranks().size() > 1)
            engine.context().say("Messages go " + engine.carrier().description());
    }
    engine.context().say(layer_table(engine));
    say_sparsity(engine);
    for (std::size_t position = 0; position < engine.graph().layers.size(); ++position) {
        warn_of_idle_ranks(engine, engine.graph().layers[position],
                           engine.placement().layers[position]);
    }
    if (const auto advice =
            grid_advice(engine.graph(), engine.placement().ranks(), engine.options()))
        engine.context().say("note: " + *advice);
    warn_of_binding(engine);
}

}  // namespace ganglion
