#include "tests/support/emulator/nccl_links.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>

#include <fmt/format.h>

namespace emulator {

// The shared memory starts as zeros, and holds a Header, each Member and each Link.

struct alignas(64) Links::Header {
    std::atomic<int> joined;
    std::atomic<bool> is_locked;  ///< it guards the links' counts
};

struct alignas(64) Links::Member {
    pid_t process;
    int gpu;
};

/// Carries one piece of a message at a time.
struct alignas(64) Links::Link {
    std::size_t sends;  ///< these two count the calls of all groups that have come to run
    std::size_t receives;
    std::atomic<bool> is_full;
    std::size_t message_bytes;
    bool is_captured;
    char piece[1 << 18];
};

class Links::Group {
public:
    /// From now on, what is sent must stay as it is, and what is received cannot be read.
    Group(Links& links, std::span<const Transfer> transfers, bool is_captured, bool corrupts)
        : links_(links), is_captured_(is_captured), corrupts_(corrupts) {
        for (const Transfer& transfer : transfers) {
            const Opening opening({transfer.place});
            if (!transfer.is_send) std::memset(transfer.place, poison, transfer.bytes);
            parts_.push_back({transfer, {transfer.place, transfer.place + transfer.bytes}});
        }
    }

    bool attempt() {
        if (!has_posted_ && !with_lock([this] { post(); })) return false;
        bool is_done = true;
        std::set<std::pair<bool, int>> busy;  // the messages of one link go in their order
        for (Part& part : parts_) {
            if (part.is_done) continue;
            if (!busy.contains({part.is_send, part.peer}))
                part.is_done = part.is_send ? send(part) : receive(part);
            if (!part.is_done) busy.emplace(part.is_send, part.peer);
            is_done = is_done && part.is_done;
        }
        if (is_done) deliver();
        if (!is_done && ++attempts_ % 256 == 0) look_for_trouble();
        return is_done;
    }

private:
    struct Part : Transfer {
        std::vector<char> held;
        std::size_t moved = 0;
        bool is_done = false;
    };

    /// It never waits, since the lock's holder may have been killed.
    bool with_lock(const std::function<void()>& work) const {
        if (links_.header().is_locked.exchange(true)) return false;
        work();
        links_.header().is_locked = false;
        return true;
    }

    Link& link_of(const Part& part) const {
        return part.is_send ? links_.link(links_.rank, part.peer)
                            : links_.link(part.peer, links_.rank);
    }

    void post() {
        for (const Part& part : parts_)
            ++(part.is_send ? link_of(part).sends : link_of(part).receives);
        has_posted_ = true;
    }

    /// A send is done only when all of it has been taken, which is the latest that NCCL allows.
    bool send(Part& part) const {
        Link& link = link_of(part);
        if (link.is_full) return false;
        if (part.moved == part.bytes) return true;
        const std::size_t count = std::min(sizeof link.piece, part.bytes - part.moved);
        std::memcpy(link.piece, &part.held[part.moved], count);
        part.moved += count;
        link.message_bytes = part.bytes;
        link.is_captured = is_captured_;
        link.is_full = true;
        return false;
    }

    bool receive(Part& part) const {
        Link& link = link_of(part);
        if (!link.is_full) return false;
        if (link.message_bytes != part.bytes) {
            fail(fmt::format("rank {} sent {} bytes where rank {} expected {}", part.peer,
                             link.message_bytes, links_.rank, part.bytes));
        }
        if (link.is_captured != is_captured_) fail("only one end of a message is in a graph");
        const std::size_t count = std::min(sizeof link.piece, part.bytes - part.moved);
        std::memcpy(&part.held[part.moved], link.piece, count);
        part.moved += count;
        link.is_full = false;
        return part.moved == part.bytes;
    }

    void deliver() {
        const auto is_poison = [](char byte) { return byte == static_cast<char>(poison); };
        for (Part& part : parts_) {
            const Opening opening({part.place});
            if (part.is_send ? !std::equal(part.held.begin(), part.held.end(), part.place)
                             : !std::all_of(part.place, part.place + part.bytes, is_poison))
                fail("a buffer was written while NCCL could be using it");
            if (part.is_send) continue;
            if (corrupts_) part.held.back() ^= 1;
            std::copy(part.held.begin(), part.held.end(), part.place);
        }
    }

    void look_for_trouble() const {
        for (const Part& part : parts_) {
            if (!part.is_done && kill(links_.member(part.peer).process, 0) != 0)
                links_.lost_peer = part.peer;
        }
        with_lock([this] {
            if (links_.is_in_a_cycle()) fail("NCCL's groups are in a deadlock");
        });
    }

    Links& links_;
    bool is_captured_;
    bool corrupts_;
    std::vector<Part> parts_;
    bool has_posted_ = false;
    std::size_t attempts_ = 0;
};

Links::Links(std::string name, int its_rank, int its_ranks)
    : rank(its_rank),
      ranks(its_ranks),
      name_(std::move(name)),
      bytes_(sizeof(Header) + ranks * (sizeof(Member) + ranks * sizeof(Link))) {
    const int file = shm_open(name_.c_str(), O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, static_cast<off_t>(bytes_)) != 0) std::abort();
    memory_ =
        static_cast<char*>(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    close(file);
    int device = 0;
    cudaGetDevice(&device);
    member(rank) = {getpid(), settings().first_device + device};
    if (++header().joined == ranks) shm_unlink(name_.c_str());
}

Links::~Links() {
    if (!have_all_joined()) shm_unlink(name_.c_str());
    munmap(memory_, bytes_);
}

Links::Header& Links::header() const { return *reinterpret_cast<Header*>(memory_); }

Links::Member& Links::member(int number) const {
    return reinterpret_cast<Member*>(&header() + 1)[number];
}

Links::Link& Links::link(int sender, int receiver) const {
    return reinterpret_cast<Link*>(&member(ranks))[sender * ranks + receiver];
}

bool Links::have_all_joined() const { return header().joined == ranks; }

bool Links::has_shared_gpu() const {
    std::set<int> gpus;
    for (int number = 0; number < ranks; ++number) gpus.insert(member(number).gpu);
    return std::ssize(gpus) < ranks;
}

/// Whether the waiter's group has a call that the peer has not come to.
bool Links::waits_for(int waiter, int peer) const {
    return link(waiter, peer).sends > link(waiter, peer).receives ||
           link(peer, waiter).receives > link(peer, waiter).sends;
}

bool Links::is_in_a_cycle() const {
    std::set<int> reached;
    for (std::vector<int> open{rank}; !open.empty();) {
        const int waiter = open.back();
        open.pop_back();
        for (int peer = 0; peer < ranks; ++peer) {
            if (waits_for(waiter, peer) && reached.insert(peer).second) open.push_back(peer);
        }
    }
    return reached.contains(rank);
}

Attempt Links::begin(std::span<const Transfer> transfers, bool is_captured, bool corrupts) {
    return [group = std::make_shared<Group>(*this, transfers, is_captured, corrupts)] {
        return group->attempt();
    };
}

}  // namespace emulator
