#pragma once

// How the stored numbers of an HDF5 dataset stand for values, by the attributes of the netCDF and
// CF conventions.

#include <cmath>

#include "data/array.hpp"

namespace ganglion {

class StoredTensor;

class Encoding {
public:
    explicit Encoding(const StoredTensor& tensor);

    /// False if each stored number is its own value.
    bool changes_values() const { return scale_ != 1 || offset_ != 0 || wrap_ != 0; }
    bool may_have_gaps() const { return !gaps_.empty() || !limits_.empty(); }

    double value_of(double stored) const;
    /// Says why a stored number stands for a missing value. Null if it does not.
    const char* gap_cause(double stored) const;

private:
    /// A number from an attribute.
    struct Mark {
        double number;
        bool unpacked;  ///< it is to be compared with values, and not with stored numbers
        const char* cause;
    };
    struct Limit {
        Mark mark;
        bool upper;
    };

    std::vector<Mark> marks(const StoredTensor& tensor, const char* name, const char* cause) const;
    double as_unsigned(double stored) const { return stored < 0 ? stored + wrap_ : stored; }

    double scale_ = 1;
    double offset_ = 0;
    double wrap_ = 0;  ///< 2^bits where signed integers stand for unsigned ones
    std::vector<Mark> gaps_;
    std::vector<Limit> limits_;
};

}  // namespace ganglion
