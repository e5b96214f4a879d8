#include "base/text_file.hpp"

#include <fstream>

#include "tests/support/check.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace ganglion;
using namespace ganglion::testing;
using namespace std::string_literals;

BOOST_AUTO_TEST_SUITE(text_files)

BOOST_AUTO_TEST_CASE(every_encoding_and_line_ending_gives_the_same_text) {
    for (const std::string& bytes :
         {"é=\n"s, "\xEF\xBB\xBFé=\r\n"s, "\xE9=\r"s, "\xE9=\r\n\x1A"s, "\xFF\xFE\xE9\0=\0\n\0"s,
          "\xE9\0=\0\n\0"s, "\xFE\xFF\0\xE9\0=\0\n"s, "\0\xE9\0=\0\n"s,
          "\xFF\xFE\0\0\xE9\0\0\0=\0\0\0\n\0\0\0"s, "\0\0\0\xE9\0\0\0=\0\0\0\n"s}) {
        BOOST_CHECK_EQUAL(decode_text(bytes), "é=\n");
    }
    BOOST_CHECK_EQUAL(decode_text(""), "");
}

// Statistical detectors take this file for ISO 8859-2 or 8859-10, and read "ańo" or "aņo".
BOOST_AUTO_TEST_CASE(a_short_western_file_is_windows_1252) {
    BOOST_CHECK_EQUAL(decode_text("a\xF1o,ni\xF1o\n1,2\n3,4\n"), "año,niño\n1,2\n3,4\n");
    BOOST_CHECK_EQUAL(decode_text("\x80\x80\x80"), "€€€");
}

BOOST_AUTO_TEST_CASE(bytes_of_no_known_encoding_are_kept) {
    BOOST_CHECK_EQUAL(decode_text("\x81\x8D,y\r\n"), "\x81\x8D,y\n");
}

BOOST_AUTO_TEST_CASE(a_small_file_is_read_up_to_its_limit) {
    const ScratchFolder folder;
    std::ofstream(folder / "a") << std::string(5000, 'x');
    BOOST_CHECK_EQUAL(read_small_file(folder / "a", 5000), std::string(5000, 'x'));
    BOOST_CHECK(fails_with([&] { read_small_file(folder / "a", 4999); }, "a: larger than"));
    BOOST_CHECK(fails_with([&] { read_small_file("/dev/zero", 4096); }, "limit of 4.0 KiB"));
    BOOST_CHECK(fails_with([&] { read_small_file(folder / "b", 1); }, "b: cannot open"));
    BOOST_CHECK(fails_with([&] { read_small_file(folder / "", 1); }, "is a folder"));
}

BOOST_AUTO_TEST_CASE(times) {
    BOOST_CHECK(parse_time("1h30m") == 5400 && parse_time("0.5s") == 0.5);
    BOOST_CHECK(parse_time("1:30:00") == 5400 && parse_time("1-00:00:01") == 86401);
    for (const char* bad : {"", "5", "m", "-5m", "5x", "1:30", "1:2:3:4"})
        BOOST_CHECK(!parse_time(bad));
}

BOOST_AUTO_TEST_SUITE_END()
