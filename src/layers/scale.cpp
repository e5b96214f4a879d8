// A layer that multiplies by a constant and adds another.

#include <cmath>

#include <ganglion/error.hpp>

#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class ScaleOp final : public Op {
public:
    ScaleOp(const OpSetting& setting, const Scale& spec) : Op(setting), spec_(spec) {}

    void forward(const View& input, const View& output) override {
        program.add(Map{1, output.size(), ScaleValues{input, output, spec_.factor, spec_.offset}});
    }

    void backward(const BackwardViews& views) override {
        for (const View& term : views.terms)
            program.add(Map{1, term.size(), ScaleValues{views.delta, term, spec_.factor, 0}});
    }

private:
    const Scale& spec_;
};

class ScaleLayer final : public SpecLayer<Scale> {
public:
    std::vector<LayerKey> keys() override {
        return {{"factor", &spec_.factor}, {"offset", &spec_.offset}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (!std::isfinite(spec_.factor)) throw SettingError(layer.key("factor"), "must be finite");
        if (!std::isfinite(spec_.offset)) throw SettingError(layer.key("offset"), "must be finite");
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ScaleOp>(setting, spec_);
    }
};

}  // namespace

LayerRegistration scale_type() { return LayerRegistration::of<ScaleLayer>("scale"); }

}  // namespace ganglion
