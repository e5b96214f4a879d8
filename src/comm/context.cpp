#include <boost/mpi/environment.hpp>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include <fmt/format.h>
#include <ganglion/context.hpp>

namespace ganglion {

namespace mpi = boost::mpi;

struct Context::Environment {
    Environment(int& argc, char**& argv) {
        // Without mpirun, Open MPI would otherwise look for ssh to start a daemon it never needs.
        setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
        // Boost would abort while an exception unwinds, before any handler could print it.
        environment.emplace(argc, argv, mpi::threading::funneled, false);
    }

    std::optional<mpi::environment> environment;
};

Context::Context(int& argc, char**& argv)
    : environment_(mpi::environment::initialized() ? nullptr
                                                   : std::make_unique<Environment>(argc, argv)),
      communicator_(MPI_COMM_WORLD) {}

Context::Context(MPI_Comm ranks) : communicator_(ranks) {}

Context::~Context() {
    // The other ranks may be waiting for this one, and so would never join MPI_Finalize. Leaving
    // without it makes the launcher end them.
    if (std::uncaught_exceptions() > 0 && ranks() > 1) std::ignore = environment_.release();
}

void Context::say(std::string_view line) const {
    if (rank() == 0 && !quiet) fmt::print(stderr, "{}\n", line);
}

void Context::abort(int status) const {
    std::fflush(nullptr);
    if (communicator_.size() > 1) MPI_Abort(MPI_COMM_WORLD, status);
    std::_Exit(status);
}

}  // namespace ganglion
