#include "data/hdf5_array.hpp"

#include <sstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "base/text_file.hpp"
#include "data/encoding.hpp"
#include "data/file_array.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

/// MATLAB stores arrays by columns, so HDF5 shows their axes in reverse. They are put back in
/// MATLAB's order, unless only the stored order fits: then the samples were on MATLAB's last axis.
bool has_reversed_axes(const StoredTensor& tensor, ShapeHint hint) {
    const std::vector<std::string> type = tensor.text_attribute("MATLAB_class");
    const std::vector<Index>& shape = tensor.shape();
    if (type.empty() || shape.size() < 2) return false;
    if (type[0] == "char") throw InputError(tensor.name() + " does not hold numbers, but text");
    const auto fits = [&](Index samples) {
        return hint.samples > 0 ? samples == hint.samples : samples * hint.width == product(shape);
    };
    return fits(shape.back()) || !fits(shape.front());
}

/// The names of the classes by their values: from the attribute `classes`, from CF's flag_values
/// and flag_meanings, or from an enum type.
std::map<double, std::string> class_names_of(const StoredTensor& tensor) {
    std::vector<std::string> listed = tensor.text_attribute("classes");
    if (listed.size() == 1) listed = lines_of(listed[0]);
    std::map<double, std::string> names;
    for (const std::string& name : listed) names.emplace(names.size(), name);
    if (const auto meanings = tensor.text_attribute("flag_meanings");
        names.empty() && !meanings.empty() &&
        tensor.number_attribute("flag_masks").values.empty()) {
        std::istringstream words(join(meanings, " "));
        for (const double value : tensor.number_attribute("flag_values").values) {
            if (std::string word; words >> word && std::isfinite(value)) names[value] = word;
        }
    }
    if (!names.empty()) return names;
    names = tensor.enum_names();
    // That is how h5py stores booleans, which are plain zeros and ones in other formats.
    if (names == std::map<double, std::string>{{0, "FALSE"}, {1, "TRUE"}}) names.clear();
    return names;
}

class Hdf5Reader {
public:
    Hdf5Reader(const StoredTensor& tensor, ReadMode mode, ShapeHint hint,
               const Expectation& expected)
        : tensor_(tensor),
          expected_(expected),
          mode_(mode),
          encoding_(tensor),
          reversed_(has_reversed_axes(tensor, hint)),
          shape_(tensor.shape()),
          type_{tensor.stored_kind(), tensor.stored_bytes(), big_endian_machine} {
        if (reversed_) std::reverse(shape_.begin(), shape_.end());
    }

    SharedArray read() const {
        tensor_.require_stored({sample_axis()});
        const KeptType kept_type =
            encoding_.changes_values() ? KeptType::float64 : type_.kept_type();
        const Index value_bytes = kept_type == KeptType::byte ? 1 : 4;
        if (!shape_.empty() && (shape_[0] <= size_limit || (mode_.tokens && shape_.size() == 1)) &&
            product(shape_) * value_bytes > held_bytes) {
            if (SharedArray array = read_in_place()) return array;
            if (SharedArray array = spill(
                    tensor_.name(), shape_,
                    about("it is unpacked into a temporary file, and read from there as needed"),
                    mode_.kept(kept_type, shape_), SpillTo::disk,
                    [&](const ValueSink& sink) { for_each_piece(sink); }))
                return array;
        }
        ArrayBuilder builder(tensor_.name(), shape_, kept_type, mode_);
        for_each_piece([&](std::span<const double> values) {
            for (const double value : values) builder.add(value);
        });
        return builder.finish(about(""));
    }

private:
    std::size_t sample_axis() const { return reversed_ ? shape_.size() - 1 : 0; }
    Index width() const { return product(shape_) / shape_[0]; }

    Array::About about(const std::string& storage) const {
        Array::About result;
        for (const auto& [code, stored] : class_names_of(tensor_)) {
            std::string name =
                decode_text(stored, expected_.options.encoding,
                            fmt::format("{}, the name of class {}", tensor_.name(), code),
                            expected_.encoding_remedy());
            std::replace(name.begin(), name.end(), '\n', ' ');
            result.classes.push_back(name);
            result.class_codes.push_back(code);
        }
        if (reversed_)
            result.remark(tensor_.name(), "a MATLAB array of the shape " + format_list(shape_));
        if (encoding_.changes_values())
            result.remark(tensor_.name(), "its scale_factor, add_offset or _Unsigned is applied");
        if (!storage.empty()) result.remark(tensor_.name(), storage);
        return result;
    }

    /// Null unless the file holds the very values, by rows.
    SharedArray read_in_place() const {
        const std::optional<RawValues> raw = tensor_.raw();
        if (!raw || reversed_ || encoding_.changes_values() || mode_.gaps) return nullptr;
        SharedArray array =
            open_in_place(tensor_.name(), shape_, about("it is read as it is needed"), raw->file,
                          raw->offset, type_);
        if (array && (type_.kind == 'f' || encoding_.may_have_gaps() || tensor_.fill_value() != 0))
            for_each_piece([](std::span<const double> /*checked*/) {});
        return array;
    }

    /// Gives all the values to `sink` in order, decoded and checked.
    void for_each_piece(const ValueSink& sink) const {
        std::vector<double> stored;
        std::vector<double> values;
        Index done = 0;
        for (const Slab& slab : tensor_.slabs_along(sample_axis())) {
            values.resize(slab.size());
            tensor_.read(slab, Element::float64, values.data());
            if (reversed_) {
                stored = values;
                const std::vector<Index> extents(slab.count.rbegin(), slab.count.rend());
                for (Index i = 0; i < slab.size(); ++i)
                    values[i] = stored[column_major_position(extents, i)];
            }
            decode(values, done);
            sink(values);
            done += slab.size();
        }
    }

    /// `first` is the position of the first of these values in the array.
    void decode(std::span<double> values, Index first) const {
        const bool plain = !encoding_.changes_values() && !encoding_.may_have_gaps();
        if (!encoding_.may_have_gaps()) refuse_unwritten_rows(values, first);
        for (Index i = 0; i < std::ssize(values); ++i) {
            if (!plain) values[i] = decoded(values[i], first + i);
            if (!is_usable(values[i], mode_))
                refuse_value(tensor_.name(), values[i], first + i, width());
        }
    }

    double decoded(double stored, Index position) const {
        const char* const cause = encoding_.gap_cause(stored);
        if (cause == nullptr) return encoding_.value_of(stored);
        if (mode_.gaps) return NAN;
        throw InputError(fmt::format("{}: sample {}, feature {} is a missing value: {:g} {}; {}",
                                     tensor_.name(), position / width(), position % width(), stored,
                                     cause, gap_remedy));
    }

    /// A writer may choose a fill value so that unwritten samples show. Zeros, bytes and single
    /// values are too likely to equal it by chance.
    void refuse_unwritten_rows(std::span<const double> values, Index first) const {
        const double fill = tensor_.fill_value();
        const Index each = width();
        if (fill == 0 || each == 1 || type_.bytes == 1 || first % each != 0) return;
        for (Index at = 0; at + each <= std::ssize(values); at += each) {
            const std::span<const double> row = values.subspan(at, each);
            if (std::any_of(row.begin(), row.end(), [&](double value) { return value != fill; }))
                continue;
            throw InputError(fmt::format(
                "{}: sample {} holds only the dataset's fill value {:g}, as if it was never "
                "written; write it, or shorten the dataset",
                tensor_.name(), (first + at) / each, fill));
        }
    }

    const StoredTensor& tensor_;
    const Expectation& expected_;
    ReadMode mode_;
    Encoding encoding_;
    bool reversed_;
    std::vector<Index> shape_;
    NumberType type_;
};

}  // namespace

SharedArray read_hdf5(const StoredTensor& tensor, ReadMode mode, ShapeHint hint,
                      const Expectation& expected) {
    if (tensor.element() == Element::text || tensor.element() == Element::other)
        throw InputError(tensor.name() + " does not hold numbers; save a plain numeric array");
    // MATLAB stores an empty array's shape in place of its values.
    if (!tensor.number_attribute("MATLAB_empty").values.empty())
        throw InputError(tensor.name() + " has no samples");
    return Hdf5Reader(tensor, mode, hint, expected).read();
}

}  // namespace ganglion
