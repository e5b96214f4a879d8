#include "predict/sampling.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/random.hpp"
#include "base/digest.hpp"

namespace ganglion {
namespace {

struct Choice {
    float logit;
    Index token;
    double weight = 0;  ///< in proportion to its probability
};

bool is_likelier(const Choice& a, const Choice& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

/// Keeps the fewest of the likeliest that together have this share of the weight.
void keep_nucleus(std::vector<Choice>& candidates, double share) {
    double total = 0;
    for (const Choice& each : candidates) total += each.weight;
    // Lighter ones cannot be needed even all together, and so are not sorted.
    const double least = (1 - share) * total / static_cast<double>(candidates.size());
    std::erase_if(candidates,
                  [&](const Choice& each) { return each.weight < least && each.weight < 1; });
    std::sort(candidates.begin(), candidates.end(), is_likelier);
    std::size_t kept = 1;
    for (double sum = candidates[0].weight; kept < candidates.size() && sum < share * total; ++kept)
        sum += candidates[kept].weight;
    candidates.resize(kept);
}

}  // namespace

Index stream_of(std::span<const Index> prompt, Index sample) {
    return sample == 0 ? 0 : static_cast<std::uint32_t>(digest_of<Index>(prompt)) + sample;
}

Index sample_token(std::span<const float> logits, const GenerateOptions& options, Index turn,
                   Index stream) {
    if (!std::all_of(logits.begin(), logits.end(), [](float each) { return std::isfinite(each); }))
        throw on_all_ranks(
            RunError(fmt::format("the logits of new token {} are not finite", turn + 1)));
    const Index best = std::max_element(logits.begin(), logits.end()) - logits.begin();
    if (options.temperature == 0) return best;

    std::vector<Choice> candidates(logits.size());
    for (Index token = 0; token < std::ssize(logits); ++token)
        candidates[token] = {logits[token], token};
    if (options.top_k > 0 && options.top_k < std::ssize(candidates)) {
        std::partial_sort(candidates.begin(), candidates.begin() + options.top_k, candidates.end(),
                          is_likelier);
        candidates.resize(options.top_k);
    }
    for (Choice& each : candidates)
        each.weight = math::exp((double{each.logit} - logits[best]) / options.temperature);
    if (options.top_p < 1) keep_nucleus(candidates, options.top_p);

    double total = 0;
    for (Choice& each : candidates) each.weight = total += each.weight;
    constexpr Index steps = Index{1} << 52;
    const Index draw = RandomStream(options.seed, Purpose::sampling).below(steps, turn, stream);
    const double point = total * static_cast<double>(draw) / static_cast<double>(steps);
    return std::partition_point(candidates.begin(), candidates.end() - 1,
                                [&](const Choice& each) { return each.weight <= point; })
        ->token;
}

}  // namespace ganglion
