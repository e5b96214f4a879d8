#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// Scratch memory in a back end. It grows on demand, and growing discards its contents.
class Workspace {
public:
    explicit Workspace(Backend& backend) : backend_(backend) {}

    float* floats(Index count = 0) {
        if (count > capacity_) {
            buffer_.reset();
            capacity_ = 0;
            buffer_ = backend_.allocate(count);
            capacity_ = count;
        }
        return buffer_.get();
    }

private:
    Backend& backend_;
    Buffer buffer_ = no_buffer();
    Index capacity_ = 0;
};

}  // namespace ganglion
