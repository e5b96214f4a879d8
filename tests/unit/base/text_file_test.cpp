#include "base/text_file.hpp"

#include <fstream>

#include "tests/support/check.hpp"
#include "tests/support/scratch_folder.hpp"

using namespace ganglion;
using namespace ganglion::testing;
using namespace std::string_literals;

namespace {

std::string decoded_as(const std::string& bytes, const std::string& encoding = "") {
    return decode_text(bytes, encoding, "t.csv", "mend it");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(text_files)

BOOST_AUTO_TEST_CASE(a_byte_order_mark_names_the_encoding) {
    for (const std::string& bytes :
         {"\xEF\xBB\xBFé=\r\n"s, "\xFF\xFE\xE9\0=\0\n\0"s, "\xFE\xFF\0\xE9\0=\0\n"s,
          "\xFF\xFE\0\0\xE9\0\0\0=\0\0\0\n\0\0\0"s, "\0\0\xFE\xFF\0\0\0\xE9\0\0\0=\0\0\0\n"s}) {
        BOOST_CHECK_EQUAL(decoded_as(bytes), "é=\n");
        BOOST_CHECK_EQUAL(decoded_as(bytes, "windows-1252"), "é=\n");
    }
}

BOOST_AUTO_TEST_CASE(every_encoding_and_line_ending_gives_the_same_text) {
    for (const auto& [bytes, encoding] : std::vector<std::pair<std::string, std::string>>{
             {"é=\n", ""},
             {"é=\n", "utf_8"},
             {"\xE9=\r", "Windows-1252"},
             {"\xE9=\r\n\x1A", "latin-1"},
             {"\xE9=\n", "iso8859_15"},
             {"\x8E=\n", "mac_roman"},
             {"\xE9\0=\0\n\0"s, "utf-16"},
             {"\0\xE9\0=\0\n"s, "utf-16-be"},
             {"\0\0\0\xE9\0\0\0=\0\0\0\n"s, "UTF-32BE"}})
        BOOST_CHECK_EQUAL(decoded_as(bytes, encoding), "é=\n");
    BOOST_CHECK_EQUAL(decoded_as("\x93\xFA\\~", "shift_jis"), "日\\~");
    BOOST_CHECK_EQUAL(decoded_as("ba", "windows-1258"), "ba");
    BOOST_CHECK_EQUAL(decoded_as(std::string(50000, '\x80'), "cp1252").size(), 150000);
    BOOST_CHECK_EQUAL(decoded_as(""), "");
}

BOOST_AUTO_TEST_CASE(bytes_that_do_not_decode_get_their_line) {
    for (const std::string& bytes : {"é\r\nb\rcaf\xC3"s, "é\nb\nni\xF1o\nd\n"s, "é\nb\nc\0"s})
        BOOST_CHECK(fails_with([&] { decoded_as(bytes); }, "t.csv: line 3 is not UTF-8 text"));
    BOOST_CHECK(fails_with([] { decoded_as("a\n\x81", "windows-1252"); },
                           "line 2 is not windows-1252 text; mend it"));
    BOOST_CHECK(fails_with([] { decoded_as("\xFF\xFE\n\0="s); }, "line 2 is not UTF-16LE text"));
    BOOST_CHECK(fails_with([] { decoded_as("=\0\n\0"s); }, "UTF-16 with no byte order mark"));
}

BOOST_AUTO_TEST_CASE(an_unknown_encoding_is_refused) {
    for (const char* name : {"klingon", "utf-8//IGNORE", " "})
        BOOST_CHECK(fails_with<SettingError>([&] { check_encoding(name); }, "data.encoding is"));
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
