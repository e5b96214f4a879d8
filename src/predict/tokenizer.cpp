#include "predict/tokenizer.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "data/tokens.hpp"

namespace ganglion {
namespace {

/// Each token is a character of the training text, or a byte.
class Alphabet final : public Tokenizer {
public:
    Alphabet(Communicator ranks, const RunRecord& record)
        : ranks_(std::move(ranks)), characters_(record.data.names.alphabet) {
        for (const std::string_view each : characters_of(characters_))
            spellings_.emplace_back(each);
        for (int byte = 0; characters_.empty() && byte < 256; ++byte)
            spellings_.emplace_back(1, static_cast<char>(byte));
    }

    std::vector<Index> encode(const Prompt& prompt, bool chat) override {
        std::vector<Index> tokens;
        ranks_.agree([&] {
            if (chat || !prompt.messages.empty())
                throw InputError(prompt.place +
                                 ": a model that was trained on data.text has no chat template");
            if (!characters_.empty()) {
                tokens = encode_characters(prompt.text, characters_, prompt.place);
                return;
            }
            for (const char byte : prompt.text) tokens.push_back(static_cast<unsigned char>(byte));
        });
        return tokens;
    }

    std::string decode(std::span<const Index> /*before*/, std::span<const Index> tokens) override {
        std::string text;
        for (const Index token : tokens) text += spellings_[token];
        return text;
    }

    std::optional<Index> size() const override { return std::ssize(spellings_); }

private:
    Communicator ranks_;
    std::string characters_;
    std::vector<std::string> spellings_;
};

class PretrainedTokenizer final : public Tokenizer {
public:
    PretrainedTokenizer(Communicator ranks, std::string record, TokenizerCall call)
        : ranks_(std::move(ranks)), record_(std::move(record)), call_(std::move(call)) {}

    std::vector<Index> encode(const Prompt& prompt, bool chat) override {
        nlohmann::json request{{"chat", chat}};
        request[prompt.messages.empty() ? "text" : "messages"] =
            prompt.messages.empty() ? prompt.text : prompt.messages;
        return ask(request, prompt.place + ": ").at("tokens");
    }

    std::string decode(std::span<const Index> before, std::span<const Index> tokens) override {
        return ask({{"before", std::vector(before.begin(), before.end())},
                    {"tokens", std::vector(tokens.begin(), tokens.end())}},
                   "")
            .at("text");
    }

private:
    nlohmann::json ask(nlohmann::json request, const std::string& place) {
        std::string answer;
        ranks_.on_first_rank([&] {
            if (!is_open_) request["pretrained"] = record_;
            try {
                answer = call_(request.dump());
            } catch (const nlohmann::json::type_error&) {
                throw InputError(place + "the text is not UTF-8");
            }
            const nlohmann::json parsed = nlohmann::json::parse(answer, nullptr, false);
            if (!parsed.is_object())
                throw InputError(
                    "ganglion-tokenize gave no answer; see that it is of this release");
            if (parsed.contains("error"))
                throw InputError(place + parsed["error"].get<std::string>());
            is_open_ = true;
        });
        ranks_.broadcast(answer, 0);
        return nlohmann::json::parse(answer);
    }

    Communicator ranks_;
    std::string record_;
    TokenizerCall call_;
    bool is_open_ = false;
};

}  // namespace

std::unique_ptr<Tokenizer> tokenizer_of(const Communicator& ranks, const RunRecord& record,
                                        std::string pretrained, TokenizerCall call) {
    if (!record.data.names.alphabet.empty() || record.job.data.text == TextUnit::bytes)
        return std::make_unique<Alphabet>(ranks, record);
    if (pretrained.find("\"tokenizer.json\":") == std::string::npos) return nullptr;
    return std::make_unique<PretrainedTokenizer>(ranks, std::move(pretrained), std::move(call));
}

}  // namespace ganglion
