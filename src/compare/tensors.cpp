#include "compare/tensors.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <tuple>

namespace ganglion {
namespace {

/// Numbers the floats in order, so that a difference counts ULPs. Both zeros get 0.
template <class Real>
Index ordinal(Real value) {
    const auto magnitude = static_cast<Index>(bits_of(std::abs(value)));
    return std::signbit(value) ? -magnitude : magnitude;
}

template <class Real>
std::optional<Index> ulps_between(Real a, Real b) {
    Index gap = 0;
    if constexpr (std::is_same_v<Real, long double>) {
        return {};
    } else {
        if (std::isnan(a - b) ||
            __builtin_sub_overflow(ordinal(std::max(a, b)), ordinal(std::min(a, b)), &gap))
            return {};
    }
    return gap;
}

/// All NaNs are the same, and the two zeros are not.
template <class Real>
bool is_same_number(Real a, Real b) {
    return a == b ? std::signbit(a) == std::signbit(b) : std::isnan(a) && std::isnan(b);
}

template <class Real>
void compare_piece(std::span<const Real> a, std::span<const Real> b, Index first,
                   const DiffOptions& options, TensorResult& result) {
    if (std::memcmp(a.data(), b.data(), a.size_bytes()) == 0) return;
    using Wide = std::common_type_t<Real, double>;
    const bool tolerant = options.atol || options.rtol;
    TensorDifferences& summary = result.summary;
    for (Index i = 0; i < std::ssize(a); ++i) {
        if (is_same_number(a[i], b[i])) continue;
        const auto y = static_cast<double>(b[i]);
        const auto gap = static_cast<double>(std::abs(Wide{a[i]} - b[i]));
        if (std::isnan(gap) || gap > summary.maximum) summary.maximum = gap;
        summary.rms += gap * gap;
        if (tolerant && std::isfinite(gap) &&
            gap <= options.atol.value_or(0) + options.rtol.value_or(0) * std::abs(y))
            continue;
        if (summary.different++ == 0)
            result.first = {first + i, static_cast<double>(a[i]), y, ulps_between(a[i], b[i])};
    }
}

template <class Real>
TensorResult compare_as(const TensorReader& a, const TensorReader& b, Index rows,
                        const DiffOptions& options) {
    TensorResult result;
    Index& done = result.summary.size;
    std::vector<Real> left;
    std::vector<Real> right;
    for (const Slab& piece : pieces_of(a.shape, {0, rows})) {
        left.resize(piece.size());
        right.resize(piece.size());
        a.read(piece, left.data());
        b.read(piece, right.data());
        if constexpr (!std::is_same_v<Real, long double>) {
            result.digests[0] += digest_of<Real>(left, done);
            result.digests[1] += digest_of<Real>(right, done);
        }
        compare_piece<Real>(left, right, done, options, result);
        done += piece.size();
    }
    result.summary.rms =
        std::sqrt(result.summary.rms / static_cast<double>(std::max<Index>(done, 1)));
    const auto is_real = [](const TensorReader& each) {
        return each.floating && each.bytes == sizeof(Real);
    };
    if (result.first && !(is_real(a) && is_real(b))) result.first->ulps.reset();
    return result;
}

/// The bytes of the narrowest floating-point type that holds all of a tensor's values exactly.
Index exact_bytes(const TensorReader& tensor) {
    return tensor.floating ? tensor.bytes : 2 * tensor.bytes;
}

}  // namespace

TensorResult compare_tensors(const TensorReader& a, const TensorReader& b, Index rows,
                             const DiffOptions& options) {
    const DiffOptions exact;
    const DiffOptions& applied = a.floating || b.floating ? options : exact;
    const Index bytes = std::max(exact_bytes(a), exact_bytes(b));
    if (bytes <= 4) return compare_as<float>(a, b, rows, applied);
    return bytes <= 8 ? compare_as<double>(a, b, rows, applied)
                      : compare_as<long double>(a, b, rows, applied);
}

void describe_element(Difference& found, const Unequal& where, const std::vector<Index>& shape) {
    found.a = where.a;
    found.b = where.b;
    found.ulps = where.ulps;
    found.index = shape;
    Index rest = where.position;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
        found.index[axis] = rest % shape[axis];
}

bool is_chosen(const std::string& path, const std::vector<std::string>& only) {
    const TensorName name(path);
    return only.empty() || std::any_of(only.begin(), only.end(), [&](const std::string& word) {
               return word == path || "/" + word == path || word == name.tensor ||
                      word == name.layer || word == name.layer + "/" + name.tensor;
           });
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
    if (layers.empty()) {
        std::sort(paths.begin(), paths.end(), [](const std::string& a, const std::string& b) {
            return strverscmp(a.c_str(), b.c_str()) < 0;
        });
        return;
    }
    std::vector<decltype(key(""))> keys(paths.size());
    std::transform(paths.begin(), paths.end(), keys.begin(), key);
    std::sort(keys.begin(), keys.end());
    for (std::size_t i = 0; i < paths.size(); ++i) paths[i] = std::get<std::string>(keys[i]);
}

}  // namespace ganglion
