#include "backend/openmp/blocking.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/panels.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// The inputs from the start of leaf number `first`, for `count` leaves.
Range leaf_columns(const DenseForward& task, Index first, Index count = 1) {
    return {first * task.input_grain,
            std::min((first + count) * task.input_grain, task.shape.columns)};
}

/// The forward pass vectorised over samples, with each weight broadcast to all lanes. The batch is
/// cut into strips one tile wide.
class WideForward {
public:
    WideForward(const DenseForward& task, const Kernels& kernels)
        : task_(task),
          kernels_(kernels),
          panels_(task.shape),
          padded_(round_up(task.samples, kernels.lanes)),
          strips_(padded_ / kernels.lanes, kernels.vectors),
          leaves_(divide_up(task.shape.columns, task.input_grain)),
          leaves_at_once_(std::max<Index>(block_columns / task.input_grain, 1)),
          input_(task.input) {}

    void run(Team& team, Scratch& shared) {
        if (strips_.size() > 1 || padded_ != task_.samples) pack(team, shared);
        // A chunk's weights for one block of columns take 96 KiB, so they stay in L2 across all the
        // strips.
        const Index work = task_.shape.rows * task_.shape.columns * padded_;
        const Parts chunks(
            task_.shape.rows,
            std::min<Index>(96, divide_up(task_.shape.rows, team.threads_for(work))));
        team.run(chunks.size(), work,
                 [&](Index chunk, Scratch& scratch) { run_chunk(chunks[chunk], scratch); });
    }

private:
    /// A tile takes whole leaves, of about this many columns together.
    static constexpr Index block_columns = 256;

    Range block_at(Index leaf) const { return leaf_columns(task_, leaf, leaves_at_once_); }

    Range strip_samples(Index strip) const {
        return {strips_[strip].begin * kernels_.lanes, strips_[strip].end * kernels_.lanes};
    }

    /// Repacks the input as [strip][input][the strip's samples].
    void pack(Team& team, Scratch& shared) {
        const Index inputs = task_.shape.columns;
        float* packed = shared.floats(inputs * padded_);
        team.split(inputs, padded_ * stream_cost, [&](Range part) {
            for (Index strip = 0; strip < strips_.size(); ++strip) {
                const Range samples = strip_samples(strip);
                const Index real = std::min(samples.end, task_.samples) - samples.begin;
                for (Index input = part.begin; input < part.end; ++input) {
                    float* row = packed + samples.begin * inputs + input * samples.size();
                    std::copy_n(task_.input + input * task_.samples + samples.begin, real, row);
                    std::fill(row + real, row + samples.size(), 0.0F);
                }
            }
        });
        input_ = packed;
    }

    void plan_prefetch(Prefetcher& prefetcher, Range neurons, Index leaf) const {
        const Index tiles =
            strips_.size() *
            divide_up(neurons.size(), kernels_.tiles(strips_.largest(), panels_.width).tallest);
        prefetcher.reset(neurons.size() * panels_.width, tiles * block_at(leaf).size());
        const bool wraps = leaf + leaves_at_once_ >= leaves_;
        if (wraps && neurons.end == task_.shape.rows) return;
        const Range next = block_at(wraps ? 0 : leaf + leaves_at_once_);
        for (Index panel = next.begin / panels_.width; panel * panels_.width < next.end; ++panel) {
            prefetcher.add(task_.weights +
                           panels_.offset(panel, wraps ? neurons.end : neurons.begin));
        }
    }

    void list_offsets(Range columns, Index* offsets) const {
        for (Index panel = columns.begin / panels_.width; panel * panels_.width < columns.end;
             ++panel) {
            const Range part = intersect(columns, panels_.columns(panel));
            const Index shift = panels_.offset(panel, 0) - panel * panels_.width;
            for (Index column = part.begin; column < part.end; ++column)
                *offsets++ = shift + column;
        }
    }

    void run_chunk(Range neurons, Scratch& scratch) const {
        const Index levels = stack_levels(leaves_);
        float* sums = scratch.floats((1 + levels) * neurons.size() * padded_);
        Index* offsets = scratch.offsets(block_at(0).size());
        Tile tile{.a_row = panels_.width,
                  .a_offsets = offsets,
                  .leaf = task_.input_grain,
                  .out_row = padded_};
        Prefetcher prefetcher;
        for (Index leaf = 0; leaf < leaves_; leaf += leaves_at_once_) {
            const Range columns = block_at(leaf);
            list_offsets(columns, offsets);
            plan_prefetch(prefetcher, neurons, leaf);
            tile.terms = columns.size();
            tile.first_leaf = leaf;
            tile.last = columns.end == task_.shape.columns;
            tile.stack = sums + neurons.size() * padded_;
            for (Index strip = 0; strip < strips_.size(); ++strip) {
                const Range samples = strip_samples(strip);
                const Index vectors = strips_[strip].size();
                tile.b =
                    input_ + samples.begin * task_.shape.columns + columns.begin * samples.size();
                tile.b_term = samples.size();
                const Tiles& tiles = kernels_.tiles(vectors, panels_.width);
                const Parts rows(neurons.size(), tiles.tallest);
                for (Index row = 0; row < rows.size(); ++row) {
                    tile.a = task_.weights + panels_.offset(0, neurons.begin + rows[row].begin);
                    tile.out = sums + rows[row].begin * padded_ + samples.begin;
                    prefetcher.serve(tile);
                    tiles.with_rows[rows[row].size()](tile);
                    tile.stack += levels * rows[row].size() * samples.size();
                }
            }
        }
        for (Index neuron = neurons.begin; neuron < neurons.end; ++neuron, sums += padded_) {
            const float bias = task_.bias[neuron];
            float* output = task_.output + neuron * task_.samples;
            for (Index sample = 0; sample < task_.samples; ++sample)
                output[sample] = sums[sample] + bias;
        }
    }

    const DenseForward& task_;
    const Kernels& kernels_;
    Panels panels_;
    Index padded_;
    Parts strips_;
    Index leaves_;
    Index leaves_at_once_;
    const float* input_;
};

/// The forward pass vectorised over neurons, for a batch that would leave half the lanes empty.
void forward_narrow(const DenseForward& task, const Kernels& kernels, Range neurons,
                    Scratch& scratch) {
    const Panels panels(task.shape);
    const Index leaves = divide_up(task.shape.columns, task.input_grain);
    const Index padded = round_up(neurons.size(), kernels.lanes);
    const Index floats = padded * task.samples;
    float* const bottom = scratch.floats((1 + stack_levels(leaves)) * floats);
    const auto make_leaf = [&](Index leaf, Index place) {
        float* const top = bottom + place * floats;
        std::fill_n(top, floats, 0.0F);
        const Range columns = leaf_columns(task, leaf);
        for (Index panel = columns.begin / panels.width; panel * panels.width < columns.end;
             ++panel) {
            const Range part = intersect(columns, panels.columns(panel));
            const float* weights =
                task.weights + panels.offset(panel, neurons.begin) + part.begin % panels.width;
            kernels.narrow[task.samples]({weights, panels.width, padded, part.size(),
                                          task.input + part.begin * task.samples, top});
        }
    };
    walk_tree(leaves, make_leaf, [&](Index place) {
        float* const left = bottom + place * floats;
        kernels.add(left, left + floats, left, floats);
    });
    for (Index sample = 0; sample < task.samples; ++sample) {
        for (Index neuron = neurons.begin; neuron < neurons.end; ++neuron) {
            task.output[neuron * task.samples + sample] =
                (bottom[sample * padded + neuron - neurons.begin] + 0.0F) + task.bias[neuron];
        }
    }
}

}  // namespace

void OpenmpBackend::dense_forward(const DenseForward& task) {
    dense_sums(task);
    if (task.activation != Activation::identity)
        activate(task.activation, task.output, task.output, task.shape.rows * task.samples);
}

void OpenmpBackend::dense_sums(const DenseForward& task) {
    // The narrow kernel loads four columns at a time, which must not reach past a panel's row.
    if (task.samples > kernels_.narrow_samples || task.input_grain % 4 != 0)
        return WideForward(task, kernels_).run(team_, shared_);
    // Chunks of up to 1,024 neurons read 256 KiB contiguously, which hardware prefetchers need.
    const Index work = task.shape.rows * task.shape.columns * stream_cost;
    const Index groups = divide_up(task.shape.rows, 16);
    const Parts chunks(groups, std::min<Index>(64, divide_up(groups, team_.threads_for(work))));
    team_.run(chunks.size(), work, [&](Index chunk, Scratch& scratch) {
        const Range neurons{16 * chunks[chunk].begin,
                            std::min(16 * chunks[chunk].end, task.shape.rows)};
        forward_narrow(task, kernels_, neurons, scratch);
    });
}

}  // namespace ganglion
