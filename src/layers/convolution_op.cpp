#include "layers/convolution.hpp"
#include "layers/rounded_convolution.hpp"
#include "layers/split_sums.hpp"

namespace ganglion {

template <class ConvTask>
void ConvolutionOp::add(const ConvTask& task) {
    if (!layer.is_in_bfloat16()) return program.add(task);
    if (!weight().rows.empty()) add_rounded(program, task);
}

Index ConvolutionOp::groups() const {
    return leaves_of(weight().rows, convolution_.output.channels / convolution_.groups).size();
}

Image ConvolutionOp::pad(const View& read) {
    if (own_.empty()) return {};
    if (!convolution_.pads_by_copying()) return image_of(read, convolution_.input);
    const Region outputs = Region::of(convolution_.output).with_rows(own_[0].rows);
    const Image padded = new_image(program, convolution_.channels_seen_by(weight().rows),
                                   convolution_.window.inputs(outputs), read.precision());
    resample(program, convolution_.input_padding(), read, convolution_.input, padded);
    return padded;
}

void ConvolutionOp::convolve(const Image& padded, const View& biases, const View& output) {
    add(ConvForward{convolution_.window, padded, image_of(output, convolution_.output),
                    program.values(weight()), biases, Activation::identity, groups(),
                    convolution_.unpadded(convolution_.input)});
}

void ConvolutionOp::apply_adjoint(const View& output, const Terms& terms, const Views& tensors) {
    const View fetched = program.fetch(placed.gradient_ghosts, output);
    if (tensors.empty()) return;
    const SlidingWindow window = convolution_.adjoint_window();
    const Range held = weight().rows;
    Image padded = image_of(fetched, convolution_.output);
    if (convolution_.pads_by_copying()) {
        padded = new_image(program, held,
                           window.outputs(image_of(tensors[0], convolution_.input).region()),
                           fetched.precision());
        resample(program, convolution_.output_padding(), fetched, convolution_.output, padded);
    }
    const Index grain = convolution_.grain;
    const std::span<const Term> own = terms.of(rank);
    for (std::size_t i = 0; i < own.size(); ++i) {
        // A term is one subtree of the filters, or else the whole sum over each group's.
        const Range node = own[i].node;
        const Range filters =
            node.empty()
                ? Range{0, held.size() / groups()}
                : intersect({node.begin * grain, node.end * grain}, held).shifted(-held.begin);
        add(ConvInputGradient{window, padded, image_of(tensors[i], convolution_.input),
                              program.values(weight()), filters, grain, groups(),
                              convolution_.unpadded(convolution_.output)});
    }
}

void ConvolutionOp::find_weight_gradient(const Image& padded, const View& output,
                                         const View& sums) {
    const Index filters = weight().rows.size();
    const Index taps = convolution_.taps();
    const Index area = convolution_.window.area();
    const ImageRows rows{bands_, convolution_.output.rows};
    // The float32 kernels sum a bias's gradient as that of one more weight.
    const bool has_sums = !layer.is_in_bfloat16();
    const View found = sum_over_pixels(
        program, rows, (has_sums ? taps + 1 : taps) * filters, [&](const RowSums& out) {
            add(ConvWeightGradient{convolution_.window, padded,
                                   image_of(output, convolution_.output), out, groups(),
                                   convolution_.unpadded(convolution_.input), bool(sums)});
        });
    program.add(ConvGradientCopy{filters, taps / area, area, found, program.gradient(weight()),
                                 has_sums ? sums : View()});
    if (sums && !has_sums) sum_each_channel(program, rows, output, sums);
}

}  // namespace ganglion
