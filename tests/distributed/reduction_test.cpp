#include <boost/mpl/list.hpp>
#include <numbers>
#include <numeric>

#include "tests/support/ranks.hpp"

namespace ganglion::testing {
namespace {

using BuiltIns = boost::mpl::list<Sum, Product, Min, Max, ArgMin, ArgMax, LogSumExp, L2Norm,
                                  MeanVariance, L1Max>;

template <class Value>
std::vector<double> scalars(const std::vector<Value>& values) {
    std::vector<double> all;
    for (const Value& value : values) {
        for (const std::size_t offset : detail::scalar_offsets<Value>())
            all.push_back(detail::member<typename detail::Members<Value>::Scalar>(value, offset));
    }
    return all;
}

/// 1, 2, 3 and so on: the gradient that these tests give a result.
template <class Result>
Result weights() {
    Result result{};
    typename detail::Members<Result>::Scalar next = 0;
    for (const std::size_t offset : detail::scalar_offsets<Result>())
        detail::set_member(result, offset, ++next);
    return result;
}

struct Outcome {
    std::vector<double> result;
    std::vector<double> gradient;  ///< of this rank's elements
};

Range share(const Context& context, Index size) {
    const Range leaves = even_part(divide_up(size, 2), context.ranks(), context.rank());
    return intersect(Range{2 * leaves.begin, 2 * leaves.end}, {0, size});
}

template <Form How, class Input, class Operator>
Outcome run(const Context& context, Operator op, const std::vector<Input>& all,
            int root = all_ranks) {
    using Result = ResultOf<Input, Operator>;
    const Range own = share(context, std::ssize(all));
    Reduction<Input, Operator, How> reduction(ReductionTree(context.communicator(), own.size(), 2),
                                              root, op);
    const auto y = reduction.forward(std::span(all).subspan(own.begin, own.size()));
    const std::vector<Result> result(y.begin(), y.end());
    std::vector<Input> gradient(own.size());
    reduction.backward_once(std::vector(y.size(), weights<Result>()), gradient);
    return {scalars(result), scalars(gradient)};
}

/// Checks that all ranks give the serial bits, with either kind of root, and returns those.
template <Form How, class Input, class Operator>
Outcome run_everywhere(Operator op, const std::vector<Input>& all) {
    Outcome serial = run<How>(alone(), op, all);
    const Range own = share(world(), std::ssize(all));
    const Index each = std::ssize(detail::scalar_offsets<Input>());
    const std::vector part(serial.gradient.begin() + own.begin * each,
                           serial.gradient.begin() + own.end * each);
    for (const int root : {all_ranks, world().ranks() - 1}) {
        const Outcome parallel = run<How>(world(), op, all, root);
        BOOST_TEST(same_bits(parallel.gradient, part));
        if (root == all_ranks || root == world().rank())
            BOOST_TEST(same_bits(parallel.result, serial.result));
    }
    return serial;
}

template <class Input, class Operator>
void check_finite_differences(Operator op, const std::vector<Input>& x, const Outcome& outcome) {
    const auto objective = [&](std::size_t element, std::size_t offset, double move) {
        std::vector<Input> moved = x;
        detail::set_member(moved[element], offset,
                           detail::member<double>(x[element], offset) + move);
        double sum = 0;
        double weight = 0;
        for (const double value : run<Form::derived>(alone(), op, moved).result)
            sum += ++weight * value;
        return sum;
    };
    auto gradient = outcome.gradient.begin();
    for (std::size_t element = 0; element < x.size(); ++element) {
        for (const std::size_t offset : detail::scalar_offsets<Input>()) {
            const double slope =
                (objective(element, offset, 1e-6) - objective(element, offset, -1e-6)) / 2e-6;
            BOOST_TEST(std::abs(slope - *gradient++) < 1e-8);
        }
    }
}

/// Not commutative, and with state.
struct MatrixProduct {
    double factor = 1;

    template <class Real>
    std::array<Real, 4> operator()(const std::array<Real, 4>& a,
                                   const std::array<Real, 4>& b) const {
        return {factor * (a[0] * b[0] + a[1] * b[2]), factor * (a[0] * b[1] + a[1] * b[3]),
                factor * (a[2] * b[0] + a[3] * b[2]), factor * (a[2] * b[1] + a[3] * b[3])};
    }
};

/// A product whose `post` reads the result, whether or not it has said so.
template <bool Honest>
struct PlainProduct : Needs<true, Honest> {
    auto operator()(auto a, auto b) const { return a * b; }
    double pre(double /*y*/, double gradient) const { return gradient; }
    double post(double x, double y, double seed) const { return seed * y / x; }
};

/// The product of the two largest elements, with a state that cannot go in a message.
struct TopTwo {
    template <class Real>
    std::vector<Real> lift(Real x, Index /*index*/) const {
        return {x};
    }
    template <class Real>
    std::vector<Real> operator()(std::vector<Real> a, const std::vector<Real>& b) const {
        a.insert(a.end(), b.begin(), b.end());
        std::stable_sort(a.begin(), a.end(), std::greater<>());
        return {a[0], a[1]};
    }
    auto finish(const auto& y) const { return y[0] * y[1]; }
};

const std::vector<double> ties{1, 3, -2, 0.5, 3, -2, 3, -2, 1};
const std::vector<double> one_zero{2, 3, 1, 1, 0, -1, 5};
const std::vector<double> two_zeros{2, 0, 1, 1, 3, -1, 0};

}  // namespace

BOOST_AUTO_TEST_SUITE(reductions)

BOOST_AUTO_TEST_CASE_TEMPLATE(the_two_forms_agree_on_any_ranks, Operator, BuiltIns) {
    const std::vector<double> random = Draws(1).reals<double>(23);
    for (const auto& x :
         {random, ties, one_zero, two_zeros, std::vector{0.0, 0.0, 0.0}, std::vector{-4.0}}) {
        const Outcome derived = run_everywhere<Form::derived>(Operator(), x);
        const Outcome optimised = run_everywhere<Form::optimised>(Operator(), x);
        BOOST_TEST(same_bits(derived.result, optimised.result));
        for (std::size_t i = 0; i < x.size(); ++i)
            BOOST_TEST(std::abs(derived.gradient[i] - optimised.gradient[i]) <=
                       1e-13 * std::abs(derived.gradient[i]) + 1e-15);
        if (x == random) check_finite_differences(Operator(), x, optimised);
        const std::vector<float> narrow(x.begin(), x.end());
        run_everywhere<Form::optimised>(Operator(), narrow);
        check_adjoint(Operator(), narrow, weights<ResultOf<float, Operator>>());
    }
}

BOOST_AUTO_TEST_CASE(known_values_ties_and_zeros) {
    const auto serial = [](auto op, const std::vector<double>& x) {
        return run<Form::optimised>(alone(), op, x);
    };
    using List = std::vector<double>;
    BOOST_TEST(serial(Max(), ties).gradient == (List{0, 1, 0, 0, 0, 0, 0, 0, 0}));
    BOOST_TEST(serial(Min(), ties).gradient == (List{0, 0, 1, 0, 0, 0, 0, 0, 0}));
    BOOST_TEST(serial(Product(), one_zero).gradient == (List{0, 0, 0, 0, -30, 0, 0}));
    BOOST_TEST(serial(Product(), two_zeros).gradient == List(7));
    BOOST_TEST(serial(Product(), ties).result == List{-108});
    BOOST_TEST(serial(L2Norm(), {3, -4}).result == List{5});
    BOOST_TEST(serial(L1Max(), {3, -4}).result == (List{7, 4}));
    BOOST_TEST(serial(MeanVariance(), {1e9 + 1, 1e9 + 3, 1e9 + 5, 1e9 + 7}).result ==
               (List{1e9 + 4, 5}));
    const double infinity = std::numeric_limits<double>::infinity();
    BOOST_TEST(serial(LogSumExp(), {-infinity, -infinity, 1e4, 1e4}).result[0] ==
               1e4 + std::numbers::ln2);
    BOOST_TEST(std::isnan(serial(Max(), {1, std::nan(""), 2}).result[0]));
}

BOOST_AUTO_TEST_CASE(a_product_of_matrices_keeps_its_order) {
    std::vector<std::array<double, 4>> matrices(11);
    Draws draws(3);
    for (auto& matrix : matrices) std::copy_n(draws.reals<double>(4).begin(), 4, matrix.begin());
    const MatrixProduct op{1.5};
    const Outcome outcome = run_everywhere<Form::derived>(op, matrices);
    const auto chain = std::accumulate(matrices.begin() + 1, matrices.end(), matrices[0], op);
    for (std::size_t i = 0; i < 4; ++i) BOOST_TEST(std::abs(outcome.result[i] - chain[i]) < 1e-13);
    check_finite_differences(op, matrices, outcome);
}

BOOST_AUTO_TEST_CASE(the_checker_finds_a_post_that_reads_what_it_did_not_ask_for) {
    check_adjoint(PlainProduct<true>(), ties, 1.0);
    BOOST_TEST(
        fails_with([] { check_adjoint(PlainProduct<false>(), ties, 1.0); }, "for element 0"));
    BOOST_TEST(run_everywhere<Form::optimised>(PlainProduct<true>(), ties).gradient[1] == -36);
}

BOOST_AUTO_TEST_CASE(calls_are_undone_last_first_and_each_ranks_copy_counts) {
    Reduction<double, L2Norm> norm(
        ReductionTree(world().communicator(), world().rank() == 0 ? 2 : 0));
    const auto own = [](const std::vector<double>& x) {
        return world().rank() == 0 ? x : std::vector<double>();
    };
    norm.forward(own({1, 0, 0, -2}), 2);
    norm.forward(own({0, 8}));
    std::vector<double> gradient = own({0, 0});
    norm.backward(std::array{1.0}, gradient);
    BOOST_TEST(gradient == own({0, 1.0 * world().ranks()}));
    gradient = own({5, 5, 5, 5});
    norm.backward_once(std::array{1.0, 3.0}, gradient);
    BOOST_TEST(gradient == own({6, 5, 5, 2}));
}

BOOST_AUTO_TEST_CASE(the_optimised_form_sends_only_what_was_asked_for) {
    const Communicator& ranks = world().communicator();
    const auto backward_bytes = [&](auto op) {
        Reduction<double, decltype(op)> reduction(ReductionTree(ranks, 9), 0, op);
        const auto y = reduction.forward(ties);
        std::vector<double> gradient(9);
        const Index before = ranks.traffic().bytes_sent;
        reduction.backward(y, gradient);
        return ranks.sum(ranks.traffic().bytes_sent - before);
    };
    BOOST_TEST(backward_bytes(PlainProduct<false>()) == 8 * (ranks.size() - 1));
    BOOST_TEST(backward_bytes(PlainProduct<true>()) == 16 * (ranks.size() - 1));
}

BOOST_AUTO_TEST_CASE(the_derived_form_sends_as_little_as_the_optimised) {
    const Communicator& ranks = world().communicator();
    const std::vector<double> x = Draws(ranks.rank()).reals<double>(64);
    const auto bytes = [&](auto reduction) {
        std::vector<double> gradient(x.size());
        const Index before = ranks.traffic().bytes_sent;
        reduction.backward(reduction.forward(x), gradient);
        return ranks.sum(ranks.traffic().bytes_sent - before);
    };
    for (const int root : {0, all_ranks}) {
        BOOST_TEST(
            bytes(Reduction<double, L2Norm, Form::derived>(ReductionTree(ranks, 64), root)) <=
            2 * bytes(Reduction<double, L2Norm>(ReductionTree(ranks, 64), root)));
    }
}

BOOST_AUTO_TEST_CASE(a_state_that_owns_memory_is_derived_too) {
    const Outcome outcome = run_everywhere<Form::derived>(TopTwo(), one_zero);
    BOOST_TEST(outcome.result == std::vector{15.0});
    BOOST_TEST(outcome.gradient == (std::vector<double>{0, 5, 0, 0, 0, 0, 3}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
