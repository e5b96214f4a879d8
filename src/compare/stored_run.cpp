#include "compare/stored_run.hpp"

#include "store/run_folder.hpp"

namespace ganglion {
namespace {

/// The first step for whose entries `differ` is true.
template <class Value, class Differ>
std::optional<Index> first_step_where(const std::vector<Value>& a, const std::vector<Value>& b,
                                      Differ differ) {
    for (Index i = 0; i < std::min(std::ssize(a), std::ssize(b)); ++i) {
        if (differ(a[i], b[i])) return i + 1;
    }
    return {};
}

}  // namespace

StoredRun::StoredRun(const Path& its_place) : place(its_place) {
    std::vector<Path> files = checkpoints_in(place);
    if (files.empty()) files = {checkpoint_in(place)};
    for (const Path& path : files) {
        try {
            const StoredFile file(path);
            file.require_checkpoint();
            if (checkpoints.empty()) record = record_in(file);
            record.history.states[file.step] = state_digest_in(file);
            checkpoints[file.step] = path;
        } catch (const InputError& error) {
            if (checkpoints.empty() && path == files.back()) throw;
            unreadable.emplace_back(error.what());
        }
    }
}

std::optional<Index> first_other_state(const History& a, const History& b) {
    for (const auto& [step, digest] : a.states) {
        const auto other = b.states.find(step);
        if (other != b.states.end() && other->second != digest) return step;
    }
    return {};
}

Index last_equal_state(const History& a, const History& b, Index end) {
    Index last = 0;
    for (const auto& [step, digest] : a.states) {
        const auto other = b.states.find(step);
        if (step < end && other != b.states.end() && other->second == digest) last = step;
    }
    return last;
}

std::optional<Index> first_other_batch(const History& a, const History& b) {
    return first_step_where(a.batches, b.batches,
                            [](Digest x, Digest y) { return x != y && x != 0 && y != 0; });
}

std::optional<Index> first_other_loss(const History& a, const History& b) {
    return first_step_where(a.loss, b.loss,
                            [](float x, float y) { return bits_of(x) != bits_of(y); });
}

void locate_element(Difference& found, const StoredFile& file, const std::vector<Index>& shape) {
    const bool batched = found.tensor.starts_with("activation") && shape.size() > 1;
    if (batched || found.path == "/samples") found.sample = found.index.at(0);
    if (found.layer.empty() || shape.empty() || found.tensor == "inputs" ||
        found.tensor == "block_start")
        return;
    const bool sequence =
        file.has("/run/sequences")
            ? ("\n" + file.text("/run/sequences")).find("\n" + found.layer + "\n") !=
                  std::string::npos
            : file.integer_attribute("/data", "positions").has_value();
    const Index first_index = !batched   ? found.index[0]
                              : sequence ? found.index.back()
                                         : found.index[1];
    found.neuron = first_index;

    const std::string bands = "/run/bands/" + found.layer;
    const bool banded = batched && shape.size() > 2 && file.has(bands);
    // The first index of a transposed convolution's weight is an input channel, and that of an
    // embedding's a token.
    const std::string by_input = "/run/weight_owners/" + found.layer;
    const bool transposed = found.tensor.starts_with("weight") && file.has(by_input);
    if (transposed) found.neuron.reset();
    const std::string owners = banded       ? bands
                               : transposed ? by_input
                                            : "/run/owners/" + found.layer;
    if (!file.has(owners)) return;
    const Split split{file.tensor(owners).read_all<Index>()};
    if (split.starts.size() < 2) return;
    const Index item = banded ? found.index[2] : first_index;
    if (item < split.total()) found.rank = split.owner(item);
}

}  // namespace ganglion
