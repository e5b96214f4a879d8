#include "data/example_file.hpp"

#include <fmt/format.h>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "data/classes.hpp"
#include "data/examples.hpp"
#include "data/hdf5_array.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

StoredTensor list_in(const InputFile& file, const std::string& path) {
    if (!file.has(path))
        throw InputError(fmt::format("{} has no {}; a file of examples has /tokens and /starts",
                                     file.path().string(), path));
    StoredTensor tensor = file.tensor(path);
    if (tensor.shape().size() == 1) return tensor;
    throw InputError(fmt::format("{} has the shape {}, but must be one flat list", tensor.name(),
                                 format_list(tensor.shape())));
}

std::vector<Index> read_starts(const StoredTensor& tensor, Index tokens) {
    if (tensor.element() != Element::int64 && tensor.element() != Element::uint8)
        throw InputError(tensor.name() + " must hold integers");
    if (tensor.rows() < 2) throw InputError(tensor.name() + " lists no example");
    checked_size(tensor.name(), tensor.shape(),
                 16 * sizeof(Index));  // with the rows that are made of them
    tensor.require_stored({0, "example"});
    std::vector<Index> starts = tensor.read_all<Index>();
    if (starts.front() != 0 || starts.back() != tokens) {
        throw InputError(
            fmt::format("{} runs from {} to {}, but must run from 0 to the number of tokens, {}",
                        tensor.name(), starts.front(), starts.back(), tokens));
    }
    const auto wrong = std::adjacent_find(starts.begin(), starts.end(), std::greater_equal<>());
    if (wrong == starts.end()) return starts;
    throw InputError(
        fmt::format("{}: example {} starts at {} and ends at {}, but needs at least one token",
                    tensor.name(), wrong - starts.begin(), wrong[0], wrong[1]));
}

}  // namespace

bool holds_examples(const Path& source) {
    const auto [path, member] = file_and_member(source);
    if (!member.empty() || !is_hdf5(path)) return false;
    const InputFile file(path);
    return (file.has("/tokens") || file.has("/starts")) && !file.has("/x");
}

Dataset read_examples(const DataFiles& files, const Expectation& expected) {
    const InputFile file(files.x);
    const std::string name = files.x.string();
    if (expected.model && expected.model->positions == 0)
        throw InputError(
            name + " is a file of examples, which needs a model whose first layer is an embedding");
    const bool is_pooled = expected.model ? expected.model->output_positions == 0 : file.has("/y");
    if (!files.y.empty())
        throw InputError(name +
                         " is a file of examples, whose targets are their next tokens or its own "
                         "/y; leave y out");
    if (file.has("/y") && !is_pooled && expected.role != DataRole::prediction)
        throw InputError(name +
                         " comes with labels, but the model has an output at each position, and "
                         "learns the next tokens; leave y out, or pool the sequence");
    const StoredTensor tokens = list_in(file, "/tokens");
    Examples::List list{.starts = read_starts(list_in(file, "/starts"), tokens.rows())};
    list.tokens = read_hdf5(tokens, {.tokens = true}, {}, expected);
    if (file.has("/weights")) {
        const StoredTensor weights = list_in(file, "/weights");
        if (weights.rows() != tokens.rows())
            throw InputError(fmt::format("{} has {} for {}", weights.name(),
                                         counted(weights.rows(), "weight"),
                                         counted(tokens.rows(), "token")));
        list.weights = read_hdf5(weights, {.tokens = true}, {}, expected);
    }
    Dataset examples = Examples::dataset_of(name, std::move(list));
    if (!is_pooled) return examples;
    if (!file.has("/y")) return {examples.shared_inputs(), nullptr};
    const SharedArray labels =
        read_hdf5(file.tensor("/y"), expected.target_mode(), {examples.size()}, expected);
    return {examples.shared_inputs(),
            expected.model ? number_classes(labels, *expected.model, expected) : labels};
}

}  // namespace ganglion
