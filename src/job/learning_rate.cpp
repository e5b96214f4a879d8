#include "job/learning_rate.hpp"

#include <algorithm>

#include <ganglion/error.hpp>
#include <ganglion/math.hpp>

namespace ganglion {

float learning_rate(const TrainOptions& train, Index step) {
    const auto ratio = [](Index a, Index b) {
        return static_cast<double>(a) / static_cast<double>(b);
    };
    const double peak = train.lr;
    if (step <= train.warmup_steps)
        return static_cast<float>(peak * ratio(step, train.warmup_steps));
    if (train.schedule == Schedule::constant) return train.lr;
    if (decays_to_its_end(train.schedule) && !train.schedule_steps) {
        throw on_all_ranks(SettingError(
            "train.schedule_steps", "must be set for a cosine or linear schedule outside a fit"));
    }
    const Index length =
        std::max<Index>(train.schedule_steps.value_or(step) - train.warmup_steps, 1);
    const Index done = std::min(step - 1 - train.warmup_steps, length);
    if (train.schedule == Schedule::step)
        return static_cast<float>(peak *
                                  math::power(train.gamma, done / train.step_size.value_or(1)));
    if (train.schedule == Schedule::linear)
        return static_cast<float>(train.min_lr +
                                  (peak - train.min_lr) * ratio(length - done, length));
    // (1 + cos x) / 2 as a square, which stays accurate near its end.
    const double root = math::sin_half_pi(ratio(length - done, length));
    return static_cast<float>(train.min_lr + (peak - train.min_lr) * root * root);
}

}  // namespace ganglion
