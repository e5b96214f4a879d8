#include <boost/mpi/communicator.hpp>
#include <cstdlib>

#include <fmt/format.h>
#include <ganglion/communicator.hpp>
#include <ganglion/error.hpp>

#include "base/clock.hpp"
#include "base/digest.hpp"
#include "comm/sentry.hpp"
#include "partition/hops.hpp"

namespace ganglion {
namespace {

namespace mpi = boost::mpi;

std::string error_text(int code) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    return text.data();
}

void check(int code, const char* call) {
    if (code != MPI_SUCCESS) throw RunError(fmt::format("{} failed: {}", call, error_text(code)));
}

/// A split, unlike a duplicate, drops a Cartesian topology, with which parallel HDF5 can write
/// wrong data and report success.
mpi::communicator private_copy(MPI_Comm ranks) {
    return mpi::communicator(ranks, mpi::comm_attach).split(0);
}

bool checks_by_default() {
    const char* asked = std::getenv("GANGLION_CHECK");
    return asked == nullptr ? GANGLION_DEBUG != 0 : std::string_view(asked) != "0";
}

}  // namespace

struct Communicator::State {
    struct Account {
        Traffic traffic;
        Index message_limit = message_bytes;
    };

    /// With no `watching` sentry, it has one of its own.
    State(mpi::communicator ranks, std::shared_ptr<Sentry> watching)
        : group(std::move(ranks)), sentry(std::move(watching)) {
        check(MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
        if (!sentry) sentry = std::make_shared<Sentry>(group);
    }

    /// A collective is started and then awaited, so that the sentry can watch it. Boost.MPI has
    /// none of that kind.
    template <class Start, class... Arguments>
    void collective(const char* name, Start start, Arguments... arguments) const {
        MPI_Request request = MPI_REQUEST_NULL;
        check(start(arguments..., group, &request), name);
        sentry->await({&request, 1}, group);
        check(MPI_Wait(&request, MPI_STATUS_IGNORE), name);
    }

    mpi::communicator group;
    std::shared_ptr<Sentry> sentry;
    std::shared_ptr<Account> account = std::make_shared<Account>();
    Index serial = 0;
    bool checking = checks_by_default();
};

Communicator::Communicator(MPI_Comm ranks)
    : Communicator(std::make_shared<State>(private_copy(ranks), nullptr)) {}

Communicator::Communicator(std::shared_ptr<State> state)
    : state_(std::move(state)), rank_(state_->group.rank()), size_(state_->group.size()) {}

MPI_Comm Communicator::native() const { return state_->group; }
Traffic Communicator::traffic() const { return state_->account->traffic; }

void Communicator::set_message_limit(Index bytes) const {
    state_->account->message_limit = std::clamp<Index>(bytes, 1, std::numeric_limits<int>::max());
}

Index Communicator::message_limit() const { return state_->account->message_limit; }
void Communicator::set_stall_timeout(double seconds) const { state_->sentry->set_limit(seconds); }
double Communicator::stall_timeout() const { return state_->sentry->limit(); }

bool Communicator::checking() const { return state_->checking; }
void Communicator::set_checking(bool on) const { state_->checking = on; }
Index Communicator::next_serial() const { return ++state_->serial; }

Communicator Communicator::split(int colour) const {
    return Communicator(std::make_shared<State>(state_->group.split(colour), state_->sentry));
}

Communicator Communicator::subgroup(int colour) const {
    Communicator part = split(colour);
    part.state_->account = state_->account;
    return part;
}

Communicator Communicator::node() const {
    MPI_Comm local = MPI_COMM_NULL;
    check(MPI_Comm_split_type(native(), MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &local),
          "MPI_Comm_split_type");
    return Communicator(std::make_shared<State>(mpi::communicator(local, mpi::comm_take_ownership),
                                                state_->sentry));
}

void Communicator::barrier() const { state_->collective("MPI_Ibarrier", MPI_Ibarrier); }

Index Communicator::max(Index value) const {
    if (size_ == 1) return value;
    const Stopwatch timed(state_->account->traffic.seconds);
    state_->collective("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, &value, 1, MPI_INT64_T,
                       MPI_MAX);
    return value;
}

void Communicator::sum(std::span<std::uint64_t> values) const {
    // In halves that cannot overflow, since MPI does not promise that a sum wraps.
    std::vector<std::uint64_t> halves;
    for (const std::uint64_t value : values)
        halves.insert(halves.end(), {value >> 32U, value & 0xFFFFFFFFU});
    state_->collective("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, halves.data(),
                       static_cast<int>(halves.size()), MPI_UINT64_T, MPI_SUM);
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = (halves[2 * i] << 32U) + halves[2 * i + 1];
}

Index Communicator::sum(Index value) const {
    auto bits = static_cast<std::uint64_t>(value);
    sum({&bits, 1});
    return static_cast<Index>(bits);
}

void Communicator::broadcast(std::string& text, int root) const {
    std::uint64_t length = text.size();
    state_->collective("MPI_Ibcast", MPI_Ibcast, &length, 1, MPI_UINT64_T, root);
    text.resize(length);
    const auto piece = static_cast<std::size_t>(state_->account->message_limit);
    for (std::size_t done = 0; done < length; done += piece) {
        state_->collective("MPI_Ibcast", MPI_Ibcast, text.data() + done,
                           static_cast<int>(std::min(piece, length - done)), MPI_CHAR, root);
    }
}

std::vector<Index> Communicator::all_to_all(const std::vector<Index>& values) const {
    std::vector<Index> arrived(size_);
    state_->collective("MPI_Ialltoall", MPI_Ialltoall, values.data(), 1, MPI_INT64_T,
                       arrived.data(), 1, MPI_INT64_T);
    return arrived;
}

void Communicator::require_same(const std::string& activity) const {
    const std::vector<Digest> all = all_gather(digest_of<char>(activity));
    const auto odd =
        std::find_if(all.begin(), all.end(), [&](Digest each) { return each != all[0]; });
    if (odd == all.end()) return;
    const auto other = static_cast<int>(odd - all.begin());
    std::array texts{activity, activity};
    broadcast(texts[0], 0);
    broadcast(texts[1], other);
    throw on_all_ranks(InputError(fmt::format(
        "the ranks disagree: rank 0 is at {}, but rank {} is at {}", texts[0], other, texts[1])));
}

void Communicator::all_gather_bytes(const void* value, int bytes, void* all) const {
    state_->collective("MPI_Iallgather", MPI_Iallgather, value, bytes, MPI_BYTE, all, bytes,
                       MPI_BYTE);
}

void Communicator::agree(const std::function<void()>& work) const {
    std::string failure;  // its kind, and then its message
    try {
        work();
    } catch (const InputError& error) {
        failure = std::string("I") + error.what();
    } catch (const std::bad_alloc&) {
        failure = fmt::format("Rrank {} is out of memory", rank_);
    } catch (const std::exception& error) {
        failure = std::string("R") + error.what();
    }
    const int lowest = size_ - static_cast<int>(max(failure.empty() ? 0 : size_ - rank_));
    if (lowest == size_) return;
    broadcast(failure, lowest);
    const std::string message =
        failure.substr(1) + (lowest > 0 ? fmt::format(" (on rank {})", lowest) : "");
    if (failure[0] == 'I') throw on_all_ranks(InputError(message));
    throw on_all_ranks(RunError(message));
}

void Communicator::on_first_rank(const std::function<void()>& work) const {
    agree([&] {
        if (rank_ == 0) work();
    });
}

void Messages::send(int peer, std::span<const std::byte> bytes, int tag) {
    auto& state = *ranks_.state_;
    const Stopwatch timed(state.account->traffic.seconds);
    if (peer != ranks_.rank()) state.account->traffic.bytes_sent += std::ssize(bytes);
    for (Index done = 0; done < std::ssize(bytes); done += state.account->message_limit) {
        const auto count =
            static_cast<int>(std::min(state.account->message_limit, std::ssize(bytes) - done));
        expected_.push_back({peer, -1});
        check(MPI_Isend(bytes.data() + done, count, MPI_BYTE, peer, tag, state.group,
                        &requests_.emplace_back()),
              "MPI_Isend");
    }
}

void Messages::receive(int peer, std::span<std::byte> bytes, int tag) {
    auto& state = *ranks_.state_;
    const Stopwatch timed(state.account->traffic.seconds);
    for (Index done = 0; done < std::ssize(bytes); done += state.account->message_limit) {
        const auto count =
            static_cast<int>(std::min(state.account->message_limit, std::ssize(bytes) - done));
        expected_.push_back({peer, count});
        check(MPI_Irecv(bytes.data() + done, count, MPI_BYTE, peer, tag, state.group,
                        &requests_.emplace_back()),
              "MPI_Irecv");
    }
}

void Messages::wait() {
    if (requests_.empty()) return;
    const Stopwatch timed(ranks_.state_->account->traffic.seconds);
    ranks_.state_->sentry->await(requests_, ranks_.native(),
                                 [this](std::size_t i) { return expected_[i].peer; });
    statuses_.resize(requests_.size());
    const int code =
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), statuses_.data());
    std::string failure;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
        const auto [peer, bytes] = expected_[i];
        const int error = code == MPI_ERR_IN_STATUS ? statuses_[i].MPI_ERROR : code;
        int count = -1;
        if (bytes >= 0 && error == MPI_SUCCESS) MPI_Get_count(&statuses_[i], MPI_BYTE, &count);
        if (error == MPI_ERR_TRUNCATE || (error == MPI_SUCCESS && count != bytes)) {
            failure =
                fmt::format("rank {} expected {} bytes from rank {}, which sent {}", ranks_.rank(),
                            bytes, peer, count < 0 ? "more" : std::to_string(count));
        } else if (error != MPI_SUCCESS && error != MPI_ERR_PENDING) {
            failure = fmt::format("a message between ranks {} and {} failed: {}", ranks_.rank(),
                                  peer, error_text(error));
        }
    }
    requests_.clear();
    expected_.clear();
    if (!failure.empty()) throw RunError(failure);
}

}  // namespace ganglion
