#include "backend/openmp/followers.hpp"

#include "backend/channels.hpp"
#include "backend/openmp/lines.hpp"
#include "backend/task.hpp"

namespace ganglion {

ChannelSummer::ChannelSummer(const ChannelSums& task, const Kernels& kernels, Scratch& memory)
    : task_(task),
      kernels_(kernels),
      room_(room_for_channels(task.x.channels())),
      sample_leaves_(task.out.count / (2 * task.x.channels())),
      leaf_floats_(task.out.sample_grain * task.x.sample_stride()),
      sums_(memory.floats(leaves() * 2 * room_)),
      ready_(leaves()) {}

void ChannelSummer::sum_leaf(Index leaf) const {
    const Range rows = task_.out.rows;
    const Range samples = task_.out.leaf(leaf / rows.size(), task_.x.samples);
    float* const sums = sums_ + leaf * 2 * room_;
    std::fill_n(sums, 2 * room_, 0.0F);
    kernels_.add_channel_sums(task_, pixels_of(task_.x, rows.begin + leaf % rows.size(), samples),
                              sums);
}

Index ChannelSummer::end_of_leaf(Index value) const {
    const Index in_row = value % task_.x.row_stride();
    return value - in_row + std::min(round_up(in_row + 1, leaf_floats_), task_.x.row_stride());
}

void ChannelSummer::count_ready(Index first, Index count) {
    const Range rows = task_.out.rows;
    const Index row = task_.x.box.rows.begin + first / task_.x.row_stride();
    if (!rows.contains(row)) return;
    const Index sample_leaf = first % task_.x.row_stride() / leaf_floats_;
    const Index leaf = sample_leaf * rows.size() + row - rows.begin;
    const Index all = task_.out.leaf(sample_leaf, task_.x.samples).size() * task_.x.sample_stride();
    if ((ready_[leaf] += count) == all) sum_leaf(leaf);
}

void ChannelSummer::take(Patch values) {
    const auto [first, floats, runs, distance] = values;
    if (first + (runs - 1) * distance + floats <= end_of_leaf(first))
        return count_ready(first, runs * floats);
    for (Index run = 0; run < runs; ++run) {
        const Range all = Range{0, floats}.shifted(first + run * distance);
        for (Index begin = all.begin, end = 0; begin < all.end; begin = end) {
            end = std::min(end_of_leaf(begin), all.end);
            count_ready(begin, end - begin);
        }
    }
}

void ChannelSummer::join() const {
    const Index rows = task_.out.rows.size();
    const Index channels = task_.x.channels();
    float* out = task_.out.sums;
    for (Index leaf = 0; leaf < sample_leaves_; ++leaf) {
        float* const sums = sums_ + leaf * rows * 2 * room_;
        join_arrays(kernels_, sums, rows, 2 * room_, 2 * room_);
        for (const float* each : {sums, sums + room_})
            out = std::transform(each, each + channels, out, [](float sum) { return sum + 0.0F; });
    }
}

Followers::Followers(const Kernels& kernels, const float* output, std::span<const Task> tasks,
                     Scratch& memory)
    : kernels_(kernels), output_(output) {
    for (const Task& task : tasks) {
        if (const auto* apply = std::get_if<ApplyActivation>(&task)) {
            steps_.push_back({Step::Kind::activate, apply->function, apply->input.data, nullptr,
                              apply->output.data});
        } else if (const auto* derive = std::get_if<ActivationGradient>(&task)) {
            steps_.push_back({Step::Kind::derive, derive->function, derive->saved.data, nullptr,
                              derive->gradient.data});
        } else if (const auto* add = std::get_if<AddValues>(&task)) {
            steps_.push_back(
                {Step::Kind::add, add->activation, add->a.data, add->b.data, add->sum.data});
        } else if (const auto* map = std::get_if<Map>(&task)) {
            Step step{.kind = Step::Kind::map, .map = map};
            if (const auto* product = std::get_if<MultiplyValues>(&map->formula)) {
                step.a = product->a.data;
                step.b = product->b.data;
            }
            steps_.push_back(step);
        } else {
            summer_.emplace(std::get<ChannelSums>(task), kernels, memory);
        }
    }
    for (const Step& step : steps_) note_arrays(step);
}

void Followers::note_arrays(const Step& step) {
    for (const float* array : {step.a, step.b, static_cast<const float*>(step.out)}) {
        if (array != nullptr && array != output_ && std::ranges::count(others_, array) == 0)
            others_.push_back(array);
    }
}

void Followers::put_first(const Step& step) {
    if (step.function.kind == Activation::identity) return;
    steps_.insert(steps_.begin(), step);
    note_arrays(step);
}

void Followers::activate_first(Activation kind, float* values) {
    put_first({Step::Kind::activate, kind, values, nullptr, values});
}

void Followers::derive_first(Activation kind, const float* saved, float* gradient) {
    put_first({Step::Kind::derive, kind, saved, nullptr, gradient});
}

Index Followers::cost() const {
    Index cost = summer_ ? 2 * stream_cost : 0;
    for (const Step& step : steps_) cost += activation_cost(step.function.kind);
    return cost;
}

void Followers::apply(const Step& step, Index first, Index count) const {
    if (step.kind == Step::Kind::map)
        return kernels_.map(*step.map, {0, 1}, {first, first + count});
    float* const out = step.out + first;
    if (step.kind == Step::Kind::activate) {
        kernels_.activate(step.function, step.a + first, out, count);
    } else if (step.kind == Step::Kind::derive) {
        kernels_.activate_backward(step.function, step.a + first, out, count);
    } else {
        kernels_.add(step.a + first, step.b + first, out, count);
        if (step.function.kind != Activation::identity)
            kernels_.activate(step.function, out, out, count);
    }
}

void Followers::take(Patch patch) {
    constexpr Index piece = 1024;  // which stays in L1 from one step to the next
    patch = patch.joined();
    for (Index run = 0; !steps_.empty() && run < patch.runs; ++run) {
        for (Index done = 0; done < patch.floats; done += piece) {
            for (const Step& step : steps_)
                apply(step, patch.first + run * patch.distance + done,
                      std::min(piece, patch.floats - done));
        }
    }
    if (summer_) summer_->take(patch);
}

void Followers::finish() const {
    if (summer_) summer_->join();
}

}  // namespace ganglion
