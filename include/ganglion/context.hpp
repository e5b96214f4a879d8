#pragma once

#include <memory>
#include <string_view>

#include <ganglion/communicator.hpp>

namespace ganglion {

/// The ranks that work together. It must outlive everything that is made from it.
class Context {
public:
    /// All ranks of the launch. Starts MPI, and later ends it, unless the caller has started it.
    Context(int& argc, char**& argv);
    /// The ranks of the caller's own communicator.
    explicit Context(MPI_Comm ranks);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context();

    int rank() const { return communicator_.rank(); }
    int ranks() const { return communicator_.size(); }
    const Communicator& communicator() const { return communicator_; }

    /// One line on stderr, from rank 0 alone.
    void say(std::string_view line) const;

    /// Ends every rank of the launch at once.
    [[noreturn]] void abort(int status) const;

    /// Silences say(), and so all progress.
    bool quiet = false;

private:
    struct Environment;

    std::unique_ptr<Environment> environment_;
    Communicator communicator_;
};

}  // namespace ganglion
