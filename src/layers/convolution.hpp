#pragma once

// What a convolution and its transpose share. A rank works either on its band of rows with every
// filter, or with its filters on the whole image.
//
// "Input" and "output" here are always those of the plain convolution. A transposed convolution
// runs it backward, so its own input is the output here.

#include "layers/op.hpp"
#include "layers/resampling.hpp"

namespace ganglion {

/// Which rank has which part of a Convolution.
struct ConvolutionPlacement {
    Split filters;
    Layout outputs;
    Connection inputs;     ///< what the ranks read of the input, and their terms of the adjoint
    ExchangeRoute ghosts;  ///< brings each rank the outputs that its terms need
};

struct Convolution {
    Shape input;
    Shape output;
    SlidingWindow window;
    Index groups = 1;
    Index grain = 1;
    bool circular = false;

    /// The weights of one filter.
    Index taps() const { return input.channels / groups * window.area(); }
    std::vector<Index> weight_shape() const;
    /// The input channels in the groups of these filters.
    Range channels_seen_by(Range filters) const;
    /// Throws a SettingError unless the groups divide the channels on both sides.
    void check_groups(const GraphNode& layer) const;

    /// Whether `run.conv_split` gives rows, and not filters.
    bool splits_rows(const PlacementRequest& request) const;
    ConvolutionPlacement place_by_rows(const Split& input_bands, const Split& output_bands) const;
    ConvolutionPlacement place_by_filters(int ranks) const;

    /// A box can reach past the edges of a signal or an image, and then holds zeros there. Any
    /// other padding takes a copy.
    bool pads_by_copying() const { return circular || input.axes == 3; }
    /// The part of its input or output that a kernel cannot take to be zeros.
    Region unpadded(Shape image) const { return circular ? no_padding : Region::of(image); }
    Resampling input_padding() const;
    /// The adjoint is that of a convolution with this window, applied to the outputs after
    /// output_padding().
    SlidingWindow adjoint_window() const;
    Resampling output_padding() const;

private:
    Split split_filters(int ranks) const;
    Boxes boxes_to_read(Shape shape, Range channels, const Region& region,
                        const AxisRule& rows) const;
    void plan_reads(ConvolutionPlacement& placed, const Layout& summed, bool all_filters) const;
};

/// Notes that a layer is made of products, and finds the grain of its sum over `filters`.
void resolve_products(GraphNode& layer, std::optional<Index>& grain, Index filters);

/// The three products of a convolution, as instructions.
class ConvolutionOp : public Op {
public:
    /// `outputs` is the layout of the convolution's output, and `bands` splits its rows, if any
    /// does.
    ConvolutionOp(const OpSetting& setting, const Convolution& convolution, const Layout& outputs,
                  const Split& bands)
        : Op(setting), convolution_(convolution), own_(outputs.boxes[rank]), bands_(bands) {}

protected:
    /// `read` is a tensor of ConvolutionPlacement::inputs.
    Image pad(const View& read);
    void convolve(const Image& padded, const View& biases, const View& output);
    /// Computes this rank's `terms` of the adjoint of convolve(), into `tensors`.
    void apply_adjoint(const View& output, const Terms& terms, const Views& tensors);
    /// Stores the weight's gradient, and each filter's sum of `output` in `sums`, if that is given.
    void find_weight_gradient(const Image& padded, const View& output, const View& sums = {});

    const ParameterLayout& weight() const { return parameters[0]; }

private:
    /// Adds a task, or in bfloat16 the products that stand for it.
    template <class ConvTask>
    void add(const ConvTask& task);
    /// The groups that this rank has filters of.
    Index groups() const;

    const Convolution& convolution_;
    const Boxes& own_;
    const Split& bands_;
};

}  // namespace ganglion
