#include "bindings/module.hpp"

#include <ganglion/error.hpp>
#include <ganglion/version.hpp>

#include "base/text.hpp"
#include "comm/transport.hpp"

namespace ganglion::python {
namespace {

void raise_own_errors(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
    try {
        if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
        const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
        const bool is_hardware = dynamic_cast<const HardwareError*>(&error) != nullptr;
        const py::object type = py::module_::import("ganglion._results")
                                    .attr(is_input      ? "InputError"
                                          : is_hardware ? "HardwareError"
                                                        : "RunError");
        const py::object raised = type(printable(error.what()));
        raised.attr("on_all_ranks") = error.on_all_ranks;
        PyErr_SetObject(type.ptr(), raised.ptr());
    }
}

}  // namespace

Printed printed(const cli::Outcome& outcome) {
    return {printable(outcome.text),
            outcome.json.dump(-1, ' ', false, cli::Json::error_handler_t::replace)};
}

}  // namespace ganglion::python

PYBIND11_MODULE(_core, module) {
    using namespace ganglion;
    using namespace ganglion::python;
    py::register_local_exception_translator(raise_own_errors);
    module.attr("version") = std::string(version());
    struct ModeHolder {
        std::optional<StandardFloatMode> mode;
    };
    py::class_<ModeHolder>(module, "StandardFloatMode")
        .def(py::init())
        .def("__enter__", [](ModeHolder& holder) { holder.mode.emplace(); })
        .def("__exit__", [](ModeHolder& holder, const py::args&) { holder.mode.reset(); });
    module.def(
        "diff",
        [](const Path& a, const Path& b, std::optional<double> atol, std::optional<double> rtol,
           bool all, std::vector<std::string> only) {
            Context alone(one_rank_transport());
            alone.quiet = true;
            return printed(cli::compare_files(alone, a, b, {atol, rtol, all, std::move(only)}));
        },
        WithoutGil());
    bind_ranks(module);
    bind_network(module);
    bind_collectives(module);
    bind_reductions(module);
}
