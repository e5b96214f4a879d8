// Finds the reader for a data file.

#include <fmt/core.h>
#include <ganglion/dataset.hpp>
#include <ganglion/error.hpp>

#include "data/array.hpp"
#include "model/text.hpp"
#include "store/input_file.hpp"

namespace ganglion {
namespace {

SharedArray read_hdf5(const InputFile& file, const std::string& dataset) {
    if (!file.has(dataset)) {
        throw InputError(fmt::format("{} has no {}; it holds {}. Name one as {}:/NAME",
                                     file.path().string(), dataset, join(file.tensors()),
                                     file.path().filename().string()));
    }
    const StoredTensor tensor = file.tensor(dataset);
    const bool bytes = tensor.element() == Element::uint8;
    checked_size(tensor.name(), tensor.shape(), bytes ? 1 : 4);
    return bytes ? hold(tensor.name(), tensor.shape(), tensor.read_all<std::uint8_t>())
                 : hold(tensor.name(), tensor.shape(), tensor.read_all<float>());
}

/// Where ":/" parts a file from a dataset, if it does.
std::size_t dataset_mark(const Path& source) {
    std::error_code ignored;
    return std::filesystem::exists(source, ignored) ? std::string::npos
                                                    : source.string().rfind(":/");
}

}  // namespace

SharedArray read_array(const Path& source, const std::string& role) {
    const std::size_t mark = dataset_mark(source);
    if (mark != std::string::npos) {
        return read_hdf5(InputFile(source.string().substr(0, mark)),
                         source.string().substr(mark + 1));
    }
    return is_hdf5(source) ? read_hdf5(InputFile(source), "/" + role) : read_idx(source);
}

bool holds_targets(const Path& source) {
    return dataset_mark(source) == std::string::npos && is_hdf5(source) &&
           InputFile(source).has("/y");
}

Dataset load_dataset(const Path& inputs, const Path& targets) {
    SharedArray x = read_array(inputs, "x");
    if (targets.empty() && !holds_targets(inputs)) return {x, nullptr};
    return {x, read_array(targets.empty() ? inputs : targets, "y")};
}

}  // namespace ganglion
