#pragma once

// A program that is built without MPI defines GANGLION_NO_MPI, and runs on one rank.
#ifndef GANGLION_NO_MPI
#include <mpi.h>
#endif

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// What one rank has sent through Messages, and how long it has spent communicating.
struct Traffic {
    Index bytes_sent = 0;
    double seconds = 0;
};

/// A group of ranks. Copies of a Communicator are the same group.
///
/// The calls from split() on are collective: every rank of the group must make them, in the same
/// order. They carry control data, and none of them adds floating-point numbers.
class Communicator {
public:
    /// What carries the messages: MPI, or memory that threads share. For the library's own use.
    class Transport;

#ifndef GANGLION_NO_MPI
    /// Makes a private communicator of the same ranks, so that no message meets the caller's.
    explicit Communicator(MPI_Comm ranks);
    MPI_Comm native() const;
#endif
    explicit Communicator(std::unique_ptr<Transport> transport);

    int rank() const { return rank_; }
    int size() const { return size_; }
    Traffic traffic() const;

    /// Longer messages go in pieces, since MPI counts in `int`. Every rank must set the same limit.
    void set_message_limit(Index bytes) const;
    Index message_limit() const;

    /// A wait of more seconds than this ends the launch, with a message that names the ranks that
    /// were missing. It also holds for the groups that are split from this one. The default, 0,
    /// waits for ever.
    void set_stall_timeout(double seconds) const;
    double stall_timeout() const;

    /// Whether each call on a Collective or a Reduction first checks that all ranks are making the
    /// same call. It is on in a debug build, or with GANGLION_CHECK=1 in the environment.
    bool checking() const;
    void set_checking(bool on) const;
    /// Returns 1, 2, 3 and so on, to number the operations that are made on this group.
    Index next_serial() const;

    /// Gives MPI a moment to move the messages that are under way. It never waits.
    void progress() const;

    // These three are for messages that another library carries.

    /// Polls until `is_done` returns true, under the stall timeout. If that throws, the launch ends
    /// with its message.
    void await(const std::function<bool()>& is_done, const char* awaited) const;
    /// Every long wait calls `check` while that lives, and the launch ends likewise if it throws.
    void watch(const std::weak_ptr<const std::function<void()>>& check) const;
    void count_sent(Index bytes) const;

    /// The ranks that pass the same colour, in the order that they have here.
    Communicator split(int colour) const;
    /// A split that shares this group's count of traffic and its message limit.
    Communicator subgroup(int colour) const;
    /// The ranks that share memory with this one.
    Communicator node() const;

    void barrier() const;
    Index max(Index value) const;
    /// Replaces each value by its sum over the ranks, modulo 2^64.
    void sum(std::span<std::uint64_t> values) const;
    Index sum(Index value) const;
    void broadcast(std::string& text, int root) const;

    /// Sends values[r] to rank r, and returns the value that each rank sent to this one.
    std::vector<Index> all_to_all(const std::vector<Index>& values) const;
    /// Throws on every rank, naming two that differ, unless all ranks pass the same text.
    void require_same(const std::string& activity) const;

    /// Returns each rank's value, in rank order.
    template <class Value>
    std::vector<Value> all_gather(const Value& value) const {
        static_assert(std::is_trivially_copyable_v<Value>);
        std::vector<Value> all(size_);
        all_gather_bytes(&value, sizeof(Value), all.data());
        return all;
    }

    /// Runs work that does not communicate. If it fails on any rank, every rank throws the error
    /// of the lowest such rank, so that none is left waiting.
    void agree(const std::function<void()>& work) const;

    /// Like agree(), but only rank 0 runs the work.
    void on_first_rank(const std::function<void()>& work) const;

private:
    friend class Context;
    friend class Messages;
    struct State;

    Transport& transport() const;
    void all_gather_bytes(const void* value, int bytes, void* all) const;

    int rank_;
    int size_;
    std::shared_ptr<State> state_;
};

namespace detail {

/// One message that has been started and not yet waited for.
struct Request {
    bool is_send;
    int peer;
    int tag;
    std::span<std::byte> bytes;
    std::uint64_t handle = 0;  ///< set and read by the transport
    Index arrived = 0;         ///< after the wait, the bytes received; -1 if there were too many
};

}  // namespace detail

/// Non-blocking messages that are waited for together. Between two ranks, messages with one tag
/// arrive in order. An empty message is not sent. Buffers must live until wait() returns.
class Messages {
public:
    explicit Messages(Communicator ranks) : ranks_(std::move(ranks)) {}

    void send(int peer, std::span<const std::byte> bytes, int tag = 0);
    void receive(int peer, std::span<std::byte> bytes, int tag = 0);

    /// Throws if a message is not of the size that its receiver expected.
    void wait();

private:
    void start(const detail::Request& whole);

    Communicator ranks_;
    std::vector<detail::Request> requests_;
};

}  // namespace ganglion
