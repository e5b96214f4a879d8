#pragma once

#include <memory>
#include <string_view>

#include <ganglion/communicator.hpp>

namespace boost::mpi {
class communicator;
}

namespace ganglion {

/// The ranks that work together. It must outlive everything that is made from it.
class Context {
public:
#ifndef GANGLION_NO_MPI
    /// Uses all ranks of the launch. Starts MPI and later ends it, unless it is already started.
    Context(int& argc, char**& argv);
    /// Collective. Uses the ranks of the caller's own communicator, which may then be freed.
    explicit Context(MPI_Comm ranks);
    /// The same, for a program that uses Boost.MPI.
    explicit Context(const boost::mpi::communicator& ranks);
#endif
    /// For the library's own use.
    explicit Context(std::unique_ptr<Communicator::Transport> transport);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() = default;

    /// This process's rank, counted from 0.
    int rank() const { return communicator_.rank(); }
    /// The number of ranks.
    int ranks() const { return communicator_.size(); }
    /// The communicator over these ranks.
    const Communicator& communicator() const { return communicator_; }

    /// Prints one line on stderr, from rank 0 alone.
    void say(std::string_view line) const;

    /// Ends every rank of the launch at once.
    [[noreturn]] void abort(int status) const;

    /// Silences say(), and with it all progress output.
    bool quiet = false;
    /// If set, say() gives it each line in place of stderr.
    std::function<void(const std::string& line)> printer{};

private:
    std::shared_ptr<void> session_;  ///< ends MPI when it is destroyed, if this Context started it
    Communicator communicator_;
};

}  // namespace ganglion
