#pragma once

#include <ganglion/analysis.hpp>

namespace ganglion::cli {

/// The command line. Each command reads the fields that it has options for.
struct Arguments {
    std::string command;
    std::string help;  ///< the text for --help or --version; if set, no command runs
    bool json = false;
    bool quiet = false;

    std::string file;   ///< the first operand
    std::string other;  ///< the second operand
    std::vector<std::string> overrides;
    std::string out;

    bool resume = false;
    std::string from;
    std::optional<Index> stop_at;
    std::optional<Index> first_step;
    std::optional<Index> last_step;
    Index steps = 10;
    double seconds = 3;
    bool profile = false;
    DiffOptions diff;
    std::string targets;
    PredictOptions predict;
    GenerateOptions generate;
    std::string prompts;
    DataOptions table;
    std::string neuron;
    std::vector<Index> rank_counts;
    bool all_ranks = false;
    bool best = false;
    bool instructions = false;
    bool simulate = false;
    Index rank = 0;
    LayoutLimits limits;
};

/// Throws an InputError for bad usage.
Arguments parse_arguments(int argc, const char* const* argv);

/// Parses a whole number of 0 or more. Any other text gives no value.
std::optional<Index> parse_index(std::string_view text);

}  // namespace ganglion::cli
