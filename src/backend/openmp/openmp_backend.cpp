#include "backend/openmp/openmp_backend.hpp"

#include <unistd.h>

#include <utility>

#include <ganglion/error.hpp>

#include "backend/chain.hpp"
#include "backend/openmp/panels.hpp"
#include "backend/task.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// Sixteen rows at a time are transposed, so that each row is summed in its own vector lane.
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

/// Whether an element-wise task can go through its arrays in the order of memory.
bool is_flat(const auto& /*task*/) { return true; }
bool is_flat(const Strided& view) {
    const auto [samples, channels, rows, columns] = view.size;
    return !view.values().is_narrow() &&
           view.offset({samples - 1, channels - 1, rows - 1, columns - 1}) == view.count() - 1;
}
bool is_flat(const AddValues& task) {
    return values_of(task).have_one_order && is_flat(task.a) && is_flat(task.b) &&
           is_flat(task.sum);
}
bool is_flat(const ApplyDropout& task) {
    return values_of(task).have_one_order && is_flat(task.from) && is_flat(task.to);
}

/// A system that does not know the size gives 0, which is taken for the least.
Index floats_in_cache(int name, Index least_bytes, Index most_bytes) {
    return std::clamp<Index>(sysconf(name), least_bytes, most_bytes) / Index{sizeof(float)};
}

}  // namespace

Kernels choose_kernels(const std::string& simd) {
    std::string names;
    for (Kernels kernels : available_kernels()) {
        kernels.first_cache_floats = floats_in_cache(_SC_LEVEL1_DCACHE_SIZE, 1 << 15, 1 << 17);
        kernels.cache_floats = floats_in_cache(_SC_LEVEL2_CACHE_SIZE, 1 << 18, 1 << 21);
        kernels.thread_work = kernels.lanes << 16;
        if (simd == "auto" || simd == kernels.name) return kernels;
        names += std::string(names.empty() ? "" : ", ") + kernels.name;
    }
    throw SettingError("run.simd", "is \"" + simd + "\", but this machine runs only " + names);
}

OpenmpBackend::OpenmpBackend(int threads, const Kernels& kernels)
    : ReferenceBackend(BackendKind::openmp),
      kernels_(kernels),
      team_(threads, kernels.thread_work) {}

void OpenmpBackend::run(const Task& task) { run_chain({&task, 1}); }

void OpenmpBackend::run_chain(std::span<const Task> tasks) {
    const auto lead = [&]<class Leader>(const Leader& leader) {
        if constexpr (leads_chain<Leader>) {
            Followers followers(kernels_, output_of(leader), tasks.subspan(1), leaf_sums_);
            compute(leader, followers);
            followers.finish();
        } else if constexpr (is_elementwise<Leader>) {
            if (tasks.size() == 1 && !is_flat(leader)) return compute(leader);
            run_elementwise(values_of(leader), tasks);
        } else {
            compute(leader);
        }
    };
    std::visit(lead, tasks[0]);
}

void OpenmpBackend::run_elementwise(const ElementValues& values, std::span<const Task> tasks) {
    Followers all(kernels_, values.out, tasks, leaf_sums_);
    constexpr Index unit = 1024;
    team_.split(divide_up(values.count, unit), unit * all.cost(), [&](Range units) {
        const Range own = intersect(Range{units.begin * unit, units.end * unit}, {0, values.count});
        for (Index first = own.begin; first < own.end; first += 4 * unit)
            all.take({first, std::min(4 * unit, own.end - first)});
    });
    all.finish();
}

void OpenmpBackend::compute(const SumRows& task) {
    const MatrixShape shape = task.shape;
    team_.run(divide_up(shape.rows, band), shape.rows * shape.columns * stream_cost,
              [&](Index part, Scratch& scratch) {
                  const Index rows = std::min(band, shape.rows - part * band);
                  float* turned = scratch.floats(band * shape.columns);
                  kernels_.transpose(task.values.data + part * band * shape.columns, shape.columns,
                                     turned, band, rows, shape.columns);
                  const auto total = ordered_sum<Lanes>(
                      shape.columns, task.leaf,
                      [=](const Lanes& sum, Index i) { return sum.plus(turned + i * band); });
                  std::copy_n(total.sums.begin(), rows, task.parameter.gradient + part * band);
              });
    if (task.update != nullptr) kernels_.update(*task.update, task.parameter, shape.rows);
}

void OpenmpBackend::compute(const SumSquares& task) {
    const MatrixShape shape = task.shape;
    const MatrixOrder order = task.order;
    const Index leaf = task.leaf;
    team_.run(divide_up(shape.rows, band), shape.rows * shape.columns * stream_cost,
              [&](Index part, Scratch& scratch) {
                  float* turned = scratch.floats(band * Panels::widest);
                  const Index rows = std::min(band, shape.rows - part * band);
                  if (rows < band) std::fill_n(turned, band * Panels::widest, 0.0F);
                  TreeSum<Lanes> tree;
                  Lanes chain = 0;
                  for (Range columns; columns.end < shape.columns;) {
                      columns = {columns.end, std::min({shape.columns, columns.end + Panels::widest,
                                                        round_up(columns.end + 1, order.width)})};
                      kernels_.transpose(task.matrix + order.at(part * band, columns.begin),
                                         order.width, turned, band, rows, columns.size());
                      for (Index begin = columns.begin; begin < columns.end;) {
                          const Index end = std::min(columns.end, round_up(begin + 1, leaf));
                          kernels_.add_squares(turned + (begin - columns.begin) * band, end - begin,
                                               chain.sums.data());
                          if (end % leaf == 0 || end == shape.columns)
                              tree.add(std::exchange(chain, 0));
                          begin = end;
                      }
                  }
                  std::copy_n(tree.total().sums.begin(), rows, &task.sums[part * band]);
              });
}

void OpenmpBackend::compute(const Map& task) {
    const Range rows{0, task.rows};
    const Range columns{0, task.columns};
    if (task.rows == 1) {
        team_.split(task.columns, 3 * stream_cost,
                    [&](Range part) { kernels_.map(task, rows, part); });
    } else {
        team_.split(task.rows, task.columns * 3 * stream_cost,
                    [&](Range part) { kernels_.map(task, part, columns); });
    }
}

void OpenmpBackend::compute(const Fold& task) {
    // A thread takes whole cache lines of columns.
    constexpr Index line = 16;
    team_.split(
        divide_up(task.columns, line), line * task.rows.size() * 3 * stream_cost, [&](Range lines) {
            kernels_.fold(task, {lines.begin * line, std::min(lines.end * line, task.columns)});
        });
}

void OpenmpBackend::compute(const ApplyDropout& task) {
    const Strided& from = task.from;
    const Strided& to = task.to;
    const std::size_t cut = to.size[2] > 1 ? 2 : 1;
    team_.split(to.size[cut], to.count() / to.size[cut] * 20 * stream_cost, [&](Range part) {
        const auto slice = [&](Strided view) {
            view.data = view.values().from(part.begin * view.stride[cut]).data;
            view.size[cut] = part.size();
            return view;
        };
        DropoutMask moved = task.mask;
        moved.origin[cut] += part.begin;
        ReferenceBackend::compute(ApplyDropout{moved, slice(from), slice(to)});
    });
}

void OpenmpBackend::compute(const ApplyUpdates& updates) {
    for (const UpdateTask& task : updates.list) {
        team_.split(task.count, 3 * stream_cost, [&](Range part) {
            kernels_.update(*task.rule, task.slots.at(part.begin), part.size());
        });
    }
}

}  // namespace ganglion
