#pragma once

// Missing values, which the readers give as NaN where `data.missing` allows them.

#include <ganglion/dataset.hpp>

namespace ganglion {

/// The samples that have all of their targets, and with `inputs_too` all of their inputs. Returns
/// nothing if there are none.
std::optional<Dataset> complete_samples(const Dataset& data, bool inputs_too);

bool lacks_an_input(const Dataset& data, Index sample);

/// Drops the samples that `missing` asks to, and says so in `notes`.
Dataset drop_gaps(const Dataset& data, Missing missing, std::vector<std::string>& notes);

/// The mean of the values that are there, in each of `groups` equal runs of the inputs.
std::vector<double> input_means(const Dataset& train, Index groups);

/// Puts each group's value of `fill` in place of its missing inputs. An empty `fill` does nothing.
Dataset fill_gaps(const Dataset& data, const std::vector<double>& fill);

/// Says what fill_gaps() fills in; nothing if there are no gaps. `role` is such as "training".
std::optional<std::string> describe_fill(const Dataset& data, const std::vector<double>& fill,
                                         std::string_view role);

}  // namespace ganglion
