#pragma once

// The digests of a dataset, of its samples and of a batch.

#include <optional>

#include <ganglion/dataset.hpp>

#include "base/digest.hpp"

namespace ganglion {

/// It covers a sample's inputs before any scaling, its targets, and its place in the dataset.
using SampleDigest = std::uint32_t;

SampleDigest sample_digest(const Dataset& data, Index sample);

/// What one pass over a dataset finds. The dataset must outlive it.
struct DigestedData {
    explicit DigestedData(const Dataset& its_data);

    const Dataset& data;
    Digest whole;  ///< Dataset::digest()
    std::vector<SampleDigest> samples;
};

/// One half is the sum of the samples' digests, and the other is a sum with a factor for each place
/// in the batch. So if two batches differ in one sample, their digests show in which.
Digest batch_digest(std::span<const SampleDigest> samples);
/// That sample's place. There is none if the batches are equal, or differ in several samples.
std::optional<Index> changed_place(Digest a, Digest b, Index batch);

}  // namespace ganglion
