#include "store/trace.hpp"

namespace ganglion {
namespace {

bool chosen(const std::vector<std::string>& list, const std::string& name) {
    return list.empty() || std::find(list.begin(), list.end(), name) != list.end();
}

Entry tensor_entry(std::string path, const Tensor& tensor, Shape shape, BatchShare share) {
    std::vector<Index> extents = shape.extents();
    extents.insert(extents.begin(), share.batch);
    const auto produce = [tensor, extents, share](const Entry::Sink& sink) {
        if (share.idle()) return;
        for (const Box& box : tensor.boxes) {
            const std::vector<float> values = tensor.download(box);
            // A layer's output is cut only between channels and between rows.
            const std::array cuts{share.own, box.channels, box.rows};
            Slab slab = rows_of(extents, share.own);
            for (std::size_t axis = 1; axis < std::min(cuts.size(), extents.size()); ++axis) {
                slab.start[axis] = cuts[axis].begin;
                slab.count[axis] = cuts[axis].size();
            }
            sink(slab, values.data());
        }
    };
    return {std::move(path), Element::float32, extents, produce};
}

/// A sequence is stored as in PyTorch: [sample][position][feature].
Entry sequence_entry(std::string path, const Tensor& tensor, const GraphNode& layer,
                     Index positions, BatchShare share) {
    const auto produce = [tensor, positions, share](const Entry::Sink& sink) {
        if (share.idle()) return;
        for (const Box& box : tensor.boxes) {
            const std::vector<float> values = tensor.download(box);
            sink({{share.own.begin, 0, box.channels.begin},
                  {share.own.size(), positions, box.size()}},
                 values.data());
        }
    };
    return {
        std::move(path), Element::float32, {share.batch, positions, layer.output.size()}, produce};
}

}  // namespace

Entry activation_entry(const Engine& engine, std::size_t position, bool gradient) {
    const GraphNode& layer = engine.graph().layers[position];
    const std::string path = layer_path(layer, gradient ? "activation_grad" : "activation");
    const Tensor tensor = gradient ? engine.output_gradient(position) : engine.output(position);
    const BatchShare share = engine.program()->step.goal.share;
    return layer.positions > 0
               ? sequence_entry(path, tensor, layer, engine.program()->step.positions_of(position),
                                share)
               : tensor_entry(path, tensor, layer.output, share);
}

Contents trace_contents(const Engine& engine, const RunRecord& record,
                        const std::vector<Index>& samples) {
    const OutputOptions& output = record.job.fit.output;
    Contents contents =
        common_contents(engine, trace_format, record.job, record.data, record.history.steps());
    contents.add(engine.ranks(), "/samples", samples);
    contents.add(engine.ranks(), "/loss", {}, std::vector{record.history.loss.back()});
    for (std::size_t position = 0; position < engine.graph().layers.size(); ++position) {
        const GraphNode& layer = engine.graph().layers[position];
        if (!chosen(output.trace_layers, layer.name)) continue;
        if (chosen(output.trace_tensors, "activation"))
            contents.entries.push_back(activation_entry(engine, position, false));
        if (chosen(output.trace_tensors, "activation_grad"))
            contents.entries.push_back(activation_entry(engine, position, true));
        for (const Parameter& parameter : engine.parameters().of_layer(position)) {
            if (!parameter.trained()) continue;
            const std::string name = parameter.name() + "_grad";
            if (chosen(output.trace_tensors, name) ||
                (name == "window_weight_grad" && chosen(output.trace_tensors, "weight_grad"))) {
                contents.entries.push_back(parameter_entry(layer_path(layer, name), parameter,
                                                           engine.gradient(parameter)));
            }
        }
    }
    return contents;
}

}  // namespace ganglion
