#include "bindings/sources.hpp"

#include <ganglion/error.hpp>

#include "data/named.hpp"
#include "data/table_form.hpp"

namespace ganglion::python {
namespace {

Arrays read_source(const Source& source, TableUse use, const Expectation& expected, Index samples) {
    if (source.type == "frame")
        return read_frame(source.name, source.frame, expected, use, samples);
    Stream stream(source.name, std::ssize(source.bytes),
                  [left = source.bytes](std::uint8_t* to, Index count) mutable {
                      count = std::min(count, std::ssize(left));
                      std::copy_n(left.begin(), count, to);
                      left = left.subspan(count);
                      return count;
                  });
    const std::optional<NumberType> type = npy_number_type(source.type);
    if (!type) stream.refuse("does not hold real numbers, but the type " + source.type);
    if (use == TableUse::targets)
        return {nullptr, read_values(stream, *type, source.shape, false, expected.target_mode())};
    return {read_values(stream, *type, source.shape, false, expected.input_mode()), nullptr};
}

const Source& part_called(const Source& source, const std::string& name) {
    if (name.empty() && source.type != "named") return source;
    if (name.empty())
        throw InputError(source.name + " is a dict, but the model has no names for it");
    for (const Source& part : source.parts) {
        if (part.name == source.name + "/" + name) return part;
    }
    throw InputError(source.name + " must be a dict that has the key '" + name + "'");
}

}  // namespace

Dataset load_samples(const Samples& samples, const Expectation& expected) {
    const auto& [x, y] = samples;
    if (x.type == "file") return load_files({x.name, y ? y->name : ""}, expected);
    if (expected.model && expected.model->has_names()) {
        return read_named(
            expected,
            [&](const std::string& name, TableUse use, const Expectation& one,
                Index count) -> SharedArray {
                if (use == TableUse::inputs)
                    return read_source(part_called(samples.first, name), use, one, count).inputs;
                return samples.second
                           ? read_source(part_called(*samples.second, name), use, one, count)
                                 .targets
                           : nullptr;
            });
    }
    Arrays arrays =
        read_source(part_called(x, ""), y ? TableUse::inputs : TableUse::both, expected, 0);
    if (y)
        arrays.targets =
            read_source(part_called(*y, ""), TableUse::targets, expected, arrays.inputs->rows())
                .targets;
    return arranged(arrays, expected);
}

DataLoader loader_of(const std::map<std::string, Samples>& given, const DataOptions& options) {
    return
        [&given, files = file_loader(options)](std::string_view key, const Expectation& expected) {
            const auto found = given.find(std::string(key));
            if (found == given.end()) return files(key, expected);
            // Reading the next file is collective, so a failure here must be known to all.
            std::optional<Dataset> data;
            const auto load = [&] { data = load_samples(found->second, expected); };
            found->second.first.type == "file" ? load() : expected.node->agree(load);
            return data;
        };
}

}  // namespace ganglion::python
