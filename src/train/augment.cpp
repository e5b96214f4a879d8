#include "train/augment.hpp"

namespace ganglion {

void BatchAugment::read(Index slot, Shape shape, Range features, const Read& original,
                        float* out) const {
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
    const Index lines_moved = shifts[0] * height + shifts[1];
    const Range lines{features.begin / width, divide_up(features.end, width)};
    const Range held = intersect(lines.shifted(-lines_moved), {0, shape.size() / width});
    std::vector<float> values(held.size() * width);
    if (!held.empty()) original({held.begin * width, held.end * width}, values.data());

    for (Index line = lines.begin; line < lines.end; ++line) {
        const bool inside = Range{0, depth}.contains(line / height % depth - shifts[0]) &&
                            Range{0, height}.contains(line % height - shifts[1]);
        const Range wanted = intersect(features.shifted(-line * width), {0, width});
        const Index start = (line - lines_moved - held.begin) * width;
        for (Index x = wanted.begin - shifts[2]; x < wanted.end - shifts[2]; ++x)
            *out++ = inside && Range{0, width}.contains(x)
                         ? values[start + (flipped ? width - 1 - x : x)]
                         : 0;
    }
}

}  // namespace ganglion
