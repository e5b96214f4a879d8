// Binds Session, and the jobs, data and layers that go with it.

#include "base/text.hpp"
#include "bindings/module.hpp"
#include "bindings/session.hpp"
#include "cli/scores.hpp"
#include "compare/replay.hpp"
#include "compare/verify.hpp"
#include "job/job_keys.hpp"
#include "job/job_paths.hpp"
#include "output/progress.hpp"
#include "store/run_folder.hpp"
#include "train/job_setup.hpp"

namespace ganglion::python {
namespace {

using DataMap = std::map<std::string, Samples>;
using AfterEvaluation = std::function<void(Index, std::string, Printed)>;

Printed printed_score(const Score& score, std::string_view data, const Session& session) {
    cli::Outcome outcome{format_score(score, data) +
                         cli::class_table(score, session.record().data.names.classes)};
    cli::add_scores(outcome.json, "", score);
    outcome.json["scored_samples"] = score.samples;
    return printed(outcome);
}

/// Each tuple has the fields of a FrameColumn.
using Columns =
    std::vector<std::tuple<std::string, Contiguous<double>, std::vector<std::string>, bool>>;

Source frame_source(std::string name, const Columns& columns) {
    Source source{std::move(name), {}, "frame"};
    for (const auto& [title, numbers, words, is_whole] : columns)
        source.frame.push_back({title, view(numbers), words, is_whole});
    return source;
}

/// The section of each key of a job.
std::map<std::string, std::string> sections_of_keys() {
    std::map<std::string, std::string> sections;
    Job job;
    for (const char* section : job_sections) {
        auto note = [&](const char* key, auto&& /*field*/) { sections[key] = section; };
        visit_keys(note, job, section);
    }
    return sections;
}

Printed fit_session(Session& session, Job job, const DataMap& data, bool resume,
                    std::optional<Index> stop_at, bool keep_gradients,
                    const std::function<void(Index, float)>& after_step,
                    const AfterEvaluation& after_evaluation) {
    job.fit.resume = resume;
    job.fit.stop_at = stop_at;
    Callbacks callbacks{after_step};
    if (after_evaluation) {
        callbacks.after_evaluation = [&](Index step, std::string_view name, const Score& score) {
            after_evaluation(step, std::string(name), printed_score(score, name, session));
        };
    }
    return printed(
        cli::describe(session.fit(job, {data, callbacks, keep_gradients}), job.train.monitor));
}

/// Each has tokens and weights.
using ExampleList = std::vector<std::pair<std::vector<Index>, std::vector<float>>>;

std::vector<Example> examples_in(const ExampleList& list) {
    std::vector<Example> examples;
    examples.reserve(list.size());
    for (const auto& [tokens, weights] : list) examples.push_back({tokens, weights});
    return examples;
}

std::vector<Printed> generate_in(Session& session, const std::vector<Prompt>& prompts,
                                 const GenerateOptions& options, const TokenizerCall& tokenizer) {
    std::vector<Printed> results;
    for (const Generated& each : session.generate(prompts, options, tokenizer))
        results.push_back(printed(cli::describe(each, options)));
    return results;
}

void bind_prompts(py::module_& module) {
    py::class_<Prompt>(module, "Prompt")
        .def(py::init([](std::vector<Index> tokens, std::string text, std::string messages,
                         std::string place) {
            return Prompt{std::move(tokens), std::move(text), std::move(messages),
                          std::move(place)};
        }));
    py::class_<GenerateOptions>(module, "GenerateOptions")
        .def(py::init([](Index count, double temperature, Index top_k, double top_p, Index seed,
                         std::optional<Index> window, Index samples, std::vector<std::string> stop,
                         bool chat, Index batch) {
            return GenerateOptions{.count = count,
                                   .temperature = temperature,
                                   .top_k = top_k,
                                   .seed = seed,
                                   .window = window,
                                   .top_p = top_p,
                                   .samples = samples,
                                   .stop = std::move(stop),
                                   .chat = chat,
                                   .logprobs = true,
                                   .batch = batch};
        }));
}

void bind_replays(py::module_& module) {
    module.def(
        "replay",
        [](const Context& context, const Path& run, std::optional<Index> from,
           std::optional<Index> to, const std::vector<std::string>& overrides,
           const DataMap& data) {
            const ReplayLoader load = [&](const Job& job) {
                const Job given = with_given_data(job, data);
                return prepare_job(context, given, loader_of(data, given.data));
            };
            return printed(cli::describe(
                replay(context, run, {from, to, overrides}, data.empty() ? nullptr : load)));
        },
        WithoutGil());
    module.def(
        "bisect",
        [](const Context& context, const Path& a, const Path& b,
           const std::vector<std::string>& overrides) {
            return printed(cli::describe(bisect(context, a, b, overrides)));
        },
        WithoutGil());
}

void bind_jobs(py::module_& module) {
    module.def("sections_of_keys", sections_of_keys);
    py::class_<Job>(module, "Job")
        .def(py::init(&parse_job))
        .def_static("read", &read_job)
        .def_static("stored",
                    [](const Path& place) {
                        const StoredFile file(best_checkpoint_in(place));
                        file.require_checkpoint();
                        Job job = file.job();
                        job.run = {};
                        job.fit = {job.fit.epochs, job.fit.steps};
                        return std::pair{job, file.path()};
                    })
        .def("with_overrides", with_overrides)
        .def("text", to_toml);
    py::class_<Source>(module, "Source")
        .def(py::init([](const Path& file) {
            return Source{file, {}, "file"};
        }))
        .def(py::init([](std::string name, const Contiguous<std::uint8_t>& bytes, std::string type,
                         std::vector<Index> shape) {
                 return Source{std::move(name), view(bytes), std::move(type), std::move(shape)};
             }),
             py::arg("name"), py::arg("bytes").noconvert(), py::arg("type"), py::arg("shape"),
             py::keep_alive<1, 3>())
        .def(py::init(&frame_source), py::arg("name"), py::arg("columns").noconvert(),
             py::keep_alive<1, 3>())
        .def_static(
            "named",
            [](std::string name, std::vector<Source> parts) {
                return Source{.name = std::move(name), .type = "named", .parts = std::move(parts)};
            },
            py::keep_alive<0, 2>());
    py::class_<Values>(module, "Values", py::buffer_protocol())
        .def_readonly("shape", &Values::shape)
        .def_buffer([](Values& whole) {
            return py::buffer_info(whole.values.data(), std::ssize(whole.values));
        });
    module.def(
        "verify",
        [](const Context& context, const Job& job, const DataMap& data, Index steps) {
            const Job given = with_given_data(job, data);
            Printed result = printed(cli::describe(
                verify(context, given, steps, loader_of(data, given.data)), context.ranks()));
            context.communicator().broadcast(result.first, 0);
            context.communicator().broadcast(result.second, 0);
            return result;
        },
        WithoutGil());
}

void bind_layers(py::module_& module) {
    py::class_<Layer>(module, "Layer")
        .def("shape", [](const Layer& layer) { return layer.shape().extents(); })
        .def("size", &Layer::size)
        .def("local_neurons",
             [](const Layer& layer) {
                 return std::pair{layer.local_neurons().begin, layer.local_neurons().end};
             })
        .def("owner_of",
             [](const Layer& layer, Index index) { return layer.neuron(index).owner(); })
        .def("inputs_of",
             [](const Layer& layer, Index index) { return layer.neuron(index).inputs(); })
        .def(
            "weights_of",
            [](const Layer& layer, Index index) { return layer.neuron(index).fetch_weights(); },
            WithoutGil())
        .def("parameter_names", &Layer::parameter_names)
        .def("parameter", &Layer::parameter, WithoutGil())
        .def("gradient", &Layer::gradient, WithoutGil())
        .def("activation_gradients", &Layer::activation_gradients, WithoutGil());
}

}  // namespace

void bind_network(py::module_& module) {
    bind_jobs(module);
    bind_replays(module);
    bind_layers(module);
    bind_prompts(module);
    using Ranks = std::shared_ptr<Context>;
    py::class_<Session>(module, "Session")
        .def_static(
            "start",
            [](Ranks ranks, const Job& job) {
                return std::make_unique<Session>(std::move(ranks), job);
            },
            WithoutGil())
        .def_static(
            "load",
            [](Ranks ranks, const Job& job, const Path& file, bool with_optimizer) {
                return std::make_unique<Session>(std::move(ranks), job, file, with_optimizer);
            },
            WithoutGil())
        .def("fit", fit_session, WithoutGil())
        .def(
            "predict",
            [](Session& session, const Samples& samples, const std::string& layer,
               const std::string& output, bool probabilities) {
                return session.predict(samples, {.layer = layer, .output = output}, probabilities);
            },
            WithoutGil())
        .def("activations", &Session::activations, WithoutGil())
        .def("save", &Session::save, WithoutGil())
        .def(
            "evaluate",
            [](Session& session, const Samples& samples) {
                return printed_score(session.evaluate(samples), "test", session);
            },
            WithoutGil())
        .def("generate", generate_in, WithoutGil())
        .def(
            "step",
            [](Session& session, const ExampleList& list) {
                return session.step(examples_in(list));
            },
            WithoutGil())
        .def(
            "logprobs",
            [](Session& session, const ExampleList& list) {
                return session.logprobs(examples_in(list));
            },
            WithoutGil())
        .def("pretrained", [](Session& session) { return session.network().engine().pretrained(); })
        .def(
            "digest", [](Session& session) { return format_digest(session.network().digest()); },
            WithoutGil())
        .def("model_text",
             [](Session& session) { return to_toml({.model = session.network().model()}); })
        .def("layer", [](Session& session,
                         const std::string& name) { return session.network().layer(name); })
        .def("losses", [](const Session& session) { return session.record().history.loss; })
        .def("steps", [](const Session& session) { return session.record().history.steps(); })
        .def("classes", [](const Session& session) { return session.record().data.names.classes; })
        .def("numeric_classes",
             [](const Session& session) { return session.record().data.names.numeric_classes; });
}

}  // namespace ganglion::python
