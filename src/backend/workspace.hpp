#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// Room in a back end's memory that grows on demand, and then loses what it held.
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
