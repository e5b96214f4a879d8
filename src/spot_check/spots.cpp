#include "spot_check/spots.hpp"

#include "backend/reference/convolutions.hpp"
#include "backend/reference/rounded_product.hpp"

namespace ganglion {
namespace {

class SpotMaker {
public:
    SpotMaker(BackendKind backend, std::uint64_t key, Probe& read)
        : backend_(backend), key_(key), read_(read) {}

    std::vector<Spot> spots;

    void add(const auto& /*task*/) {}

    void add(const DenseForward& task) {
        const MatrixOrder order = matrix_order(backend_, task.shape);
        choose(task.shape.rows, task.samples, task.shape.columns, [&](Index neuron, Index sample) {
            Index weight = order.at(neuron, 0);
            Index left_in_panel = order.width;
            float value =
                ordered_sum(task.shape.columns, task.input_grain, [&](float sum, Index i) {
                    if (left_in_panel-- == 0) {
                        weight = order.at(neuron, i);
                        left_in_panel = order.width - 1;
                    }
                    const float factor = read_(task.weights, weight++);
                    return std::fma(factor, read_(task.input, i * task.samples + sample), sum);
                });
            value += read_(task.bias, neuron);
            activate_all(task.activation, &value, &value, 1);
            spots.push_back({task.output, neuron * task.samples + sample, value});
        });
    }

    void add(const DenseBackward& task) {
        const MatrixOrder order = matrix_order(backend_, task.shape);
        const Index samples = task.samples;
        const Range rows = task.rows;
        const Index inputs = task.input_gradient != nullptr ? task.shape.columns : 0;
        choose(inputs, samples, rows.size(), [&](Index input, Index sample) {
            float value = dot(rows.size(), task.grain,
                              {task.weights.value, order.at(rows.begin, input), order.width},
                              {task.delta, rows.begin * samples + sample, samples});
            if (task.fused_derivative != Activation::identity) {
                const float saved = read_(task.saved, input * samples + sample);
                activate_all_backward(task.fused_derivative, &saved, &value, 1);
            }
            spots.push_back({task.input_gradient, input * samples + sample, value});
        });
        choose(task.weight_rows().size(), task.shape.columns, samples, [&](Index row, Index input) {
            const Index neuron = rows.begin + row;
            add_weight(task, order.at(neuron, input),
                       dot(samples, task.sample_grain, {task.delta, neuron * samples, 1},
                           {task.input, input * samples, 1}));
        });
    }

    void add(const ConvForward& task) {
        const ConvOutputs outputs(task);
        choose_in(task.output, task.input.channels() * task.window.area(),
                  [&](Pixel pixel, Index filter) {
                      float value = outputs.at(pixel, filter, read_);
                      activate_all(task.activation, &value, &value, 1);
                      return value;
                  });
    }

    void add(const ConvInputGradient& task) {
        ConvInputGradients gradients(task);
        choose_in(task.input_gradient, task.filters.size() * task.window.area(),
                  [&](Pixel pixel, Index channel) {
                      gradients.go_to(pixel);
                      return gradients.at(channel, read_);
                  });
    }

    void add(const ConvWeightGradient& task) {
        const ConvWeightGradients gradients(task);
        const Index filters = task.delta.channels();
        const Index taps = task.input.channels() / task.groups * task.window.area();
        const Index terms = task.out.rows.size() * task.delta.row_pixels() *
                            std::min(task.out.sample_grain, task.delta.samples);
        choose(filters > 0 ? task.out.count / filters : 0, filters, terms,
               [&](Index tap, Index filter) {
                   const Index i = tap * filters + filter;
                   if (tap % (taps + 1) == taps && !task.sums_delta) return;
                   spots.push_back({task.out.sums, i, gradients.at(i, read_)});
               });
    }

    void add(const RoundedProduct& task) {
        const Index rows = task.rows();
        choose(task.batches() * rows, task.columns(), task.terms, [&](Index line, Index column) {
            const Index batch = line / rows;
            const Index row = line % rows;
            const std::vector<float> left = rounded_line(task, task.left, batch, row);
            const std::vector<float> right = rounded_line(task, task.right, batch, column);
            float sum = sum_of_products(task, left.data(), right.data());
            if (task.bias != nullptr)
                sum +=
                    read_(task.bias, task.bias_by_column ? batch * task.columns() + column : row);
            // ReLU must not hide an overflow, about which tensor cores promise nothing.
            if (std::isfinite(sum)) activate_all(task.activation, &sum, &sum, 1);
            const ProductResult& out = task.out;
            spots.push_back({out.values(),
                             out.first + out.batches.offset(batch) + out.rows.offset(row) + column,
                             out.values().is_narrow() ? float{Bfloat16::nearest(sum)} : sum});
        });
    }

private:
    /// Values of an array that lie at equal distances.
    struct Line {
        StoredIn array;
        Index first;
        Index stride;
    };

    /// Calls body(row, column) for some outputs, each of which has that many `terms`. Along both
    /// axes they are in every lane of a vector, and far apart, so that all threads have made some.
    template <class Body>
    void choose(Index rows, Index columns, Index terms, Body body) {
        constexpr Index lanes = 16;
        const Index count = std::min(
            rows * columns, std::clamp<Index>((1 << 19) / std::max<Index>(terms, 1), 1, 2 * lanes));
        const auto draw = [this](Index limit) {
            return static_cast<Index>((key_ = element_hash(0, key_)) %
                                      static_cast<std::uint64_t>(limit));
        };
        const auto in_lane = [&](Index size, Index lane) {
            return (draw(divide_up(size, lanes)) * lanes + lane % lanes) % size;
        };
        const std::array first_lanes{draw(lanes), draw(lanes)};
        for (Index i = 0; i < count; ++i) {
            const Index row = in_lane(rows, first_lanes[0] + i);
            body(row, in_lane(columns, first_lanes[1] + i));
        }
    }

    /// The same for the values of an image, which value_at(pixel, channel) computes.
    template <class ValueAt>
    void choose_in(const Image& image, Index terms, ValueAt value_at) {
        const Index columns = image.box.columns.size();
        const Index pixels = image.box.rows.size() * image.samples * image.row_pixels();
        choose(pixels, image.channels(), terms, [&](Index number, Index channel) {
            const Index rest = number / image.row_pixels();
            const Pixel pixel{image.box.rows.begin + rest / image.samples, rest % image.samples,
                              image.lines.begin + number % image.row_pixels() / columns,
                              image.box.columns.begin + number % columns};
            spots.push_back(
                {image.values(), image.offset(pixel) + channel, value_at(pixel, channel)});
        });
    }

    float dot(Index count, Index leaf, const Line& a, const Line& b) {
        return ordered_sum(count, leaf, [&](float sum, Index i) {
            const float factor = read_(a.array, a.first + i * a.stride);
            return std::fma(factor, read_(b.array, b.first + i * b.stride), sum);
        });
    }

    void add_weight(const DenseBackward& task, Index offset, float gradient) {
        if (task.update == nullptr)
            return spots.push_back({task.weights.gradient, offset, gradient});
        std::array<float, sizeof(Update) / sizeof(float)> rule{};
        for (std::size_t i = 0; i < rule.size(); ++i)
            rule[i] =
                read_(reinterpret_cast<const float*>(task.update.get()), static_cast<Index>(i));
        const std::array<const float*, 3> arrays{task.weights.value, task.weights.first,
                                                 task.weights.second};
        std::array<float, 3> values{};
        for (std::size_t i = 0; i < arrays.size() && arrays[i] != nullptr; ++i)
            values[i] = read_(arrays[i], offset);
        auto& [value, first, second] = values;
        update_all(std::bit_cast<Update>(rule), {&value, &gradient, &first, &second}, 1);
        for (std::size_t i = 0; i < arrays.size() && arrays[i] != nullptr; ++i)
            spots.push_back({arrays[i], offset, values[i]});
    }

    std::vector<float> rounded_line(const RoundedProduct& task, const ProductFactor& factor,
                                    Index batch, Index line) {
        const Index start = factor.first + factor.batches.offset(batch) + factor.lines.offset(line);
        std::vector<float> values;
        values.reserve(task.terms);
        for (Index leaf = 0; leaf < task.leaves(); ++leaf) {
            for (Index term = 0, end = task.terms_of(leaf); term < end; ++term) {
                values.push_back(
                    Bfloat16::nearest(read_(factor.values(), start + leaf * factor.leaf_stride +
                                                                 factor.terms.offset(term))));
            }
        }
        return values;
    }

    BackendKind backend_;
    std::uint64_t key_;
    Probe& read_;
};

}  // namespace

std::vector<Spot> spots_of(const Task& task, BackendKind backend, std::uint64_t key, Probe& read) {
    SpotMaker maker(backend, key, read);
    std::visit([&](const auto& each) { maker.add(each); }, task);
    return std::move(maker.spots);
}

}  // namespace ganglion
