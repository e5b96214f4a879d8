#include "tests/support/layer_checks.hpp"

#include <fmt/format.h>

#include "tests/support/thread_ranks.hpp"
#include "train/trainer_state.hpp"

namespace ganglion::testing {
namespace {

Job job_around(const std::string& input, const std::string& first, const std::string& layers) {
    return parse_job(
        fmt::format("model.input = {}\n"
                    "layer = [{}, {}, {{ type = 'dense', size = 3, input_grain = 2 }}]\n"
                    "data.synthetic = 7\n"
                    "run.threads = 1\n"
                    "[train]\n"
                    "loss = 'mse'\nlr = 0.05\nmomentum = 0.5\nbatch = 7\nsample_grain = 2",
                    input, first, layers),
        "layer_checks.toml");
}

struct Outcome {
    std::vector<Digest> digests;
    std::vector<float> predictions;
    Index bytes_in_a_step = 0;
};

Outcome train_briefly(const Context& context, const Job& job) {
    const Communicator& ranks = context.communicator();
    const Dataset data = load_data(job).train;
    Network network(context, job.model, job.run);
    Trainer trainer(network, job.train);
    trainer.find_gradients(data);
    Contents trace = trainer.state().trace();
    std::erase_if(trace.entries,
                  [](const Entry& entry) { return !entry.path.starts_with("/layers"); });
    Outcome outcome{digests_of(ranks, trace.entries), {}};
    trainer.apply_gradients();
    trainer.step(data);
    const Index before = ranks.traffic().bytes_sent;
    trainer.start_step(data);
    outcome.bytes_in_a_step = ranks.sum(ranks.traffic().bytes_sent - before);
    outcome.digests.push_back(network.digest());
    const Index features = job.model.input.size();
    std::vector<float> inputs(2 * features);
    for (const Index sample : {0, 1})
        data.read_inputs(sample, {0, features}, &inputs[sample * features]);
    outcome.predictions = network.predict(inputs);
    return outcome;
}

/// Checks that a job gives the results of `reference` on one rank, in other layouts.
class SameBits {
public:
    explicit SameBits(Job job)
        : job_(std::move(job)), serial_(train(1, {.backend = BackendKind::reference})) {}

    void operator()(int ranks, const RunOptions& run) {
        const Outcome outcome = train(ranks, run);
        BOOST_TEST_CONTEXT(ranks << " ranks and\n" << to_toml(job_)) {
            BOOST_TEST(outcome.digests == serial_.digests);
            BOOST_TEST(same_bits(outcome.predictions, serial_.predictions));
            BOOST_TEST(outcome.bytes_in_a_step == plan_launch(job_, ranks).bytes_sent_per_step);
        }
    }

private:
    Outcome train(int ranks, const RunOptions& run) {
        job_.run = run;
        return on_ranks(ranks, [&](const Context& context) { return train_briefly(context, job_); })
            .back();
    }

    Job job_;
    Outcome serial_;
};

/// The smallest microbatch that the job can take.
Index least_microbatch(const Job& job) {
    const Graph graph = resolve(job.model, 1);
    const bool can_cut =
        std::none_of(graph.layers.begin(), graph.layers.end(),
                     [](const GraphNode& layer) { return layer.split.needs_whole_batch; });
    return can_cut ? job.train.sample_grain : 0;
}

void check_same_bits(const Job& job) {
    SameBits check(job);
    for (const int ranks : {1, 2, 3, 5, 8, 13}) {
        check(ranks, {.threads = 1, .conv_split = ConvSplit::rows});
        if (job.model.input.image) check(ranks, {.threads = 1, .conv_split = ConvSplit::filters});
    }
    for (const int ranks : {2, 5, 9}) check(ranks, {.threads = 1, .dense_split = DenseSplit::grid});
    for (const DenseSplit split : {DenseSplit::automatic, DenseSplit::neurons})
        check(3, {.threads = 1, .dense_split = split});
    check(6, {.threads = 1, .replicas = 3, .dense_split = DenseSplit::grid});
    check(5, {.backend = BackendKind::reference, .replicas = 5});
    const Index microbatch = least_microbatch(job);
    check(1, {.threads = 1, .microbatch = microbatch, .recompute = true});
    check(3, {.threads = 1, .stages = 3});
    check(8,
          {.threads = 1, .replicas = 2, .microbatch = microbatch, .stages = 2, .recompute = true});
    // The emulator serves one thread.
    check(1, {.backend = BackendKind::cuda});
    check(1, {.backend = BackendKind::cuda, .microbatch = microbatch, .recompute = true});
}

/// A parameter's gradient along some direction, as the backward pass and as differences give it.
struct Slope {
    std::string name;
    double derived;
    double measured;
};

/// +1 or -1, by a value's place in its parameter.
float direction(Index place) { return digest_of<Index>({&place, 1}) % 2 == 0 ? 1 : -1; }

std::vector<Slope> measure_slopes(const Context& context, const Job& job) {
    constexpr float step = 3e-4F;
    const Dataset data = load_data(job).train;
    Network network(context, job.model, job.run, 1);
    const Engine& engine = network.engine();
    // Each Trainer is at step 1, and so draws the same dropout masks.
    const auto loss = [&] {
        Trainer trainer(network, job.train);
        trainer.find_gradients(data);
        return double{trainer.state().record.history.loss.back()};
    };
    // An adapter's second matrix starts at zero, which would hide the first one's gradient.
    for (const Parameter& parameter : engine.parameters()) {
        if (!parameter.layer->is_adapter) continue;
        const Index width = parameter.columns.size();
        parameter.write(parameter.values(), [&](Range, std::span<float> values) {
            for (Index i = 0; i < std::ssize(values); ++i)
                values[i] = direction(7 * (parameter.rows.begin + i / width) +
                                      3 * (parameter.columns.begin + i % width)) /
                            3;
        });
    }
    std::vector<Slope> slopes;
    for (const Parameter& parameter : engine.parameters()) {
        if (!parameter.trained()) continue;
        const Index width = parameter.columns.size();
        const auto rows_of = [&](const float* array) {
            std::vector<float> all;
            parameter.read(array, parameter.rows, [&](Range, std::span<float> values) {
                all.insert(all.end(), values.begin(), values.end());
            });
            return all;
        };
        const std::vector<float> start = rows_of(parameter.values());
        const auto direction_at = [&](Index i) {
            return direction((parameter.rows.begin + i / width) * parameter.width() +
                             parameter.columns.begin + i % width);
        };
        const auto loss_at = [&](float distance) {
            parameter.write(parameter.values(), [&](Range, std::span<float> values) {
                for (Index i = 0; i < std::ssize(values); ++i)
                    values[i] = start[i] + distance * direction_at(i);
            });
            return loss();
        };
        const double above = loss_at(step);
        const double below = loss_at(-step);
        const double here = loss_at(0);
        Slope slope{parameter.layer->name + "/" + parameter.name(), 0, 0};
        const std::vector<float> gradient = rows_of(engine.gradient(parameter));
        double own = 0;
        const Range owned = parameter.owned.shifted(-parameter.rows.begin);
        for (Index i = owned.begin * width; i < owned.end * width; ++i)
            own += gradient[i] * direction_at(i);
        for (const double part : context.communicator().all_gather(own)) slope.derived += part;
        // A maximum has corners, and one may lie within a step. The other side is then still right.
        slope.measured =
            std::min({(above - below) / (2 * step), (above - here) / step, (here - below) / step},
                     [&](double a, double b) {
                         return std::abs(a - slope.derived) < std::abs(b - slope.derived);
                     });
        slopes.push_back(slope);
    }
    return slopes;
}

void check_gradients(const Job& job) {
    for (const int ranks : {1, 2, 3, 5}) {
        const auto slopes =
            on_ranks(ranks, [&](const Context& context) { return measure_slopes(context, job); });
        // The first layer's slope passes through the input gradient of the layers under test.
        BOOST_TEST(std::abs(slopes[0][0].measured) > 1e-3);
        for (const auto& [name, derived, measured] : slopes[0]) {
            BOOST_TEST(std::abs(derived - measured) <= 3e-4 + 0.02 * std::abs(measured),
                       name << " on " << ranks << " ranks: " << derived
                            << " by the backward pass, and " << measured << " by differences, in\n"
                            << to_toml(job));
        }
    }
}

/// The gradient of each trained parameter in the first step.
std::vector<std::vector<float>> first_gradients(const Context& context, const Job& job) {
    Network network(context, job.model, job.run);
    Trainer trainer(network, job.train);
    trainer.find_gradients(load_data(job).train);
    std::vector<std::vector<float>> gradients;
    for (const Parameter& parameter : network.engine().parameters()) {
        if (!parameter.trained()) continue;
        std::vector<float>& all = gradients.emplace_back();
        parameter.read(network.engine().gradient(parameter), parameter.rows,
                       [&](Range, std::span<float> values) {
                           all.insert(all.end(), values.begin(), values.end());
                       });
    }
    return gradients;
}

/// Rounding hides small differences, so the gradients are compared with those of float32.
void check_near_float32(const Job& wide, const Job& narrow) {
    const auto gradients_of = [](const Job& job) {
        return on_ranks(1,
                        [&](const Context& context) { return first_gradients(context, job); })[0];
    };
    const auto expected = gradients_of(wide);
    const auto found = gradients_of(narrow);
    // Rounding can change which value of a window is the largest, and there are only a few windows.
    const double tolerance = to_toml(wide).find("max_pool") != std::string::npos ? 0.5 : 0.1;
    for (std::size_t which = 0; which < expected.size(); ++which) {
        double errors = 0;
        double squares = 0;
        for (std::size_t i = 0; i < expected[which].size(); ++i) {
            errors += std::pow(found[which][i] - expected[which][i], 2);
            squares += std::pow(expected[which][i], 2);
        }
        BOOST_TEST(std::sqrt(errors) <= tolerance * std::sqrt(squares) + 5e-3,
                   "parameter " << which << " is off by " << std::sqrt(errors) << " of "
                                << std::sqrt(squares) << " in\n"
                                << to_toml(narrow));
    }
    BOOST_TEST(found != expected);
}

void check_in_bfloat16(const Job& wide) {
    // The short leaves of float32 are kept, so that these small layers are still split.
    Job job = wide;
    job.model = resolve(wide.model, 1).model;
    job.model.precision = Precision::bfloat16;
    check_near_float32(wide, job);
    SameBits check(job);
    const Index microbatch = least_microbatch(job);
    check(2, {.threads = 1, .conv_split = ConvSplit::rows});
    check(3, {.threads = 1, .conv_split = ConvSplit::filters, .dense_split = DenseSplit::neurons});
    check(5, {.threads = 1, .conv_split = ConvSplit::rows, .dense_split = DenseSplit::grid});
    check(13, {.threads = 1, .conv_split = ConvSplit::filters});
    check(8,
          {.threads = 1, .replicas = 2, .microbatch = microbatch, .stages = 2, .recompute = true});
    check(1, {.backend = BackendKind::cuda});
}

}  // namespace

void check_layers(const Job& job) {
    check_same_bits(job);
    check_gradients(job);
    check_in_bfloat16(job);
}

void check_on_images(const std::string& layers) {
    check_layers(job_around(
        "[2, 7, 6]", "{ type = 'conv', filters = 5, kernel = 2, activation = 'tanh' }", layers));
}

void check_on_signals(const std::string& layers) {
    check_layers(job_around(
        "[2, 14]", "{ type = 'conv', filters = 6, kernel = 2, activation = 'tanh' }", layers));
}

void check_on_volumes(const std::string& layers) {
    check_layers(job_around(
        "[2, 6, 4, 5]", "{ type = 'conv', filters = 4, kernel = 2, activation = 'tanh' }", layers));
}

void check_on_sequences(const std::string& layers) {
    check_layers(job_around("5", "{ type = 'embedding', vocabulary = 11, size = 12 }", layers));
}

void check_on_vectors(const std::string& layers) {
    check_layers(job_around("5", "{ type = 'dense', size = 19, activation = 'tanh' }", layers));
}

}  // namespace ganglion::testing
