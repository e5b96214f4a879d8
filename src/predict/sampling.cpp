#include "predict/sampling.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/random.hpp"

namespace ganglion {

Index sample_token(std::span<const float> logits, const GenerateOptions& options, Index turn) {
    if (!std::all_of(logits.begin(), logits.end(), [](float each) { return std::isfinite(each); }))
        throw on_all_ranks(
            RunError(fmt::format("the logits of new token {} are not finite", turn + 1)));
    const Index best = std::max_element(logits.begin(), logits.end()) - logits.begin();
    if (options.temperature == 0) return best;
    std::vector<Index> tokens(logits.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    if (options.top_k > 0 && options.top_k < std::ssize(tokens)) {
        std::partial_sort(tokens.begin(), tokens.begin() + options.top_k, tokens.end(),
                          [&](Index a, Index b) {
                              return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
                          });
        tokens.resize(options.top_k);
    }
    std::vector<double> totals;
    totals.reserve(tokens.size());
    double total = 0;
    for (const Index token : tokens)
        totals.push_back(total +=
                         math::exp((double{logits[token]} - logits[best]) / options.temperature));
    constexpr Index steps = Index{1} << 52;
    const Index draw = RandomStream(options.seed, Purpose::sampling).below(steps, turn, 0);
    const double point = total * static_cast<double>(draw) / static_cast<double>(steps);
    return tokens[std::upper_bound(totals.begin(), totals.end() - 1, point) - totals.begin()];
}

}  // namespace ganglion
