#include "backend/openmp/pixel_groups.hpp"

namespace ganglion {
namespace {

/// Groups are cut at multiples of this, which is whole tiles of 6 or 12 rows.
constexpr Index pixel_unit = 12;

/// The outputs of a run that lie in a range.
TapRun part_of(const TapAxis& axis, TapRun run, Range outputs) {
    const auto count_before = [&](Index output) {
        return std::min(divide_up(std::max<Index>(output - run.first_output, 0), axis.output_step),
                        run.outputs);
    };
    const Index skipped = count_before(outputs.begin);
    run.outputs = count_before(outputs.end) - skipped;
    run.first_output += skipped * axis.output_step;
    run.first_input += skipped * axis.input_step;
    return run;
}

}  // namespace

TapAxis TapAxis::forward(const Sliding& axis, Range outputs, Range held) {
    TapAxis found{axis.kernel, 1, axis.stride, 1, axis.dilation};
    found.add_runs({outputs.begin, outputs.size(), 0, axis.kernel, axis.first_input(outputs.begin)},
                   held);
    return found;
}

TapAxis TapAxis::adjoint(const Sliding& axis, Range outputs, Range held) {
    const InputPhase any = axis.phase(outputs.begin, outputs.end);
    TapAxis found{axis.kernel, axis.stride, 1, any.tap_step, -any.output_step};
    for (Index first = outputs.begin; first < std::min(outputs.begin + axis.stride, outputs.end);
         ++first) {
        const InputPhase phase = axis.phase(first, outputs.end);
        found.add_runs({first, phase.inputs, phase.first_tap, phase.taps, phase.first_output},
                       held);
    }
    return found;
}

void TapAxis::add_runs(const TapRun& all, Range held) {
    const std::size_t earlier = runs.size();
    for (Index output = 0, count = 0; output < all.outputs; output += count) {
        const auto input_of = [&](Index tap) {
            return all.first_input + output * input_step + tap * input_per_tap;
        };
        const Range taps = held_among(input_of(0), input_per_tap, all.taps, held);
        // Once all taps are held, they stay so until the furthest of them reaches the edge.
        count = 1;
        if (all.taps == 0) {
            count = all.outputs;
        } else if (taps.size() == all.taps) {
            const Index furthest = std::max(input_of(0), input_of(all.taps - 1));
            count = std::min(divide_up(held.end - furthest, input_step), all.outputs - output);
        }
        const TapRun run{all.first_output + output * output_step, count,
                         all.first_tap + taps.begin * tap_step, taps.size(), input_of(taps.begin)};
        if (runs.size() > earlier && runs.back().first_tap == run.first_tap &&
            runs.back().taps == run.taps) {
            runs.back().outputs += count;
        } else {
            runs.push_back(run);
        }
    }
}

PixelGroups::PixelGroups(const std::array<TapAxis, 3>& axes, const Image& out, Index pixels,
                         bool keeps_lines)
    : most_pixels(pixels) {
    const auto& [rows, lines, columns] = axes;
    // A band has enough lines to fill the tiles of its edges. It is otherwise thin, so that its
    // inputs and outputs stay in the cache from its first box to its last.
    const bool has_one_box = rows.output_step * lines.runs.size() * columns.runs.size() == 1;
    const Index band =
        has_one_box ? out.box.rows.size()
                    : rows.output_step * std::max(divide_up(12, out.samples * out.lines.size()),
                                                  divide_up(512, out.samples * out.row_pixels()));
    for (Index first = out.box.rows.begin; first < out.box.rows.end; first += band) {
        for (const TapRun& all_rows : rows.runs) {
            const TapRun y = part_of(rows, all_rows, {first, first + band});
            for (const TapRun& z : lines.runs) {
                for (const TapRun& x : columns.runs) add({y, z, x}, out.samples, keeps_lines);
            }
        }
    }
}

void PixelGroups::add(const std::array<TapRun, 3>& runs, Index samples, bool keeps_lines) {
    const Index line = runs[2].outputs;
    const Index pixels = runs[0].outputs * samples * runs[1].outputs * line;
    if (pixels == 0) return;
    const Index span = keeps_lines && line >= pixel_unit ? line : pixels;
    boxes_.push_back({runs, span, count_});
    count_ += pixels / span * groups_in(span);
}

PixelGroup PixelGroups::operator[](Index group) const {
    const RunBox& box = *std::prev(std::upper_bound(
        boxes_.begin(), boxes_.end(), group,
        [](Index number, const RunBox& each) { return number < each.first_group; }));
    const Index number = group - box.first_group;
    const Index in_span = groups_in(box.span);
    const Range units = even_part(divide_up(box.span, pixel_unit), in_span, number % in_span);
    const Range pixels{units.begin * pixel_unit, std::min(units.end * pixel_unit, box.span)};
    return {box.runs, pixels.shifted(number / in_span * box.span)};
}

}  // namespace ganglion
