// The .bin files of tokens that llm.c and nanoGPT write.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/binary.hpp"

namespace ganglion {
namespace {

/// llm.c's header is 256 little-endian words, which start with a mark, a version and the count.
constexpr Index llmc_header_bytes = 1024;

Index llmc_word(const Bytes& header, std::size_t position) {
    return static_cast<Index>(NumberType{'u', 4, false}.bits(&header[4 * position]));
}

/// The size of a token, or 0 if the file is not llm.c's.
Index llmc_token_bytes(const Bytes& start) {
    if (start.size() < 12) return 0;
    const std::pair format{llmc_word(start, 0), llmc_word(start, 1)};
    if (format == std::pair<Index, Index>{20240520, 1}) return 2;  // for GPT-2
    if (format == std::pair<Index, Index>{20240801, 7}) return 4;  // for Llama 3
    return 0;
}

}  // namespace

bool is_llmc(const Bytes& start) { return llmc_token_bytes(start) > 0; }

SharedArray read_llmc(Stream& stream, ReadMode mode) {
    const Bytes header = stream.take(llmc_header_bytes);
    if (std::ssize(header) < llmc_header_bytes)
        stream.refuse("is truncated: this token file of llm.c ends inside its header");
    return read_values(stream, {'u', llmc_token_bytes(header), false}, {llmc_word(header, 2)},
                       false, mode);
}

void refuse_bare_tokens(const Path& file, const Bytes& start) {
    const Path name = file.extension() == ".gz" ? file.stem() : file.filename();
    const bool is_text =
        std::none_of(start.begin(), start.end(), [](std::uint8_t byte) { return byte < '\t'; });
    if (name.extension() != ".bin" || is_text) return;
    throw InputError(fmt::format(
        "{} seems to hold bare tokens, as nanoGPT writes them, and such a file does not say how "
        "large a token is. Convert it with numpy.save(\"{}.npy\", numpy.fromfile(\"{}\", "
        "\"uint16\")), or with the type that it was written in, and leave out data.text. If it "
        "holds no tokens, give it another ending than .bin",
        file.string(), name.stem().string(), name.string()));
}

}  // namespace ganglion
