#include "backend/openmp/followers.hpp"

#include "backend/chain.hpp"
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
    const auto take_on = [&]<class Kind>(const Kind& task) {
        if constexpr (is_elementwise<Kind>) {
            const ElementValues values = values_of(task);
            note_arrays({values.a, values.b, values.out});
        }
        if constexpr (is_elementwise<Kind> || std::is_same_v<Kind, Map>) append(task);
        if constexpr (std::is_same_v<Kind, ChannelSums>) summer_.emplace(task, kernels, memory);
    };
    for (const Task& task : tasks) std::visit(take_on, task);
}

void Followers::append(const ApplyActivation& task) {
    if (task.function.kind == Activation::identity && task.input.data == task.output.data) return;
    steps_.push_back({[this, task](Range part) {
                          kernels_.activate(task.function, task.input.data + part.begin,
                                            task.output.data + part.begin, part.size());
                      },
                      activation_cost(task.function.kind)});
}

void Followers::append(const ActivationGradient& task) {
    steps_.push_back({[this, task](Range part) {
                          kernels_.activate_backward(task.function, task.saved.data + part.begin,
                                                     task.gradient.data + part.begin, part.size());
                      },
                      activation_cost(task.function.kind)});
}

void Followers::append(const AddValues& task) {
    steps_.push_back({[this, &task](Range part) {
                          kernels_.add(task.a.data + part.begin, task.b.data + part.begin,
                                       task.sum.data + part.begin, part.size());
                      },
                      stream_cost});
    append(ApplyActivation{task.activation, task.sum.data, task.sum.data, 0});
}

void Followers::append(const ApplyDropout& task) {
    steps_.push_back({[this, &task](Range part) { kernels_.drop(task, part); }, 8 * stream_cost});
}

void Followers::append(const ChannelMap& task) {
    steps_.push_back(
        {[this, &task](Range part) { kernels_.map_channels(task, part); }, 2 * stream_cost});
    append(ApplyActivation{task.activation, task.out, task.out, 0});
}

void Followers::append(const Map& task) {
    if (const auto* product = std::get_if<MultiplyValues>(&task.formula))
        note_arrays({product->a.data, product->b.data});
    steps_.push_back({[this, &task](Range part) {
                          kernels_.map(task, {0, 1}, part);
                      },
                      stream_cost});
}

void Followers::note_arrays(std::initializer_list<const float*> arrays) {
    for (const float* array : arrays) {
        if (array != nullptr && array != output_ && std::ranges::count(others_, array) == 0)
            others_.push_back(array);
    }
}

template <class Kind>
void Followers::put_first(const Kind& task) {
    if (task.function.kind == Activation::identity) return;
    note_arrays({values_of(task).a});
    append(task);
    std::rotate(steps_.begin(), steps_.end() - 1, steps_.end());
}

void Followers::activate_first(Activation kind, float* values) {
    put_first(ApplyActivation{kind, values, values, 0});
}

void Followers::derive_first(Activation kind, const float* saved, float* gradient) {
    put_first(ActivationGradient{kind, saved, gradient, 0});
}

Index Followers::cost() const {
    Index cost = summer_ ? 2 * stream_cost : 0;
    for (const Step& step : steps_) cost += step.cost;
    return cost;
}

void Followers::take(Patch patch) {
    constexpr Index piece = 1024;  // which stays in L1 from one step to the next
    patch = patch.joined();
    for (Index run = 0; !steps_.empty() && run < patch.runs; ++run) {
        for (Index done = 0; done < patch.floats; done += piece) {
            const Range part{done, std::min(done + piece, patch.floats)};
            for (const Step& step : steps_)
                step.run(part.shifted(patch.first + run * patch.distance));
        }
    }
    if (summer_) summer_->take(patch);
}

void Followers::finish() const {
    if (summer_) summer_->join();
}

}  // namespace ganglion
