#pragma once

// A convolution's kernels leave out the terms that multiply its padding. Zero times infinity or NaN
// is NaN, so where the other factor is not finite, they get an image that has no padding to leave
// out.

#include "backend/image_tasks.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

bool are_finite(const float* values, Index count, Team& team);

/// The image under a convolution's windows.
class WindowedImage {
public:
    /// The windows read `read`, and the image is padding outside `unpadded`.
    WindowedImage(const Image& stored, const Region& unpadded, const Region& read)
        : image(stored), held(intersect(unpadded, stored.region())), read_(read) {}

    bool has_padding() const {
        return !held.rows.contains(read_.rows) || !held.lines.contains(read_.lines) ||
               !held.columns.contains(read_.columns);
    }

    /// Replaces the image with a copy in which the padding is ordinary zeros.
    void write_out_padding();

    Image image;
    Region held;  ///< the part that is not padding

private:
    Region read_;
    Buffer copy_ = no_buffer();
};

}  // namespace ganglion
