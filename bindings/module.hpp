#pragma once

// The extension module ganglion._core. tools/python/ganglion has the Python that users call.

#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <ganglion/float_mode.hpp>

#include "cli/commands.hpp"

namespace ganglion::python {

namespace py = pybind11;

/// Every call that may wait for another rank, or compute for long, lets other threads run.
using WithoutGil = py::call_guard<py::gil_scoped_release, StandardFloatMode>;

template <class Value>
using Contiguous = py::array_t<Value, py::array::c_style>;

template <class Value>
std::span<const Value> view(const Contiguous<Value>& array) {
    return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class Value>
std::span<Value> mutable_view(Contiguous<Value>& array) {
    return {array.mutable_data(), static_cast<std::size_t>(array.size())};
}

/// A result as the program prints it, and as JSON.
using Printed = std::pair<std::string, std::string>;
Printed printed(const cli::Outcome& outcome);

void bind_ranks(py::module_& module);
void bind_network(py::module_& module);
void bind_collectives(py::module_& module);
void bind_reductions(py::module_& module);

}  // namespace ganglion::python
