#include "backend/openmp/padding.hpp"

#include <bit>

#include "backend/reference/convolutions.hpp"

namespace ganglion {

bool are_finite(const float* values, Index count, Team& team) {
    constexpr std::uint32_t exponent = 0x7F800000;
    constexpr std::uint32_t exponent_unit = 0x00800000;
    std::atomic<std::uint32_t> all = 0;
    team.split(count, stream_cost, [&](Range part) {
        // Only the largest exponent carries into the sign's bit.
        std::uint32_t carries = 0;
        for (Index i = part.begin; i < part.end; ++i)
            carries |= (std::bit_cast<std::uint32_t>(values[i]) & exponent) + exponent_unit;
        all |= carries;
    });
    return all >> 31U == 0;
}

void WindowedImage::write_out_padding() {
    Image padded{
        nullptr, {image.box.channels, read_.rows, read_.columns}, image.samples, read_.lines};
    copy_ = allocate_host(padded.size());
    padded.data = copy_.get();
    for (Index sample = 0; sample < image.samples; ++sample) {
        for_each_pixel(intersect(held, read_), sample, [&](Pixel pixel) {
            std::copy_n(image.at(pixel), image.channels(), padded.at(pixel));
        });
    }
    image = padded;
    held = read_;
}

}  // namespace ganglion
