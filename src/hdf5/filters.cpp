#include "hdf5/filters.hpp"

#include <liblzf/lzf.h>

#include <array>
#include <cerrno>
#include <climits>
#include <map>

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

namespace ganglion::hdf5 {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;

/// Replaces `*buffer` with its unpacked bytes. Returns their number, or 0 for a failure.
std::size_t unpack_lzf(unsigned /*flags*/, std::size_t setting_count, const unsigned* settings,
                       std::size_t bytes, std::size_t* capacity, void** buffer) {
    // The third setting is the size of a chunk. An earlier filter may have made it larger.
    std::size_t room = std::max<std::size_t>(setting_count > 2 ? settings[2] : 0, bytes + 1);
    for (; room <= UINT_MAX; room *= 2) {
        void* const unpacked = H5allocate_memory(room, false);
        if (unpacked == nullptr) return 0;
        const std::size_t size = lzf_decompress(*buffer, bytes, unpacked, room);
        const bool too_small = size == 0 && errno == E2BIG;
        if (size > 0) *capacity = room;
        H5free_memory(size > 0 ? std::exchange(*buffer, unpacked) : unpacked);
        if (!too_small) return size;
    }
    return 0;
}

}  // namespace

void register_lzf() {
    const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, unpack_lzf};
    H5Zregister(&lzf);
}

std::optional<std::string> missing_filter(hid_t dataset) {
    // A file need not store its filters' names.
    static const std::map<H5Z_filter_t, std::string> registered{
        {307, "bzip2"}, {32001, "blosc"}, {32004, "lz4"},   {32008, "bitshuffle"},
        {32013, "zfp"}, {32015, "zstd"},  {32026, "blosc2"}};
    const Handle creation(H5Dget_create_plist(dataset));
    for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
        std::array<char, 64> stored{};
        const H5Z_filter_t filter = H5Pget_filter2(creation, i, nullptr, nullptr, nullptr,
                                                   stored.size() - 1, stored.data(), nullptr);
        const StandardFloatMode mode;  // the next call may load the filter's library
        if (H5Zfilter_avail(filter) > 0) continue;
        const std::string name =
            registered.contains(filter) ? registered.at(filter) : stored.data();
        return name.empty() ? std::to_string(filter) : fmt::format("{} ({})", filter, name);
    }
    return {};
}

}  // namespace ganglion::hdf5
