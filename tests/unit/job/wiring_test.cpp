#include <ganglion/job.hpp>

#include "job/graph.hpp"
#include "job/job_keys.hpp"
#include "tests/support/check.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

/// The first of `layers` is on line 2.
Job job_of_layers(const std::string& layers) {
    return parse_job("layer = [\n" + layers + "]\nmodel.input = [2, 6, 6]\ndata.synthetic = 4\n",
                     "a.toml");
}

/// Such as "a(input) b(a,input)".
std::string wiring_of(const Job& job) {
    std::string text;
    for (const GraphNode& layer : resolve(job.model, 1).layers) {
        text += (text.empty() ? "" : " ") + layer.name + "(";
        for (const LayerInput& input : layer.inputs) text += input.name + ",";
        text.back() = ')';
    }
    return text;
}

std::string error_of_layers(const std::string& layers) {
    try {
        job_of_layers(layers);
    } catch (const InputError& error) {
        return error.what();
    }
    return "no error";
}

void check_refused(const std::string& second_layer, const std::vector<std::string>& words) {
    const std::string error =
        error_of_layers("{ type = 'conv', name = 'a', filters = 3, kernel = 3 },\n{ name = 'b', " +
                        second_layer + " },\n{ type = 'dense', name = 'c', size = 2 }");
    for (const std::string& word : words)
        BOOST_CHECK_MESSAGE(error.find(word) != std::string::npos, error << " lacks " << word);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(wiring)

BOOST_AUTO_TEST_CASE(bad_inputs_are_named_with_their_line) {
    check_refused("type = 'add', inputs = ['a', 'c']", {"a.toml:3", "makes a cycle"});
    check_refused("type = 'add', inputs = ['a', 'b']", {"a.toml:3", "makes a cycle"});
    check_refused("type = 'add', inputs = ['a', 'inptu']", {"a.toml:3", "unknown", "'input'"});
    check_refused("type = 'add', inputs = ['a']", {"a.toml:3", "two or more"});
    check_refused("type = 'dropout', inputs = ['a', 'a']", {"a.toml:3", "reads one"});
    check_refused("type = 'dropout', inputs = ['input']", {"a.toml:2", "layer.a", "read"});
    check_refused("type = 'dropout', inputs = 'd' },\n{ type = 'dropout', name = 'd', inputs = 'a'",
                  {"a.toml:3", "later layer"});
}

BOOST_AUTO_TEST_CASE(shapes_that_do_not_fit_are_both_given) {
    for (const std::string type : {"add", "multiply", "concat"})
        check_refused("type = '" + type + "', inputs = ['a', 'input']",
                      {"a.toml:3", "3x4x4", "2x6x6"});
    check_refused("type = 'reshape', shape = [5, -1]", {"a.toml:3", "3x4x4", "5x-1"});
    check_refused("type = 'group_norm', groups = 2", {"a.toml:3", "3x4x4"});
    check_refused("type = 'conv', filters = 2, kernel = [1, 1, 1]", {"a.toml:3", "3x4x4"});
}

BOOST_AUTO_TEST_CASE(a_repeat_is_written_out_with_names_of_its_own) {
    const Job job = job_of_layers(
        "{ type = 'batch_norm', name = 'stem' }, { type = 'repeat', name = 'r', times = 2, layers "
        "= [{ type = 'dropout', name = 'd' }, { type = 'add', name = 's', inputs = ['d', 'input', "
        "'stem'] }] }, { type = 'concat', name = 'end', inputs = ['r', 'r1_d'] }");
    const std::string expected =
        "stem(input) r1_d(stem) r1_s(r1_d,stem,stem) r2_d(r1_s) r2_s(r2_d,r1_s,stem) "
        "end(r2_s,r1_d)";
    BOOST_CHECK_EQUAL(wiring_of(job), expected);
    BOOST_CHECK_EQUAL(wiring_of(parse_job(to_toml(job), "stored")), expected);
}

BOOST_AUTO_TEST_CASE(bad_and_enormous_repeats_are_refused) {
    const std::string block = "type = 'repeat', layers = [{ type = 'dropout' }], times = ";
    check_refused(block + "0", {"a.toml:3", "at least 1"});
    check_refused(block + "1000000000000", {"a.toml:3", "limit"});
    check_refused("type = 'repeat', times = 2", {"a.toml:3", "layers is missing"});
    check_refused("type = 'repeat', times = 2, layers = [\n{ type = 'dropout', rate = 7 }]",
                  {"a.toml:4", "rate"});
}

BOOST_AUTO_TEST_CASE(a_program_builds_the_model_that_a_job_does) {
    Job job = job_of_layers(
        "{ type = 'conv_transpose', name = 'up', filters = 2, kernel = 2, stride = 2 },"
        "{ type = 'upsample', name = 'near', inputs = 'input' },"
        "{ type = 'add', inputs = ['up', 'near'], activation = 'gelu' }, { type = "
        "'global_avg_pool' }");
    const std::string expected = to_toml(job);
    job.model = Model({2, 6, 6})
                    .add(ConvTranspose{.name = "up", .filters = 2, .kernel = 2, .stride = 2})
                    .add(Upsample{.name = "near", .options = {.inputs = {"input"}}})
                    .add(Add{.activation = Activation::gelu, .options = {.inputs = {"up", "near"}}})
                    .add(GlobalAvgPool{});
    Job read = parse_job(expected, "a.toml");
    read.model = resolve(read.model, 1).model;
    job.model = resolve(job.model, 1).model;
    BOOST_CHECK_EQUAL(to_toml(job), to_toml(read));
}

BOOST_AUTO_TEST_SUITE_END()
