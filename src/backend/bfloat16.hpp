#pragma once

// The type bfloat16, and arrays that hold either it or float32.

#include <bit>
#include <cstdint>

#include <ganglion/model.hpp>

#include "backend/everywhere.hpp"
#include "backend/operand.hpp"

namespace ganglion {

/// The upper half of a float32: its sign, its exponent and 7 bits of its fraction.
struct Bfloat16 {
    std::uint16_t bits;

    /// Rounds ties to even. Every NaN becomes the one that a GPU makes.
    static constexpr Bfloat16 nearest(float value) {
        const auto all = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t rounded = (all + 0x7FFFU + (all >> 16U & 1U)) >> 16U;
        return {static_cast<std::uint16_t>(value != value ? 0x7FFFU : rounded)};
    }

    constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

constexpr Index bytes_of(Precision precision) { return precision == Precision::bfloat16 ? 2 : 4; }

/// How many floats of memory hold `count` values.
constexpr Index floats_for(Index count, Precision precision) {
    return precision == Precision::bfloat16 ? divide_up(count, 2) : count;
}

/// An array of activations, gradients or weights, in either precision. Kernels compute in float32,
/// so reading widens a value and writing rounds it. `Float` is const if the array is only read.
template <class Float>
struct Stored {
    static constexpr Widening widening = Widening::on_cpu;

    /// It is a real pointer to floats only if the precision is float32.
    Operand<Float> data;
    Precision precision = Precision::float32;

    constexpr Stored() = default;
    constexpr Stored(Float* start, Precision its_precision = Precision::float32)
        : data(start), precision(its_precision) {}
    template <class Other>
    constexpr Stored(Operand<Other> start, Precision its_precision = Precision::float32)
        : data(start), precision(its_precision) {}
    template <class Other>
    constexpr Stored(Stored<Other> other) : data(other.data), precision(other.precision) {}

    constexpr explicit operator bool() const { return data != nullptr; }
    constexpr bool is_narrow() const { return precision == Precision::bfloat16; }
    GANGLION_EVERYWHERE auto* narrow() const {
        using Value = std::conditional_t<std::is_const_v<Float>, const Bfloat16, Bfloat16>;
        return reinterpret_cast<Value*>(data.get());
    }

    GANGLION_EVERYWHERE float operator[](Index i) const {
        return is_narrow() ? float{narrow()[i]} : data[i];
    }
    GANGLION_EVERYWHERE void set(Index i, float value) const {
        if (is_narrow()) {
            narrow()[i] = Bfloat16::nearest(value);
        } else {
            data[i] = value;
        }
    }
    /// The array from its value number `first` on.
    GANGLION_EVERYWHERE Stored from(Index first) const {
        return {is_narrow() ? reinterpret_cast<Float*>(narrow() + first) : data + first, precision};
    }
};

using StoredIn = Stored<const float>;
using StoredOut = Stored<float>;

}  // namespace ganglion
