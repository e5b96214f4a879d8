#pragma once

/// \file
/// The exceptions that Ganglion throws.

#include <stdexcept>
#include <string>
#include <utility>

namespace ganglion {

/// The base of all of Ganglion's exceptions.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;

    /// True when every rank has thrown this same error, so that they can all end in good order.
    /// After any other error the remaining ranks may be waiting: call Context::abort.
    bool on_all_ranks = false;
};

/// Bad usage, job or input. The program exits with status 2.
class InputError : public Error {
public:
    using Error::Error;
};

/// A failure while running. The program exits with status 3.
class RunError : public Error {
public:
    using Error::Error;
};

/// A spot check has found that a core or a GPU computes wrongly. The program exits with status 4.
class HardwareError : public RunError {
public:
    using RunError::RunError;
};

/// An InputError about one setting.
class SettingError : public InputError {
public:
    SettingError(std::string setting, const std::string& cause)
        : InputError(setting + " " + cause), key(std::move(setting)) {}

    std::string key;  ///< the setting's key in a job file, such as `train.lr` or `layer.fc1.size`
};

/// Sets Error::on_all_ranks on an error that every rank is about to throw, and returns it.
template <class Failure>
Failure on_all_ranks(Failure failure) {
    failure.on_all_ranks = true;
    return failure;
}

}  // namespace ganglion
