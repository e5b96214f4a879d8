#pragma once

// What carries a Communicator's messages. There are two kinds: mpi_transport.cpp, and
// thread_transport.cpp for ranks that are threads of this process, or for one rank alone.

#include <thread>

#include <ganglion/context.hpp>

namespace ganglion {

/// One rank's end of a group. Each call from split() to all_to_all() is collective.
class Communicator::Transport {
public:
    Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    virtual ~Transport() = default;

    virtual int rank() const = 0;
    virtual int size() const = 0;

    virtual std::unique_ptr<Transport> split(int colour) = 0;
    virtual std::unique_ptr<Transport> split_by_node() = 0;
    virtual Index max(Index value) = 0;
    /// In place, and modulo 2^64.
    virtual void sum(std::span<std::uint64_t> values) = 0;
    virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
    virtual void all_gather(const void* own, int bytes, void* all) = 0;
    virtual void all_to_all(std::span<const Index> sent, std::span<Index> arrived) = 0;

    /// Starts a send or a receive of at most INT_MAX bytes.
    virtual void start(detail::Request& request) = 0;
    /// Returns when all of the requests are done, with `arrived` set for each receive.
    virtual void wait(std::span<detail::Request> requests) = 0;
    /// Lets the messages that are under way move on, without waiting for any.
    virtual void progress() {}
    /// See the calls of Communicator that have these names.
    virtual void watch(const std::weak_ptr<const std::function<void()>>& /*check*/) {}
    virtual void await(const std::function<bool()>& is_done, const char* /*awaited*/) {
        while (!is_done()) std::this_thread::yield();
    }

    /// The longest wait in seconds, for this group and those split from it. 0 is no limit.
    virtual void set_timeout(double seconds) = 0;
    virtual double timeout() const = 0;

    /// Ends the other processes of the launch, if there are any.
    virtual void abort(int /*status*/) {}
};

using Transport = Communicator::Transport;

/// A group that has only this rank.
std::unique_ptr<Transport> one_rank_transport();

/// Runs `body` on that many ranks, each a thread of this process. If it throws on one rank, the
/// others stop at their next wait, and the first error is thrown here.
void run_on_threads(int ranks, const std::function<void(Context&)>& body);

}  // namespace ganglion
