#include "predict/prompt_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"

namespace ganglion {
namespace {

constexpr Index prompt_file_limit = Index{256} << 20;
constexpr int nesting_limit = 64;

nlohmann::ordered_json parse_record(const std::string& line, const std::string& place) {
    const auto limit_depth = [&](int depth, auto /*event*/, auto& /*value*/) {
        if (depth > nesting_limit) throw InputError(place + " is nested too deeply");
        return true;
    };
    auto record = nlohmann::ordered_json::parse(line, limit_depth, false);
    if (record.is_object()) return record;
    throw InputError(
        place + R"( is not a JSON object; each line must be one, such as {"prompt": "Hello"})");
}

Prompt prompt_of(const nlohmann::ordered_json& record, const std::string& place) {
    std::vector<std::string> keys;
    for (const char* key : {"tokens", "prompt", "messages"}) {
        if (record.contains(key) && !record[key].is_null()) keys.emplace_back(key);
    }
    if (keys.size() != 1) {
        throw InputError(
            fmt::format("{} must have one of the keys tokens, prompt and messages, but has {}",
                        place, keys.empty() ? "none" : join(keys, " and ")));
    }
    const nlohmann::ordered_json& value = record[keys[0]];
    if (keys[0] == "prompt" && value.is_string())
        return {.text = value.get<std::string>(), .place = place};
    if (keys[0] != "tokens" && value.is_array()) return {.messages = value.dump(), .place = place};
    const auto is_whole = [](const nlohmann::ordered_json& token) {
        return token.is_number_integer();
    };
    if (keys[0] == "tokens" && value.is_array() &&
        std::all_of(value.begin(), value.end(), is_whole))
        return {.tokens = value.get<std::vector<Index>>(), .place = place};
    throw InputError(fmt::format("{}: {} must be {}", place, keys[0],
                                 keys[0] == "tokens"   ? "a list of whole numbers"
                                 : keys[0] == "prompt" ? "a text or a list of messages"
                                                       : "a list"));
}

}  // namespace

std::vector<Prompt> read_prompts(const Path& file) {
    const std::string bytes = read_small_file(file, prompt_file_limit);
    if (const auto format =
            foreign_binary_format(std::string_view(bytes).substr(0, format_probe_bytes)))
        throw InputError(
            fmt::format("{} is {}, but --prompts takes JSON Lines", file.string(), format->name));
    std::vector<Prompt> prompts;
    Index number = 0;
    for (const std::string& line :
         lines_of(decode_text(bytes, "", file.string(), "save the file as UTF-8") + "\n")) {
        ++number;
        if (line.find_first_not_of(" \t\x1A") == std::string::npos) continue;
        const std::string place = fmt::format("{}: line {}", file.string(), number);
        prompts.push_back(prompt_of(parse_record(line, place), place));
    }
    if (prompts.empty()) throw InputError(file.string() + " has no prompts");
    return prompts;
}

}  // namespace ganglion
