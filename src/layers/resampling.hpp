#pragma once

// Linear maps that treat each axis of an image alone: padding, upsampling and their adjoints.

#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {

/// A term of a weighted sum along one axis. Its weight is never 0.
struct Tap {
    Index from;
    float weight = 1;
};

/// Gives the taps of an index, in the order in which they are added.
using AxisRule = std::function<std::vector<Tap>(Index to)>;

struct Resampling {
    AxisRule rows;
    AxisRule lines;
    AxisRule columns;
};

/// The work of a layer that is only such a map. The rules must outlive it.
std::unique_ptr<Op> make_resampling_op(const OpSetting& setting, const Resampling& rules,
                                       const Resampling& adjoint);

/// The indices that the taps of a range come from.
Runs sources_of(const AxisRule& rule, Range range);

/// The transpose of a rule on the indices below `count`. Each of those must have taps, in ascending
/// order, and neither its first nor its last may come before those of the index before.
AxisRule adjoint_of(AxisRule rule, Index count);

/// A tensor of a layout of this shape, in channels_last order, as the tasks on images see it.
Image image_of(const View& view, Shape shape);
/// A new tensor for a region, which may reach past the edges of an image.
Image new_image(ProgramBuilder& program, Range channels, const Region& region, Precision precision);

/// Fills `to`. `from` has the rows of `shape` that are needed, in any number of boxes.
void resample(ProgramBuilder& program, const Resampling& rules, const View& from, Shape shape,
              const Image& to);

}  // namespace ganglion
