#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <charconv>

#include <ganglion/error.hpp>
#include <ganglion/version.hpp>

#include "base/text.hpp"
#include "job/names.hpp"

namespace ganglion::cli {
namespace {

CLI::App& add_command(CLI::App& app, Arguments& arguments, const std::string& name,
                      const std::string& purpose) {
    CLI::App& command = *app.add_subcommand(name, purpose);
    command.add_flag("--json", arguments.json, "Print the result as one JSON object");
    command.add_flag("-q,--quiet", arguments.quiet, "Print no progress and no warnings");
    return command;
}

/// An option that stands for a --set which starts with `prefix`.
void add_override(CLI::App& command, Arguments& arguments, const std::string& flag,
                  const std::string& prefix, const std::string& type, const std::string& help) {
    const auto keep = [&arguments, prefix](const std::string& value) {
        arguments.overrides.push_back(prefix + value);
    };
    command.add_option_function<std::string>(flag, keep, help)->type_name(type)->trigger_on_parse();
}

void add_settings(CLI::App& command, Arguments& arguments, const std::string& example) {
    add_override(command, arguments, "--set", "", "KEY=VALUE",
                 "Change a setting, such as " + example + "; repeatable");
    add_override(command, arguments, "--threads", "run.threads=", "N", "Threads for each rank");
    add_override(command, arguments, "--backend", "run.backend=", "NAME",
                 "reference, openmp or cuda");
}

CLI::App& add_job_command(CLI::App& app, Arguments& arguments, const std::string& name,
                          const std::string& purpose) {
    CLI::App& command = add_command(app, arguments, name, purpose);
    command.add_option("JOB", arguments.file, "The job file")->required();
    add_settings(command, arguments, "train.steps=5");
    add_override(command, arguments, "--connectivity", "model.connectivity=", "NAME",
                 "broadcast or ghost");
    return command;
}

void add_replay_and_bisect(CLI::App& app, Arguments& arguments) {
    CLI::App& replay =
        add_command(app, arguments, "replay", "Compute a run's steps again, and compare");
    replay.add_option("RUN", arguments.file, "A run folder or a checkpoint")->required();
    replay.add_option("--from", arguments.first_step,
                      "Start from the last checkpoint up to this step (default 0)");
    replay.add_option("--to", arguments.last_step,
                      "The last step to compute (default: the run's last)");
    add_settings(replay, arguments, "run.replicas=2 or data.train=FILE");

    CLI::App& bisect = add_command(app, arguments, "bisect", "Find where two runs part, and why");
    bisect.add_option("A", arguments.file, "A run folder or a checkpoint")->required();
    bisect.add_option("B", arguments.other, "The one to compare it with")->required();
    add_settings(bisect, arguments, "run.replicas=2");
}

std::vector<Range> parse_neurons(const std::string& list) {
    std::vector<Range> runs;
    for (const std::string& item : CLI::detail::split(list, ',')) {
        const std::size_t colon = item.find(':');
        const auto first = parse_index(item.substr(0, colon));
        const auto end = colon == item.npos ? first : parse_index(item.substr(colon + 1));
        if (!first || !end)
            throw CLI::ValidationError("--neurons takes a list such as 17,40:50, not " + list);
        runs.push_back({*first, colon == item.npos ? *end + 1 : *end});
    }
    return runs;
}

std::vector<Index> parse_tokens(const std::string& list) {
    std::vector<Index> tokens;
    for (const std::string& item : CLI::detail::split(list, ',')) {
        const auto token = parse_index(CLI::detail::trim_copy(item, " \t\r\n[]"));
        if (!token)
            throw CLI::ValidationError("--tokens takes a list such as 464,3290, not " + list);
        tokens.push_back(*token);
    }
    return tokens;
}

/// CLI11 reads a number with a leading zero as octal, but users copy steps such as 00001000 from
/// the names of checkpoints.
void read_integers_as_decimal(CLI::App& command) {
    const auto without_leading_zeros = [](std::string text) {
        while (text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9')
            text.erase(0, 1);
        return text;
    };
    for (CLI::Option* option : command.get_options()) {
        if (option->get_type_name() == "INT" || option->check_lname("ranks"))
            option->transform(without_leading_zeros);
    }
}

/// An option that takes the word which a job file has for an enumerator.
template <class Enum, class Field>
void add_choice(CLI::App& command, const std::string& flag, Field& field) {
    constexpr auto all = names(Enum{});
    const std::vector<std::string> list(all.begin(), all.end());
    const auto take = [&field, list](const std::string& word) {
        field = static_cast<Enum>(std::find(list.begin(), list.end(), word) - list.begin());
    };
    command.add_option_function<std::string>(flag, take, "One of " + join(list))
        ->check(CLI::IsMember(list).description(""))
        ->type_name("NAME");
}

void add_run_options(CLI::App& command, RunOptions& run) {
    command.add_option("--threads", run.threads, "Threads for each rank");
    add_choice<BackendKind>(command, "--backend", run.backend);
    add_choice<DenseSplit>(command, "--dense-split", run.dense_split);
    add_choice<GpuMessages>(command, "--gpu-messages", run.gpu_messages);
}

void add_predict(CLI::App& app, Arguments& arguments) {
    CLI::App& command =
        add_command(app, arguments, "predict", "Write a layer's outputs for a dataset");
    PredictOptions& options = arguments.predict;
    command.add_option("MODEL", arguments.file, "A checkpoint, a run folder or an imported folder")
        ->required();
    command.add_option("DATA", arguments.other, "The inputs, and perhaps their targets")
        ->required();
    command.add_option("--out", arguments.out, "An HDF5 file, a .npy, a .csv or a .tsv")
        ->required();
    command.add_option("--targets", arguments.targets, "Targets to score against");
    command.add_option("--delimiter", arguments.table.delimiter,
                       "The character between a table's columns");
    command.add_option("--decimal", arguments.table.decimal, "A table's decimal mark");
    command.add_option("--encoding", arguments.table.encoding,
                       "The encoding of a table or a text (default: that of the training data)");
    command.add_option("--header", arguments.table.header,
                       "Whether a table has a header: true or false");
    command.add_option("--layer", options.layer, "The layer to write (default: the last)");
    command
        .add_option("--output", options.output,
                    "Which of the model's named outputs to write (default: all)")
        ->excludes("--layer");
    command.add_option_function<std::string>(
        "--neurons", [&options](const std::string& list) { options.neurons = parse_neurons(list); },
        "Write only these neurons, such as 17,40:50 (50 is left out)");
    command.add_flag("--keep-shape", options.keep_shape,
                     "Write each sample in the layer's shape, and not as one row");
    command.add_flag("--logprobs", options.logprobs,
                     "Write each token's log probability, in place of a layer's outputs");
    add_run_options(command, options.run);
}

void add_generate(CLI::App& app, Arguments& arguments) {
    CLI::App& command = add_command(app, arguments, "generate", "Continue some prompts");
    GenerateOptions& options = arguments.generate;
    command.add_option("MODEL", arguments.file, "A checkpoint, a run folder or an imported folder")
        ->required();
    command.add_option("--prompt", options.prompt, "The text to continue");
    command
        .add_option_function<std::string>(
            "--tokens",
            [&options](const std::string& list) { options.tokens = parse_tokens(list); },
            "The tokens to continue")
        ->type_name("N[,N...]");
    command
        .add_option("--prompts", arguments.prompts,
                    "JSON Lines, each with tokens, a prompt or messages")
        ->type_name("FILE")
        ->excludes("--prompt", "--tokens");
    command.add_flag("--chat", options.chat,
                     "Take each prompt as a user's message; with none, read messages from stdin");
    command.add_option("--count", options.count, "The most tokens to add")->capture_default_str();
    command.add_option("--temperature", options.temperature, "0 always takes the likeliest token")
        ->capture_default_str();
    command.add_option("--top-k", options.top_k,
                       "Draw only from this many of the likeliest tokens");
    command.add_option("--top-p", options.top_p,
                       "Draw only from the likeliest tokens that together have this probability");
    command.add_option("--stop", options.stop, "End a sequence at this text; repeatable")
        ->allow_extra_args(false);
    command.add_option("--samples", options.samples, "Continuations of each prompt")
        ->capture_default_str();
    command.add_option("--batch", options.batch, "The most sequences that are under way at once")
        ->capture_default_str();
    command.add_option("--seed", options.seed, "Seeds the draws")->capture_default_str();
    command.add_option("--window", options.window, "The most tokens that the model sees at once");
    command.add_flag("--logprobs", options.logprobs, "Also give each new token's log probability");
    command.add_flag("--logits", options.keep_logits, "With --json, also give each token's logits");
    add_run_options(command, options.run);
}

void add_commands(CLI::App& app, Arguments& arguments) {
    CLI::App& train = add_job_command(app, arguments, "train", "Train a job's network");
    train.add_option("--out", arguments.out, "The run folder (default: output.dir, or runs/JOB)");
    train.add_flag("--resume", arguments.resume, "Continue the run in that folder, if it has one");
    train.add_option("--from", arguments.from, "Continue another run's checkpoint");
    train.add_option("--stop-at", arguments.stop_at,
                     "Save after this step, and exit with status 75");

    add_job_command(app, arguments, "verify", "Check a parallel run against a serial one")
        .add_option("--steps", arguments.steps, "How many steps to compare")
        ->capture_default_str();
    CLI::App& bench = add_job_command(app, arguments, "bench", "Time a job's training steps");
    bench.add_flag("--profile", arguments.profile,
                   "Also time each instruction, and compare it with the machine's limits");
    bench.add_option("--seconds", arguments.seconds, "How long to measure")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 1e6).description(""));

    CLI::App& plan =
        add_job_command(app, arguments, "plan", "Show what a job would need on some ranks");
    plan.add_option("--ranks", arguments.rank_counts, "Rank counts")
        ->required()
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("N[,N...]");
    plan.add_flag("--all", arguments.all_ranks, "List every rank, however many");
    CLI::Option* best = plan.add_flag("--best", arguments.best, "Search for the fastest layout");
    plan.add_option("--memory", arguments.limits.rank_bytes,
                    "The most that a rank may need, such as 4GiB or 1500MiB")
        ->transform(CLI::AsSizeValue(false))
        ->type_name("SIZE")
        ->needs(best);
    plan.add_option("--node-ranks", arguments.limits.node_ranks,
                    "Ranks on each node (default 64, or 8 with --backend cuda)")
        ->check(CLI::Range(1, 1 << 22).description(""));
    plan.add_option("--count", arguments.limits.count, "Layouts to list (default 5)")->needs(best);
    CLI::Option* instructions = plan.add_flag("--instructions", arguments.instructions,
                                              "Print the program of one rank's training step")
                                    ->excludes(best);
    plan.add_flag("--simulate", arguments.simulate, "Time a step on GPUs from every rank's program")
        ->excludes(best)
        ->excludes(instructions);
    plan.add_option("--rank", arguments.rank, "The rank whose program is printed (default 0)")
        ->needs(instructions);
    plan.add_option("--schedule", arguments.out,
                    "Write each rank's messages and work to this file");

    CLI::App& diff = add_command(app, arguments, "diff", "Compare run folders or files of tensors");
    diff.add_option("A", arguments.file,
                    "A checkpoint, a trace, a run folder, or a .npy, .npz or safetensors file")
        ->required();
    diff.add_option("B", arguments.other, "The one to compare it with")->required();
    diff.add_option("--atol", arguments.diff.atol, "Allow |a - b| <= atol + rtol |b|");
    diff.add_option("--rtol", arguments.diff.rtol, "The relative part of that tolerance");
    diff.add_flag("--all", arguments.diff.all, "Show a table of every tensor");
    diff.add_option("--only", arguments.diff.only, "A tensor, a layer or LAYER/TENSOR; repeatable")
        ->allow_extra_args(false);

    add_replay_and_bisect(app, arguments);
    add_predict(app, arguments);
    add_generate(app, arguments);
    CLI::App& inspect = add_command(app, arguments, "inspect", "Show a file and check its digests");
    inspect.add_option("FILE", arguments.file, "A checkpoint, a trace or a run folder")->required();
    inspect.add_option("--neuron", arguments.neuron, "Show one neuron")->type_name("LAYER:INDEX");
}

}  // namespace

std::optional<Index> parse_index(std::string_view text) {
    int value = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value).ptr != end || value < 0) return {};
    return value;
}

Arguments parse_arguments(int argc, const char* const* argv) {
    Arguments arguments;
    CLI::App app(
        "Trains neural networks across MPI ranks, with the same bits on any number of them.",
        "ganglion");
    app.set_version_flag("--version", "ganglion " + std::string(version()));
    app.require_subcommand(1);
    add_commands(app, arguments);
    for (CLI::App* command : app.get_subcommands(nullptr)) read_integers_as_decimal(*command);
    try {
        app.parse(argc, argv);
        arguments.command = app.get_subcommands()[0]->get_name();
    } catch (const CLI::CallForVersion& request) {
        arguments.help = std::string(request.what()) + "\n";
    } catch (const CLI::Success&) {
        arguments.help = app.help();
    } catch (const CLI::ParseError& error) {
        const auto given = app.get_subcommands();
        if (!given.empty())
            throw InputError(std::string(error.what()) + "; see ganglion " + given[0]->get_name() +
                             " --help");
        std::vector<std::string> names;
        for (const CLI::App* command : app.get_subcommands(nullptr))
            names.push_back(command->get_name());
        throw InputError(
            (argc > 1 ? "'" + std::string(argv[1]) + "' is no command; give" : "give") +
            " one of " + join(names) + ", or --help");
    }
    return arguments;
}

}  // namespace ganglion::cli
