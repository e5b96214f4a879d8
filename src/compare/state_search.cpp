#include "compare/state_search.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "compare/stored_run.hpp"
#include "compare/tensors.hpp"
#include "runtime/snapshot.hpp"
#include "store/weights.hpp"

namespace ganglion {
namespace {

struct Finding {
    std::size_t array = std::numeric_limits<std::size_t>::max();
    Index position = 0;
    float in_run = 0;
    float computed = 0;

    bool operator<(const Finding& other) const {
        return std::pair(array, position) < std::pair(other.array, other.position);
    }
};

/// Some rows of one of the state's arrays, as this rank has them.
struct StateChunk {
    std::size_t array;
    const Parameter& parameter;
    Range rows;
    std::span<const float> values;

    /// Of one of the values, in the whole tensor.
    Index position(Index i) const {
        const Range columns = parameter.columns;
        return (rows.begin + i / columns.size()) * parameter.width() + columns.begin +
               i % columns.size();
    }
};

/// Collective. Returns the first of all ranks' findings. `search` gives the first in a chunk.
std::optional<Difference> search_state(
    const TrainerState& state, const Path& written,
    const std::function<std::optional<Finding>(const SavedArray&, const StateChunk&)>& search) {
    const Communicator& ranks = state.engine.ranks();
    const std::vector<SavedArray> arrays =
        state_arrays(state.engine.parameters(), &state.optimizer);
    Finding own;
    ranks.agree([&] {
        for (std::size_t i = 0; i < arrays.size() && i < own.array; ++i) {
            arrays[i].parameter->read_saved(arrays[i].shard, [&](Range rows,
                                                                 std::span<float> values) {
                own = std::min(
                    own, search(arrays[i], {i, *arrays[i].parameter, rows, values}).value_or(own));
            });
        }
    });
    const std::vector<Finding> all = ranks.all_gather(own);
    const auto [array, position, in_run, computed] = *std::min_element(all.begin(), all.end());
    if (array >= arrays.size()) return {};
    const TensorName name(arrays[array].path);
    const std::vector<Index>& shape = arrays[array].parameter->shape();
    Difference found{state.steps(), name.layer, name.tensor, arrays[array].path};
    describe_element(found, {position, in_run, computed, {}}, shape);
    ranks.agree([&] { locate_element(found, StoredFile(written), shape); });
    return found;
}

}  // namespace

std::optional<Difference> compare_with_checkpoint(const TrainerState& state,
                                                  const Path& checkpoint) {
    std::optional<StoredFile> file;
    std::vector<float> stored;
    const auto compare = [&](const SavedArray& array,
                             const StateChunk& chunk) -> std::optional<Finding> {
        if (!file) file.emplace(checkpoint);
        stored.resize(chunk.values.size());
        shaped_tensor(*file, array.path, chunk.parameter.shape())
            .read(slab_of(chunk.parameter, chunk.rows), Element::float32, stored.data());
        for (Index i = 0; i < std::ssize(stored); ++i) {
            if (bits_of(stored[i]) != bits_of(chunk.values[i]))
                return Finding{chunk.array, chunk.position(i), stored[i], chunk.values[i]};
        }
        return {};
    };
    return search_state(state, checkpoint, compare);
}

std::optional<Difference> find_flipped_bit(const TrainerState& state, Digest recorded,
                                           const Path& written) {
    const Engine& engine = state.engine;
    if (engine.ranks().max(
            Snapshot::floats_for(state_arrays(engine.parameters(), &state.optimizer))) > 1 << 29)
        return {};
    const Digest change = recorded - engine.state_digest(state.optimizer);
    const auto flip = [&](const SavedArray& array,
                          const StateChunk& chunk) -> std::optional<Finding> {
        const Digest weight = weight_in_state(array.path);
        for (Index i = 0; i < std::ssize(chunk.values); ++i) {
            const Index position = chunk.position(i);
            const auto bits = std::bit_cast<std::uint32_t>(chunk.values[i]);
            const Digest before = element_hash(position, bits);
            for (std::uint32_t bit = 1; bit != 0; bit <<= 1U) {
                if (weight * (element_hash(position, bits ^ bit) - before) == change)
                    return Finding{chunk.array, position, std::bit_cast<float>(bits ^ bit),
                                   chunk.values[i]};
            }
        }
        return {};
    };
    return search_state(state, written, flip);
}

std::string describe_wrong_element(const Difference& found) {
    return fmt::format("{}{}, in layer {}{}, is {:.9g} and should be {:.9g}", found.path,
                       format_list(found.index), found.layer,
                       found.rank ? fmt::format(" on rank {}", *found.rank) : "", found.a, found.b);
}

}  // namespace ganglion
