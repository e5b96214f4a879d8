#pragma once

#include <string>

#include <ganglion/job.hpp>

namespace ganglion::testing {

/// Checks all that a layer promises, on ranks that are threads. `layers` is a list of TOML tables,
/// which are put between a first layer with parameters and a last dense layer.
///
/// - On 1, 2, 3 and 5 ranks, the gradients match finite differences.
/// - Every rank count, split, replica count and back end gives the same bits in a trace, in the
///   weights and in predictions.
/// - `plan` gives the bytes that each step really sends.
void check_on_images(const std::string& layers);     ///< of 5x6x5
void check_on_signals(const std::string& layers);    ///< of 6x13
void check_on_volumes(const std::string& layers);    ///< of 4x5x3x4
void check_on_vectors(const std::string& layers);    ///< of 19
void check_on_sequences(const std::string& layers);  ///< of 12 features at 5 positions
/// The same for a whole job.
void check_layers(const Job& job);

}  // namespace ganglion::testing
