// Copies and sums of strided views, reduced to runs and transpositions.

#include "backend/openmp/openmp_backend.hpp"

namespace ganglion {
namespace {

/// A dimension that up to three views share. The first stride is the destination's.
struct Loop {
    Index size = 1;
    std::array<Index, 3> stride{1, 1, 1};
};

/// Orders the loops by the destination's strides, innermost first, and merges contiguous ones.
std::array<Loop, 4> loops_of(const Strided& to, const Strided& a, const Strided& b) {
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    std::sort(order.begin(), order.end(),
              [&](auto i, auto j) { return to.stride[i] < to.stride[j]; });
    std::array<Loop, 4> loops{};
    std::size_t used = 0;
    for (const std::size_t i : order) {
        if (to.size[i] == 1) continue;
        const Loop next{to.size[i], {to.stride[i], a.stride[i], b.stride[i]}};
        Loop& last = loops[used == 0 ? 0 : used - 1];
        const auto continues = [&](std::size_t v) {
            return last.stride[v] * last.size == next.stride[v];
        };
        if (used > 0 && continues(0) && continues(1) && continues(2)) {
            last.size *= next.size;
        } else {
            loops[used++] = next;
        }
    }
    return loops;
}

/// Shares the longest of the loops among the team. body(offsets, inner) runs the two inner ones.
template <class Body>
void run_loops(Team& team, const std::array<Loop, 4>& loops, Index count, Body body) {
    std::size_t cut = 3;
    while (cut > 0 && loops[cut].size < 16) --cut;
    team.split(loops[cut].size, count / loops[cut].size * stream_cost, [&](Range part) {
        auto own = loops;
        own[cut].size = part.size();
        for (Index i = 0; i < own[3].size; ++i) {
            for (Index j = 0; j < own[2].size; ++j) {
                std::array<Index, 3> offsets{};
                for (std::size_t v = 0; v < 3; ++v) {
                    offsets[v] = part.begin * own[cut].stride[v] + i * own[3].stride[v] +
                                 j * own[2].stride[v];
                }
                body(offsets, own[0], own[1]);
            }
        }
    });
}

constexpr Index runs_ahead = 8;

/// The processor cannot foresee short runs that lie pages apart, such as the rows of a panel.
void prefetch_run(const float* run, Index count) {
    constexpr Index line_floats = 16;
    for (Index i = 0; i < std::min<Index>(count, 64); i += line_floats)
        __builtin_prefetch(run + i, 0, 2);
}

/// Calls body(pointer) with the pointer to an array's own type.
template <class Body>
void with_pointer(const Strided& view, Body body) {
    if (view.values().is_narrow()) return body(view.values().narrow());
    body(view.data.get());
}

void store(float& place, float value) { place = value; }
void store(Bfloat16& place, float value) { place = Bfloat16::nearest(value); }
void store(Bfloat16& place, Bfloat16 value) { place = value; }

/// Stores value(a's offset, b's offset) at each place of `to`. It serves every mix of precisions.
template <class To, class Value>
void store_each(Team& team, const std::array<Loop, 4>& loops, Index count, To* to, Value value) {
    run_loops(team, loops, count, [=](auto offsets, const Loop inner, const Loop outer) {
        for (Index j = 0; j < outer.size; ++j) {
            const auto [out, a, b] = offsets;
            if (inner.stride == Loop().stride) {
                for (Index i = 0; i < inner.size; ++i) store(to[out + i], value(a + i, b + i));
            } else {
                const auto [out_step, a_step, b_step] = inner.stride;
                for (Index i = 0; i < inner.size; ++i)
                    store(to[out + i * out_step], value(a + i * a_step, b + i * b_step));
            }
            for (std::size_t v = 0; v < 3; ++v) offsets[v] += outer.stride[v];
        }
    });
}

bool are_float32(const auto&... views) { return (!views.values().is_narrow() && ...); }

}  // namespace

void OpenmpBackend::compute(const CopyValues& task) {
    const Strided& from = task.from;
    const Strided& to = task.to;
    if (to.count() == 0) return;
    auto loops = loops_of(to, from, from);
    if (!are_float32(from, to)) {
        return with_pointer(from, [&](const auto* in) {
            with_pointer(to, [&](auto* out) {
                store_each(team_, loops, to.count(), out, [=](Index i, Index) { return in[i]; });
            });
        });
    }
    const bool runs = loops[0].stride[0] == 1 && loops[0].stride[1] == 1;
    for (std::size_t i = 2; i < 4 && !runs; ++i) {
        if (loops[i].size > 1 && loops[i].stride[1] == 1) std::swap(loops[1], loops[i]);
    }
    run_loops(
        team_, loops, to.count(), [&](const auto& offsets, const Loop& inner, const Loop& outer) {
            float* out = to.data + offsets[0];
            const float* in = from.data + offsets[1];
            if (!runs && inner.stride[0] == 1 && outer.stride[1] == 1) {
                return kernels_.transpose(in, inner.stride[1], out, outer.stride[0], inner.size,
                                          outer.size);
            }
            for (Index j = 0; j < outer.size; ++j, out += outer.stride[0], in += outer.stride[1]) {
                if (runs) {
                    if (j + runs_ahead < outer.size) {
                        prefetch_run(in + runs_ahead * outer.stride[1], inner.size);
                        prefetch_run(out + runs_ahead * outer.stride[0], inner.size);
                    }
                    std::copy_n(in, inner.size, out);
                } else {
                    for (Index i = 0; i < inner.size; ++i)
                        out[i * inner.stride[0]] = in[i * inner.stride[1]];
                }
            }
        });
}

void OpenmpBackend::compute(const AddValues& task) {
    const Strided& a = task.a;
    const Strided& b = task.b;
    const Strided& sum = task.sum;
    if (sum.count() == 0) return;
    const auto loops = loops_of(sum, a, b);
    const bool rectifies = task.activation == Activation::relu;
    if (loops[0].stride != Loop().stride || !are_float32(a, b, sum) || rectifies) {
        return with_pointer(a, [&](const auto* left) {
            with_pointer(b, [&](const auto* right) {
                with_pointer(sum, [&](auto* out) {
                    store_each(team_, loops, sum.count(), out, [=](Index i, Index j) {
                        const float plain = left[i] + right[j];
                        return rectifies && plain <= 0 ? 0.0F : plain;
                    });
                });
            });
        });
    }
    run_loops(team_, loops, sum.count(),
              [&](const auto& offsets, const Loop& inner, const Loop& outer) {
                  for (Index j = 0; j < outer.size; ++j) {
                      kernels_.add(a.data + offsets[1] + j * outer.stride[1],
                                   b.data + offsets[2] + j * outer.stride[2],
                                   sum.data + offsets[0] + j * outer.stride[0], inner.size);
                  }
              });
}

}  // namespace ganglion
