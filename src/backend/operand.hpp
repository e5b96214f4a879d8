#pragma once

// The arrays that a task reads and writes.

#include <bit>
#include <cstdint>
#include <functional>

#include <ganglion/model.hpp>

namespace ganglion {

/// Names one of a program's views.
enum class ViewId : std::uintptr_t { none };

/// An array of a task. In a program, which has no memory yet, it names a view. To run the task, the
/// runner makes a copy in which each operand is the address of its view, and a kernel uses that as
/// a plain pointer. An operand that is left out is null in both forms.
template <class Value>
class Operand {
public:
    constexpr Operand() = default;
    constexpr Operand(Value* address) : address_(address) {}
    template <class Other>
    requires std::is_convertible_v<Other*, Value*>
    constexpr Operand(Operand<Other> other) : address_(other.get()) {}
    explicit Operand(ViewId view) : address_(std::bit_cast<Value*>(view)) {}

    constexpr Value* get() const { return address_; }
    constexpr operator Value*() const { return address_; }
    constexpr Value* operator->() const { return address_; }

    ViewId view() const { return std::bit_cast<ViewId>(address_); }

private:
    Value* address_ = nullptr;
};

using In = Operand<const float>;
using Out = Operand<float>;

enum class Access { read, write, update };

/// When a kernel cannot take an operand in bfloat16. The pass widen_operands() then gives it a copy
/// in float32.
enum class Widening { never, on_cpu, always };

/// One operand of an instruction.
struct Use {
    ViewId view;
    Access access;
    Widening widening;
};

/// Each task shows its operands to one of these, in a function `operands`. That is the one place
/// that says what the task reads and writes. Lifetimes, hazards and costs are all derived from it.
class OperandVisitor {
public:
    /// What takes an operand's place: the same view, another, or an address and its precision.
    struct Replacement {
        std::uintptr_t bits;
        Precision precision = Precision::float32;
    };
    using Visit = std::function<Replacement(const Use&)>;

    explicit OperandVisitor(Visit visit) : visit_(std::move(visit)) {}

    // A field is an Operand, or a struct whose member `data` is one. If such a struct can hold
    // either precision, it also has the members `precision` and `widening`.
    const OperandVisitor& reads(auto&... fields) const { return each(Access::read, fields...); }
    const OperandVisitor& writes(auto&... fields) const { return each(Access::write, fields...); }
    const OperandVisitor& updates(auto&... fields) const { return each(Access::update, fields...); }

private:
    const OperandVisitor& each(Access access, auto&... fields) const {
        (visit(access, fields), ...);
        return *this;
    }
    template <class Value>
    void visit(Access access, Operand<Value>& operand) const {
        constexpr bool is_float = std::is_same_v<std::remove_const_t<Value>, float>;
        replace(operand, access, is_float ? Widening::always : Widening::never);
    }
    void visit(Access access, auto& field) const {
        if constexpr (requires { field.precision; }) {
            field.precision = replace(field.data, access, field.widening);
        } else {
            visit(access, field.data);
        }
    }
    template <class Value>
    Precision replace(Operand<Value>& operand, Access access, Widening widening) const {
        if (operand == nullptr) return Precision::float32;
        const auto [bits, precision] = visit_({operand.view(), access, widening});
        operand = std::bit_cast<Value*>(bits);
        return precision;
    }

    Visit visit_;
};

}  // namespace ganglion
