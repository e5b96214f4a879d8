// Binds the built-in reductions, and the tree for operators that are written in Python.

#include <ganglion/operators.hpp>
#include <ganglion/reduction.hpp>

#include "bindings/module.hpp"

namespace ganglion::python {
namespace {

/// Python gets each result as three doubles: up to two numbers, and an index. This calls
/// body(place among those, member) for each member of a result.
template <class Result, class Body>
void for_each_member(Result& result, Body body) {
    if constexpr (requires { result.index; }) {
        body(0, result.value);
        body(2, result.index);
    } else if constexpr (requires { result.variance; }) {
        body(0, result.mean);
        body(1, result.variance);
    } else if constexpr (requires { result.largest; }) {
        body(0, result.l1);
        body(1, result.largest.value);
        body(2, result.largest.index);
    } else {
        body(0, result);
    }
}

/// Takes the gradients of the results, the same on every rank, and gives those of the elements.
using Adjoint = std::function<py::array(const Contiguous<double>&)>;

template <class Real, class Operator>
std::pair<py::array, Adjoint> reduce_with(const ReductionTree& tree, const py::array& elements,
                                          Index width) {
    using Kind = Reduction<Real, Operator>;
    const auto x = elements.cast<Contiguous<Real>>();
    Kind reduction(tree);
    Contiguous<double> flat({width, Index{3}});
    std::fill_n(flat.mutable_data(), flat.size(), 0);
    double* next = flat.mutable_data();
    {
        const py::gil_scoped_release others_may_run;
        for (const auto& result : reduction.forward(view(x), width)) {
            for_each_member(
                result, [&](int place, auto member) { next[place] = static_cast<double>(member); });
            next += 3;
        }
    }
    return {flat, [reduction, width, size = x.size()](const Contiguous<double>& seeds) {
                std::vector<typename Kind::Result> gradients(width);
                for (Index column = 0; column < width; ++column) {
                    for_each_member(gradients[column],
                                    [&]<class Member>(int place, Member& member) {
                                        member = static_cast<Member>(seeds.at(column, place));
                                    });
                }
                Contiguous<Real> gradient(size);
                std::fill_n(gradient.mutable_data(), size, 0);
                Kind(reduction).backward_once(gradients, mutable_view(gradient));
                return gradient;
            }};
}

template <class Real>
auto built_in_reduction(const std::string& name) {
    static const std::map<std::string, decltype(&reduce_with<Real, Sum>)> kinds{
        {"sum", reduce_with<Real, Sum>},
        {"prod", reduce_with<Real, Product>},
        {"max", reduce_with<Real, ArgMax>},
        {"min", reduce_with<Real, ArgMin>},
        {"logsumexp", reduce_with<Real, LogSumExp>},
        {"norm", reduce_with<Real, L2Norm>},
        {"mean_variance", reduce_with<Real, MeanVariance>},
        {"l1_max", reduce_with<Real, L1Max>}};
    return kinds.at(name);
}

/// States travel as doubles, which hold floats exactly. Python's functions write into the views.
py::array_t<double> state_view(std::span<const double> values) {
    return py::array_t<double>(std::ssize(values), values.data(), py::none());
}

py::array_t<double> reduce_states(ReductionTree& tree, Index width, const py::function& fold,
                                  const py::function& join) {
    const auto states = tree.reduce_leaves<double>(
        width,
        [&](Range leaf, std::span<double> to) { fold(leaf.begin, leaf.end, state_view(to)); },
        [&](std::span<double> left, std::span<const double> right) {
            join(state_view(left), state_view(right));
        },
        all_ranks);
    return py::array_t<double>(width, states.data());
}

void reverse_states(ReductionTree& tree, const Contiguous<double>& seeds,
                    const py::function& unfold, const py::function& unjoin) {
    tree.reverse<double>(
        seeds.size(), view(seeds),
        [&](Range leaf, std::span<const double> from) {
            unfold(leaf.begin, leaf.end, state_view(from));
        },
        [&](std::span<double> left, std::span<double> right) {
            unjoin(state_view(left), state_view(right));
        },
        all_ranks);
}

}  // namespace

void bind_reductions(py::module_& module) {
    py::class_<ReductionTree>(module, "ReductionTree")
        .def_static(
            "make",
            [](const Context& context, Index count, Index grain) {
                return ReductionTree(context.communicator(), count, grain);
            },
            WithoutGil())
        .def("first", [](const ReductionTree& tree) { return tree.elements().begin; })
        .def("reduce_states", reduce_states)
        .def("reverse_states", reverse_states)
        .def("reduce", [](const ReductionTree& tree, const std::string& name, const py::array& x,
                          Index width) {
            return (x.itemsize() == 4 ? built_in_reduction<float>(name)
                                      : built_in_reduction<double>(name))(tree, x, width);
        });
}

}  // namespace ganglion::python
