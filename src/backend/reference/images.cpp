#include "backend/activation.hpp"
#include "backend/channels.hpp"
#include "backend/pooling.hpp"
#include "backend/reference/convolutions.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/resample.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// Calls body(pixel, channel, value). The channel counts from the box's first.
template <class Body>
void for_each_value(const Image& image, Body body) {
    for (Index sample = 0; sample < image.samples; ++sample) {
        for_each_pixel(image.region(), sample, [&](Pixel pixel) {
            for (Index channel = 0; channel < image.channels(); ++channel)
                body(pixel, channel, image.at(pixel)[channel]);
        });
    }
}

constexpr auto read_directly = [](const float* array, Index offset) { return array[offset]; };

}  // namespace

void ReferenceBackend::compute(const ConvForward& task) {
    const ConvOutputs outputs(task);
    for_each_value(task.output, [&](Pixel pixel, Index filter, float& value) {
        value = outputs.at(pixel, filter, read_directly);
    });
    activate_all(task.activation, task.output.data, task.output.data, task.output.size());
}

void ReferenceBackend::compute(const ConvInputGradient& task) {
    ConvInputGradients gradients(task);
    for_each_value(task.input_gradient, [&](Pixel pixel, Index channel, float& value) {
        if (channel == 0) gradients.go_to(pixel);
        value = gradients.at(channel, read_directly);
    });
}

void ReferenceBackend::compute(const ConvWeightGradient& task) {
    const ConvWeightGradients gradients(task);
    for (Index i = 0; i < task.out.count; ++i) task.out.sums[i] = gradients.at(i, read_directly);
}

void ReferenceBackend::compute(const PoolForward& task) {
    for_each_value(task.output, [&](Pixel pixel, Index channel, float& /*value*/) {
        pool_value(task, pixel, channel);
    });
}

void ReferenceBackend::compute(const PoolBackward& task) {
    for_each_value(task.input_gradient, [&](Pixel pixel, Index channel, float& /*value*/) {
        unpool_value(task, pixel, channel, task.window.outputs(region_of(pixel)));
    });
}

void ReferenceBackend::compute(const Resample& task) {
    for (Index sample = 0; sample < task.to.samples; ++sample) {
        for_each_pixel(task.to.region(), sample, [&](Pixel pixel) { resample_pixel(task, pixel); });
    }
}

void ReferenceBackend::compute(const ChannelSums& task) {
    const Index width = 2 * task.x.channels();
    const Range rows = task.out.rows;
    for (Index leaf = 0; leaf * width < task.out.count; ++leaf) {
        std::vector<float> chains(rows.size() * width);
        for (Index row = rows.begin; row < rows.end; ++row) {
            add_channel_sums(task, pixels_of(task.x, row, task.out.leaf(leaf, task.x.samples)),
                             &chains[(row - rows.begin) * width]);
        }
        for (Index i = 0; i < width; ++i) {
            task.out.sums[leaf * width + i] = ordered_sum(
                rows.size(), 1, [&](float /*zero*/, Index row) { return chains[row * width + i]; });
        }
    }
}

void ReferenceBackend::compute(const ChannelMap& task) {
    map_channels(task, {0, task.x.size()});
    compute(ApplyActivation{task.activation, task.out, task.out, task.x.size()});
}

}  // namespace ganglion
