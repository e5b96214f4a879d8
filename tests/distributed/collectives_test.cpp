#include <boost/mpl/list.hpp>
#include <numeric>

#include "tests/support/ranks.hpp"

namespace ganglion::testing {
namespace {

using Reals = boost::mpl::list<float, double>;

const Communicator& ranks() { return world().communicator(); }

/// Unequal, and 0 on rank 1.
Index count_of(int rank) { return (rank * 4 + 3) % 7; }

/// Any rank's values. They are small whole numbers, so that every sum is exact.
template <class Real>
std::vector<Real> values_of(int rank, Index count) {
    Draws draws(rank);
    std::vector<Real> values(count);
    for (Real& value : values) value = static_cast<Real>(draws.between(-99, 99));
    return values;
}

template <class Real>
std::vector<Real> joined(int end_rank) {
    std::vector<Real> all;
    for (int rank = 0; rank < end_rank; ++rank) {
        for (const Real value : values_of<Real>(rank, count_of(rank))) all.push_back(value);
    }
    return all;
}

template <class Real>
std::vector<Real> summed(int end_rank, Index count) {
    std::vector<Real> sums(count);
    for (int rank = 0; rank < end_rank; ++rank) {
        const auto terms = values_of<Real>(rank, count);
        for (Index i = 0; i < count; ++i) sums[i] += terms[i];
    }
    return sums;
}

template <class Real>
std::vector<Real> own_part(const std::vector<Real>& all) {
    const auto first = all.begin() + std::ssize(joined<Real>(ranks().rank()));
    return {first, first + count_of(ranks().rank())};
}

template <class Real>
Index dot(const std::vector<Real>& a, const std::vector<Real>& b) {
    return ranks().sum(static_cast<Index>(std::inner_product(a.begin(), a.end(), b.begin(), 0.0)));
}

/// The serial result, and <F x, y> = <x, F' y>. Two backward calls show that the adjoint adds.
template <class Real>
void check(Collective<Real> operation, const std::vector<Real>& expected) {
    const auto x = values_of<Real>(ranks().rank(), operation.input_size());
    const auto y = values_of<Real>(100 + ranks().rank(), operation.output_size());
    std::vector<Real> result(y.size(), 7);
    std::vector<Real> gradient(x.size());
    for (int call = 0; call < 2; ++call) operation.forward(x, result);
    for (int call = 0; call < 2; ++call) operation.backward(y, gradient);
    BOOST_TEST(same_bits(result, expected));
    BOOST_TEST(2 * dot(result, y) == dot(x, gradient));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(collectives)

BOOST_AUTO_TEST_CASE_TEMPLATE(with_every_root, Real, Reals) {
    using Op = Collective<Real>;
    const int size = ranks().size();
    const Index own = count_of(ranks().rank());
    for (int root = 0; root < size; ++root) {
        const auto on_root = [&](auto values) {
            return ranks().rank() == root ? values : decltype(values)();
        };
        for (const Index count : {0, 5}) {
            check(Op::broadcast(ranks(), count, root), values_of<Real>(root, count));
            check(Op::reduce(ranks(), count, root), on_root(summed<Real>(size, count)));
        }
        check(Op::gather(ranks(), own, root), on_root(joined<Real>(size)));
        check(Op::scatter(ranks(), own, root),
              own_part(values_of<Real>(root, std::ssize(joined<Real>(size)))));
    }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(with_no_root, Real, Reals) {
    using Op = Collective<Real>;
    const int size = ranks().size();
    const int rank = ranks().rank();
    for (const Index count : {0, 5}) {
        check(Op::all_reduce(ranks(), count), summed<Real>(size, count));
        check(Op::scan(ranks(), count), summed<Real>(rank + 1, count));
    }
    const auto all = joined<Real>(size);
    check(Op::all_gather(ranks(), count_of(rank)), all);
    check(Op::reduce_scatter(ranks(), count_of(rank)),
          own_part(summed<Real>(size, std::ssize(all))));

    std::vector<Index> counts;
    std::vector<Real> arriving;
    for (int peer = 0; peer < size; ++peer) {
        counts.push_back(count_of(2 * rank + peer));
        Index end = 0;
        for (int before = 0; before <= rank; ++before) end += count_of(2 * peer + before);
        const auto sent = values_of<Real>(peer, end);
        arriving.insert(arriving.end(), sent.end() - count_of(2 * peer + rank), sent.end());
    }
    check(Op::all_to_all(ranks(), counts), arriving);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(halos_may_be_wider_than_a_part_or_than_everything, Real, Reals) {
    const auto all = joined<Real>(ranks().size());
    const Index total = std::ssize(all);
    const Range own =
        Range{0, count_of(ranks().rank())}.shifted(std::ssize(joined<Real>(ranks().rank())));
    for (const bool periodic : {false, true}) {
        for (const Index halo : {0, 1, 5, 40}) {
            std::vector<Real> expected;
            for (Index i = own.begin - halo; i < own.end + halo; ++i)
                expected.push_back(periodic || (i >= 0 && i < total) ? all[(i + 40 * total) % total]
                                                                     : 0);
            check(Collective<Real>::halo_exchange(ranks(), own.size(), halo, periodic), expected);
        }
    }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(sends_and_receives, Real, Reals) {
    using Op = Collective<Real>;
    const int rank = ranks().rank();
    const int size = ranks().size();
    if (size > 1 && rank == 0)
        check(Op::receive(ranks(), 4, size - 1), values_of<Real>(size - 1, 4));
    if (size > 1 && rank > 0) check(Op::send(ranks(), rank == size - 1 ? 4 : 0, 0), {});

    // A ring of large messages, which would deadlock if the sends blocked.
    const Index count = 100000;
    const int before = (rank + size - 1) % size;
    Op send = Op::send(ranks(), count, (rank + 1) % size, 3);
    Op receive = Op::receive(ranks(), count, before, 3);
    const auto x = values_of<Real>(rank, count);
    std::vector<Real> y(count);
    std::vector<Real> gradient(count);
    send.start_forward(x, {});
    receive.forward({}, y);
    send.wait();
    BOOST_TEST(same_bits(y, values_of<Real>(before, count)));
    receive.start_backward(y, {});
    send.backward({}, gradient);
    receive.wait();
    BOOST_TEST(same_bits(gradient, x));
}

BOOST_AUTO_TEST_CASE(misuse_is_a_clear_error) {
    auto sum = Collective<float>::all_reduce(ranks(), 3);
    std::vector<float> three(3);
    std::vector<float> four(4);
    BOOST_TEST(fails_with([&] { sum.backward(three, three); }, "has no forward call"));
    BOOST_TEST(fails_with([&] { sum.forward(three, four); }, "forward got y of size 4"));
    BOOST_TEST(
        fails_with([&] { Collective<float>::gather(ranks(), 1, 99); }, "root 99: the ranks are"));

    Reduction<float, Max> largest(ReductionTree(ranks(), 3));
    BOOST_TEST(fails_with([&] { largest.forward(four); }, "got x of size 4"));
    largest.evaluate(three);
    BOOST_TEST(
        fails_with([&] { largest.backward(std::array{1.0F}, three); }, "has no forward call"));
}

BOOST_AUTO_TEST_CASE(checking_reports_ranks_that_disagree) {
    BOOST_CHECK_NO_THROW(ranks().require_same("the same words"));
    if (ranks().size() == 1) return;
    const Communicator checked = ranks().split(0);
    checked.set_checking(true);
    const bool last = checked.rank() == checked.size() - 1;
    const std::string culprit = "rank " + std::to_string(checked.size() - 1);
    BOOST_TEST(fails_with([&] { Collective<float>::broadcast(checked, 2, last ? 1 : 0); },
                          culprit + " is at making broadcast[2] of float with root 1"));
    auto sum = Collective<float>::all_reduce(checked, 2);
    auto scan = Collective<float>::scan(checked, 2);
    std::vector<float> x(2);
    std::vector<float> y(2);
    BOOST_TEST(
        fails_with([&] { (last ? scan : sum).forward(x, y); }, culprit + " is at forward of scan"));
    y.resize(last ? 1 : 2);
    BOOST_TEST(fails_with([&] { sum.forward(x, y); }, "of size 1 on " + culprit));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
