#pragma once

#include <mpi.h>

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

/// A group of ranks. Copies share one MPI communicator. The calls below the accessors are
/// collective; they carry control data, and none of them adds floating-point numbers.
class Communicator {
public:
    /// Makes a private communicator of the same ranks, so that no message meets the caller's.
    explicit Communicator(MPI_Comm ranks);

    int rank() const { return rank_; }
    int size() const { return size_; }
    MPI_Comm native() const;
    Traffic traffic() const;

    /// Longer messages go in pieces, since MPI counts in `int`. Every rank must set the same.
    void set_message_limit(Index bytes) const;
    Index message_limit() const;

    /// A wait of more seconds than this ends the launch, with a message that names the ranks that
    /// were missing. It holds for the groups that are split from this one too. 0, the default, is
    /// never.
    void set_stall_timeout(double seconds) const;
    double stall_timeout() const;

    /// Whether each call on a Collective or a Reduction first checks that all ranks are making the
    /// same one. It starts on in a debug build, or with GANGLION_CHECK=1 in the environment.
    bool checking() const;
    void set_checking(bool on) const;
    /// Numbers the operations that are made on this group.
    Index next_serial() const;

    Communicator split(int colour) const;
    /// A split that shares this group's traffic and its message limit.
    Communicator subgroup(int colour) const;
    /// The ranks that share memory with this one.
    Communicator node() const;

    void barrier() const;
    Index max(Index value) const;
    /// Wraps round at 2^64.
    void sum(std::span<std::uint64_t> values) const;
    Index sum(Index value) const;
    void broadcast(std::string& text, int root) const;

    /// values[r] goes to rank r.
    std::vector<Index> all_to_all(const std::vector<Index>& values) const;
    /// Throws on every rank, naming two that differ, unless all give the same words.
    void require_same(const std::string& activity) const;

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

    /// The same for work that only rank 0 does.
    void on_first_rank(const std::function<void()>& work) const;

private:
    friend class Messages;
    struct State;

    explicit Communicator(std::shared_ptr<State> state);
    void all_gather_bytes(const void* value, int bytes, void* all) const;

    std::shared_ptr<State> state_;
    int rank_;
    int size_;
};

/// Non-blocking messages that are waited for together. Between two ranks, those with one tag
/// arrive in order. An empty message is not sent. Buffers must live until wait() returns.
class Messages {
public:
    explicit Messages(Communicator ranks) : ranks_(std::move(ranks)) {}

    void send(int peer, std::span<const std::byte> bytes, int tag = 0);
    void receive(int peer, std::span<std::byte> bytes, int tag = 0);

    /// Throws if a message is not of the size that its receiver expected.
    void wait();

private:
    struct Expected {
        int peer;
        int bytes;  ///< -1 for a send
    };

    Communicator ranks_;
    std::vector<MPI_Request> requests_;
    std::vector<MPI_Status> statuses_;
    std::vector<Expected> expected_;
};

}  // namespace ganglion
