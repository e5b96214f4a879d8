#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "base/digest.hpp"

namespace ganglion {

enum class Slot { value, gradient, first, second };

/// The slots that an optimiser keeps for each parameter.
inline std::vector<Slot> state_slots(const TrainOptions& train) {
    if (train.optimizer != Optimizer::sgd) return {Slot::first, Slot::second};
    return train.momentum != 0 ? std::vector{Slot::first} : std::vector<Slot>();
}

/// How many arrays training keeps for each parameter: the values, that state, and any gradient.
inline Index parameter_copies(const TrainOptions& train, const RunOptions& run, bool traced) {
    return 1 + std::ssize(state_slots(train)) +
           (traced || train.clip_norm || run.replicas > 1 ? 1 : 0);
}

/// A rank's rows of a weight or a bias, with the gradient and the optimiser's state. A row is a
/// neuron's. Outside the back end, rows are `width()` wide and padded with zeros.
class Parameter {
public:
    /// Rows that form one matrix in the back end's own layout.
    struct Block {
        Range rows;
        Index columns = 0;
        Index offset = 0;

        MatrixShape shape() const { return {rows.size(), columns}; }
    };

    /// With no blocks, the rows lie one after another.
    Parameter(Backend& backend, std::string name, std::vector<Index> shape, Range rows,
              std::vector<Block> blocks = {});

    const std::string& name() const { return name_; }
    const std::vector<Index>& shape() const { return shape_; }
    Index width() const { return width_; }
    Range rows() const { return rows_; }
    const std::vector<Block>& blocks() const { return blocks_; }

    /// Makes the array, of zeros, if it does not exist.
    void reserve(Slot slot);
    void release(Slot slot);
    Slots slots() const;
    Index floats() const { return floats_; }
    void update(const Update& rule) { backend_->update(rule, slots(), floats_); }

    using Chunk = std::function<void(Range rows, std::span<float> values)>;

    /// Shows `take` some of this rank's rows, a few MiB at a time.
    void read(Slot slot, Range rows, const Chunk& take) const;
    /// Has `give` fill all of this rank's rows, a few MiB at a time.
    void write(Slot slot, const Chunk& give);

    void fill(float value);

    /// The sum of the gradient's squares in each of the owned rows.
    std::vector<float> gradient_squares();

    /// This rank's part of the digest of the values.
    Digest digest() const;

    /// The rows that this rank counts: all that it holds, unless others in its replica do too.
    Range owned;
    Range saved;          ///< its share of those among the replicas
    bool trained = true;  ///< a running statistic has no gradient and no optimiser state

private:
    void for_each_chunk(Range rows, const Chunk& body) const;
    float* array(Slot slot) const { return arrays_[static_cast<std::size_t>(slot)].get(); }

    Backend* backend_;
    std::string name_;
    std::vector<Index> shape_;
    Index width_ = 1;
    Range rows_;
    std::vector<Block> blocks_;
    Index floats_ = 0;
    std::array<Buffer, 4> arrays_{no_buffer(), no_buffer(), no_buffer(), no_buffer()};
};

}  // namespace ganglion
