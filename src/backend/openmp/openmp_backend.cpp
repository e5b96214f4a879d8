#include "backend/openmp/openmp_backend.hpp"

#include <ganglion/error.hpp>

#include "backend/openmp/panels.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

Kernels choose_kernels(const std::string& simd) {
    std::string names;
    for (const Kernels& kernels : available_kernels()) {
        if (simd == "auto" || simd == kernels.name) return kernels;
        names += std::string(names.empty() ? "" : ", ") + kernels.name;
    }
    throw SettingError("run.simd", "is \"" + simd + "\", but this machine runs only " + names);
}

Index activation_cost(Activation kind) {
    return kind == Activation::relu || kind == Activation::leaky_relu ? stream_cost
                                                                      : 8 * stream_cost;
}

}  // namespace

OpenmpBackend::OpenmpBackend(int threads, const std::string& simd)
    : kernels_(choose_kernels(simd)), team_(threads) {}

Index OpenmpBackend::matrix_floats(MatrixShape shape) const { return Panels(shape).floats(); }

void OpenmpBackend::write_rows(MatrixShape shape, float* matrix, Range rows, const float* from,
                               Index stride) {
    const Panels panels(shape);
    team_.run(panels.count, rows.size() * shape.columns * stream_cost, [&](Index panel, Scratch&) {
        const Range columns = panels.columns(panel);
        for (Index row = 0; row < rows.size(); ++row) {
            std::copy_n(from + row * stride + columns.begin, columns.size(),
                        matrix + panels.offset(panel, rows.begin + row));
        }
    });
}

void OpenmpBackend::read_rows(MatrixShape shape, const float* matrix, Range rows, float* to,
                              Index stride) {
    const Panels panels(shape);
    team_.run(panels.count, rows.size() * shape.columns * stream_cost, [&](Index panel, Scratch&) {
        const Range columns = panels.columns(panel);
        for (Index row = 0; row < rows.size(); ++row) {
            std::copy_n(matrix + panels.offset(panel, rows.begin + row), columns.size(),
                        to + row * stride + columns.begin);
        }
    });
}

void OpenmpBackend::sum_rows(MatrixShape shape, Index leaf, const float* values, float* sums) {
    // Sixteen rows at a time are turned on their side, so that their chains run in the lanes.
    constexpr Index band = 16;
    struct Lanes {
        std::array<float, band> sums;
        Lanes() = default;
        Lanes(int zero) { sums.fill(static_cast<float>(zero)); }
        Lanes plus(const float* terms) const {
            Lanes result;
            for (Index i = 0; i < band; ++i) result.sums[i] = sums[i] + terms[i];
            return result;
        }
        Lanes operator+(const Lanes& other) const { return plus(other.sums.data()); }
    };
    team_.run(divide_up(shape.rows, band), shape.rows * shape.columns * stream_cost,
              [&](Index part, Scratch& scratch) {
                  const Index rows = std::min(band, shape.rows - part * band);
                  float* turned = scratch.floats(band * shape.columns);
                  kernels_.transpose(values + part * band * shape.columns, shape.columns, turned,
                                     band, rows, shape.columns);
                  const auto total = ordered_sum<Lanes>(
                      shape.columns, leaf,
                      [=](const Lanes& sum, Index i) { return sum.plus(turned + i * band); });
                  std::copy_n(total.sums.begin(), rows, sums + part * band);
              });
}

void OpenmpBackend::activate(Activation kind, const float* input, float* output, Index count) {
    team_.split(count, activation_cost(kind), [&](Range part) {
        kernels_.activate(kind, input + part.begin, output + part.begin, part.size());
    });
}

void OpenmpBackend::activate_backward(Activation kind, const float* saved, float* gradient,
                                      Index count) {
    team_.split(count, activation_cost(kind), [&](Range part) {
        kernels_.activate_backward(kind, saved + part.begin, gradient + part.begin, part.size());
    });
}

void OpenmpBackend::dropout(const DropoutMask& mask, const View& from, const View& to) {
    const std::size_t cut = to.size[2] > 1 ? 2 : 1;
    team_.split(to.size[cut], to.count() / to.size[cut] * 20 * stream_cost, [&](Range part) {
        const auto slice = [&](View view) {
            view.data += part.begin * view.stride[cut];
            view.size[cut] = part.size();
            return view;
        };
        DropoutMask moved = mask;
        moved.origin[cut] += part.begin;
        ReferenceBackend::dropout(moved, slice(from), slice(to));
    });
}

void OpenmpBackend::update(const Update& rule, const Slots& slots, Index count) {
    team_.split(count, 3 * stream_cost,
                [&](Range part) { kernels_.update(rule, slots.at(part.begin), part.size()); });
}

}  // namespace ganglion
