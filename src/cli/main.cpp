#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"

namespace ganglion::cli {
namespace {

std::string json_text(const Json& json) {
    return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

/// Returns false if the line could not be written. Unlike fmt::print, it never throws.
bool print_line(std::FILE* stream, const std::string& line) {
    return std::fputs((line + "\n").c_str(), stream) >= 0 && std::fflush(stream) == 0;
}

/// A reader that has gone, as `head` does, is no failure. Nor is any lost output of `train`, whose
/// result is in the run folder, and whose exit status tells a script whether to resume.
void print_result(const Arguments& arguments, const Outcome& outcome) {
    const std::string text = arguments.json ? json_text(outcome.json) : printable(outcome.text);
    if (print_line(stdout, text) || errno == EPIPE) return;
    const std::string message = "the result cannot be written to stdout: " + system_error_text();
    if (arguments.command != "train") throw RunError(message);
    print_line(stderr, "warning: " + message);
}

Status run_command(Context& context, std::span<char*> words) {
    const StandardFloatMode mode;
    Arguments arguments;
    context.communicator().agree(
        [&] { arguments = parse_arguments(static_cast<int>(words.size()), words.data()); });
    if (!arguments.help.empty()) {
        if (context.rank() == 0) fmt::print("{}", arguments.help);
        return done;
    }
    context.quiet = arguments.quiet;
    const std::map<std::string, decltype(&run_train)> commands{
        {"train", run_train},  {"verify", run_verify},     {"bench", run_bench},
        {"diff", run_diff},    {"predict", run_predict},   {"inspect", run_inspect},
        {"plan", run_plan},    {"generate", run_generate}, {"replay", run_replay},
        {"bisect", run_bisect}};
    const Outcome outcome = commands.at(arguments.command)(context, arguments);
    context.communicator().on_first_rank([&] { print_result(arguments, outcome); });
    return static_cast<Status>(
        context.communicator().max(context.rank() == 0 ? outcome.status : 0));
}

/// Prints an error once. If only this rank has the error, it ends the other ranks, which may be
/// waiting for it.
Status report(const Context& context, const std::exception& error, bool as_json) {
    const auto* own = dynamic_cast<const Error*>(&error);
    const bool shared = context.ranks() == 1 || (own != nullptr && own->on_all_ranks);
    const Status status = dynamic_cast<const InputError*>(&error) != nullptr      ? bad_input
                          : dynamic_cast<const HardwareError*>(&error) != nullptr ? faulty_hardware
                                                                                  : failed;
    const std::string cause = dynamic_cast<const std::bad_alloc*>(&error) != nullptr
                                  ? "out of memory. Raise any ulimit -v, use more nodes, or make "
                                    "the model or the batch smaller"
                                  : error.what();
    if (!shared) {
        print_line(stderr, fmt::format("error on rank {}: {}", context.rank(), printable(cause)));
        context.abort(status);
    }
    if (context.rank() == 0) {
        print_line(stderr, "error: " + printable(cause));
        if (as_json) print_line(stdout, json_text({{"error", cause}}));
    }
    // The launcher kills the other ranks as soon as one exits with a status.
    context.communicator().barrier();
    return status;
}

void prepare_process() {
    // If stdout or stderr were closed, the next file opened would get its number, and our messages.
    for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
        if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);
    }
    // A closed pipe and a file-size limit then make a write fail, and do not kill the process.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
#ifdef M_ARENA_MAX
    // glibc would map 64 MiB for each thread that allocates, and that counts against `ulimit -v`.
    mallopt(M_ARENA_MAX, 1);
#endif
}

int run(int argc, char** argv) {
    const std::span words(argv, argc);
    prepare_process();
    // This comes before MPI starts, which takes long enough for a signal to arrive.
    if (argc > 1 && std::string_view(argv[1]) == "train") stop_on_signals();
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
        ganglion::cli::print_line(stderr, "error: " + ganglion::printable(error.what()));
        return ganglion::cli::failed;
    }
}
