// The emulator's NCCL finds the mistakes that would hang a real one, or that would spoil its data.

#include "backend/gpu.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulator/emulator.hpp"

namespace ganglion::testing {
namespace {

/// A rank that sends to itself.
struct Loopback {
    std::unique_ptr<Backend> backend = make_backend({.backend = BackendKind::cuda});
    std::unique_ptr<Carrier> carrier = make_nccl_carrier(
        *backend, {make_nccl_id(), 0, 1, 10, [](const std::function<bool()>& is_done) {
                       while (!is_done()) continue;
                   }});
    Buffer sent = uploaded(*backend, {1, 2});
    Buffer arrived = backend->allocate(2);
    Buffer copied = backend->allocate(2);

    Loopback() = default;
    Loopback(const Loopback&) = delete;
    Loopback& operator=(const Loopback&) = delete;
    ~Loopback() { emulator::forget_failure(); }

    static Parcel parcel(const Buffer& buffer, std::size_t floats = 2) {
        return {0, std::as_writable_bytes(std::span(buffer.get(), floats))};
    }
    void start() const { carrier->start(0, {{parcel(sent)}, {parcel(arrived)}}); }
    void add(const Buffer& from, const Buffer& to) const {
        const Strided sum{to.get(), {1, 2, 1, 1}, {0, 1, 0, 0}};
        backend->run(AddValues{{from.get(), sum.size, sum.stride}, sum, sum});
    }
    std::vector<float> values_of(const Buffer& buffer) const {
        std::vector<float> values(2);
        backend->download(buffer.get(), values);
        return values;
    }
    auto ends_with(const char* cause) const {
        return fails_with<RunError>(
            [&] {
                carrier->finish(0);
                backend->wait();
            },
            cause);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(nccl, Loopback)

BOOST_AUTO_TEST_CASE(messages_follow_the_kernels_before_and_precede_those_after) {
    add(sent, sent);
    start();
    carrier->finish(0);
    add(arrived, copied);
    BOOST_TEST(values_of(copied) == std::vector<float>({2, 4}));
}

BOOST_AUTO_TEST_CASE(what_is_read_before_the_finish_is_nan) {
    start();
    add(arrived, copied);
    carrier->finish(0);
    BOOST_TEST(std::isnan(values_of(copied)[0]));
}

BOOST_AUTO_TEST_CASE(a_buffer_that_is_being_sent_cannot_be_reused) {
    start();
    add(sent, sent);
    BOOST_TEST(ends_with("written while NCCL could be using it"));
}

BOOST_AUTO_TEST_CASE(nor_can_one_that_is_being_received) {
    start();
    backend->run(Clear{arrived.get(), 1});
    BOOST_TEST(ends_with("written while NCCL could be using it"));
}

BOOST_AUTO_TEST_CASE(sizes_must_match_in_order) {
    carrier->start(0, {{parcel(sent, 1), parcel(sent)}, {parcel(arrived), parcel(copied, 1)}});
    BOOST_TEST(ends_with("sent 4 bytes where rank 0 expected 8"));
}

BOOST_AUTO_TEST_CASE(a_send_blocks_the_group_that_would_receive_it) {
    carrier->start(1, {{parcel(sent)}, {}});
    carrier->start(0, {{}, {parcel(arrived)}});
    BOOST_TEST(ends_with("deadlock"));
}

BOOST_AUTO_TEST_CASE(a_capture_must_finish_its_messages) {
    const auto slot = backend->make_step_slot();
    BOOST_TEST(fails_with<RunError>([&] { slot->capture([&] { start(); }); }, "not joined"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
