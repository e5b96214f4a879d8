#include "runtime/feed.hpp"

#include "schedule/frame.hpp"

namespace ganglion {
namespace {

/// Calls body(run) for the runs of features that make up a box, in order.
template <class Body>
void for_each_run(const Box& box, Shape shape, Body body) {
    const auto feature = [&](Index channel, Index row) {
        return (channel * shape.rows + row) * shape.columns + box.columns.begin;
    };
    const bool whole_rows = box.columns.size() == shape.columns;
    const Index rows = whole_rows ? box.rows.size() : 1;
    const Index channels = rows == shape.rows && whole_rows ? box.channels.size() : 1;
    for (Index channel = box.channels.begin; channel < box.channels.end; channel += channels) {
        for (Index row = box.rows.begin; row < box.rows.end; row += rows) {
            body(Range{0, channels * rows * box.columns.size()}.shifted(feature(channel, row)));
        }
    }
}

/// Reads this rank's part of the samples from `first` on, and copies it to the back end.
void feed(const StepData& step, Index first, Shape shape, const Tensor& input) {
    thread_local std::vector<float> host;
    for (const Box& held : input.boxes()) {
        const Box box = intersect(held, whole(shape));
        if (box.empty()) continue;
        host.resize(box.size() * input.samples());
        float* next = host.data();
        for (Index sample = 0; sample < input.samples(); ++sample) {
            for_each_run(box, shape, [&](Range features) {
                step.read_inputs(first + sample, features, next);
                next += features.size();
            });
        }
        input.upload(box, Order::channels_first, host);
    }
}

}  // namespace

TensorId add_feed(StepSchedule& schedule, const Layout& layout) {
    const TensorId input = schedule.tensor(layout);
    schedule.compute({}, {input},
                     [input, first = schedule.slots().begin, shape = layout.shape](Frame& frame) {
                         feed(frame.step(), first, shape, frame[input]);
                     });
    return input;
}

}  // namespace ganglion
