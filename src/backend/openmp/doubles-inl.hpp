// Compiled once for each SIMD target, by kernels.cpp.
// These are the kernels that compute in double: e^x and the activation functions.
#if defined(GANGLION_DOUBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_DOUBLES_INL
#undef GANGLION_DOUBLES_INL
#else
#define GANGLION_DOUBLES_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// Several vectors of doubles, for the functions of ganglion/math.hpp. Those are long chains of
/// dependent operations, and a processor looks too little ahead to overlap two of them by itself.
///
/// Nothing here is HWY_INLINE, because its callers in math.hpp are compiled for no SIMD target. It
/// is all inlined into the kernels, which are HWY_FLATTEN.
class Doubles {
    using Wide = hn::CappedTag<double, 8>;
    using Part = hn::Vec<Wide>;
    using Narrow = hn::Rebind<float, Wide>;
    static constexpr Index part_lanes = hn::MaxLanes(Wide());
    static constexpr int parts = part_lanes == 8 ? 8 : 4;  // AVX-512 has the registers for more

public:
    static constexpr Index size = parts * part_lanes;
    /// Highway's emulated vectors round a double that overflows a float to the largest finite one.
    static constexpr bool are_exact = HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR;

    Doubles() = default;
    Doubles(double value) {
        for (Part& part : parts_) part = hn::Set(Wide(), value);
    }

    static Doubles load(const float* from) {
        return made_by([=](int i) HWY_ATTR {
            return hn::PromoteTo(Wide(), hn::LoadU(Narrow(), from + i * part_lanes));
        });
    }
    void store(float* to) const {
        for (int i = 0; i < parts; ++i)
            hn::StoreU(hn::DemoteTo(Narrow(), parts_[i]), Narrow(), to + i * part_lanes);
    }

    Doubles operator-() const {
        return made_by([&](int i) HWY_ATTR { return hn::Neg(parts_[i]); });
    }
    Part operator[](int part) const { return parts_[part]; }

    /// Each part is make(its number).
    template <class Make>
    static Doubles made_by(Make make) {
        Doubles result;
#pragma GCC unroll 8
        for (int i = 0; i < parts; ++i) {
            result.parts_[i] = make(i);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
            // Otherwise GCC would sort the operations back into one chain after another.
            asm volatile("" : "+v"(result.parts_[i].raw));
#endif
        }
        return result;
    }

private:
    Part parts_[parts];
};

inline Doubles operator+(const Doubles& a, const Doubles& b) {
    return Doubles::made_by([&](int i) HWY_ATTR { return hn::Add(a[i], b[i]); });
}
inline Doubles operator-(const Doubles& a, const Doubles& b) {
    return Doubles::made_by([&](int i) HWY_ATTR { return hn::Sub(a[i], b[i]); });
}
inline Doubles operator*(const Doubles& a, const Doubles& b) {
    return Doubles::made_by([&](int i) HWY_ATTR { return hn::Mul(a[i], b[i]); });
}
inline Doubles operator/(const Doubles& a, const Doubles& b) {
    return Doubles::made_by([&](int i) HWY_ATTR { return hn::Div(a[i], b[i]); });
}

inline Doubles by_sign(const Doubles& x, const Doubles& if_negative, const Doubles& otherwise) {
    return Doubles::made_by([&](int i) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(x[i], Doubles(0)[i]), if_negative[i], otherwise[i]);
    });
}

inline Doubles clamped(const Doubles& x, double limit) {
    return Doubles::made_by([&](int i) HWY_ATTR {
        const auto most = Doubles(limit)[i];
        return hn::IfThenElse(hn::Gt(hn::Abs(x[i]), most), hn::CopySignToAbs(most, x[i]), x[i]);
    });
}

inline Doubles power_of_low_bits(const Doubles& x) {
    return Doubles::made_by([&](int i) HWY_ATTR {
        const hn::DFromV<decltype(x[i])> reals;
        const hn::RebindToUnsigned<decltype(reals)> bits;
        return hn::BitCast(
            reals, hn::ShiftLeft<52>(hn::Add(hn::BitCast(bits, x[i]), hn::Set(bits, 1023))));
    });
}

/// Replaces each value by its math::exp().
HWY_NOINLINE HWY_FLATTEN inline void exponentiate(float* values, Index count) {
    Index i = 0;
    for (; Doubles::are_exact && i + Doubles::size <= count; i += Doubles::size)
        math::detail::rough_exp<Doubles>(Doubles::load(values + i)).store(values + i);
    for (; i < count; ++i) values[i] = math::exp(values[i]);
}

HWY_NOINLINE HWY_FLATTEN inline void activate(ActivationFunction function, const float* input,
                                              float* output, Index count) {
    Index i = 0;
    with_activation(function.kind, [&](auto known) HWY_ATTR {
        if constexpr (is_gated(known.value)) {
            for (; Doubles::are_exact && i + Doubles::size <= count; i += Doubles::size) {
                const Doubles gate = gate_at<known.value, Doubles>(Doubles::load(input + i));
                (Doubles::load(input + i) * gate).store(output + i);
            }
        }
    });
    activate_all(function, input + i, output + i, count - i);
}

HWY_NOINLINE HWY_FLATTEN inline void activate_backward(ActivationFunction function,
                                                       const float* saved, float* gradient,
                                                       Index count) {
    Index i = 0;
    with_activation(function.kind, [&](auto known) HWY_ATTR {
        if constexpr (is_gated(known.value)) {
            for (; Doubles::are_exact && i + Doubles::size <= count; i += Doubles::size) {
                const Doubles slope =
                    gated_derivative_at<known.value, Doubles>(Doubles::load(saved + i));
                (Doubles::load(gradient + i) * slope).store(gradient + i);
            }
        }
    });
    activate_all_backward(function, saved + i, gradient + i, count - i);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
