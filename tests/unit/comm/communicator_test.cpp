#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(communicator)

BOOST_AUTO_TEST_CASE(collectives_give_every_rank_the_result) {
    for (const int count : {1, 2, 5}) {
        const auto results = on_ranks(count, [](const Context& context) {
            const Communicator& ranks = context.communicator();
            std::string text = ranks.rank() == ranks.size() - 1 ? "last" : "";
            ranks.broadcast(text, ranks.size() - 1);
            const std::vector<Index> own(ranks.size(), ranks.rank());
            return std::vector<Index>{ranks.max(ranks.rank()), ranks.sum(2), std::ssize(text),
                                      ranks.all_gather(ranks.rank()).back(),
                                      ranks.all_to_all(own).back()};
        });
        for (const auto& result : results)
            BOOST_TEST(result ==
                       (std::vector<Index>{count - 1, 2L * count, 4, count - 1, count - 1}));
    }
}

BOOST_AUTO_TEST_CASE(a_split_keeps_the_order_of_its_ranks) {
    const auto results = on_ranks(5, [](const Context& context) {
        return context.communicator().split(context.rank() % 2).all_gather(context.rank());
    });
    BOOST_TEST(results[4] == (std::vector{0, 2, 4}));
    BOOST_TEST(results[1] == (std::vector{1, 3}));
}

BOOST_AUTO_TEST_CASE(receives_match_in_the_order_that_they_were_started) {
    const auto results = on_ranks(2, [](const Context& context) {
        std::vector<int> values{10 * context.rank() + 1, 10 * context.rank() + 2, 0, 0};
        const auto slot = [&](int i) { return std::as_writable_bytes(std::span(&values[i], 1)); };
        std::vector batches(2, Messages(context.communicator()));
        context.communicator().set_message_limit(3);
        for (const int i : {0, 1}) {
            batches[i].send(1 - context.rank(), slot(i));
            batches[i].receive(1 - context.rank(), slot(i + 2));
        }
        for (const int i : {1, 0}) batches[i].wait();
        return values;
    });
    BOOST_TEST(results[0] == (std::vector{1, 2, 11, 12}));
}

BOOST_AUTO_TEST_CASE(a_message_of_another_size_is_an_error) {
    for (const std::size_t sent : {3, 5}) {
        const auto trade = [&](const Context& context) {
            std::vector<std::byte> bytes(context.rank() == 0 ? sent : 4);
            Messages messages(context.communicator());
            context.rank() == 0 ? messages.send(1, bytes) : messages.receive(0, bytes);
            messages.wait();
        };
        BOOST_TEST(fails_with<RunError>([&] { run_on_threads(2, trade); },
                                        sent == 3 ? "which sent 3" : "which sent more"));
    }
}

BOOST_AUTO_TEST_CASE(a_failure_or_a_stall_on_one_rank_ends_all) {
    const auto fail = [](const Context& context) {
        if (context.rank() == 1) throw InputError("only here");
        context.communicator().barrier();
    };
    BOOST_TEST(fails_with([&] { run_on_threads(3, fail); }, "only here"));
    const auto stall = [](const Context& context) {
        context.communicator().set_stall_timeout(0.01);
        if (context.rank() == 0) context.communicator().barrier();
    };
    BOOST_TEST(fails_with<RunError>([&] { run_on_threads(2, stall); }, "rank 0 stalled"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
