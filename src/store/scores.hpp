#pragma once

// A run's scores on data that it does not train on, and how a checkpoint keeps them.

#include <ganglion/trainer.hpp>

#include "hdf5/input_file.hpp"

namespace ganglion {

/// Calls body(name, number) for each optional number of a Score, by its name in files and in JSON.
template <class AnyScore, class Body>
void for_each_number(AnyScore& score, Body body) {
    body("accuracy", score.accuracy);
    body("perplexity", score.perplexity);
    body("macro_precision", score.macro_precision);
    body("macro_recall", score.macro_recall);
    body("macro_f1", score.macro_f1);
    body("mean_iou", score.mean_iou);
    body("mae", score.mae);
    body("rmse", score.rmse);
    body("r2", score.r2);
}

/// The same for the lists with a value for each class.
template <class AnyScore, class Body>
void for_each_class_list(AnyScore& score, Body body) {
    body("precision", score.precision);
    body("recall", score.recall);
    body("f1", score.f1);
    body("iou", score.iou);
}

/// Whether a monitor's values need a list of their own, beside the loss and the accuracy.
constexpr bool has_own_list(Monitor monitor) {
    return monitor != Monitor::loss && monitor != Monitor::accuracy;
}

struct Scores {
    std::vector<Index> step;
    std::vector<double> loss;
    std::vector<double> accuracy;   ///< NaN where the targets are not classes
    std::vector<double> monitored;  ///< empty unless the monitor has_own_list()
    std::optional<Score> latest;    ///< all of the last score; older files lack it

    bool ends_at(Index last) const { return !step.empty() && step.back() == last; }
    void add(Index at_step, const Score& score, Monitor monitor);
    void remove_last();

    const std::vector<double>& values(Monitor monitor) const;
    /// The position of the best among the first `count` scores. A tie goes to the earliest.
    std::optional<std::size_t> best(Monitor monitor, std::size_t count) const;
};

/// Adds a score's tensors to a group.
void store_score(Contents& contents, const Communicator& ranks, const std::string& group,
                 const Score& score);
/// Returns nothing if the file has no such group.
std::optional<Score> read_score(const InputFile& file, const std::string& group);

}  // namespace ganglion
