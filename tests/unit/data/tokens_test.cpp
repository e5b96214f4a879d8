#include "data/tokens.hpp"

#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

/// Two samples of four tokens.
Dataset with_token_targets(Floats targets) {
    return {2, {3, 1, 4, 1, 5, 9, 2, 6}, std::move(targets)};
}

const ModelInterface token_model{.input = 4, .output = 16, .positions = 4, .vocabulary = 16};

struct TokenFiles : TemporaryFolder {
    Dataset read(const Path& name, const std::string& bytes,
                 std::optional<TextUnit> unit = {}) const {
        put(name, bytes);
        return load_files({root / name},
                          {.options = {.text = unit, .encoding = encoding}, .model = token_model});
    }

    std::string encoding;
};

std::string little_endian(const std::vector<Index>& numbers, int bytes) {
    std::string text;
    for (const Index number : numbers) {
        for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> (8 * i));
    }
    return text;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(token_data, TokenFiles)

BOOST_AUTO_TEST_CASE(next_token_targets_are_recognised) {
    const Arrays windows = windows_of(hold("tokens", {9}, Floats(9, 1)), {.model = token_model});
    BOOST_TEST(predicts_next_tokens({windows.inputs, windows.targets}));
    BOOST_TEST(predicts_next_tokens(with_token_targets({1, 4, 1, 7, 9, 2, 6, 0})));
    BOOST_TEST(predicts_next_tokens(with_token_targets({-100, 4, 1, 7, 9, 2, -100, -100})));
    BOOST_TEST(predicts_next_tokens(with_token_targets({0, 4, 1, 7, 9, 2, 0, 0}), 0));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({1, 4, 1, 7, 9, 2, 5, 0})));
    BOOST_TEST(!predicts_next_tokens(with_token_targets(Floats(8, -100))));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({1, 9})));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({})));
}

BOOST_AUTO_TEST_CASE(targets_that_equal_the_inputs_are_refused) {
    for (const Floats& targets :
         {Floats{3, 1, 4, 1, 5, 9, 2, 6}, Floats{-100, 1, 4, 1, 5, 9, -100, -100}}) {
        BOOST_TEST(fails_with([&] { check_targets(with_token_targets(targets), token_model); },
                              "the targets equal the inputs"));
    }
    BOOST_CHECK_NO_THROW(check_targets(with_token_targets({3, 1, 4, 1, 5, 9, 2, 7}), token_model));
}

BOOST_AUTO_TEST_CASE(the_token_files_of_llm_c_are_read) {
    for (auto [header, bytes] : {std::pair{std::vector<Index>{20240520, 1, 5}, 2},
                                 std::pair{std::vector<Index>{20240801, 7, 5}, 4}}) {
        header.resize(256);
        const std::string file =
            little_endian(header, 4) + little_endian({3, 50256, 0, 1, 9}, bytes);
        BOOST_TEST(same_bits(targets_of(read("train.bin", file)), Floats{50256, 0, 1, 9}));
        BOOST_TEST(fails_with([&] { read("train.bin", file.substr(0, 1030)); }, "truncated"));
        BOOST_TEST(fails_with([&] { read("train.bin", file.substr(0, 600)); }, "truncated"));
    }
}

BOOST_AUTO_TEST_CASE(bare_tokens_are_refused_with_the_way_to_convert_them) {
    for (const Index second : {8, 300}) {
        for (const std::optional<TextUnit> unit :
             {std::optional<TextUnit>(), {TextUnit::chars}, {TextUnit::bytes}}) {
            BOOST_TEST(fails_with(
                [&] {
                    read("train.bin", little_endian({0, second, 5, 1, 9}, 2), unit);
                },
                R"(numpy.fromfile("train.bin", "uint16"))"));
        }
    }
}

BOOST_AUTO_TEST_CASE(json_is_not_plain_text) {
    const std::string lines = "{\"text\": \"one\"}\n{\"text\": \"two\"}\n";
    for (const std::optional<TextUnit> unit :
         {std::optional<TextUnit>(), {TextUnit::chars}, {TextUnit::bytes}}) {
        BOOST_TEST(fails_with([&] { read("t.jsonl", lines, unit); }, "is a JSON Lines file"));
        for (const std::string& bytes :
             {lines, std::string("[\n {\n  \"text\": \"one\"\n }\n]"),
              std::string(R"(["one", "two"])"), std::string("PAR1\x15\4\x15")})
            BOOST_TEST(fails_with([&] { read("t.data", bytes, unit); }, "ganglion-tokenize"));
    }
    for (const char* text :
         {"[Enter a ghost]", "{\"Hark\" he said}", "[\"Hark\", he said] and left"})
        BOOST_CHECK_NO_THROW(read("t.txt", text, TextUnit::bytes));
}

BOOST_AUTO_TEST_CASE(only_characters_are_decoded_and_they_keep_their_code_points) {
    const std::string cut = "abé\nab\xC3";
    BOOST_TEST(
        fails_with([&] { read("t.txt", cut, TextUnit::chars); }, "t.txt: line 2 is not UTF-8"));
    BOOST_TEST(read("t.txt", "e\u0301\u00E9ee", TextUnit::chars).names().alphabet ==
               "e\u00E9\u0301");
    encoding = "windows-1252";
    BOOST_TEST(read("t.txt",
                    "aa\x80"
                    "aa",
                    TextUnit::chars)
                   .names()
                   .alphabet == "a€");
    BOOST_TEST(
        same_bits(inputs_of(read("t.txt", cut, TextUnit::bytes)), Floats{97, 98, 0xC3, 0xA9}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
