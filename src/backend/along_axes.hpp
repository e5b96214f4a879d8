#pragma once

// What a convolution needs to lay out its loops over the pixels of an image.

#include "backend/image_tasks.hpp"

namespace ganglion {

/// A count, or a distance, along each axis of an image.
struct AlongAxes {
    Index rows = 1;
    Index lines = 1;
    Index columns = 1;
};

inline AlongAxes strides_of(const SlidingWindow& window) {
    return {window.rows.stride, window.lines.stride, window.columns.stride};
}

inline AlongAxes counts_of(const Image& image) {
    return {image.box.rows.size(), image.lines.size(), image.box.columns.size()};
}

}  // namespace ganglion
