#pragma once

// Writes what `predict` computes, in the format that the file's name asks for.

#include <functional>

#include <ganglion/communicator.hpp>
#include <ganglion/dataset.hpp>

namespace ganglion {

/// The results for some consecutive samples. The lists are filled only on rank 0.
struct PredictedRows {
    Range samples;
    std::vector<float> values{};   ///< [samples][neurons]
    std::vector<Index> classes{};  ///< of each sample, if the network is a classifier
};

struct Predictions {
    using Take = std::function<void(const PredictedRows&)>;

    const Dataset& data;
    DataNames names;  ///< of the training data
    std::string layer;
    std::vector<Index> neurons;
    bool classifier = false;
    bool final_outputs = false;  ///< no layer was chosen, so the values stand for the targets
    bool logits = false;         ///< a softmax makes probabilities of the values
    bool fast_math = false;
    /// Collective. Computes all the rows in order, and calls `take` with each batch on every rank.
    std::function<void(bool probabilities, const Take& take)> compute{};
};

/// Throws an InputError unless predictions can be written to a file of this name.
void check_prediction_file(const Path& file);

/// Collective. A failure leaves no file behind.
void write_predictions(const Communicator& ranks, const Path& file, const Predictions& predictions);

}  // namespace ganglion
