#include "layers/parameter.hpp"

namespace ganglion {

Parameter::Parameter(Backend& backend, std::string name, std::vector<Index> shape, Range rows,
                     std::vector<Block> blocks)
    : owned(rows),
      backend_(&backend),
      name_(std::move(name)),
      shape_(std::move(shape)),
      rows_(rows),
      blocks_(std::move(blocks)) {
    for (std::size_t i = 1; i < shape_.size(); ++i) width_ *= shape_[i];
    if (blocks_.empty()) floats_ = rows_.size() * width_;
    for (Block& block : blocks_) {
        block.offset = floats_;
        floats_ += backend.matrix_floats(block.shape());
    }
    reserve(Slot::value);
}

void Parameter::reserve(Slot slot) {
    if (array(slot) == nullptr)
        arrays_[static_cast<std::size_t>(slot)] = backend_->allocate(floats_);
}

void Parameter::release(Slot slot) { arrays_[static_cast<std::size_t>(slot)].reset(); }

Slots Parameter::slots() const {
    return {array(Slot::value), array(Slot::gradient), array(Slot::first), array(Slot::second)};
}

void Parameter::for_each_chunk(Range rows, const Chunk& body) const {
    constexpr Index chunk_floats = Index{1} << 19;
    const Index step = std::min(divide_up(chunk_floats, width_), rows.size());
    std::vector<float> values(step * width_);
    for (Index begin = rows.begin; begin < rows.end; begin += step) {
        const Range chunk{begin, std::min(begin + step, rows.end)};
        body(chunk, std::span(values).first(chunk.size() * width_));
    }
}

void Parameter::read(Slot slot, Range rows, const Chunk& take) const {
    for_each_chunk(rows, [&](Range chunk, std::span<float> values) {
        if (blocks_.empty())
            backend_->download(array(slot) + (chunk.begin - rows_.begin) * width_, values);
        for (const Block& block : blocks_) {
            const Range part = intersect(chunk, block.rows);
            if (part.empty()) continue;
            float* first = values.data() + (part.begin - chunk.begin) * width_;
            if (block.columns < width_) std::fill_n(first, part.size() * width_, 0.0F);
            backend_->read_rows(block.shape(), array(slot) + block.offset,
                                part.shifted(-block.rows.begin), first, width_);
        }
        take(chunk, values);
    });
}

void Parameter::write(Slot slot, const Chunk& give) {
    reserve(slot);
    for_each_chunk(rows_, [&](Range chunk, std::span<float> values) {
        give(chunk, values);
        if (blocks_.empty())
            backend_->upload(values, array(slot) + (chunk.begin - rows_.begin) * width_);
        for (const Block& block : blocks_) {
            const Range part = intersect(chunk, block.rows);
            if (part.empty()) continue;
            backend_->write_rows(block.shape(), array(slot) + block.offset,
                                 part.shifted(-block.rows.begin),
                                 values.data() + (part.begin - chunk.begin) * width_, width_);
        }
    });
}

void Parameter::fill(float value) {
    write(Slot::value,
          [&](Range, std::span<float> values) { std::fill(values.begin(), values.end(), value); });
}

std::vector<float> Parameter::gradient_squares() {
    std::vector<float> sums(owned.size());
    if (blocks_.empty() && !owned.empty()) {
        backend_->sum_packed_squares({owned.size(), width_},
                                     array(Slot::gradient) + (owned.begin - rows_.begin) * width_,
                                     sums);
    }
    for (const Block& block : blocks_) {
        backend_->sum_squares(
            block.shape(), array(Slot::gradient) + block.offset,
            std::span(sums).subspan(block.rows.begin - rows_.begin, block.rows.size()));
    }
    return sums;
}

Digest Parameter::digest() const {
    Digest sum = 0;
    read(Slot::value, saved, [&](Range chunk, std::span<float> values) {
        sum += digest_of<float>(values, chunk.begin * width_);
    });
    return sum;
}

}  // namespace ganglion
