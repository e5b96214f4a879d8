#include "data/image_array.hpp"

#include <ganglion/error.hpp>

namespace ganglion {
namespace {

/// The originals are the rows of another array, with their channels first.
class ResizedArray final : public ImageArray {
public:
    ResizedArray(SharedArray source, Shape original, ImageFraming framing)
        : ImageArray(source->name(), source->rows(), std::move(framing), source->about()),
          source_(std::move(source)),
          original_(original) {}

    void read_image(const ImageRequest& request, Range columns, float* out) const override {
        if (request != latest_request_) latest_ = make(request);
        latest_request_ = request;
        std::copy_n(latest_.begin() + columns.begin, columns.size(), out);
    }

    void prepare_image(const ImageRequest& request) const override {
        source_->read_ahead(request.row);
    }

    KeptType kept_type() const override {
        return std::min(source_->kept_type(), KeptType::float32);
    }
    const Array& digested() const override { return source_->digested(); }

private:
    std::vector<float> make(const ImageRequest& request) const {
        Picture<float> image{original_, std::vector<float>(original_.size())};
        source_->read(request.row, {0, original_.size()}, image.values.data());
        if (kept_type() != KeptType::byte) return framing_.apply(image, request.crop).values;
        const Picture<std::uint8_t> bytes{original_, {image.values.begin(), image.values.end()}};
        const std::vector<std::uint8_t> cut = framing_.apply(bytes, request.crop).values;
        return {cut.begin(), cut.end()};
    }

    SharedArray source_;
    Shape original_;
    /// A rank reads several ranges of each image.
    mutable ImageRequest latest_request_;
    mutable std::vector<float> latest_;
};

class RequestedArray final : public ImageArray {
public:
    RequestedArray(std::shared_ptr<const ImageArray> images, ImageFraming framing,
                   std::vector<ImageRequest> requests)
        : ImageArray(images->name(), std::ssize(requests), std::move(framing), {}),
          images_(std::move(images)),
          requests_(std::move(requests)) {}

    void read_image(const ImageRequest& request, Range columns, float* out) const override {
        images_->read_image(requests_[request.row], columns, out);
    }
    void prepare_image(const ImageRequest& request) const override {
        images_->prepare_image(requests_[request.row]);
    }
    KeptType kept_type() const override { return images_->kept_type(); }

private:
    std::shared_ptr<const ImageArray> images_;
    std::vector<ImageRequest> requests_;
};

}  // namespace

ImageArray::ImageArray(std::string name, Index images, ImageFraming framing, About about)
    : Array(std::move(name),
            {images, framing.result.channels, framing.result.rows, framing.result.columns},
            std::move(about)),
      framing_(std::move(framing)) {}

void ImageArray::read(Index row, Range columns, double* out) const {
    std::vector<float> values(columns.size());
    read(row, columns, values.data());
    std::copy(values.begin(), values.end(), out);
}

SharedArray resized_images(const SharedArray& images, const DataOptions& options, Shape input) {
    const bool is_done = dynamic_cast<const ImageArray*>(images.get()) != nullptr;
    if (is_done || !input.image || input.axes != 2) return images;
    const std::vector<Index>& stored = images->shape();
    const bool is_plane = stored.size() == 3 && input.channels == 1;
    const bool is_first = stored.size() == 4 && stored[1] == input.channels;
    const bool is_last = stored.size() == 4 && !is_first && stored[3] == input.channels;
    if (!is_plane && !is_first && !is_last) return images;
    const bool is_set = !options.resize.empty() || !options.crop.empty();
    // The filter is also that of a random crop.
    if (!is_set && options.interpolation == ImageFilter::bilinear) return images;
    const Shape original(input.channels, stored[is_first ? 2 : 1], stored[is_first ? 3 : 2]);
    if (!is_set && original != input) return images;
    if (options.missing != Missing::error)
        throw SettingError("data.missing", "is not for images that are resized or cropped");
    ImageFraming framing(options);
    framing.result = input;
    framing.check("each image of " + images->name(), original);
    return std::make_shared<ResizedArray>(is_last ? channels_first(images) : images, original,
                                          framing);
}

SharedArray requested_images(const SharedArray& images, Shape input,
                             std::vector<ImageRequest> requests) {
    ImageFraming framing(DataOptions{});
    framing.result = input;
    auto source = std::dynamic_pointer_cast<const ImageArray>(images);
    if (!source) source = std::make_shared<ResizedArray>(images, input, framing);
    return std::make_shared<RequestedArray>(source, framing, std::move(requests));
}

}  // namespace ganglion
