#pragma once

#include <vector>

#include "backend/openmp/blocking.hpp"

namespace ganglion {

/// The channels that a convolution's tile has in its lanes. They are all of one group, unless the
/// convolution is depthwise.
struct Strip {
    Range channels;
    Index vectors;
    Index first_lane;   ///< if all strips are laid side by side, each padded to whole vectors
    Index first_input;  ///< the first channel of the other image that it reads
};

/// Cuts the channels of one image of a convolution into strips.
class Strips {
public:
    /// Each of the `groups` has `outputs` of those channels, and `inputs` of the other image's.
    Strips(const Kernels& kernels, Index groups, Index outputs, Index inputs)
        : lanewise(groups > 1 && outputs == 1 && inputs == 1), kernels_(kernels) {
        const Index width = lanewise ? groups : outputs;
        const Parts parts(divide_up(width, kernels.lanes), lanewise ? 1 : kernels.vectors);
        most_vectors = parts.largest();
        for (Index group = 0; group < (lanewise ? 1 : groups); ++group) {
            for (Index part = 0; part < parts.size(); ++part) {
                const Range own{parts[part].begin * kernels.lanes,
                                std::min(parts[part].end * kernels.lanes, width)};
                list.push_back({own.shifted(group * width), parts[part].size(), lanes,
                                lanewise ? own.begin : group * inputs});
                lanes += parts[part].size() * kernels.lanes;
            }
        }
    }

    const Tiles& tiles(Index vectors, Index a_row) const {
        return lanewise ? kernels_.lanewise : kernels_.tiles(vectors, a_row);
    }

    bool lanewise;  ///< each lane reads its own channel
    std::vector<Strip> list;
    Index lanes = 0;  ///< of all strips
    Index most_vectors = 0;

private:
    const Kernels& kernels_;
};

}  // namespace ganglion
