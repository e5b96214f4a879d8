#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// Reads scattered values of a back end's arrays for some work on the host, and remembers them, so
/// that the work can be done again after the arrays have changed.
class Probe {
public:
    explicit Probe(Backend& backend) : backend_(backend) {}

    /// Runs `work`, whose reads must not depend on the values that they give. On a GPU it first
    /// runs once on zeros, to list them.
    void run(const std::function<void()>& work);
    /// Runs the same work on the values of the latest run().
    void run_again(const std::function<void()>& work);

    float operator()(StoredIn array, Index offset) {
        if (mode_ == reading) return values_.emplace_back(array[offset]);
        return mode_ == repeating ? values_[next_++] : list(array, offset);
    }

    Index values_read() const { return std::ssize(values_); }

private:
    enum Mode { reading, listing, repeating };

    /// The reads of one array.
    struct List {
        StoredIn array;
        std::vector<Index> offsets{};
        std::vector<std::size_t> turns{};  ///< of each among all reads
    };

    float list(StoredIn array, Index offset);
    void fetch(const List& reads);

    Backend& backend_;
    Mode mode_ = reading;
    std::vector<float> values_;
    std::size_t next_ = 0;
    std::vector<List> lists_;
    Workspace offsets_;
};

}  // namespace ganglion
