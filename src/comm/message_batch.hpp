#pragma once

#include <vector>

#include <ganglion/communicator.hpp>

#include "backend/backend.hpp"
#include "partition/transfers.hpp"

namespace ganglion {

/// Messages to and from a back end's memory: list them, start(), do other work, finish().
class MessageBatch {
public:
    MessageBatch(const Communicator& ranks, Backend& backend)
        : messages_(ranks), staging_(ranks.size() > 1 ? backend.make_staging() : nullptr) {}

    void send(int peer, std::span<std::byte> values) { outgoing_.add(peer, values); }
    void receive(int peer, std::span<std::byte> values) { incoming_.add(peer, values); }

    void start(int tag) {
        tag_ = tag;
        if (empty()) return;
        if (staging_) return staging_->collect(outgoing_.buffers, incoming_.buffers);
        hand_over();
    }

    /// After start(): makes sure that MPI has the messages, for a peer that needs them before this
    /// rank calls finish().
    void flush() {
        if (empty() || handed_over_) return;
        staging_->wait();
        hand_over();
    }

    void finish() {
        if (empty()) return;
        // A GPU has its next work queued by now, and runs it while the host waits here.
        flush();
        handed_over_ = false;
        messages_.wait();
        if (staging_) staging_->deliver();
        outgoing_.clear();
        incoming_.clear();
    }

private:
    struct List {
        std::vector<int> peers;
        std::vector<std::span<std::byte>> buffers;

        void add(int peer, std::span<std::byte> values) {
            if (values.empty()) return;
            peers.push_back(peer);
            buffers.push_back(values);
        }
        void clear() {
            peers.clear();
            buffers.clear();
        }
    };

    bool empty() const { return outgoing_.peers.empty() && incoming_.peers.empty(); }

    void hand_over() {
        handed_over_ = true;
        for (std::size_t i = 0; i < incoming_.peers.size(); ++i)
            messages_.receive(incoming_.peers[i], incoming_.buffers[i], tag_);
        for (std::size_t i = 0; i < outgoing_.peers.size(); ++i)
            messages_.send(outgoing_.peers[i], outgoing_.buffers[i], tag_);
    }

    Messages messages_;
    std::unique_ptr<DeviceStaging> staging_;
    List outgoing_;
    List incoming_;
    int tag_ = 0;
    bool handed_over_ = false;
};

/// How many floats of a sum travel at a time.
inline Index chunk_floats(const Communicator& ranks) {
    return divide_up(std::min(chunk_bytes, ranks.message_limit()), sizeof(float));
}

}  // namespace ganglion
