// Starting and ending MPI, groups of ranks, and Ctrl-C.

#include <atomic>
#include <csignal>

#include <ganglion/error.hpp>

#include "bindings/module.hpp"
#include "comm/transport.hpp"
#include "train/stopping.hpp"

namespace ganglion::python {
namespace {

bool mpi_is_running() {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started != 0 && ended == 0;
}

void start_mpi() {
    int provided = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS)
        throw RunError("MPI could not be started");
}

std::pair<int, int> place_in_world() {
    std::pair place{0, 1};
    if (!mpi_is_running()) return place;
    MPI_Comm_rank(MPI_COMM_WORLD, &place.first);
    MPI_Comm_size(MPI_COMM_WORLD, &place.second);
    return place;
}

/// Python's sys.stderr is what a notebook shows. A line that cannot be written is lost.
void print_in_python(const std::string& line) {
    const py::gil_scoped_acquire gil;
    try {
        py::print(line, py::arg("file") = py::module_::import("sys").attr("stderr"),
                  py::arg("flush") = true);
    } catch (const py::error_already_set&) {
        return;
    }
}

template <class Ranks>
std::shared_ptr<Context> make_context(Ranks ranks) {
    auto context = std::make_shared<Context>(std::move(ranks));
    context->printer = print_in_python;
    return context;
}

std::atomic<bool> interrupted = false;
struct sigaction usual_handler {};

/// Python's own handler would wait until the fit is over.
void catch_interrupts() {
    interrupted = false;
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) {
        interrupted = true;
        request_stop();
    };
    action.sa_flags = SA_RESTART;
    sigaction(SIGINT, nullptr, &usual_handler);
    if (usual_handler.sa_handler != SIG_IGN) sigaction(SIGINT, &action, nullptr);
}

bool release_interrupts() {
    sigaction(SIGINT, &usual_handler, nullptr);
    cancel_stop_request();
    return interrupted;
}

}  // namespace

void bind_ranks(py::module_& module) {
    module.def("mpi_is_running", mpi_is_running);
    module.def("start_mpi", start_mpi, WithoutGil());
    module.def(
        "end_mpi", [] { MPI_Finalize(); }, WithoutGil());
    module.def("abort", [](int status) { MPI_Abort(MPI_COMM_WORLD, status); });
    module.def("place_in_world", place_in_world);
    module.def("catch_interrupts", catch_interrupts);
    module.def("release_interrupts", release_interrupts);
    module.def("request_stop", request_stop);
    module.def("stop_on_signals", stop_on_signals);

    using Shape = std::array<Index, 12>;
    py::class_<Context, std::shared_ptr<Context>>(module, "Context")
        .def_static("alone", [] { return make_context(one_rank_transport()); })
        .def_static(
            "world", [] { return make_context<MPI_Comm>(MPI_COMM_WORLD); }, WithoutGil())
        .def_static(
            "of_handle", [](MPI_Fint handle) { return make_context(MPI_Comm_f2c(handle)); },
            WithoutGil())
        .def_property_readonly("rank", &Context::rank)
        .def_property_readonly("size", &Context::ranks)
        .def_readwrite("quiet", &Context::quiet)
        .def(
            "require_same",
            [](const Context& context, const std::string& text) {
                context.communicator().require_same(text);
            },
            WithoutGil())
        .def(
            "max",
            [](const Context& context, Index value) { return context.communicator().max(value); },
            WithoutGil())
        .def(
            "all_gather",
            [](const Context& context, const Shape& value) {
                return context.communicator().all_gather(value);
            },
            WithoutGil())
        .def(
            "broadcast",
            [](const Context& context, std::string text, int root) {
                context.communicator().broadcast(text, root);
                return text;
            },
            WithoutGil());
}

}  // namespace ganglion::python
