#pragma once

#include <ganglion/communicator.hpp>

namespace ganglion {

/// Communicator::agree(), or a plain call where reading is not collective and `node` is null.
inline void agree_on(const Communicator* node, const std::function<void()>& work) {
    node != nullptr ? node->agree(work) : work();
}

}  // namespace ganglion
