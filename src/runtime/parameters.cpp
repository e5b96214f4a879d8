#include "runtime/parameters.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include <ganglion/float_mode.hpp>

#include "backend/task.hpp"

namespace ganglion {

std::vector<Range> Parameter::chunks_of(Range wanted) const {
    constexpr Index chunk_floats = Index{1} << 19;
    std::vector<Range> chunks;
    for (Index begin = wanted.begin; begin < wanted.end; begin = chunks.back().end)
        chunks.push_back(
            {begin, std::min(begin + divide_up(chunk_floats, columns.size()), wanted.end)});
    return chunks;
}

/// Those of the wanted rows that this replica's shard has.
std::vector<Range> Parameter::shard_chunks(Range wanted) const {
    if (pieces.empty()) return chunks_of(wanted);
    std::vector<Range> chunks;
    for (const MatrixBlock& block : own_blocks) {
        if (block.columns.begin != columns.begin) continue;
        for (const Range chunk : chunks_of(intersect(block.rows, wanted))) chunks.push_back(chunk);
    }
    return chunks;
}

void Parameter::gather(StoredOut array, Blocks stored, Range chunk, float* plain_rows) const {
    if (layer->ghost()) backend_->run(Clear{plain_rows, chunk.size() * columns.size()});
    for (const auto& [from, to] : sections_of(stored, chunk))
        backend_->run(CopyValues{from.of(array), to.of(plain_rows)});
}

void Parameter::write_chunks(StoredOut array, Blocks stored, std::span<const Range> chunks,
                             const Chunk& give) const {
    std::vector<float> host;
    for (const Range chunk : chunks) {
        host.resize(chunk.size() * columns.size());
        give(chunk, host);
        backend_->upload_through(host, [&](float* plain_rows) {
            for (const auto& [to, from] : sections_of(stored, chunk))
                backend_->run(CopyValues{from.of(plain_rows), to.of(array)});
        });
    }
}

// Strided has no const form, so the functions that only read an array cast its const away.

void Parameter::read(const float* array, Range wanted, const Chunk& take) const {
    const std::vector<MatrixBlock> stored = blocks();
    std::vector<float> host;
    for (const Range chunk : chunks_of(wanted)) {
        host.resize(chunk.size() * columns.size());
        backend_->download_through(host, [&](float* plain_rows) {
            gather({const_cast<float*>(array), precision}, stored, chunk, plain_rows);
        });
        take(chunk, host);
    }
}

void Parameter::write(float* array, const Chunk& give) const {
    write_chunks({array, precision}, blocks(), chunks_of(rows), give);
}

void Parameter::initialise(std::uint64_t seed) const {
    const StandardFloatMode mode;
    write(values(), [&](Range chunk, std::span<float> host) {
        for (Index row = chunk.begin; row < chunk.end; ++row)
            spec->initialise(seed, row, columns, &host[(row - chunk.begin) * columns.size()]);
    });
}

void Parameter::write_shard(float* shard, const Chunk& give) const {
    write_chunks(shard, shard_blocks(), shard_chunks(rows), give);
}

void Parameter::for_each_saved(std::optional<const float*> shard,
                               const std::function<void(Range, const Gather&)>& body) const {
    const std::vector<MatrixBlock> stored = shard ? shard_blocks() : blocks();
    const StoredOut array{const_cast<float*>(shard.value_or(values())), precision};
    for (const Range chunk : shard ? shard_chunks(owned) : chunks_of(saved))
        body(chunk, [&](float* plain_rows) { gather(array, stored, chunk, plain_rows); });
}

void Parameter::read_saved(std::optional<const float*> shard, const Chunk& take) const {
    std::vector<float> host;
    for_each_saved(shard, [&](Range chunk, const Gather& fill) {
        host.resize(chunk.size() * columns.size());
        backend_->download_through(host, fill);
        take(chunk, host);
    });
}

Digest Parameter::digest(std::optional<const float*> shard) const {
    const StoredIn array{shard.value_or(values()), precision};
    Digest sum = 0;
    std::vector<Fold> folds;
    Index results = 0;
    for (const MatrixBlock& block : shard ? shard_blocks() : blocks()) {
        const Range own = intersect(block.rows, shard ? owned : saved);
        for (const auto& [stored, plain] : sections_of({&block, 1}, own)) {
            const auto [one, count, panels, panel] = stored.size;
            folds.push_back({{0, count * panels},
                             64,
                             panel,
                             {},
                             HashValues{{array.from(stored.offset).data, precision},
                                        count,
                                        stored.stride[1],
                                        stored.stride[2],
                                        own.begin * width() + columns.begin + plain.offset,
                                        width(),
                                        panel}});
            results += panel;
        }
        // A file pads the shorter rows of a ghost layer with zeros.
        for (Index row = own.begin; layer->ghost() && row < own.end; ++row) {
            for (Index column = block.columns.end; column < width(); ++column)
                sum += element_hash(row * width() + column, 0);
        }
    }
    if (folds.empty()) return sum;
    std::vector<float> room(2 * results);
    backend_->download_through(room, [&](float* next) {
        for (Fold& fold : folds) {
            fold.states = std::exchange(next, next + 2 * fold.columns);
            backend_->run(fold);
        }
    });
    std::vector<Digest> parts(results);
    std::memcpy(parts.data(), room.data(), results * sizeof(Digest));
    return std::accumulate(parts.begin(), parts.end(), sum);
}

ParameterStore::ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend) {
    for (const ParameterLayout& layout : layouts) parameters_.emplace_back(layout, backend);
}

OptimizerState::OptimizerState(const ParameterStore& parameters, Backend& backend,
                               const TrainOptions& train)
    : names_(optimizer_array_names(train)) {
    for (const Parameter& parameter : parameters) {
        std::vector<Buffer>& own = arrays_.emplace_back();
        while (parameter.trained() && own.size() < names_.size())
            own.push_back(backend.allocate(parameter.shard_floats));
    }
}

std::vector<SavedArray> state_arrays(const ParameterStore& parameters,
                                     const OptimizerState* optimizer) {
    std::vector<SavedArray> arrays;
    for (const Parameter& parameter : parameters) {
        const std::string name = parameter.layer->name + "/" + parameter.name();
        arrays.push_back({"/layers/" + name, &parameter, {}});
        if (optimizer == nullptr || !parameter.trained()) continue;
        for (std::size_t which = 0; which < optimizer->names().size(); ++which) {
            arrays.push_back({"/optimizer/" + name + "/" + optimizer->names()[which], &parameter,
                              optimizer->array(parameter, which)});
        }
    }
    return arrays;
}

}  // namespace ganglion
