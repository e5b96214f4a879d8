#pragma once

#include <ganglion/ganglion.hpp>

#include "comm/transport.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {

/// Runs body(context) on ranks that are threads, and returns each rank's result. Boost.Test is not
/// thread-safe, so the checks come afterwards. A rank that waits for a minute fails the test.
template <class Body>
auto on_ranks(int ranks, Body body) {
    std::vector<std::invoke_result_t<Body, const Context&>> results(ranks);
    run_on_threads(ranks, [&](Context& context) {
        context.quiet = true;
        context.communicator().set_stall_timeout(60);
        results[context.rank()] = body(context);
    });
    return results;
}

}  // namespace ganglion::testing
