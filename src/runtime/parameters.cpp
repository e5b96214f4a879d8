#include "runtime/parameters.hpp"

#include "backend/task.hpp"

namespace ganglion {

void Parameter::for_each_chunk(Range wanted, const Chunk& body) const {
    constexpr Index chunk_floats = Index{1} << 19;
    if (wanted.empty()) return;
    const Index step = std::min(divide_up(chunk_floats, columns.size()), wanted.size());
    std::vector<float> host(step * columns.size());
    for (Index begin = wanted.begin; begin < wanted.end; begin += step) {
        const Range chunk{begin, std::min(begin + step, wanted.end)};
        body(chunk, std::span(host).first(chunk.size() * columns.size()));
    }
}

void Parameter::read(const float* array, Range wanted, const Chunk& take) const {
    for_each_chunk(wanted, [&](Range chunk, std::span<float> host) {
        backend_->download_through(host, [&](float* plain_rows) {
            if (layer->ghost()) backend_->run(Clear{plain_rows, std::ssize(host)});
            // Strided has no const form, but the array is only read.
            for (const auto& [stored, plain] : sections_of(chunk))
                backend_->run(CopyValues{stored.of({const_cast<float*>(array), precision}),
                                         plain.of(plain_rows)});
        });
        take(chunk, host);
    });
}

void Parameter::write(float* array, const Chunk& give) const {
    for_each_chunk(rows, [&](Range chunk, std::span<float> host) {
        give(chunk, host);
        backend_->upload_through(host, [&](float* plain_rows) {
            for (const auto& [stored, plain] : sections_of(chunk))
                backend_->run(CopyValues{plain.of(plain_rows), stored.of({array, precision})});
        });
    });
}

void Parameter::read_shard(const float* shard, const Chunk& take) const {
    if (pieces.empty()) read(shard, saved, take);
    for (const ShardPiece& piece : pieces) {
        for_each_chunk(intersect(piece.own, owned), [&](Range chunk, std::span<float> host) {
            backend_->download(shard + in_shard(piece, chunk.begin), host);
            take(chunk, host);
        });
    }
}

void Parameter::write_shard(float* shard, const Chunk& give) const {
    if (pieces.empty()) write(shard, give);
    for (const ShardPiece& piece : pieces) {
        for_each_chunk(piece.own, [&](Range chunk, std::span<float> host) {
            give(chunk, host);
            backend_->upload(host, shard + in_shard(piece, chunk.begin));
        });
    }
}

Digest Parameter::digest() const {
    Digest sum = 0;
    read(values(), saved, [&](Range chunk, std::span<float> host) {
        for (Index row = 0; row < chunk.size(); ++row) {
            sum += digest_of<float>(host.subspan(row * columns.size(), columns.size()),
                                    (chunk.begin + row) * width() + columns.begin);
        }
    });
    return sum;
}

ParameterStore::ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend,
                               std::uint64_t seed) {
    for (const ParameterLayout& layout : layouts) {
        const Parameter& parameter = parameters_.emplace_back(layout, backend);
        parameter.write(parameter.values(), [&](Range rows, std::span<float> host) {
            for (Index row = rows.begin; row < rows.end; ++row) {
                layout.spec->initialise(seed, row, layout.columns,
                                        &host[(row - rows.begin) * layout.columns.size()]);
            }
        });
    }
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

}  // namespace ganglion
