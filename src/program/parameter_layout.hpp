#pragma once

// Which part of each parameter a rank holds, and how it lies in memory.

#include <string>
#include <vector>

#include "backend/tensor.hpp"
#include "partition/placement.hpp"

namespace ganglion {

/// A part of a parameter that forms one matrix, whose order in memory is the back end's choice.
struct MatrixBlock {
    Range rows;
    Range columns;
    Index offset = 0;  ///< in values, from the start of the parameter
    MatrixOrder order{};
    Index count = 0;  ///< of its values, with their padding

    Range place() const { return {offset, offset + count}; }
    MatrixShape shape() const { return {rows.size(), columns.size()}; }
};

/// Rows of a parameter that the replicas add together, and share out for the update.
struct ShardPiece {
    Range rows;
    Index width;
    Range place;  ///< in the shard, of the rows that this replica updates
    /// If it is part of one panel of a matrix, it travels from and to this place among the values.
    /// Otherwise it has all columns, and is packed into plain rows on its way.
    std::optional<Index> stored_at{};

    Index floats() const { return rows.size() * width; }
};

/// About how many floats a ShardPiece has at most. On a CPU, what arrives stays in a core's cache
/// until the update, unless that would make the replicas' slices too short for a message.
inline Index piece_floats(BackendKind backend, Index replicas) {
    return std::max(backend == BackendKind::cuda ? Index{1} << 26 : Index{1} << 17, replicas << 14);
}

/// Values of a parameter, where they lie in its own array and in one that has plain rows.
struct SectionPair {
    Section stored;
    Section plain;
};

struct ParameterLayout {
    std::size_t index;  ///< among all parameters of the network, in job order
    const GraphNode* layer;
    const ParameterSpec* spec;
    const Split* owners;  ///< of its rows
    Range rows{};
    Range columns{};  ///< all of them, unless a grid splits the layer's inputs
    Range owned{};    ///< those of the rows whose columns no other rank of this replica counts
    std::vector<MatrixBlock> matrices{};  ///< if there are none, the rows lie one after another
    Index count = 0;                      ///< of this rank's values, with their padding
    /// bfloat16 for a weight that is frozen, and that is used only after it has been rounded.
    Precision precision = Precision::float32;
    Range saved{};  ///< the rows whose values this rank writes to files; replicas share the owned
                    ///< ones
    std::optional<std::size_t> tied_layer{};  ///< a later layer that uses it too

    /// A shard is the part of a total gradient, or of an optimiser's state, that this rank keeps.
    /// With one replica there are no pieces, and it is laid out as the values.
    std::vector<ShardPiece> pieces{};
    std::vector<MatrixBlock> own_blocks{};  ///< with pieces: this replica's rows of each block
    Index shard_floats = 0;

    const std::string& name() const { return spec->name; }
    const std::vector<Index>& shape() const { return spec->shape; }
    /// The size of the values' memory.
    Index floats() const { return floats_for(count, precision); }
    bool trained() const { return spec->trained; }
    /// The length of a row. In host memory, a shorter row of a ghost layer is padded with zeros.
    Index width() const { return product(std::span(shape()).subspan(1)); }
    bool has_whole_rows() const { return columns.size() == width(); }
    /// The matrices, or else all rows as one plain matrix.
    std::vector<MatrixBlock> blocks() const {
        return matrices.empty() ? std::vector{MatrixBlock{rows, columns, 0, {columns.size(), 0}}}
                                : matrices;
    }
    /// The same for a shard.
    std::vector<MatrixBlock> shard_blocks() const { return pieces.empty() ? blocks() : own_blocks; }
    /// Covers some rows of an array that has these blocks. The plain array is [those rows][this
    /// rank's columns], and has no section for the padding of a ghost layer.
    std::vector<SectionPair> sections_of(std::span<const MatrixBlock> stored, Range wanted) const;
};

/// The part of a list of parameters, in job order, that belongs to one layer.
template <class Layout>
std::span<const Layout> of_layer(std::span<const Layout> all, std::size_t position) {
    const auto first_of = [&](std::size_t layer) {
        return std::partition_point(all.begin(), all.end(), [=](const Layout& parameter) {
            return parameter.layer->position < layer;
        });
    };
    return {first_of(position), first_of(position + 1)};
}

/// The layouts refer to the graph and the placement. Those of other stages' layers have no rows,
/// except for a weight that one of this stage's layers is tied to.
std::vector<ParameterLayout> lay_out_parameters(const Graph& graph, const Placement& placement,
                                                RankCoordinates coordinates, BackendKind backend);

/// The arrays that an optimiser keeps for each parameter, by their names in a checkpoint.
std::vector<std::string> optimizer_array_names(const TrainOptions& train);

}  // namespace ganglion
