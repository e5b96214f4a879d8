#pragma once

// Asynchronous copies from global to shared memory.

// NOLINTBEGIN(readability-identifier-naming)

#include <cstddef>

void __pipeline_memcpy_async(void* to, const void* from, std::size_t size_and_alignment,
                             std::size_t zeros = 0);
void __pipeline_commit();
void __pipeline_wait_prior(std::size_t pending_groups);

// NOLINTEND(readability-identifier-naming)
