#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tests/support/emulator/emulator.hpp"

namespace emulator {

/// One thread's asynchronous copies. CUDA lets a copy land at any time until the thread waits for
/// it. So here it poisons its destination at once, and lands only in that wait.
class AsyncCopies {
public:
    /// The last `zeros` of the bytes are not read, and become 0.
    void start(void* to, const void* from, std::size_t bytes, std::size_t zeros) {
        if (bytes != 4 && bytes != 8 && bytes != 16)
            return fail("an asynchronous copy is not of 4, 8 or 16 bytes");
        const auto address = [](const void* at) { return reinterpret_cast<std::uintptr_t>(at); };
        if (((address(to) | address(from)) & (bytes - 1)) != 0)
            return fail("an asynchronous copy is misaligned");
        static constexpr std::uint32_t nans[]{~0U, ~0U, ~0U, ~0U};
        Copy{to, nans, bytes}.land();
        started_.push_back({to, from, bytes, zeros});
    }

    void end_group() { group_ends_.push_back(started_.size()); }

    /// Lands all groups but the latest `pending`. Copies that are in no group yet go on waiting.
    void wait(std::size_t pending) {
        if (group_ends_.size() <= pending) return;
        const std::size_t count = group_ends_[group_ends_.size() - pending - 1];
        for (std::size_t i = 0; i < count; ++i) started_[i].land();
        started_.erase(started_.begin(), started_.begin() + count);
        group_ends_.erase(group_ends_.begin(), group_ends_.end() - pending);
        for (std::size_t& end : group_ends_) end -= count;
    }

    /// A copy that outlives its thread could land on top of anything that the block did later.
    void end_thread() {
        if (!started_.empty()) fail("a thread returned without waiting for an asynchronous copy");
        started_.clear();
        group_ends_.clear();
    }

private:
    struct Copy {
        void* to;
        const void* from;
        std::size_t bytes;
        std::size_t zeros = 0;

        void land() const {
            // A constant size is a move, and any other a call.
            bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, bytes - zeros);
            if (zeros > 0) std::memset(static_cast<char*>(to) + bytes - zeros, 0, zeros);
        }
    };

    std::vector<Copy> started_;
    std::vector<std::size_t> group_ends_;  ///< indices into `started_`
};

}  // namespace emulator
