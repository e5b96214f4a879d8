#include "runtime/snapshot.hpp"

namespace ganglion {

Index Snapshot::floats_for(std::span<const SavedArray> arrays) {
    Index floats = 0;
    for (const SavedArray& array : arrays) {
        array.parameter->for_each_saved(array.shard, [&](Range rows, const Parameter::Gather&) {
            floats += rows.size() * array.parameter->columns.size();
        });
    }
    return floats;
}

Snapshot::Snapshot(Backend& backend, std::span<const SavedArray> arrays)
    : backend_(backend), memory_(backend.allocate(floats_for(arrays))) {
    Range place;
    for (const SavedArray& array : arrays) {
        std::vector<Part>& parts = parts_.emplace_back();
        const auto keep = [&](Range rows, const Parameter::Gather& gather) {
            place = {place.end, place.end + rows.size() * array.parameter->columns.size()};
            gather(memory_.get() + place.begin);
            parts.push_back({rows, place});
        };
        array.parameter->for_each_saved(array.shard, keep);
    }
    backend.wait();
}

void Snapshot::read(std::size_t array, const Parameter::Chunk& take) const {
    std::vector<float> host;
    for (const auto& [rows, place] : parts_[array]) {
        host.resize(place.size());
        backend_.download_settled(memory_.get() + place.begin, host);
        take(rows, host);
    }
}

}  // namespace ganglion
