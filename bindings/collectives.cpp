// Binds Collective, for ganglion.autograd.

#include <ganglion/collectives.hpp>

#include "bindings/module.hpp"

namespace ganglion::python {
namespace {

template <class... Arguments, class Map>
auto on_context(Map (*make)(const Communicator&, Arguments...)) {
    return [make](const Context& context, Arguments... arguments) {
        return make(context.communicator(), arguments...);
    };
}

/// The arrays must live until wait() has returned.
template <class Real>
void start_map(Collective<Real>& map, bool backward, const Contiguous<Real>& from,
               Contiguous<Real> to) {
    const std::span<Real> result = mutable_view(to);
    const py::gil_scoped_release others_may_run;
    if (!backward) return map.start_forward(view(from), result);
    map.retain();
    map.start_backward(view(from), result);
}

template <class Real>
void bind_collective(py::module_& module, const char* name) {
    using Map = Collective<Real>;
    py::class_<Map>(module, name)
        .def_static("send", on_context(&Map::send))
        .def_static("receive", on_context(&Map::receive))
        .def_static("broadcast", on_context(&Map::broadcast), WithoutGil())
        .def_static("reduce", on_context(&Map::reduce), WithoutGil())
        .def_static("all_reduce", on_context(&Map::all_reduce), WithoutGil())
        .def_static("scan", on_context(&Map::scan), WithoutGil())
        .def_static("gather", on_context(&Map::gather), WithoutGil())
        .def_static("scatter", on_context(&Map::scatter), WithoutGil())
        .def_static("all_gather", on_context(&Map::all_gather), WithoutGil())
        .def_static("reduce_scatter", on_context(&Map::reduce_scatter), WithoutGil())
        .def_static("halo_exchange", on_context(&Map::halo_exchange), WithoutGil())
        .def_static("all_to_all", on_context(&Map::all_to_all), WithoutGil())
        .def("input_size", &Map::input_size)
        .def("output_size", &Map::output_size)
        .def("start", start_map<Real>, py::arg("backward"), py::arg("source").noconvert(),
             py::arg("result").noconvert())
        .def("wait", &Map::wait, WithoutGil());
}

}  // namespace

void bind_collectives(py::module_& module) {
    bind_collective<float>(module, "Collective32");
    bind_collective<double>(module, "Collective64");
}

}  // namespace ganglion::python
