// A pretrained model's tokenizer and its chat template need Hugging Face's own libraries, which the
// Python tools have. So the program starts one of those, and talks to it over a socket.

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "predict/tokenizer.hpp"

namespace ganglion {
namespace {

class TokenizerProcess {
public:
    TokenizerProcess() = default;
    TokenizerProcess(const TokenizerProcess&) = delete;
    TokenizerProcess& operator=(const TokenizerProcess&) = delete;
    ~TokenizerProcess() {
        if (process_ < 0) return;
        close(socket_);  // at which it ends
        waitpid(process_, nullptr, 0);
    }

    /// The answer is empty if the process has ended.
    std::string ask(const std::string& request) {
        if (process_ < 0) start();
        const std::string line = request + "\n";
        for (std::string_view rest = line; !rest.empty();) {
            const ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
            if (sent < 0 && errno != EINTR) return "";
            rest.remove_prefix(std::max<ssize_t>(sent, 0));
        }
        std::string answer;
        for (std::array<char, 4096> piece{}; !answer.ends_with('\n');) {
            const ssize_t got = read(socket_, piece.data(), piece.size());
            if (got == 0 || (got < 0 && errno != EINTR)) return "";
            answer.append(piece.data(), std::max<ssize_t>(got, 0));
        }
        return answer;
    }

private:
    void start() {
        std::array<int, 2> ends{};
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
            throw RunError("ganglion-tokenize cannot be started: " + system_error_text());
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        std::array<std::string, 2> words{"ganglion-tokenize", "--serve"};
        const std::array<char*, 3> arguments{words[0].data(), words[1].data(), nullptr};
        pid_t process = -1;
        const int failure =
            posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        if (failure == 0) {
            process_ = process;
            socket_ = ends[0];
            return;
        }
        close(ends[0]);
        errno = failure;
        throw InputError(
            "this model's text needs the program ganglion-tokenize on PATH, which cannot be "
            "started: " +
            system_error_text() + ". Install the Python tools, with pip install ./tools/python");
    }

    pid_t process_ = -1;
    int socket_ = -1;
};

}  // namespace

TokenizerCall tokenizer_program() {
    return [process = std::make_shared<TokenizerProcess>()](const std::string& request) {
        return process->ask(request);
    };
}

}  // namespace ganglion
