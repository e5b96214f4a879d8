#include <cstdlib>
#include <utility>

#include <fmt/format.h>
#include <ganglion/communicator.hpp>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/clock.hpp"
#include "base/digest.hpp"
#include "comm/transport.hpp"
#include "partition/transfers.hpp"

namespace ganglion {
namespace {

bool checks_by_default() {
    const char* asked = std::getenv("GANGLION_CHECK");
    return asked == nullptr ? GANGLION_DEBUG != 0 : std::string_view(asked) != "0";
}

}  // namespace

struct Communicator::State {
    /// What a group shares with its subgroups.
    struct Account {
        Traffic traffic;
        Index message_limit = message_bytes;
    };

    std::unique_ptr<Transport> transport;
    std::shared_ptr<Account> account = std::make_shared<Account>();
    Index serial = 0;
    bool checking = checks_by_default();
};

Communicator::Communicator(std::unique_ptr<Transport> transport)
    : rank_(transport->rank()),
      size_(transport->size()),
      state_(std::make_shared<State>(State{std::move(transport)})) {}

Transport& Communicator::transport() const { return *state_->transport; }
Traffic Communicator::traffic() const { return state_->account->traffic; }

void Communicator::set_message_limit(Index bytes) const {
    state_->account->message_limit = std::clamp<Index>(bytes, 1, std::numeric_limits<int>::max());
}

Index Communicator::message_limit() const { return state_->account->message_limit; }
void Communicator::set_stall_timeout(double seconds) const { transport().set_timeout(seconds); }
double Communicator::stall_timeout() const { return transport().timeout(); }

bool Communicator::checking() const { return state_->checking; }
void Communicator::set_checking(bool on) const { state_->checking = on; }
Index Communicator::next_serial() const { return ++state_->serial; }

Communicator Communicator::split(int colour) const {
    return Communicator(transport().split(colour));
}

Communicator Communicator::subgroup(int colour) const {
    Communicator part = split(colour);
    part.state_->account = state_->account;
    return part;
}

Communicator Communicator::node() const { return Communicator(transport().split_by_node()); }

void Communicator::barrier() const { transport().max(0); }

Index Communicator::max(Index value) const {
    if (size_ == 1) return value;
    const Stopwatch timed(state_->account->traffic.seconds);
    return transport().max(value);
}

void Communicator::sum(std::span<std::uint64_t> values) const { transport().sum(values); }

Index Communicator::sum(Index value) const {
    auto bits = static_cast<std::uint64_t>(value);
    sum({&bits, 1});
    return static_cast<Index>(bits);
}

void Communicator::broadcast(std::string& text, int root) const {
    std::uint64_t length = text.size();
    transport().broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
    text.resize(length);
    const std::span bytes = std::as_writable_bytes(std::span(text));
    const auto piece = static_cast<std::size_t>(message_limit());
    for (std::size_t done = 0; done < length; done += piece)
        transport().broadcast(bytes.subspan(done, std::min<std::size_t>(piece, length - done)),
                              root);
}

std::vector<Index> Communicator::all_to_all(const std::vector<Index>& values) const {
    std::vector<Index> arrived(size_);
    transport().all_to_all(values, arrived);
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
    transport().all_gather(value, bytes, all);
}

void Communicator::agree(const std::function<void()>& work) const {
    std::string failure;  // its kind, and then its message
    try {
        const StandardFloatMode mode;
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

void Communicator::progress() const {
    const Stopwatch timed(state_->account->traffic.seconds);
    transport().progress();
}

void Communicator::await(const std::function<bool()>& is_done, const char* awaited) const {
    transport().await(is_done, awaited);
}

void Communicator::watch(const std::weak_ptr<const std::function<void()>>& check) const {
    transport().watch(check);
}

void Communicator::count_sent(Index bytes) const { state_->account->traffic.bytes_sent += bytes; }

void Messages::start(const detail::Request& whole) {
    const Stopwatch timed(ranks_.state_->account->traffic.seconds);
    const auto limit = static_cast<std::size_t>(ranks_.message_limit());
    for (std::size_t done = 0; done < whole.bytes.size(); done += limit) {
        detail::Request piece = whole;
        piece.bytes = whole.bytes.subspan(done, std::min(limit, whole.bytes.size() - done));
        ranks_.transport().start(piece);
        requests_.push_back(piece);
    }
}

void Messages::send(int peer, std::span<const std::byte> bytes, int tag) {
    if (peer != ranks_.rank()) ranks_.count_sent(std::ssize(bytes));
    start({true, peer, tag, {const_cast<std::byte*>(bytes.data()), bytes.size()}});
}

void Messages::receive(int peer, std::span<std::byte> bytes, int tag) {
    start({false, peer, tag, bytes});
}

void Messages::wait() {
    if (requests_.empty()) return;
    const Stopwatch timed(ranks_.state_->account->traffic.seconds);
    std::vector<detail::Request> awaited = std::exchange(requests_, {});
    ranks_.transport().wait(awaited);
    for (const detail::Request& request : awaited) {
        if (request.is_send || request.arrived == std::ssize(request.bytes)) continue;
        throw RunError(fmt::format("rank {} expected {} bytes from rank {}, which sent {}",
                                   ranks_.rank(), request.bytes.size(), request.peer,
                                   request.arrived < 0 ? "more" : std::to_string(request.arrived)));
    }
    awaited.clear();
    requests_ = std::move(awaited);  // keeps its memory
}

}  // namespace ganglion
