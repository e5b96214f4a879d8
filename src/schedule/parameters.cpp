#include "schedule/parameters.hpp"

namespace ganglion {

std::vector<ParameterLayout> lay_out_parameters(const Graph& graph, const Placement& placement,
                                                int rank, BackendKind backend) {
    std::vector<ParameterLayout> layouts;
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement& placed = placement.layers[layer.position];
        for (const ParameterSpec& spec : layer.parameters) {
            ParameterLayout layout{layouts.size(),         &layer, &spec, placed.held_neurons(rank),
                                   placed.owners.of(rank), {},     0};
            if (&spec == layer.parameters.data())
                layout.matrices = layer.type->matrices(layer, placed, rank);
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
    const Index step = std::min(divide_up(chunk_floats, width()), wanted.size());
    std::vector<float> host(step * width());
    for (Index begin = wanted.begin; begin < wanted.end; begin += step) {
        const Range chunk{begin, std::min(begin + step, wanted.end)};
        body(chunk, std::span(host).first(chunk.size() * width()));
    }
}

void Parameter::read(const float* array, Range wanted, const Chunk& take) const {
    for_each_chunk(wanted, [&](Range chunk, std::span<float> host) {
        if (matrices.empty())
            backend_->download(array + (chunk.begin - rows.begin) * width(), host);
        for (const MatrixBlock& matrix : matrices) {
            const Range part = intersect(chunk, matrix.rows);
            if (part.empty()) continue;
            float* first = host.data() + (part.begin - chunk.begin) * width();
            if (matrix.columns < width()) std::fill_n(first, part.size() * width(), 0.0F);
            backend_->read_rows(matrix.shape(), array + matrix.offset,
                                part.shifted(-matrix.rows.begin), first, width());
        }
        take(chunk, host);
    });
}

void Parameter::write(float* array, const Chunk& give) const {
    for_each_chunk(rows, [&](Range chunk, std::span<float> host) {
        give(chunk, host);
        if (matrices.empty()) backend_->upload(host, array + (chunk.begin - rows.begin) * width());
        for (const MatrixBlock& matrix : matrices) {
            const Range part = intersect(chunk, matrix.rows);
            if (part.empty()) continue;
            backend_->write_rows(matrix.shape(), array + matrix.offset,
                                 part.shifted(-matrix.rows.begin),
                                 host.data() + (part.begin - chunk.begin) * width(), width());
        }
    });
}

std::vector<float> Parameter::row_squares(const float* array) const {
    std::vector<float> sums(owned.size());
    if (matrices.empty() && !owned.empty()) {
        backend_->sum_packed_squares({owned.size(), width()},
                                     array + (owned.begin - rows.begin) * width(), sums);
    }
    for (const MatrixBlock& matrix : matrices) {
        backend_->sum_squares(
            matrix.shape(), array + matrix.offset,
            std::span(sums).subspan(matrix.rows.begin - rows.begin, matrix.rows.size()));
    }
    return sums;
}

Digest Parameter::digest() const {
    Digest sum = 0;
    read(values(), saved, [&](Range chunk, std::span<float> host) {
        sum += digest_of<float>(host, chunk.begin * width());
    });
    return sum;
}

ParameterStore::ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend,
                               std::uint64_t seed, int replicas, int replica) {
    for (const ParameterLayout& layout : layouts) {
        const Range saved =
            even_part(layout.owned.size(), replicas, replica).shifted(layout.owned.begin);
        const Parameter& parameter = parameters_.emplace_back(layout, backend, saved);
        const Index width = layout.width();
        parameter.write(parameter.values(), [&](Range rows, std::span<float> host) {
            for (Index row = rows.begin; row < rows.end; ++row)
                layout.spec->initialise(seed, row, host.subspan((row - rows.begin) * width, width));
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
