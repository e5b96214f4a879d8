#include <fmt/format.h>

#include "data/cells.hpp"
#include "tests/support/check.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t count);

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(readers)

BOOST_AUTO_TEST_CASE(a_printed_number_reads_back_with_either_mark) {
    Draws draws(1);
    for (double value : draws.reals<double>(2000)) {
        value = std::ldexp(value, static_cast<int>(draws.between(-80, 80)));
        std::string text = fmt::format("{}", value);
        BOOST_REQUIRE(parse_number(text, '.') == value);
        std::replace(text.begin(), text.end(), '.', ',');
        BOOST_REQUIRE(parse_number(text, ',') == value);
    }
    BOOST_CHECK(parse_number("-1.234.567,5", ',') == -1234567.5);
    for (const char* cell :
         {"", "-", ".", "1e", "1,23", "1,2345", "0,123", "1.2.3", "nan", "inf", "0x10", "5%"})
        BOOST_CHECK_MESSAGE(!parse_number(cell, '.'), cell);
}

BOOST_AUTO_TEST_CASE(damaged_files_are_read_or_refused) {
    using namespace std::string_literals;
    const std::array seeds{
        "Title\nring,a,b,kind\nA1,1.5,\"2,000.5\",auk\n# note\nA2,-3e2,0,owl\nA3,TRUE,7,auk\n"s,
        "\x93NUMPY\1\0\x39\0{'descr': '>i2', 'fortran_order': True, 'shape': (2, 2)}\nabcdefgh"s,
        "\0\0\x08\x02\0\0\0\2\0\0\0\2abcd"s};
    for (int trial = 0; trial < 6000; ++trial) {
        Draws draws(trial);
        std::string bytes = seeds.at(trial % seeds.size());
        for (Index edits = draws.between(0, 4); edits > 0 && !bytes.empty(); --edits) {
            const auto place = [&] { return draws.between(0, std::ssize(bytes) - 1); };
            const std::string other = bytes.substr(place(), draws.between(0, 3));
            const Index at = place();
            bytes.replace(at, draws.between(0, 2), other);
        }
        BOOST_REQUIRE_NO_THROW(LLVMFuzzerTestOneInput(
            reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()));
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
