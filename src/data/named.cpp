#include "data/named.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/image_array.hpp"
#include "data/images.hpp"

namespace ganglion {
namespace {

/// Several arrays side by side.
class JoinedArray final : public Array {
public:
    explicit JoinedArray(std::vector<SharedArray> its_parts)
        : Array(its_parts[0]->name(), shape_of(its_parts), {}), parts(std::move(its_parts)) {}

    void read(Index row, Range columns, float* out) const override { copy(row, columns, out); }
    void read(Index row, Range columns, double* out) const override { copy(row, columns, out); }
    KeptType kept_type() const override {
        KeptType widest = KeptType::byte;
        for (const SharedArray& part : parts) widest = std::max(widest, part->kept_type());
        return widest;
    }
    void read_ahead(Index row) const override {
        for (const SharedArray& part : parts) part->read_ahead(row);
    }

    const std::vector<SharedArray> parts;

private:
    static std::vector<Index> shape_of(const std::vector<SharedArray>& all) {
        Index width = 0;
        for (const SharedArray& part : all) {
            if (part->rows() != all[0]->rows())
                throw InputError(fmt::format("{} has {}, but {} has {}", part->name(),
                                             counted(part->rows(), "sample"), all[0]->name(),
                                             all[0]->rows()));
            width += part->width();
        }
        return {all[0]->rows(), width};
    }

    template <class Value>
    void copy(Index row, Range columns, Value* out) const {
        Index first = 0;
        for (const SharedArray& part : parts) {
            const Range run = intersect(columns, {first, first + part->width()});
            if (!run.empty())
                part->read(row, run.shifted(-first), out + (run.begin - columns.begin));
            first += part->width();
        }
    }
};

std::span<const SharedArray> parts_of_array(const SharedArray& array) {
    const auto* all = dynamic_cast<const JoinedArray*>(array.get());
    return all != nullptr ? all->parts : std::span<const SharedArray>();
}

void refuse_keys_for_one_array(const DataOptions& options, bool has_named_outputs) {
    const char* key = options.missing != Missing::error ? "data.missing"
                      : has_named_outputs && options.standardize_targets
                          ? "data.standardize_targets"
                      : !options.classes.empty() ? "data.classes"
                                                 : nullptr;
    if (key != nullptr) throw SettingError(key, "is not for a model with named inputs or outputs");
}

}  // namespace

Dataset joined(const std::vector<Dataset>& inputs, const std::vector<Dataset>& targets) {
    const auto join_all = [](const std::vector<Dataset>& list, auto array_of) -> SharedArray {
        std::vector<SharedArray> arrays;
        for (const Dataset& each : list) {
            arrays.push_back((each.*array_of)());
            bool is_whole = arrays.back() && each.size() == arrays.back()->rows();
            for (Index i = 0; is_whole && i < each.size(); ++i) is_whole = each.row(i) == i;
            if (!is_whole || each.scaling().scale != 1 || !each.scaling().mean.empty())
                throw InputError(
                    each.input_array().name() +
                    " lacks targets, or is a subset or scaled; join datasets before anything else");
        }
        return arrays.empty() ? nullptr : std::make_shared<JoinedArray>(std::move(arrays));
    };
    if (inputs.empty()) throw InputError("there are no inputs to join");
    return {join_all(inputs, &Dataset::shared_inputs), join_all(targets, &Dataset::shared_targets)};
}

Dataset read_named(const Expectation& expected, const NamedReader& read) {
    const ModelInterface& model = expected.model.value();
    refuse_keys_for_one_array(expected.options, !model.outputs.empty());
    Expectation one = expected;
    SharedArray first;
    std::vector<SharedArray> inputs;
    const std::vector<ModelInterface::Input> ends =
        model.inputs.empty() ? std::vector{ModelInterface::Input{{"", model.input}, 0}}
                             : model.inputs;
    for (const ModelInterface::Input& input : ends) {
        one.model = {input.shape, {}};
        const SharedArray stored = read(input.name, TableUse::inputs, one, 0);
        if (!first) first = stored;
        inputs.push_back(
            orient_images({resized_images(stored, expected.options, input.shape), nullptr},
                          *one.model)
                .inputs);
    }
    std::vector<SharedArray> targets;
    std::vector<std::string> missing;
    for (ModelInterface output : model.outputs.empty() ? std::vector{model} : model.outputs) {
        output.input = ends[0].shape;
        const SharedArray stored =
            read(output.output_name, TableUse::targets, expected, first->rows());
        if (stored) {
            targets.push_back(orient_images({first, stored}, output).targets);
        } else {
            missing.push_back(output.output_name);
        }
    }
    if (!targets.empty() && !missing.empty())
        throw InputError(fmt::format("{} comes with no targets for the model's output {}",
                                     first->name(), join(missing)));
    return {model.inputs.empty() ? inputs[0] : std::make_shared<JoinedArray>(inputs),
            targets.empty()         ? nullptr
            : model.outputs.empty() ? targets[0]
                                    : std::make_shared<JoinedArray>(targets)};
}

Dataset with_one_input(const Dataset& data, std::size_t input, const ModelInterface& model) {
    const std::span<const SharedArray> parts = parts_of_array(data.shared_inputs());
    if (parts.size() != model.inputs.size())
        throw InputError(fmt::format(
            "{} does not have the model's {}; put them together with joined()",
            data.input_array().name(), counted(std::ssize(model.inputs), "named input")));
    return data.with_arrays(parts[input], nullptr).scaled({});
}

Dataset with_one_target(const Dataset& data, std::size_t output) {
    const std::span<const SharedArray> parts = parts_of_array(data.shared_targets());
    return parts.empty() ? data : data.with_arrays(data.shared_inputs(), parts[output]);
}

void require_named_targets(const Dataset& data, const ModelInterface& model) {
    if (parts_of_array(data.shared_targets()).size() == model.outputs.size()) return;
    std::vector<std::string> names;
    for (const ModelInterface& output : model.outputs) names.push_back("y/" + output.output_name);
    throw InputError(fmt::format("{} needs targets for each of the model's outputs: {}",
                                 data.input_array().name(), join(names)));
}

}  // namespace ganglion
