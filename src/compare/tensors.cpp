#include "compare/tensors.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <tuple>

namespace ganglion {
namespace {

/// Numbers the floats in order, so that a difference counts ULPs. Both zeros get 0.
Index ordinal(float value) {
    const Index magnitude = std::bit_cast<std::uint32_t>(std::abs(value));
    return std::signbit(value) ? -magnitude : magnitude;
}

template <class Value>
void compare_piece(std::span<const Value> a, std::span<const Value> b, Index first,
                   const DiffOptions& options, TensorResult& result) {
    if (std::memcmp(a.data(), b.data(), a.size_bytes()) == 0) return;
    const bool tolerant = std::is_floating_point_v<Value> && (options.atol || options.rtol);
    TensorDifferences& summary = result.summary;
    for (Index i = 0; i < std::ssize(a); ++i) {
        if (bits_of(a[i]) == bits_of(b[i])) continue;
        const auto x = static_cast<double>(a[i]);
        const auto y = static_cast<double>(b[i]);
        const double gap = std::abs(x - y);
        if (std::isnan(gap) || gap > summary.maximum) summary.maximum = gap;
        summary.rms += gap * gap;
        if (tolerant && std::isfinite(gap) &&
            gap <= options.atol.value_or(0) + options.rtol.value_or(0) * std::abs(y))
            continue;
        if (summary.different++ > 0) continue;
        result.first = {first + i, x, y, {}};
        if constexpr (std::is_same_v<Value, float>) {
            if (!std::isnan(gap)) result.first->ulps = std::abs(ordinal(a[i]) - ordinal(b[i]));
        }
    }
}

template <class Value>
TensorResult compare_as(const StoredTensor& a, const StoredTensor& b, Index rows,
                        const DiffOptions& options) {
    TensorResult result;
    Index& done = result.summary.size;
    std::vector<Value> left;
    std::vector<Value> right;
    for (const Slab& piece : pieces_of(a.shape(), {0, rows})) {
        left.resize(piece.size());
        right.resize(piece.size());
        a.read(piece, element_of<Value>(), left.data());
        b.read(piece, element_of<Value>(), right.data());
        result.digests[0] += digest_of<Value>(left, done);
        result.digests[1] += digest_of<Value>(right, done);
        compare_piece<Value>(left, right, done, options, result);
        done += piece.size();
    }
    result.summary.rms =
        std::sqrt(result.summary.rms / static_cast<double>(std::max<Index>(done, 1)));
    return result;
}

}  // namespace

TensorResult compare_tensors(const StoredTensor& a, const StoredTensor& b, Index rows,
                             const DiffOptions& options) {
    const Element common = a.element() == b.element() ? a.element() : Element::float64;
    if (common == Element::float32) return compare_as<float>(a, b, rows, options);
    if (common == Element::int64) return compare_as<Index>(a, b, rows, options);
    return compare_as<double>(a, b, rows, options);
}

TensorName::TensorName(const std::string& path) : tensor(path.substr(1)) {
    const auto take = [&](std::string& part) {
        const std::size_t slash = tensor.find('/');
        if (slash == std::string::npos) return;
        part = tensor.substr(0, slash);
        tensor.erase(0, slash + 1);
    };
    take(group);
    if (group == "layers" || group == "optimizer") take(layer);
}

void sort_by_computation(std::vector<std::string>& paths, const std::vector<std::string>& layers) {
    enum Phase { samples, forward, loss, backward, parameters, state, unknown };
    std::map<std::string_view, Index> positions;
    for (const std::string& layer : layers) positions.emplace(layer, std::ssize(positions));
    const auto key = [&](const std::string& path) {
        const TensorName name(path);
        const auto found = positions.find(name.layer);
        const Index position = found == positions.end() ? std::ssize(layers) : found->second;
        Phase phase = name.group == "layers" ? parameters : unknown;
        if (name.group == "optimizer") phase = state;
        if (name.tensor == "samples" || name.group == "data") phase = samples;
        if (name.tensor == "activation") phase = forward;
        if (name.tensor == "loss") phase = loss;
        if (name.tensor.ends_with("_grad")) phase = backward;
        return std::tuple(phase, phase == backward ? -position : position,
                          name.tensor != "activation_grad",
                          name.tensor.find("weight") == std::string::npos, path);
    };
    std::vector<decltype(key(""))> keys(paths.size());
    std::transform(paths.begin(), paths.end(), keys.begin(), key);
    std::sort(keys.begin(), keys.end());
    for (std::size_t i = 0; i < paths.size(); ++i) paths[i] = std::get<std::string>(keys[i]);
}

}  // namespace ganglion
