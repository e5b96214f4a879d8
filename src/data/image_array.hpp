#pragma once

#include "data/array.hpp"
#include "data/image_resize.hpp"

namespace ganglion {

/// A row of an ImageArray. It is cut at random if `crop` is set, and otherwise about its centre.
struct ImageRequest {
    Index row = -1;
    std::optional<RandomCrop> crop{};

    auto operator<=>(const ImageRequest&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Images that are resized and cropped from their originals as they are read.
class ImageArray : public Array {
public:
    ImageArray(std::string name, Index images, ImageFraming framing, About about);

    virtual void read_image(const ImageRequest& request, Range columns, float* out) const = 0;
    /// A hint that read_image() will soon be asked for this.
    virtual void prepare_image(const ImageRequest& request) const = 0;

    void read(Index row, Range columns, float* out) const final { read_image({row}, columns, out); }
    void read(Index row, Range columns, double* out) const final;
    void read_ahead(Index row) const final { prepare_image({row}); }

protected:
    const ImageFraming framing_;
};

/// Applies `resize` and `crop` to an array of images, in either order of axes, to fit `input`. It
/// returns any other array as it is.
SharedArray resized_images(const SharedArray& images, const DataOptions& options, Shape input);

/// An array whose row i is requests[i] of `images`, which has samples of the shape `input`.
SharedArray requested_images(const SharedArray& images, Shape input,
                             std::vector<ImageRequest> requests);

}  // namespace ganglion
