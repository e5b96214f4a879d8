#pragma once

/// \file
/// Internal: finds the floating-point members of a user's struct, so that each can get a gradient.
/// The struct must be a template over their type.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>
#include <vector>

namespace ganglion::detail {

/// `Scalar` is the floating-point type in a Value. `With<Other>` is the Value with that type
/// replaced by Other.
template <class Value>
struct Members;

template <std::floating_point Real>
struct Members<Real> {
    using Scalar = Real;
    template <class Other>
    using With = Other;
};

template <template <class> class Struct, std::floating_point Real>
struct Members<Struct<Real>> {
    using Scalar = Real;
    template <class Other>
    using With = Struct<Other>;
};

template <std::floating_point Real, std::size_t Size>
struct Members<std::array<Real, Size>> {
    using Scalar = Real;
    template <class Other>
    using With = std::array<Other, Size>;
};

/// Takes the place of a scalar in a struct, and records its own address when it is constructed.
template <class Real>
struct Probe {
    static inline thread_local std::vector<const void*> places;

    Probe() { places.push_back(this); }
    Probe(double /*initial*/) : Probe() {}
    Probe operator-() const { return {}; }

    Real room = 0;
};

/// The byte offset of each scalar in a Value. Members of any other type have no gradient.
template <class Value>
const std::vector<std::size_t>& scalar_offsets() {
    using Stand = Probe<typename Members<Value>::Scalar>;
    using Probed = typename Members<Value>::template With<Stand>;
    static_assert(sizeof(Probed) == sizeof(Value) && std::is_trivially_copyable_v<Value>);
    static const std::vector<std::size_t> offsets = [] {
        Stand::places.clear();
        const Probed probed{};
        std::vector<std::size_t> found;
        for (const void* place : Stand::places) {
            const auto offset =
                reinterpret_cast<std::uintptr_t>(place) - reinterpret_cast<std::uintptr_t>(&probed);
            if (offset < sizeof(Value)) found.push_back(offset);
        }
        Stand::places.clear();
        return found;
    }();
    return offsets;
}

template <class Scalar, class Value>
Scalar member(const Value& value, std::size_t offset) {
    Scalar scalar;
    std::memcpy(static_cast<void*>(&scalar), reinterpret_cast<const std::byte*>(&value) + offset,
                sizeof(Scalar));
    return scalar;
}

template <class Scalar, class Value>
void set_member(Value& value, std::size_t offset, Scalar scalar) {
    std::memcpy(reinterpret_cast<std::byte*>(&value) + offset, &scalar, sizeof(Scalar));
}

/// Adds term(i) to sums[i] for each i below `count`. A struct is added member by member.
template <class Value, class Term>
void add_each(Value* sums, std::ptrdiff_t count, Term term) {
    using Real = typename Members<Value>::Scalar;
    if constexpr (std::is_floating_point_v<Value>) {
        for (std::ptrdiff_t i = 0; i < count; ++i) sums[i] += term(i);
    } else {
        const std::vector<std::size_t>& offsets = scalar_offsets<Value>();
        for (std::ptrdiff_t i = 0; i < count; ++i) {
            const Value added = term(i);
            for (const std::size_t offset : offsets)
                set_member(sums[i], offset,
                           member<Real>(sums[i], offset) + member<Real>(added, offset));
        }
    }
}

}  // namespace ganglion::detail
