#include <ganglion/math.hpp>

#include "tests/support/check.hpp"

using namespace ganglion;

namespace {

template <class Real>
double ulps(Real value, long double exact) {
    const auto nearest = static_cast<Real>(exact);
    if (std::isinf(nearest) || std::isnan(value)) return value == nearest ? 0 : 1e9;
    const Real step = std::nextafter(std::abs(nearest), Real(INFINITY)) - std::abs(nearest);
    return static_cast<double>(std::abs(value - exact) / step);
}

/// The worst error over floats of every sign and magnitude.
template <class Ours, class Exact>
double worst_float_error(Ours ours, Exact exact) {
    double worst = 0;
    for (std::uint64_t bits = 0; bits < (1ULL << 32U); bits += 9973) {
        const auto x = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
        if (!std::isnan(exact(x))) worst = std::max(worst, ulps(ours(x), exact(x)));
    }
    return worst;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(elementary_functions)

BOOST_AUTO_TEST_CASE(float_results_are_nearly_correctly_rounded) {
    BOOST_CHECK_LT(worst_float_error([](float x) { return math::exp(x); }, expl), 0.52);
    BOOST_CHECK_LT(worst_float_error([](float x) { return math::log(x); }, logl), 0.52);
    BOOST_CHECK_LT(worst_float_error(math::tanh, tanhl), 0.52);
    BOOST_CHECK_LT(
        worst_float_error(math::sigmoid, [](long double x) { return 1 / (1 + expl(-x)); }), 0.52);
}

BOOST_AUTO_TEST_CASE(the_parts_of_the_smooth_activations_are_accurate) {
    for (const float unit : testing::Draws(2).reals<float>(100000)) {
        for (const float x : {unit * 1e-3F, unit * 13, unit * 1e6F}) {
            BOOST_REQUIRE_LT(std::abs(math::sin(x) - sinl(x)), 4e-8);
            BOOST_REQUIRE_LT(std::abs(math::cos(x) - cosl(x)), 4e-8);
        }
        const long double x = unit * 13;
        const auto rounded = [&](auto rough) { return static_cast<float>(rough(unit * 13)); };
        BOOST_REQUIRE_LT(ulps(rounded(math::detail::rough_softplus), log1pl(expl(x))), 0.55);
        BOOST_REQUIRE_LT(
            ulps(rounded(math::detail::rough_normal_below<double>), erfcl(-x / sqrtl(2)) / 2),
            0.55);
    }
}

BOOST_AUTO_TEST_CASE(double_results_are_within_a_few_ulps) {
    for (const double unit : testing::Draws(1).reals<double>(100000)) {
        const double x = 750 * unit;
        BOOST_REQUIRE_LT(ulps(math::exp(x), expl(x)), 1.5);
        for (const double y : {1 + unit, math::exp(x)})
            BOOST_REQUIRE_LT(ulps(math::log(y), logl(y)), 1.5);
        BOOST_REQUIRE_LT(ulps(math::sin_half_pi(unit), sinl(unit * acosl(0))), 3.5);
    }
    BOOST_CHECK_LT(ulps(math::power(0.999, 1000), powl(0.999, 1000)), 1000);
    BOOST_CHECK_EQUAL(math::power(0.5, 10), 1.0 / 1024);
}

BOOST_AUTO_TEST_CASE(special_values) {
    for (const float result :
         {math::exp(NAN), math::log(NAN), math::log(-1.0F), math::tanh(NAN), math::sigmoid(NAN)}) {
        BOOST_CHECK(std::isnan(result));
    }
    BOOST_CHECK(std::isnan(math::exp(static_cast<double>(NAN))));
    BOOST_CHECK_EQUAL(math::exp(-INFINITY), 0);
    BOOST_CHECK_EQUAL(math::exp(0.0F), 1);
    BOOST_CHECK_EQUAL(math::tanh(INFINITY), 1);
    BOOST_CHECK(std::signbit(math::tanh(-0.0F)));
}

BOOST_AUTO_TEST_SUITE_END()
