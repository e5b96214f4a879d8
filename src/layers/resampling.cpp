#include "layers/resampling.hpp"

#include <bit>

namespace ganglion {
namespace {

/// The tables of a Resample, one after another.
class TapTables {
public:
    /// place(index) says where an index of the source lies in its tensor.
    template <class Place>
    void add(const AxisRule& rule, Range range, Place place) {
        Index width = 1;
        for (Index to = range.begin; to < range.end; ++to)
            width = std::max(width, std::ssize(rule(to)));
        axes_.emplace_back(std::ssize(values), width);
        for (Index to = range.begin; to < range.end; ++to) {
            const std::size_t end = values.size() + 2 * width;
            for (const Tap tap : rule(to)) {
                values.push_back(std::bit_cast<float>(static_cast<std::int32_t>(place(tap.from))));
                values.push_back(tap.weight);
            }
            values.resize(end);
        }
    }

    /// `all` holds the values.
    AxisTaps axis(std::size_t which, const View& all) const {
        return {all.from(axes_[which].first), axes_[which].second};
    }

    std::vector<float> values;

private:
    std::vector<std::pair<Index, Index>> axes_;  ///< each table's offset and width
};

class ResamplingOp final : public Op {
public:
    ResamplingOp(const OpSetting& setting, const Resampling& rules, const Resampling& adjoint)
        : Op(setting), rules_(rules), adjoint_(adjoint) {}

    void forward(const View& input, const View& output) override {
        resample(program, rules_, input, layer.input, image_of(output, layer.output));
    }

    void backward(const BackwardViews& views) override {
        const View delta = program.fetch(placed.gradient_ghosts, views.delta);
        for (const View& term : views.terms)
            resample(program, adjoint_, delta, layer.output, image_of(term, layer.input));
    }

private:
    const Resampling& rules_;
    const Resampling& adjoint_;
};

}  // namespace

std::unique_ptr<Op> make_resampling_op(const OpSetting& setting, const Resampling& rules,
                                       const Resampling& adjoint) {
    return std::make_unique<ResamplingOp>(setting, rules, adjoint);
}

Runs sources_of(const AxisRule& rule, Range range) {
    std::vector<Index> sources;
    for (Index to = range.begin; to < range.end; ++to) {
        for (const Tap tap : rule(to)) sources.push_back(tap.from);
    }
    std::sort(sources.begin(), sources.end());
    Runs runs;
    for (const Index source : sources) {
        if (runs.empty() || source > runs.back().end) runs.push_back({source, source});
        runs.back().end = source + 1;
    }
    return runs;
}

AxisRule adjoint_of(AxisRule rule, Index count) {
    return [rule = std::move(rule), count](Index source) {
        Index first = 0;  // becomes the first index whose taps reach as far as the source
        for (Index end = count; first < end;) {
            const Index middle = std::midpoint(first, end);
            if (rule(middle).back().from < source) {
                first = middle + 1;
            } else {
                end = middle;
            }
        }
        std::vector<Tap> taps;
        for (Index to = first; to < count && rule(to).front().from <= source; ++to) {
            for (const Tap tap : rule(to)) {
                if (tap.from == source) taps.push_back({to, tap.weight});
            }
        }
        return taps;
    };
}

Image image_of(const View& view, Shape shape) {
    Image image = view.image();
    image.lines = {0, shape.lines};
    if (shape.lines > 1) image.box.columns = {0, shape.line_length()};
    return image;
}

Image new_image(ProgramBuilder& program, Range channels, const Region& region,
                Precision precision) {
    const Box flat{channels, region.rows, {0, region.lines.size() * region.columns.size()}};
    return {program.tensor({flat}, Order::channels_last, program.samples(), precision),
            {channels, region.rows, region.columns},
            program.samples(),
            region.lines};
}

void resample(ProgramBuilder& program, const Resampling& rules, const View& from, Shape shape,
              const Image& to) {
    if (to.box.empty()) return;
    const auto rows_before = [&](Index row) {
        Index count = 0;
        for (const Box& box : from.plan().boxes) count += intersect(box.rows, {0, row}).size();
        return count;
    };
    TapTables tables;
    tables.add(rules.rows, to.box.rows, rows_before);
    tables.add(rules.lines, to.lines, std::identity());
    tables.add(rules.columns, to.box.columns, std::identity());
    const Image source{from,
                       {to.box.channels, {0, rows_before(shape.rows)}, {0, shape.line_length()}},
                       to.samples,
                       {0, shape.lines}};
    const View all = program.constants(tables.values);
    program.add(
        Resample{source, to, tables.axis(0, all), tables.axis(1, all), tables.axis(2, all)});
}

}  // namespace ganglion
