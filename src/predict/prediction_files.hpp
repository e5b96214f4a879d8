#pragma once

// Writes what `predict` computes, in the format that the file's name asks for.

#include <functional>

#include <ganglion/analysis.hpp>
#include <ganglion/communicator.hpp>
#include <ganglion/dataset.hpp>

namespace ganglion {

/// The results for some consecutive samples. The lists are filled only on rank 0.
struct PredictedRows {
    Range samples;
    std::vector<float> values{};   ///< [samples][positions, if any][neurons]
    std::vector<Index> classes{};  ///< of each sample, pixel or position; -1 if there is none
};

struct Predictions {
    using Take = std::function<void(const PredictedRows&)>;

    const Dataset& data;
    DataNames names;  ///< of the training data
    std::string layer;
    std::vector<Index> neurons;
    bool classifier = false;
    bool yes_or_no = false;      ///< the only output stands for the second of two classes
    bool final_outputs = false;  ///< no layer was chosen, so the values stand for the targets
    bool logits = false;         ///< a table shows probabilities in place of the values
    bool fast_math = false;
    /// Collective. Computes all the rows in order, and calls `take` with each batch on every rank.
    std::function<void(bool probabilities, const Take& take)> compute{};

    std::vector<Index> shape{};  ///< of a sample's values; empty if only some neurons were chosen
    bool keep_shape = false;
    /// If the network gives a class for each pixel: the shape of its output, and the like of
    /// `compute`.
    std::vector<Index> pixel_shape{};
    std::function<void(const Take& take)> classify_pixels{};
    Index positions = 0;  ///< of a sequence model
    /// If the data is a list of examples: where each starts among the rows of the file, which are
    /// its tokens. The last is their number.
    std::vector<Index> starts{};
    bool logprobs = false;   ///< the only value of each token is its log probability
    bool of_tokens = false;  ///< the positions are those of the data's tokens
    std::size_t output = 0;  ///< of Graph::outputs
    std::string name{};      ///< of that output, if it has one and no layer was chosen

    /// How many rows of values a sample has.
    Index length_of(Index sample) const {
        return starts.empty() ? std::max<Index>(positions, 1) : starts[sample + 1] - starts[sample];
    }
};

/// Throws an InputError unless predictions can be written as these options ask.
void check_prediction_file(const PredictOptions& options, const std::vector<Path>& inputs);

/// Collective. A failure leaves no file behind.
void write_predictions(const Communicator& ranks, const Path& file,
                       const std::vector<std::unique_ptr<Predictions>>& outputs);

}  // namespace ganglion
