#pragma once

// The tasks that treat each value of an array alone.

#include <array>
#include <vector>

#include "backend/activation.hpp"
#include "backend/bfloat16.hpp"
#include "backend/update.hpp"

namespace ganglion {

/// A sample, a channel, a row and a column.
using Position = std::array<Index, 4>;

/// Values that are `stride` apart along each of those axes. Every back end takes them in either
/// precision.
struct Strided {
    static constexpr Widening widening = Widening::never;

    Out data{};
    Position size{};
    Position stride{};
    Precision precision = Precision::float32;

    Index count() const { return size[0] * size[1] * size[2] * size[3]; }
    constexpr StoredOut values() const { return {data, precision}; }
    constexpr Index offset(const Position& p) const {
        return p[0] * stride[0] + p[1] * stride[1] + p[2] * stride[2] + p[3] * stride[3];
    }
    GANGLION_EVERYWHERE float operator[](const Position& p) const { return values()[offset(p)]; }
    GANGLION_EVERYWHERE void set(const Position& p, float value) const {
        values().set(offset(p), value);
    }
};

struct Clear {
    Out values;
    Index count;

    static constexpr const char* name = "clear";
    void operands(const OperandVisitor& visit) { visit.writes(values); }
};

/// Between two precisions, it widens or rounds.
struct CopyValues {
    Strided from;
    Strided to;

    static constexpr const char* name = "copy";
    void operands(const OperandVisitor& visit) { visit.reads(from).writes(to); }
};

/// `sum` may be `a` or `b`.
struct AddValues {
    Strided a;
    Strided b;
    Strided sum;
    Activation activation = Activation::identity;  ///< or ReLU, if `sum` has no gaps

    static constexpr const char* name = "add";
    void operands(const OperandVisitor& visit) { visit.reads(a, b).writes(sum); }
};

/// Adds the rows of [rows][width] in the order of the tree, and leaves the sums in the first. The
/// others are undefined afterwards.
struct AddRows {
    Out values;
    Index rows;
    Index width;

    static constexpr const char* name = "add_rows";
    void operands(const OperandVisitor& visit) { visit.updates(values); }
};

/// `output` may be `input`.
struct ApplyActivation {
    ActivationFunction function;
    StoredIn input;
    StoredOut output;
    Index count;

    static constexpr const char* name = "activate";
    void operands(const OperandVisitor& visit) { visit.reads(input).writes(output); }
};

/// Multiplies `gradient` by the function's derivative.
struct ActivationGradient {
    ActivationFunction function;
    StoredIn saved;  ///< the function's input if it needs_input(), and otherwise its output
    StoredOut gradient;
    Index count;

    static constexpr const char* name = "activation_gradient";
    void operands(const OperandVisitor& visit) { visit.reads(saved).updates(gradient); }
};

/// Identifies the random numbers of one dropout mask.
struct DropoutMask {
    std::uint64_t seed;
    Index layer;
    Operand<const std::uint32_t> step;
    double rate;
    Shape shape;
    Position origin;  ///< the global index of the task's first element
    DropoutUnit unit = DropoutUnit::value;
    std::uint32_t shared_slots =
        1;  ///< how many consecutive ones draw alike, as a sample's tokens may
};

/// Dropout is its own adjoint, so the backward pass uses this too.
struct ApplyDropout {
    DropoutMask mask;
    Strided from;
    Strided to;

    static constexpr const char* name = "dropout";
    void operands(const OperandVisitor& visit) { visit.reads(from, mask.step).writes(to); }
};

/// No two of the updates may share an array.
struct ApplyUpdates {
    std::vector<UpdateTask> list;

    static constexpr const char* name = "update";
    void operands(const OperandVisitor& visit) {
        for (auto& [rule, slots, count] : list)
            visit.reads(slots.gradient, rule).updates(slots.value, slots.first, slots.second);
    }
};

}  // namespace ganglion
