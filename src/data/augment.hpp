#pragma once

// Crops, flips and shifts the samples of a training batch as they are read.

#include <functional>

#include <ganglion/dataset.hpp>

#include "backend/random.hpp"

namespace ganglion {

/// The changes to one replica's samples in one step. By default there are none.
class BatchAugment {
public:
    using Read = std::function<void(Range features, float* out)>;

    BatchAugment() = default;
    /// `first_slot` is the place of this replica's first sample in the whole batch.
    BatchAugment(Augment augment, Index seed, Index step, Index first_slot)
        : augment_(augment),
          stream_(seed, Purpose::augment),
          step_(step),
          first_slot_(first_slot) {}

    /// Whether read() changes anything.
    explicit operator bool() const { return augment_.flip || shifts(); }

    bool shifts() const { return augment_.shift > 0; }
    bool crops() const { return augment_.resized_crop.has_value(); }

    /// The inputs of this replica's samples after their random crops, with a sample for each slot.
    Dataset cropped(const Dataset& data, std::span<const Index> samples, Shape shape) const;
    /// A hint that the inputs of these samples will be read soon, cropped if crops() is true.
    void read_ahead(const Dataset& data, std::span<const Index> samples, Shape shape) const;

    /// Gives some features of the changed sample in a slot. `original` reads the sample as it was.
    /// The pixels that a shift uncovers get `border`. With none, they repeat the nearest pixel.
    void read(Index slot, Shape shape, Range features, const Read& original,
              std::optional<float> border, float* out) const;

private:
    Augment augment_;
    RandomStream stream_{0, Purpose::augment};
    Index step_ = 0;
    Index first_slot_ = 0;
};

}  // namespace ganglion
