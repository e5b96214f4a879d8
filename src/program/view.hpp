#pragma once

// A program's tensors, and the views of them that its instructions read and write.

#include "backend/tensor.hpp"

namespace ganglion {

struct GraphNode;
struct Program;

/// Names a tensor of a program. `none` is an empty one.
enum class TensorId : std::size_t { none };

/// What a tensor holds. A record is a struct, such as the state of a fold, and each four of its
/// bytes count as one value.
enum class ValueType { float32, bfloat16, int32, record };

constexpr ValueType type_of(Precision precision) {
    return precision == Precision::bfloat16 ? ValueType::bfloat16 : ValueType::float32;
}

/// Who keeps a tensor's memory.
enum class Home {
    step,       ///< the runner, in a buffer that it may share with other tensors
    fed,        ///< the block of inputs that a GPU is given for each step
    parameter,  ///< the network, as the values of parameter number `owner`
    optimizer,  ///< the trainer, as the optimiser's array `which` of that parameter
    cache,      ///< a KeyValueCache, for layer number `owner`
    halt_flag   ///< the runner, from one program to the next
};

/// Which other tensors may use a tensor's buffer outside its lifetime.
enum class Sharing {
    any,
    same_boxes,  ///< it has padding that must stay zero, and only equal boxes leave that untouched
    gradient,    ///< the same for a parameter's gradient, and matrices of equal shapes
    none         ///< it holds constants, or values that all microbatches contribute to
};

/// A tensor of a program, before it has memory.
struct TensorPlan {
    Boxes boxes;
    Order order = Order::samples_last;
    Index samples = 1;
    ValueType type = ValueType::float32;
    Home home = Home::step;
    std::size_t owner = 0;
    std::size_t which = 0;

    Sharing sharing = Sharing::any;
    Box inside{};                 ///< with `same_boxes`: the image, outside which lies the padding
    std::vector<Index> shapes{};  ///< with `gradient`: the extents of its matrices
    bool is_result = false;       ///< it is read after the step

    // A printed program calls it "LAYER.ROLE" and then the suffix. Without a role it has a number.
    const GraphNode* layer = nullptr;
    const char* role = nullptr;
    const char* suffix = "";

    ViewId latest_view{};  ///< which the next operand shares, if it is the same

    // embed_bands() sets these two. Instructions then name the host, and only a reader of results
    // this.
    TensorId host = TensorId::none;
    Index offset_in_host = 0;

    // assign_buffers() sets these two.
    Range lifetime{};  ///< from the first instruction that uses it, to just after the last
    std::size_t buffer = 0;

    Index count() const { return size_of(boxes) * samples; }
    /// The other types take as much memory as float32, and are copied as it is.
    Precision precision() const {
        return type == ValueType::bfloat16 ? Precision::bfloat16 : Precision::float32;
    }
    /// The size of its memory.
    Index floats() const { return floats_for(count(), precision()); }
    /// Whether it is one box of an image, in float32.
    bool is_float_image() const {
        return order == Order::channels_last && type == ValueType::float32 && boxes.size() == 1;
    }
    bool needs_buffer() const { return home == Home::step && floats() > 0 && !lifetime.empty(); }
};

/// What a ViewId stands for.
struct ViewRecord {
    TensorId tensor = TensorId::none;
    Section section{};

    bool operator==(const ViewRecord&) const = default;
};

/// A tensor, or a section of one, while a program is being written. It converts to an operand of a
/// task. The view that is made with no arguments stands for an operand that is left out.
class View {
public:
    View() = default;
    View(Program& program, const ViewRecord& record) : program_(&program), record_(record) {}

    explicit operator bool() const { return program_ != nullptr; }
    TensorId tensor() const { return record_.tensor; }
    const Section& section() const { return record_.section; }
    Index size() const { return record_.section.count(); }
    TensorPlan& plan() const;
    Precision precision() const { return plan().precision(); }

    /// The offsets of these count from the start of this view, which must have no gaps.
    View part(Section part) const;
    View part(Range values) const { return part(Section::run(values)); }
    View part(Index first, Index count) const { return part(Range{first, first + count}); }
    View from(Index first) const { return part(Range{first, size()}); }
    /// A box that lies within one of the tensor's.
    View box(const Box& box) const;
    /// Gives the tensor a name for printing.
    const View& named(const GraphNode* layer, const char* role, const char* suffix = "") const;

    template <class Value>
    operator Operand<Value>() const {
        using Plain = std::remove_const_t<Value>;
        if constexpr (std::is_same_v<Plain, float>)
            return Operand<Value>(record_as({ValueType::float32, ValueType::bfloat16}));
        if constexpr (std::is_same_v<Plain, Bfloat16>)
            return Operand<Value>(record_as({ValueType::bfloat16}));
        if constexpr (std::is_same_v<Plain, std::int32_t>)
            return Operand<Value>(record_as({ValueType::int32}));
        return Operand<Value>(record_as({}));
    }
    template <class Float>
    operator Stored<Float>() const {
        const Operand<Float> operand = *this;
        return operand;
    }
    operator Strided() const { return {Out(record_as({})), section().size, section().stride}; }
    /// The tensor must have at most one box, in channels_last order.
    Image image() const;

private:
    /// Adds this to the program's views. Throws if the tensor has none of the `wanted` types, if
    /// there are any.
    ViewId record_as(std::initializer_list<ValueType> wanted) const;

    Program* program_ = nullptr;
    ViewRecord record_;
};

using Views = std::vector<View>;

}  // namespace ganglion
