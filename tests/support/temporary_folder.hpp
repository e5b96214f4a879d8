#pragma once

#include <cstdlib>
#include <fstream>
#include <iterator>

#include <boost/test/unit_test.hpp>
#include <ganglion/options.hpp>

namespace ganglion::testing {

/// A fixture with an empty folder, which is removed when the test ends.
struct TemporaryFolder {
    TemporaryFolder() {
        std::string name = std::filesystem::temp_directory_path() / "ganglion-XXXXXX";
        BOOST_REQUIRE(mkdtemp(name.data()) != nullptr);
        root = name;
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder() { std::filesystem::remove_all(root); }

    /// `file` is relative to the folder, or absolute.
    void put(const Path& file, const std::string& text) const {
        std::filesystem::create_directories((root / file).parent_path());
        std::ofstream(root / file) << text;
    }

    std::string text_of(const Path& file) const {
        std::ifstream stream(root / file);
        return {std::istreambuf_iterator(stream), {}};
    }

    Path root;
};

}  // namespace ganglion::testing
