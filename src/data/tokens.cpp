#include "data/tokens.hpp"

#include <set>
#include <unordered_map>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"

namespace ganglion {
namespace {

/// A text is held in memory by every rank.
constexpr Index text_limit = Index{1} << 30;

template <class Body>
void for_each_character(std::string_view text, Body body) {
    while (!text.empty()) {
        const std::size_t length = std::max<std::size_t>(utf8_length(text), 1);
        body(text.substr(0, length));
        text.remove_prefix(length);
    }
}

template <class Take>
void encode(std::string_view text, std::string_view alphabet, const std::string& name, Take take) {
    std::unordered_map<std::string_view, Index> tokens;
    for_each_character(alphabet,
                       [&](std::string_view each) { tokens.emplace(each, std::ssize(tokens)); });
    Index line = 1;
    for_each_character(text, [&](std::string_view each) {
        const auto found = tokens.find(each);
        if (found == tokens.end()) {
            throw InputError(fmt::format(
                "{}: line {} has the character '{}', which the model's training text does not have",
                name, line, each));
        }
        line += each == "\n" ? 1 : 0;
        take(found->second);
    });
}

/// UTF-8 sorts as its code points do.
std::string alphabet_of(std::string_view text) {
    std::set<std::string_view> found;
    for_each_character(text, [&](std::string_view each) { found.insert(each); });
    std::string alphabet;
    for (const std::string_view each : found) alphabet += each;
    return alphabet;
}

SharedArray number_characters(const std::string& text, const std::string& name,
                              const Expectation& expected) {
    const std::string& known = expected.names.alphabet;
    Array::About about{.alphabet = known.empty() ? alphabet_of(text) : known};
    const Index letters = std::ssize(characters_of(about.alphabet));
    if (expected.model && letters > expected.model->vocabulary) {
        throw InputError(
            fmt::format("{} has {}, but the model's vocabulary is {}; raise that, and the size of "
                        "the last layer",
                        name, counted(letters, "different character"), expected.model->vocabulary));
    }
    Index count = 0;
    for_each_character(text, [&](std::string_view /*each*/) { ++count; });
    ArrayBuilder tokens(name, {count}, letters <= 256 ? KeptType::byte : KeptType::float32, {});
    encode(text, about.alphabet, name,
           [&](Index token) { tokens.add(static_cast<double>(token)); });
    about.remark(name, "the model's alphabet has " + counted(letters, "character"));
    return tokens.finish(std::move(about));
}

class WindowArray final : public Array {
public:
    /// The first window starts at the token `first`.
    WindowArray(SharedArray tokens, std::vector<Index> shape, Index first, About about)
        : Array(tokens->name(), std::move(shape), std::move(about)),
          tokens_(std::move(tokens)),
          first_(first) {}

    void read(Index row, Range columns, float* out) const override {
        tokens_->read_list(columns.shifted(first_ + row * width()), out);
    }
    void read(Index row, Range columns, double* out) const override {
        for (Index column = columns.begin; column < columns.end; ++column)
            tokens_->read(first_ + row * width() + column, {0, 1}, out++);
    }
    KeptType kept_type() const override { return tokens_->kept_type(); }

private:
    SharedArray tokens_;
    Index first_;
};

}  // namespace

std::vector<std::string_view> characters_of(std::string_view text) {
    std::vector<std::string_view> list;
    for_each_character(text, [&](std::string_view each) { list.push_back(each); });
    return list;
}

std::vector<Index> encode_characters(std::string_view text, std::string_view alphabet,
                                     const std::string& name) {
    std::vector<Index> tokens;
    encode(text, alphabet, name, [&](Index token) { tokens.push_back(token); });
    return tokens;
}

SharedArray read_text(Stream& stream, const Expectation& expected) {
    Bytes bytes = stream.known_bytes() > text_limit ? Bytes() : stream.take(text_limit);
    if (!stream.take(1).empty()) {
        stream.refuse(
            fmt::format("is past the limit of {} for a text; store its tokens in an HDF5 file, "
                        "which is streamed",
                        format_bytes(text_limit)));
    }
    const Index count = std::ssize(bytes);
    if (count == 0) stream.refuse("is empty");
    const auto refuse_json = [&](std::string_view text) {
        if (const auto format = json_format(text)) stream.refuse(format->refusal());
    };
    if (expected.options.text == TextUnit::bytes) {
        refuse_json(chars_of(bytes));
        return hold(stream.name(), {count}, std::move(bytes));
    }
    const std::string text = decode_text(chars_of(bytes), expected.options.encoding, stream.name(),
                                         expected.encoding_remedy());
    refuse_json(text);
    return number_characters(text, stream.name(), expected);
}

Arrays windows_of(const SharedArray& tokens, const Expectation& expected) {
    const Index count = tokens->rows();
    Index positions = expected.model.value().positions;
    if (expected.role == DataRole::prediction)
        positions = std::clamp<Index>(count - 1, 1, positions);
    if (count <= positions) {
        throw InputError(fmt::format("{} has {}, but one sample of {} and its targets need {}",
                                     tokens->name(), counted(count, "token"),
                                     counted(positions, "position"), positions + 1));
    }
    const std::vector<Index> shape{(count - 1) / positions, positions};
    Array::About about{
        .note = tokens->about().note, .alphabet = tokens->about().alphabet, .is_one_text = true};
    about.remark(tokens->name(),
                 fmt::format("its {} make {} of {}", counted(count, "token"),
                             counted(shape[0], "sample"), counted(positions, "position")));
    return {std::make_shared<WindowArray>(tokens, shape, 0, std::move(about)),
            std::make_shared<WindowArray>(tokens, shape, 1, Array::About{})};
}

}  // namespace ganglion
