#pragma once

// Resizes and crops images. For bytes, the results are those of Pillow.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

template <class Value>
struct Picture {
    Shape shape;
    std::vector<Value> values;  ///< [channel][row][column]
};

/// Along one axis, the pixels `taken` are resized to `length`, and of those `kept` remain.
struct AxisCut {
    Range taken;
    Index length = 0;
    Range kept;
};

struct ImageCut {
    AxisCut rows;
    AxisCut columns;
};

/// All that decides a random resized crop, apart from the size of the image.
struct RandomCrop {
    std::array<double, 2> areas{};
    std::uint64_t seed = 0;

    auto operator<=>(const RandomCrop&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// How images of any size are brought to one shape.
struct ImageFraming {
    std::vector<Index> resize;  ///< this and the next two are as in DataOptions
    std::vector<Index> crop;
    ImageFilter filter = ImageFilter::bilinear;
    Shape result{};

    explicit ImageFraming(const DataOptions& options)
        : resize(options.resize), crop(options.crop), filter(options.interpolation) {}

    /// What `resize` and `crop` make of an image. It ignores `result`.
    ImageCut centre_cut(Shape image) const;
    /// Throws unless that has the size of `result`.
    void check(const std::string& name, Shape image) const;

    template <class Value>
    Picture<Value> apply(const Picture<Value>& image,
                         const std::optional<RandomCrop>& random) const;
};

}  // namespace ganglion
