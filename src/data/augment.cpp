#include "data/augment.hpp"

#include "data/image_array.hpp"

namespace ganglion {

Dataset BatchAugment::cropped(const Dataset& data, std::span<const Index> samples,
                              Shape shape) const {
    std::vector<ImageRequest> requests;
    for (Index slot = 0; slot < std::ssize(samples); ++slot) {
        // read() takes the block whose last index has this bit clear.
        const auto bits = stream_.block(first_slot_ + slot, step_, step_ >> 32 | Index{1} << 31);
        requests.push_back(
            {data.row(samples[slot]),
             RandomCrop{augment_.resized_crop.value(), std::uint64_t{bits[0]} << 32U | bits[1]}});
    }
    return Dataset(requested_images(data.shared_inputs(), shape, std::move(requests)), nullptr)
        .scaled(data.scaling());
}

void BatchAugment::read_ahead(const Dataset& data, std::span<const Index> samples,
                              Shape shape) const {
    if (!crops()) {
        for (const Index sample : samples) data.input_array().read_ahead(data.row(sample));
        return;
    }
    const Dataset batch = cropped(data, samples, shape);
    for (Index slot = 0; slot < batch.size(); ++slot) batch.input_array().read_ahead(slot);
}

void BatchAugment::read(Index slot, Shape shape, Range features, const Read& original,
                        std::optional<float> border, float* out) const {
    const auto bits = stream_.block(first_slot_ + slot, step_, step_ >> 32);
    const bool flipped = augment_.flip && bits[0] % 2 == 1;
    // The sizes of three axes, and the shifts along them. The axes that the shape lacks come first.
    const std::vector<Index> extents = shape.extents();
    std::array<Index, 3> sizes{1, 1, 1};
    std::array<Index, 3> shifts{};
    for (int axis = 0; axis < shape.axes; ++axis) {
        sizes[3 - shape.axes + axis] = extents[1 + axis];
        shifts[3 - shape.axes + axis] = bits[1 + axis] % (2 * augment_.shift + 1) - augment_.shift;
    }
    const auto [depth, height, width] = sizes;
    const Range lines{features.begin / width, divide_up(features.end, width)};
    const auto source_line = [&, depth = depth, height = height](Index line) {
        const Index slice = std::clamp<Index>(line / height % depth - shifts[0], 0, depth - 1);
        const Index row = std::clamp<Index>(line % height - shifts[1], 0, height - 1);
        return (line / height / depth * depth + slice) * height + row;
    };
    Range held{source_line(lines.begin), source_line(lines.begin)};
    for (Index line = lines.begin; line < lines.end; ++line)
        held = {std::min(held.begin, source_line(line)), std::max(held.end, source_line(line) + 1)};
    std::vector<float> values(held.size() * width);
    if (!held.empty()) original({held.begin * width, held.end * width}, values.data());

    for (Index line = lines.begin; line < lines.end; ++line) {
        const bool inside = Range{0, depth}.contains(line / height % depth - shifts[0]) &&
                            Range{0, height}.contains(line % height - shifts[1]);
        const Range wanted = intersect(features.shifted(-line * width), {0, width});
        const float* source = &values[(source_line(line) - held.begin) * width];
        for (Index x = wanted.begin - shifts[2]; x < wanted.end - shifts[2]; ++x) {
            const Index nearest = std::clamp<Index>(x, 0, width - 1);
            const float value = source[flipped ? width - 1 - nearest : nearest];
            *out++ = inside && x == nearest ? value : border.value_or(value);
        }
    }
}

}  // namespace ganglion
