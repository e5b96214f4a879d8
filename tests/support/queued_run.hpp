#pragma once

// Small jobs whose steps the emulator counts.

#include <ganglion/ganglion.hpp>

#include "tests/support/emulator/emulator.hpp"
#include "train/trainer_state.hpp"

namespace ganglion::testing {

constexpr const char* small_dense = R"(
layer = [
  { type = "dense", size = 40, activation = "relu" },
  { type = "dense", size = 40, activation = "relu" },
  { type = "dense", size = 10 },
]
model.input = 30
train = { lr = 0.05, batch = 4, sample_grain = 2, warmup_steps = 9 }
)";

constexpr const char* small_resnet = R"(
layer = [
  { type = "conv", filters = 4, kernel = 3, padding = 1, bias = false },
  { name = "stem", type = "batch_norm", activation = "relu" },
  { type = "conv", filters = 8, kernel = 3, stride = 2, padding = 1, bias = false },
  { type = "batch_norm", activation = "relu" },
  { type = "conv", filters = 8, kernel = 3, padding = 1, bias = false },
  { name = "long", type = "batch_norm" },
  { name = "short", type = "conv", inputs = ["stem"], filters = 8, kernel = 1, stride = 2 },
  { type = "add", inputs = ["long", "short"], activation = "relu" },
  { type = "global_avg_pool" },
  { type = "dense", size = 5 },
]
model.input = [3, 6, 6]
train = { momentum = 0.9, lr = 0.05, batch = 4, schedule = "cosine", schedule_steps = 9 }
)";

constexpr const char* small_gpt = R"(
layer = [
  { name = "tokens", type = "embedding", vocabulary = 17, size = 8 },
  { name = "start", type = "position_embedding" },
  { type = "layer_norm" },
  { name = "mix", type = "attention", heads = 2, causal = true, rotary_base = 100, dropout = 0.1 },
  { name = "middle", type = "add", inputs = ["start", "mix"] },
  { type = "dense", size = 16, activation = "gelu_tanh" },
  { type = "dense", size = 8 },
  { name = "dropped", type = "dropout", rate = 0.1 },
  { type = "add", inputs = ["middle", "dropped"] },
  { type = "dense", size = 17, tied = "tokens" },
]
model.input = 5
train = { optimizer = "adamw", lr = 0.01, batch = 4, sample_grain = 1, clip_norm = 0.5, ignore_class = 3 }
)";

inline Job job_on(const std::string& backend, const char* text,
                  std::vector<std::string> settings = {}) {
    emulator::settings().processors = 4;
    settings.insert(settings.begin(), {"data.synthetic=32", "run.backend=" + backend});
    return parse_job(text, "job.toml", settings);
}

struct QueuedRun {
    QueuedRun(const Context& context, const Job& job)
        : data(load_data(job).train),
          network(context, job.model, job.run, 1),
          trainer(network, job.train) {}

    /// Returns what the GPU was asked.
    emulator::Counts start_steps(int count) {
        emulator::counts() = {};
        while (count-- > 0) trainer.start_step(data);
        return emulator::counts();
    }

    std::pair<Digest, std::vector<float>> result() {
        trainer.settle();
        return {engine.digest(), trainer.state().record.history.loss};
    }

    Dataset data;
    Network network;
    Engine& engine = network.engine();
    Trainer trainer;
};

}  // namespace ganglion::testing
