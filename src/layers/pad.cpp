// A border round an image. Like upsampling, it treats each axis alone.

#include "layers/op.hpp"
#include "layers/resampling.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

/// One axis, before and after its padding.
struct PaddedAxis {
    Index size = 1;
    Index before = 0;
    Index after = 0;
    PaddingMode mode = PaddingMode::zeros;

    Index padded() const { return before + size + after; }

    std::vector<Tap> sources(Index to) const {
        const Index from = to - before;
        if (from >= 0 && from < size) return {{from}};
        if (mode == PaddingMode::zeros) return {};
        if (mode == PaddingMode::circular) return {{(from + size) % size}};
        if (mode == PaddingMode::replicate) return {{from < 0 ? 0 : size - 1}};
        return {{from < 0 ? -from : 2 * (size - 1) - from}};
    }

    /// The outputs that repeat an input, in ascending order.
    std::vector<Tap> readers(Index from) const {
        std::vector<Tap> taps;
        for (const Range part : {Range{0, before}, Range{before + from, before + from + 1},
                                 Range{before + size, padded()}}) {
            for (Index to = part.begin; to < part.end; ++to) {
                for (const Tap tap : sources(to)) {
                    if (tap.from == from) taps.push_back({to});
                }
            }
        }
        return taps;
    }
};

class PadLayer final : public SpecLayer<Pad> {
public:
    std::vector<LayerKey> keys() override {
        return {{"before", &spec_.before, true}, {"after", &spec_.after}, {"mode", &spec_.mode}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        const PerAxis before = resolve_extent(layer, "before", spec_.before, 0);
        const PerAxis after =
            resolve_extent(layer, "after", *(spec_.after = spec_.after.value_or(spec_.before)), 0);
        const PerAxis in = sizes_of(layer.input);
        PerAxis out{};
        for (std::size_t i = 0; i < in.size(); ++i) {
            const PaddedAxis axis{in[i], before[i], after[i], spec_.mode};
            const Index most = spec_.mode == PaddingMode::reflect    ? in[i] - 1
                               : spec_.mode == PaddingMode::circular ? in[i]
                                                                     : size_limit;
            if (std::max(before[i], after[i]) > most)
                throw SettingError(
                    layer.key(before[i] > most ? "before" : "after"),
                    fmt::format("can be at most {} in this mode, along an axis of {}", most,
                                in[i]));
            out[i] = axis.padded();
            constexpr std::array members{&Resampling::rows, &Resampling::lines,
                                         &Resampling::columns};
            rules_.*members.at(i) = std::bind_front(&PaddedAxis::sources, axis);
            adjoint_.*members.at(i) = std::bind_front(&PaddedAxis::readers, axis);
        }
        rows_before_ = before[0];
        layer.output = resized(layer.input, out, layer.key("before"));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        const auto reach = [](const AxisRule& rule) {
            return [&rule](Range rows) {
                const Runs runs = sources_of(rule, rows);
                return Range{runs.front().begin, runs.back().end};
            };
        };
        const auto band_start = [&](Index row) {
            return row == 0 ? 0 : row == layer.input.rows ? layer.output.rows : row + rows_before_;
        };
        return place_by_channel(layer, request,
                                {reach(rules_.rows), reach(adjoint_.rows), band_start});
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return make_resampling_op(setting, rules_, adjoint_);
    }

private:
    Resampling rules_;
    Resampling adjoint_;
    Index rows_before_ = 0;
};

}  // namespace

LayerRegistration pad_type() { return LayerRegistration::of<PadLayer>("pad"); }

}  // namespace ganglion
