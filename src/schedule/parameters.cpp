#include "schedule/parameters.hpp"

namespace ganglion {

std::vector<ParameterLayout> lay_out_parameters(const Graph& graph, const Placement& placement,
                                                int rank, BackendKind backend) {
    std::vector<ParameterLayout> layouts;
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement& placed = placement.layers[layer.position];
        for (const ParameterSpec& spec : layer.parameters) {
            const bool first = &spec == layer.parameters.data() && !layer.tied_to;
            const Split& owners = first ? placed.weight_owners() : placed.owners;
            // A rank that has a band of the image needs every row.
            const Range rows = placed.banded() ? Range{0, owners.total()} : owners.of(rank);
            ParameterLayout layout{layouts.size(),  &layer, &spec, &owners, rows, {},
                                   owners.of(rank), {},     0};
            layout.columns = {0, layout.width()};
            if (first) {
                layout.matrices = layer.type->matrices(layer, placed, rank);
                if (placed.grid.splits_inputs()) {
                    layout.rows = layout.owned = placed.grid.neurons_of(rank);
                    layout.columns = placed.grid.inputs_of(rank);
                }
            }
            if (layout.matrices.empty()) layout.floats = layout.rows.size() * layout.width();
            for (MatrixBlock& matrix : layout.matrices) {
                matrix.offset = layout.floats;
                layout.floats += matrix_floats(backend, matrix.shape());
            }
            layouts.push_back(std::move(layout));
        }
    }
    return layouts;
}

void Parameter::for_each_chunk(Range wanted, const Chunk& body) const {
    constexpr Index chunk_floats = Index{1} << 19;
    if (wanted.empty()) return;
    const Index step = std::min(divide_up(chunk_floats, columns.size()), wanted.size());
    std::vector<float> host(step * columns.size());
    for (Index begin = wanted.begin; begin < wanted.end; begin += step) {
        const Range chunk{begin, std::min(begin + step, wanted.end)};
        body(chunk, std::span(host).first(chunk.size() * columns.size()));
    }
}

void Parameter::read(const float* array, Range wanted, const Chunk& take) const {
    const Index stride = columns.size();
    for_each_chunk(wanted, [&](Range chunk, std::span<float> host) {
        if (matrices.empty()) backend_->download(array + (chunk.begin - rows.begin) * stride, host);
        if (layer->ghost() && !matrices.empty()) std::fill(host.begin(), host.end(), 0.0F);
        for (const MatrixBlock& matrix : matrices) {
            const Range part = intersect(chunk, matrix.rows);
            if (part.empty()) continue;
            float* first =
                &host[(part.begin - chunk.begin) * stride + matrix.columns.begin - columns.begin];
            backend_->read_rows(matrix.shape(), array + matrix.offset,
                                part.shifted(-matrix.rows.begin), first, stride);
        }
        take(chunk, host);
    });
}

void Parameter::write(float* array, const Chunk& give) const {
    const Index stride = columns.size();
    for_each_chunk(rows, [&](Range chunk, std::span<float> host) {
        give(chunk, host);
        if (matrices.empty()) backend_->upload(host, array + (chunk.begin - rows.begin) * stride);
        for (const MatrixBlock& matrix : matrices) {
            const Range part = intersect(chunk, matrix.rows);
            if (part.empty()) continue;
            const float* first =
                &host[(part.begin - chunk.begin) * stride + matrix.columns.begin - columns.begin];
            backend_->write_rows(matrix.shape(), array + matrix.offset,
                                 part.shifted(-matrix.rows.begin), first, stride);
        }
    });
}

std::vector<float> Parameter::row_squares(const float* array) const {
    std::vector<float> sums;
    if (matrices.empty() && !owned.empty()) {
        sums.resize(owned.size());
        backend_->sum_packed_squares({owned.size(), width()},
                                     array + (owned.begin - rows.begin) * width(), sums);
    }
    for (const MatrixBlock& matrix : matrices) {
        sums.resize(sums.size() + matrix.rows.size());
        backend_->sum_squares(matrix.shape(), layer->input_grain, array + matrix.offset,
                              std::span(sums).last(matrix.rows.size()));
    }
    return sums;
}

Digest Parameter::digest() const {
    Digest sum = 0;
    read(values(), saved, [&](Range chunk, std::span<float> host) {
        for (Index row = 0; row < chunk.size(); ++row) {
            sum += digest_of<float>(host.subspan(row * columns.size(), columns.size()),
                                    (chunk.begin + row) * width() + columns.begin);
        }
    });
    return sum;
}

ParameterStore::ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend,
                               std::uint64_t seed, int replicas, int replica) {
    for (const ParameterLayout& layout : layouts) {
        const Range saved =
            even_part(layout.owned.size(), replicas, replica).shifted(layout.owned.begin);
        const Parameter& parameter = parameters_.emplace_back(layout, backend, saved);
        parameter.write(parameter.values(), [&](Range rows, std::span<float> host) {
            for (Index row = rows.begin; row < rows.end; ++row) {
                layout.spec->initialise(seed, row, layout.columns,
                                        &host[(row - rows.begin) * layout.columns.size()]);
            }
        });
    }
}

std::span<const Parameter> ParameterStore::of_layer(std::size_t position) const {
    const auto first_of = [&](std::size_t layer) {
        return std::partition_point(begin(), end(), [=](const Parameter& parameter) {
            return parameter.layer->position < layer;
        });
    };
    return {first_of(position), first_of(position + 1)};
}

std::vector<std::string> OptimizerState::array_names(const TrainOptions& train) {
    if (train.optimizer != Optimizer::sgd) return {"mean", "mean_square"};
    if (train.momentum != 0) return {"momentum"};
    return {};
}

OptimizerState::OptimizerState(const ParameterStore& parameters, Backend& backend,
                               const TrainOptions& train)
    : names_(array_names(train)) {
    for (const Parameter& parameter : parameters) {
        std::vector<Buffer>& own = arrays_.emplace_back();
        while (parameter.trained() && own.size() < names_.size())
            own.push_back(backend.allocate(parameter.floats));
    }
}

}  // namespace ganglion
