#include <csignal>
#include <map>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "cli/commands.hpp"

namespace ganglion::cli {
namespace {

void print_json(const Json& json) {
    fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

Status run_command(Context& context, std::span<char*> words) {
    Arguments arguments;
    context.communicator().agree(
        [&] { arguments = parse_arguments(static_cast<int>(words.size()), words.data()); });
    if (!arguments.help.empty()) {
        if (context.rank() == 0) fmt::print("{}", arguments.help);
        return done;
    }
    context.quiet = arguments.quiet;
    const std::map<std::string, decltype(&run_train)> commands{
        {"train", run_train}, {"verify", run_verify},   {"bench", run_bench},
        {"diff", run_diff},   {"predict", run_predict}, {"inspect", run_inspect},
        {"plan", run_plan}};
    const Outcome outcome = commands.at(arguments.command)(context, arguments);
    context.communicator().on_first_rank([&] {
        if (arguments.json) print_json(outcome.json);
        if (!arguments.json) fmt::print("{}\n", outcome.text);
        if (std::fflush(stdout) != 0) throw RunError("the result cannot be written to stdout");
    });
    return static_cast<Status>(
        context.communicator().max(context.rank() == 0 ? outcome.status : 0));
}

/// An error that only this rank knows of ends the others, which may be waiting for it.
Status report(const Context& context, const std::exception& error, bool as_json) {
    const auto* own = dynamic_cast<const Error*>(&error);
    const bool shared = context.ranks() == 1 || (own != nullptr && own->on_all_ranks);
    const Status status = dynamic_cast<const InputError*>(&error) != nullptr ? bad_input : failed;
    const std::string cause =
        dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
    if (!shared) {
        fmt::print(stderr, "error on rank {}: {}\n", context.rank(), cause);
        context.abort(status);
    }
    if (context.rank() == 0) {
        fmt::print(stderr, "error: {}\n", cause);
        if (as_json) print_json({{"error", cause}});
        std::fflush(stdout);
    }
    // The launcher kills the other ranks as soon as one exits with a status.
    context.communicator().barrier();
    return status;
}

int run(int argc, char** argv) {
    const std::span words(argv, argc);
    // Before MPI starts, which takes long enough for a signal to arrive.
    if (argc > 1 && std::string_view(argv[1]) == "train") stop_on_signals();
    // A file-size limit is then an error like a full disk, and not a crash.
    std::signal(SIGXFSZ, SIG_IGN);
    Context context(argc, argv);
    try {
        return run_command(context, words);
    } catch (const std::exception& error) {
        return report(
            context, error,
            std::find(words.begin(), words.end(), std::string_view("--json")) != words.end());
    }
}

}  // namespace
}  // namespace ganglion::cli

int main(int argc, char** argv) {
    try {
        return ganglion::cli::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return ganglion::cli::failed;
    }
}
