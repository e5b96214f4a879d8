#include "data/image_decode.hpp"

#include <cstring>
#include <memory>

#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>
#include <ganglion/error.hpp>

#include "data/image_header.hpp"

namespace ganglion {
namespace {

[[noreturn]] void refuse_damaged_image(const std::string& name, std::string_view cause) {
    throw InputError(
        fmt::format("{} cannot be decoded ({}); copy it again, or remove it", name, cause));
}

/// Many cameras and programs write files that draw these warnings, and whose pixels are whole.
bool is_harmless_jpeg_warning(std::string_view message) {
    const std::array harmless{"extraneous bytes before marker", "unknown JFIF revision",
                              "Invalid SOS parameters"};
    return std::any_of(harmless.begin(), harmless.end(),
                       [&](const char* words) { return message.find(words) != message.npos; });
}

/// JPEG files store each ink as 255 minus its amount.
void cmyk_to_rgb(Bytes& pixels) {
    for (std::size_t pixel = 0; pixel < pixels.size() / 4; ++pixel) {
        const int light = pixels[4 * pixel + 3];
        for (std::size_t channel = 0; channel < 3; ++channel)
            pixels[3 * pixel + channel] = static_cast<std::uint8_t>(
                light - ((255 - pixels[4 * pixel + channel]) * light + 127) / 255);
    }
}

/// This and decode_png() give [row][column][red, green, blue]. Here the header may have an eighth
/// of the true sides.
Bytes decode_jpeg(const std::string& name, const Bytes& file, const ImageHeader& header) {
    const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
    if (!decoder) throw std::bad_alloc();
    Bytes pixels(header.rows * header.columns * (header.is_cmyk ? 4 : 3));
    const int status = tjDecompress2(
        decoder.get(), file.data(), file.size(), pixels.data(), static_cast<int>(header.columns), 0,
        static_cast<int>(header.rows), header.is_cmyk ? TJPF_CMYK : TJPF_RGB,
        TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS);
    if (status != 0) {
        const std::string message = tjGetErrorStr2(decoder.get());
        if (!is_harmless_jpeg_warning(message)) refuse_damaged_image(name, message);
    }
    if (header.is_cmyk) cmyk_to_rgb(pixels);
    return pixels;
}

class PngDecoder {
public:
    explicit PngDecoder(const Bytes& file) : left_(file) {}
    PngDecoder(const PngDecoder&) = delete;
    PngDecoder& operator=(const PngDecoder&) = delete;
    ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

    /// libpng reports an error by a long jump, so nothing in here may have a destructor.
    bool decode(const ImageHeader& header, std::uint8_t* pixels) {
        if (info_ == nullptr) throw std::bad_alloc();
        if (setjmp(png_jmpbuf(png_)) != 0) return false;
        png_set_read_fn(png_, this, supply);
        png_read_info(png_, info_);
        png_set_expand(png_);
        png_set_strip_alpha(png_);
        png_set_gray_to_rgb(png_);
        const int passes = png_set_interlace_handling(png_);
        png_read_update_info(png_, info_);
        if (static_cast<Index>(png_get_rowbytes(png_, info_)) != 3 * header.columns)
            png_error(png_, "its header is not valid");
        for (Index row = 0; row < passes * header.rows; ++row)
            png_read_row(png_, pixels + row % header.rows * 3 * header.columns, nullptr);
        return true;
    }

    std::string_view message() const { return message_.data(); }

private:
    static void supply(png_structp png, png_bytep to, std::size_t count) {
        std::span<const std::uint8_t>& left = static_cast<PngDecoder*>(png_get_io_ptr(png))->left_;
        if (count > left.size()) png_error(png, "it is cut short");
        std::copy_n(left.begin(), count, to);
        left = left.subspan(count);
    }

    static void fail(png_structp png, png_const_charp cause) {
        auto& message = static_cast<PngDecoder*>(png_get_error_ptr(png))->message_;
        std::strncpy(message.data(), cause, message.size() - 1);
        png_longjmp(png, 1);
    }

    std::span<const std::uint8_t> left_;
    std::array<char, 200> message_{};
    png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail,
                                              [](png_structp, png_const_charp) {});
    png_infop info_ = png_create_info_struct(png_);
};

Bytes decode_png(const std::string& name, const Bytes& file, const ImageHeader& header) {
    Bytes pixels(header.rows * header.columns * 3);
    PngDecoder decoder(file);
    if (!decoder.decode(header, pixels.data())) refuse_damaged_image(name, decoder.message());
    return pixels;
}

/// The luma of ITU-R 601, in fixed point.
std::uint8_t grey_of(const std::uint8_t* rgb) {
    return static_cast<std::uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 32768) >>
                                     16);
}

Picture<std::uint8_t> upright_picture(const Bytes& rgb, const ImageHeader& header, Index channels) {
    // The orientations 5 to 8 mirror the stored image as 1 to 4 do, and then transpose it.
    const Index turn = header.orientation;
    const bool rows_reversed = turn == 3 || turn == 4 || turn == 6 || turn == 7;
    const bool columns_reversed = turn == 2 || turn == 3 || turn == 7 || turn == 8;
    const Index corner = 3 * ((rows_reversed ? (header.rows - 1) * header.columns : 0) +
                              (columns_reversed ? header.columns - 1 : 0));
    Index down = 3 * (rows_reversed ? -header.columns : header.columns);
    Index across = columns_reversed ? -3 : 3;
    if (turn > 4) std::swap(down, across);

    const Shape shape = header.upright(channels);
    Picture<std::uint8_t> picture{shape, Bytes(shape.size())};
    std::uint8_t* out = picture.values.data();
    for (Index channel = 0; channel < channels; ++channel) {
        for (Index row = 0; row < shape.rows; ++row) {
            const std::uint8_t* in = &rgb[corner + row * down + channel];
            for (Index column = 0; column < shape.columns; ++column)
                *out++ = channels == 1 ? grey_of(in + column * across) : in[column * across];
        }
    }
    return picture;
}

}  // namespace

Picture<std::uint8_t> decode_image(const std::string& name, const Bytes& file, Index channels) {
    const ImageHeader header = read_image_header(name, file);
    const auto decode = is_jpeg(chars_of(file)) ? decode_jpeg : decode_png;
    return upright_picture(decode(name, file, header), header, channels);
}

void check_image_decodes(const std::string& name, const Bytes& file) {
    ImageHeader header = read_image_header(name, file);
    if (is_png(chars_of(file))) {
        decode_png(name, file, header);
        return;
    }
    header.rows = divide_up(header.rows, 8);
    header.columns = divide_up(header.columns, 8);
    decode_jpeg(name, file, header);
}

}  // namespace ganglion
