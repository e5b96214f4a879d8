#include <ganglion/analysis.hpp>

#include "compare/tensors.hpp"
#include "compare/tolerance.hpp"
#include "tests/support/check.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/unit/compare/trace_files.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

/// Two equal traces, of which a test changes the second.
struct TwoTraces {
    Comparison compare(const DiffOptions& options = {}) const {
        return diff(a.write(folder / "a.h5"), b.write(folder / "b.h5"), options);
    }
    Difference first(const DiffOptions& options = {}) const {
        return compare(options).first.value();
    }
    bool within_fast_tolerance() const {
        return compare_fast(a.write(folder / "a.h5"), b.write(folder / "b.h5")).identical();
    }
    std::vector<float>& values(const std::string& name) {
        return b.tensors.at("/layers/" + name).values;
    }

    ScratchFolder folder;
    TraceFile a;
    TraceFile b;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(comparing, TwoTraces)

BOOST_AUTO_TEST_CASE(equal_files) {
    const Comparison result = compare();
    BOOST_CHECK(result.identical() && result.notes.empty() && result.damaged.empty());
    BOOST_CHECK_EQUAL(result.tensors.size(), 8U);
}

BOOST_AUTO_TEST_CASE(one_bit_is_located) {
    values("a/weight_grad")[7] = std::nextafter(8.0F, 9.0F);
    const Difference weight = first();
    BOOST_CHECK(weight.step == 2 && weight.layer == "a" && weight.tensor == "weight_grad");
    BOOST_CHECK(weight.index == (std::vector<Index>{2, 1}) && weight.a == 8 && weight.ulps == 1);
    BOOST_CHECK(weight.neuron == 2 && weight.rank == 1 && !weight.sample);
    values("a/activation")[7] = 0;
    const Difference activation = first();
    BOOST_CHECK(activation.sample == 2 && activation.neuron == 1 && activation.rank == 0);
}

BOOST_AUTO_TEST_CASE(the_first_difference_is_the_first_computed) {
    const std::vector<std::string> order{"b/activation",  "a/activation", "a/activation_grad",
                                         "a/weight_grad", "a/bias_grad",  "b/activation_grad",
                                         "b/weight_grad", "b/bias_grad"};
    for (auto name = order.rbegin(); name != order.rend(); ++name) {
        values(*name)[0] += 1;
        BOOST_CHECK_EQUAL(first().path, "/layers/" + *name);
    }
    BOOST_CHECK_EQUAL(compare().tensors.size(), 1U);
    BOOST_CHECK_EQUAL(compare({.all = true}).tensors.size(), order.size());
}

BOOST_AUTO_TEST_CASE(only_takes_a_tensor_a_layer_or_a_path) {
    const auto count = [&](const char* word) { return compare({.only = {word}}).tensors.size(); };
    BOOST_CHECK(count("bias_grad") == 2 && count("a") == 4 && count("a/bias_grad") == 1);
    BOOST_CHECK(count("/layers/a/bias_grad") == 1 && count("layers/a/bias_grad") == 1);
    BOOST_CHECK(fails_with([&] { count("nonesuch"); }, "nothing to compare under --only"));
}

BOOST_AUTO_TEST_CASE(tolerances) {
    values("a/bias_grad") = {1.25F, 1.25F, 1.25F};
    BOOST_CHECK(compare({.atol = 0.25}).identical() && !compare({.atol = 0.24}).identical());
    BOOST_CHECK(compare({.rtol = 0.21}).identical() && !compare({.rtol = 0.19}).identical());
    const TensorDifferences row = compare().tensors.back();
    BOOST_CHECK(row.different == 3 && row.size == 3 && row.maximum == 0.25 && row.rms == 0.25);
    BOOST_CHECK(fails_with([&] { compare({.atol = -1}); }, "--atol"));
}

BOOST_AUTO_TEST_CASE(no_tolerance_covers_nan_or_infinity) {
    for (const float value : {NAN, INFINITY}) {
        values("a/bias_grad")[1] = value;
        BOOST_CHECK(first({.atol = 1e9, .rtol = 1e9}).neuron == 1);
        BOOST_CHECK(!within_fast_tolerance());
    }
}

BOOST_AUTO_TEST_CASE(the_two_zeros_differ_only_bit_for_bit) {
    a.tensors["/loss"] = {{1}, {0.0F}};
    b.tensors["/loss"] = {{1}, {-0.0F}};
    BOOST_CHECK(first().ulps == 0 && compare({.atol = 0}).identical());
}

BOOST_AUTO_TEST_CASE(another_shape_and_a_missing_tensor_are_differences) {
    b.tensors["/layers/a/bias_grad"] = {{2}, {1, 1}};
    BOOST_CHECK_EQUAL(first().problem, "has the shapes [3] and [2]");
    b.tensors.erase("/layers/a/bias_grad");
    BOOST_CHECK_EQUAL(first().problem, "is missing from " + (folder / "b.h5").string());
}

BOOST_AUTO_TEST_CASE(histories_of_unequal_length_show_the_step_of_their_first_difference) {
    a.tensors["/history/loss"] = {{3}, {5, 4, 3}};
    b.tensors["/history/loss"] = {{4}, {5, 4, 2, 1}};
    BOOST_CHECK(first().step == 3 && first().problem.empty());
}

BOOST_AUTO_TEST_CASE(likely_causes_and_damage_are_noted_but_are_not_differences) {
    b.job += "train.lr = 0.5";
    b.arithmetic = 2;
    b.tensors["/layers/a/bias_grad"].damaged = true;
    const Comparison result = compare();
    BOOST_CHECK(result.identical() && result.notes.at(0).ends_with("to 0.5"));
    BOOST_CHECK_EQUAL(result.notes.at(1), "the arithmetic versions differ: 1 and 2");
    BOOST_CHECK(result.damaged == std::vector{(folder / "b.h5:/layers/a/bias_grad").string()});
    b.format = "ganglion-checkpoint";
    BOOST_CHECK(fails_with([&] { compare(); }, "nothing to compare"));
}

BOOST_AUTO_TEST_CASE(fast_math_allows_gradients_more_than_activations) {
    const auto scale = [&](const char* name, float factor) {
        b = a;
        for (float& value : values(name)) value *= factor;
        return within_fast_tolerance();
    };
    BOOST_CHECK(scale("a/activation", 1.009F) && !scale("a/activation", 1.011F));
    BOOST_CHECK(scale("a/weight_grad", 1.24F) && !scale("a/weight_grad", 1.26F));
}

BOOST_AUTO_TEST_CASE(many_layers_are_sorted_in_their_order) {
    std::vector<std::string> layers;
    std::vector<std::string> expected;
    for (int layer = 0; layer < 100'000; ++layer) {
        layers.push_back("layer" + std::to_string(layer));
        expected.push_back("/layers/" + layers.back() + "/weight");
    }
    std::vector<std::string> paths(expected.rbegin(), expected.rend());
    sort_by_computation(paths, layers);
    BOOST_CHECK(paths == expected);
}

BOOST_AUTO_TEST_SUITE_END()
