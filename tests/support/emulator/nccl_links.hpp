#pragma once

// The links between emulated GPUs, in memory that their processes share.

#include <atomic>
#include <memory>
#include <span>

#include "tests/support/emulator/emulator.hpp"

namespace emulator {

/// One call of ncclSend or ncclRecv.
struct Transfer {
    bool is_send;
    int peer;
    char* place;
    std::size_t bytes;
};

/// One rank's view of the links of a communicator.
class Links {
public:
    Links(std::string name, int its_rank, int its_ranks);
    Links(const Links&) = delete;
    Links& operator=(const Links&) = delete;
    ~Links();

    bool have_all_joined() const;
    bool has_shared_gpu() const;

    /// Begins a group, which is done only when its peers have taken or given all of its bytes. It
    /// fails the device on a mismatch, a deadlock, or a buffer that is touched meanwhile.
    Attempt begin(std::span<const Transfer> transfers, bool is_captured, bool corrupts);

    const int rank;
    const int ranks;
    int lost_peer = -1;  ///< one that a group needs, and whose process has ended

private:
    struct Header;
    struct Member;
    struct Link;
    class Group;

    Header& header() const;
    Member& member(int number) const;
    Link& link(int sender, int receiver) const;
    bool waits_for(int waiter, int peer) const;
    bool is_in_a_cycle() const;

    std::string name_;
    std::size_t bytes_;
    char* memory_;
};

}  // namespace emulator
