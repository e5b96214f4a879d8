#include <boost/mpi/communicator.hpp>

#include "tests/support/ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(context)

BOOST_AUTO_TEST_CASE(it_outlives_the_boost_communicator_that_it_was_made_from) {
    const int parity = world().rank() % 2;
    // The key reverses the order of the ranks, and the context must keep that order.
    const Context half(boost::mpi::communicator().split(parity, -world().rank()));
    std::vector<int> expected;
    for (int rank = world().ranks() - 1; rank >= 0; --rank) {
        if (rank % 2 == parity) expected.push_back(rank);
    }
    BOOST_TEST(half.communicator().all_gather(world().rank()) == expected);
}

BOOST_AUTO_TEST_CASE(its_messages_do_not_meet_the_callers) {
    const boost::mpi::communicator own(MPI_COMM_SELF, boost::mpi::comm_duplicate);
    const Context context(own);
    const int callers = 1;
    boost::mpi::request sending = own.isend(0, 0, callers);

    const std::array<int, 1> sent{2};
    std::array<int, 1> arrived{};
    Messages messages(context.communicator());
    messages.receive(0, std::as_writable_bytes(std::span(arrived)));
    messages.send(0, std::as_bytes(std::span(sent)));
    messages.wait();
    BOOST_TEST(arrived == sent);

    own.recv(0, 0, arrived[0]);
    sending.wait();
    BOOST_TEST(arrived[0] == callers);
}

BOOST_AUTO_TEST_CASE(a_rank_that_a_split_left_out_is_refused) {
    const auto says_why = [](const InputError& error) {
        return std::string_view(error.what()).starts_with("the communicator is null");
    };
    const boost::mpi::communicator none = boost::mpi::communicator().split(MPI_UNDEFINED);
    BOOST_CHECK_EXCEPTION(Context{none}, InputError, says_why);
    BOOST_CHECK_EXCEPTION(Context{MPI_COMM_NULL}, InputError, says_why);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
