#include "data/encoding.hpp"

#include <array>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/cells.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

/// What netCDF puts where nothing was written, in each type that is wider than a byte.
constexpr std::array netcdf_fill_values{-32767.0, 65535.0, -2147483647.0, 4294967295.0,
                                        -0x1p63,  0x1p64,  0x1.ep122};

/// Some writers store a numeric attribute as text.
NumberList numbers_in(const StoredTensor& tensor, const char* name) {
    const std::vector<std::string> texts = tensor.text_attribute(name);
    if (texts.size() == 1) {
        if (const auto number = parse_number(trimmed(texts[0]), '.')) return {{*number}, false};
        if (is_gap(texts[0]) || texts[0].empty()) return {};
    }
    return tensor.number_attribute(name);
}

double packing_attribute(const StoredTensor& tensor, const char* name, double absent) {
    const std::vector<double> values = numbers_in(tensor, name).values;
    if (values.empty()) return absent;
    if (values.size() == 1 && std::isfinite(values[0])) return values[0];
    throw InputError(
        fmt::format("{}: its attribute {} must be one finite number", tensor.name(), name));
}

}  // namespace

Encoding::Encoding(const StoredTensor& tensor)
    : scale_(packing_attribute(tensor, "scale_factor", 1)),
      offset_(packing_attribute(tensor, "add_offset", 0)) {
    const std::vector<std::string> is_unsigned = tensor.text_attribute("_Unsigned");
    if (tensor.stored_kind() == 'i' && !is_unsigned.empty() && folded(is_unsigned[0]) == "true")
        wrap_ = std::ldexp(1, static_cast<int>(8 * tensor.stored_bytes()));

    gaps_ = marks(tensor, "_FillValue", "is the _FillValue");
    const double fill = tensor.fill_value();
    if (gaps_.empty() && std::count(netcdf_fill_values.begin(), netcdf_fill_values.end(), fill) > 0)
        gaps_.push_back({as_unsigned(fill), false, "is netCDF's mark for what was never written"});
    for (const Mark& mark : marks(tensor, "missing_value", "is the missing_value"))
        gaps_.push_back(mark);
    // Writers differ on whether these are packed, so a stored number that equals one is a gap too.
    for (std::size_t i = 0, count = gaps_.size(); i < count; ++i) {
        if (gaps_[i].unpacked) gaps_.push_back({gaps_[i].number, false, gaps_[i].cause});
    }

    const std::vector<Mark> range = marks(tensor, "valid_range", "is outside the valid_range");
    if (!range.empty() && range.size() != 2)
        throw InputError(tensor.name() + ": its attribute valid_range must be two numbers");
    if (!range.empty()) limits_ = {{range[0], false}, {range[1], true}};
    for (const Mark& mark : marks(tensor, "valid_min", "is below the valid_min"))
        limits_.push_back({mark, false});
    for (const Mark& mark : marks(tensor, "valid_max", "is above the valid_max"))
        limits_.push_back({mark, true});
}

std::vector<Encoding::Mark> Encoding::marks(const StoredTensor& tensor, const char* name,
                                            const char* cause) const {
    const NumberList list = numbers_in(tensor, name);
    const bool packed_integers = tensor.stored_kind() != 'f' && (scale_ != 1 || offset_ != 0);
    std::vector<Mark> found;
    for (double number : list.values) {
        // A float64 attribute such as 1e20 must match the float32 that stands for it.
        if (tensor.element() == Element::float32 && std::isfinite(narrowed(number)))
            number = narrowed(number);
        found.push_back({list.floating ? number : as_unsigned(number),
                         packed_integers && list.floating, cause});
    }
    return found;
}

double Encoding::value_of(double stored) const {
    return changes_values() ? as_unsigned(stored) * scale_ + offset_ : stored;
}

const char* Encoding::gap_cause(double stored) const {
    const auto compared = [&](const Mark& mark) {
        return mark.unpacked ? value_of(stored) : as_unsigned(stored);
    };
    for (const Mark& gap : gaps_) {
        if (compared(gap) == gap.number || (std::isnan(stored) && std::isnan(gap.number)))
            return gap.cause;
    }
    for (const auto& [mark, upper] : limits_) {
        // Packing moves a value by up to half a step, and so perhaps just past an unpacked limit.
        const double excess = upper ? compared(mark) - mark.number : mark.number - compared(mark);
        if (excess > (mark.unpacked ? std::abs(scale_) / 2 : 0)) return mark.cause;
    }
    return nullptr;
}

}  // namespace ganglion
