#pragma once

#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "partition/layout.hpp"

namespace ganglion {

/// The view of a box of a batch that lies at `data` with no gaps.
View packed_view(float* data, const Box& box, Index samples, Order order);

/// The view of `count` floats in a row.
inline View run_view(float* data, Index count) { return {data, {1, count, 1, 1}, {0, 1, 0, 0}}; }

/// Whether a view has no gaps.
bool is_packed(const View& view, Order order);

/// Adds the rows of [rows][width] in the order of the tree, and leaves the sums in the first.
void add_rows(Backend& backend, float* values, Index rows, Index width);

/// One rank's boxes of a batch, one after another in a back end's memory. It does not own them.
class Tensor {
public:
    Tensor(Backend& backend, float* data, Boxes boxes, Order order, Index samples)
        : backend_(&backend),
          data_(data),
          boxes_(std::move(boxes)),
          order_(order),
          features_(size_of(boxes_)),
          samples_(samples) {}

    Index samples() const { return samples_; }
    Index features() const { return features_; }
    Index size() const { return features_ * samples_; }
    const Boxes& boxes() const { return boxes_; }
    Order order() const { return order_; }
    float* data() const { return data_; }

    /// Of a tensor of one box, with its channels last.
    Image image() const { return {data(), boxes_.at(0), samples_}; }

    /// Of a part that lies within one of the boxes.
    View view(const Box& part) const;

    /// One of the boxes, or a part of it, to or from host memory in any order.
    void download(const Box& part, Order order, std::span<float> to) const;
    void upload(const Box& part, Order order, std::span<const float> from) const;

private:
    Backend* backend_;
    float* data_;
    Boxes boxes_;
    Order order_;
    Index features_;
    Index samples_;
};

}  // namespace ganglion
