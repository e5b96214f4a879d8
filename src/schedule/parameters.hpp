#pragma once

// A rank's share of a network's parameters, and of an optimiser's state for them.

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "base/digest.hpp"
#include "partition/placement.hpp"

namespace ganglion {

/// A part of a parameter that forms one matrix, whose order in memory is the back end's choice.
struct MatrixBlock {
    Range rows;
    Range columns;
    Index offset = 0;  ///< in floats, from the start of the parameter

    MatrixShape shape() const { return {rows.size(), columns.size()}; }
};

/// Which part of a parameter a rank holds, and how it lies in its back end's memory.
struct ParameterLayout {
    std::size_t index;  ///< among all parameters of the network, in job order
    const GraphNode* layer;
    const ParameterSpec* spec;
    const Split* owners;  ///< of its rows
    Range rows;
    Range columns;  ///< all of them, unless a grid splits the layer's inputs
    Range owned;    ///< those of the rows whose columns no other rank of this replica counts
    std::vector<MatrixBlock> matrices;  ///< if there are none, the rows lie one after another
    Index floats;

    const std::string& name() const { return spec->name; }
    const std::vector<Index>& shape() const { return spec->shape; }
    bool trained() const { return spec->trained; }
    /// The length of a row. In host memory, a shorter row of a ghost layer is padded with zeros.
    Index width() const { return product(std::span(shape()).subspan(1)); }
    bool has_whole_rows() const { return columns.size() == width(); }
};

/// The layouts refer to the graph and the placement.
std::vector<ParameterLayout> lay_out_parameters(const Graph& graph, const Placement& placement,
                                                int rank, BackendKind backend);

/// A rank's rows of one parameter. The functions that take an `array` work on any array of this
/// layout: the values, a gradient, or some of an optimiser's state.
class Parameter : public ParameterLayout {
public:
    /// The values are [rows][this rank's columns].
    using Chunk = std::function<void(Range rows, std::span<float> values)>;

    Parameter(const ParameterLayout& layout, Backend& backend, Range saved_rows)
        : ParameterLayout(layout),
          saved(saved_rows),
          backend_(&backend),
          values_(backend.allocate(floats)) {}

    float* values() const { return values_.get(); }

    /// Shows `take` some of this rank's rows, a few MiB at a time.
    void read(const float* array, Range wanted, const Chunk& take) const;
    /// Has `give` fill all of this rank's rows, a few MiB at a time.
    void write(float* array, const Chunk& give) const;

    /// The sum of squares in each of the owned rows. Where rows are not whole, each matrix has its
    /// own sums, one after another.
    std::vector<float> row_squares(const float* array) const;

    /// This rank's part of the digest of the values.
    Digest digest() const;

    Range saved;  ///< the rows that this rank writes to files; the replicas share the owned ones

private:
    void for_each_chunk(Range wanted, const Chunk& body) const;

    Backend* backend_;
    Buffer values_;
};

/// All parameters of a network on one rank, in job order.
class ParameterStore {
public:
    /// Allocates the parameters, and gives them their first values.
    ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend, std::uint64_t seed,
                   int replicas, int replica);

    auto begin() const { return parameters_.begin(); }
    auto end() const { return parameters_.end(); }
    const Parameter& operator[](std::size_t index) const { return parameters_[index]; }
    std::span<const Parameter> of_layer(std::size_t position) const;

private:
    std::vector<Parameter> parameters_;
};

/// What an optimiser remembers between steps. It belongs to a trainer, so that two trainers of one
/// network do not disturb each other.
class OptimizerState {
public:
    /// The arrays that an optimiser keeps for each parameter, by their names in a checkpoint.
    static std::vector<std::string> array_names(const TrainOptions& train);

    /// The state starts as zeros.
    OptimizerState(const ParameterStore& parameters, Backend& backend, const TrainOptions& train);

    const std::vector<std::string>& names() const { return names_; }
    /// `which` is a position in names(). The result is null if there is no such array.
    float* array(const ParameterLayout& parameter, std::size_t which) const {
        const std::vector<Buffer>& own = arrays_[parameter.index];
        return which < own.size() ? own[which].get() : nullptr;
    }

private:
    std::vector<std::string> names_;
    std::vector<std::vector<Buffer>> arrays_;
};

}  // namespace ganglion
