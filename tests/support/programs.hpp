#pragma once

// Programs of small jobs, and their text, for the tests of the passes.

#include <sstream>

#include "passes/passes.hpp"
#include "plan/price.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {

/// Two dense layers, `a` and `b`, with two samples.
constexpr const char* two_layers = R"(
layer = [
  { name = "a", type = "dense", size = 8, activation = "relu" },
  { name = "b", type = "dense", size = 8, grain = 4, bias = false },
]
model.input = 4
train = { loss = "mse", batch = 2, sample_grain = 1 }
)";

/// A residual block of two convolutions, `a` and `b`, with a batch norm after the second.
constexpr const char* two_convolutions = R"(
layer = [
  { name = "a", type = "conv", filters = 2, kernel = 1, bias = false, activation = "relu6" },
  { name = "b", type = "conv", filters = 2, kernel = 3, padding = 1, bias = false },
  { name = "norm", type = "batch_norm" },
  { name = "sum", type = "add", inputs = ["a", "norm"] },
]
model.input = [1, 4, 4]
train = { loss = "mse", batch = 2 }
)";

/// Rank 0's training step, as the layers write it.
class PlainStep {
public:
    explicit PlainStep(const std::vector<std::string>& settings = {}, Index ranks = 1,
                       const char* job = two_layers)
        : launch_(parse_job(std::string(job) + "data.synthetic = 64", "job.toml", settings),
                  ranks) {}

    Program& program() { return *program_; }

    /// Runs some passes. Returns the printed instructions under the headings that contain one of
    /// `words`, with those headings, after a line break.
    std::string after(const std::vector<void (*)(Program&)>& passes,
                      const std::vector<std::string>& words) {
        for (const auto pass : passes) pass(*program_);
        std::istringstream lines(to_text(*program_));
        std::string text = "\n";
        bool is_shown = false;
        for (std::string line; std::getline(lines, line);) {
            const auto is_in_line = [&](const std::string& word) {
                return line.find(word) != std::string::npos;
            };
            if (line[0] != ' ') is_shown = std::any_of(words.begin(), words.end(), is_in_line);
            if (is_shown) text += line + "\n";
        }
        return text;
    }

private:
    PlannedLaunch launch_;
    std::unique_ptr<Program> program_ = plain_program(launch_.step(0));
};

}  // namespace ganglion::testing
