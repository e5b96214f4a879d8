#include "data/images.hpp"

#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/checks.hpp"

namespace ganglion {
namespace {

std::vector<Index> sample_shape(const Array& array) {
    return {array.shape().begin() + 1, array.shape().end()};
}

bool fits_channels_first(const Array& array, Shape image) {
    return sample_shape(array) == image.extents();
}

bool fits_channels_last(const Array& array, Shape image) {
    return image.image && image.channels > 1 && sample_shape(array) == channels_last_extents(image);
}

/// Whether one shape comes from the other by joining neighbouring axes.
bool is_regrouping(const std::vector<Index>& first, const std::vector<Index>& second) {
    const auto strides = [](const std::vector<Index>& shape) {
        std::set<Index> all{1};
        for (const Index extent : shape) all.insert(*all.rbegin() * extent);
        return all;
    };
    const std::set<Index> a = strides(first);
    const std::set<Index> b = strides(second);
    return std::includes(a.begin(), a.end(), b.begin(), b.end()) ||
           std::includes(b.begin(), b.end(), a.begin(), a.end());
}

void check_pixel_order(const Array& targets, Shape output) {
    if (is_regrouping(sample_shape(targets), output.with_channels(1).extents())) return;
    throw InputError(
        fmt::format("{} has targets of the shape {}, but the last layer gives {}; a class for each "
                    "pixel needs the shape that follows the channels",
                    targets.name(), format_list(sample_shape(targets)), format_shape(output)));
}

}  // namespace

Arrays orient_images(Arrays arrays, const ModelInterface& model) {
    const bool inputs_last = fits_channels_last(*arrays.inputs, model.input) &&
                             !fits_channels_first(*arrays.inputs, model.input);
    if (inputs_last) arrays.inputs = channels_first(arrays.inputs);
    const Shape output = model.output;
    if (!arrays.targets || !output.image) return arrays;
    if (arrays.targets->width() != output.size()) {
        if (arrays.targets->width() == output.pixels()) check_pixel_order(*arrays.targets, output);
        return arrays;
    }
    // Where both orders fit the targets, they are taken to be in the order of the inputs.
    if (fits_channels_last(*arrays.targets, output) &&
        (inputs_last || !fits_channels_first(*arrays.targets, output)))
        arrays.targets = channels_first(arrays.targets);
    const std::vector<Index> stored = sample_shape(*arrays.targets);
    if (!is_regrouping(stored, output.extents())) {
        throw InputError(fmt::format(
            "{} has targets of the shape {}, but the last layer gives {}; store them as [channels, "
            "rows, columns] or [rows, columns, channels]",
            arrays.targets->name(), format_list(stored), format_shape(output)));
    }
    return arrays;
}

}  // namespace ganglion
