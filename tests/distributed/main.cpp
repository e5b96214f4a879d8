#define BOOST_TEST_MODULE distributed
#define BOOST_TEST_NO_MAIN

#include <cstdlib>

#include "tests/support/ranks.hpp"

namespace ganglion::testing {
namespace {

const Context* all_of_them = nullptr;
const Context* this_one = nullptr;
std::string folder;

int run_tests(int argc, char** argv) {
    Context all(argc, argv);
    Context one(MPI_COMM_SELF);
    all.quiet = one.quiet = true;
    all_of_them = &all;
    this_one = &one;
    folder = std::filesystem::temp_directory_path() / "ganglion-tests-XXXXXX";
    if (all.rank() == 0 && mkdtemp(folder.data()) == nullptr) all.abort(1);
    all.communicator().broadcast(folder, 0);
    const int status = boost::unit_test::unit_test_main(init_unit_test, argc, argv);
    if (status != 0) all.abort(status);
    all.communicator().barrier();
    if (all.rank() == 0) std::filesystem::remove_all(folder);
    all_of_them = this_one = nullptr;
    return 0;
}

}  // namespace

const Context& world() { return *all_of_them; }
const Context& alone() { return *this_one; }
Path scratch(const std::string& name) { return Path(folder) / name; }

}  // namespace ganglion::testing

int main(int argc, char** argv) { return ganglion::testing::run_tests(argc, argv); }
