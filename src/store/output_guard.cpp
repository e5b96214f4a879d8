#include "store/output_guard.hpp"

#include <fmt/format.h>

#include "base/paths.hpp"
#include "store/run_folder.hpp"
#include "store/stored_file.hpp"

namespace ganglion {
namespace {

[[noreturn]] void refuse_output(const Path& output, const std::string& what_it_is) {
    throw InputError(fmt::format("{} is {}, so writing would overwrite it; choose another name",
                                 output.string(), what_it_is));
}

void refuse_if_input(const Path& output, const std::vector<Path>& inputs) {
    for (const Path& input : inputs) {
        const Path file = file_and_member(input).first;
        if (is_same_file(file, output)) refuse_output(output, "the input " + file.string());
    }
}

void refuse_if_other_kind(const Path& output, OutputKind kind) {
    if (!is_hdf5(output)) return;
    const InputFile file(output);
    const std::string format = file.text_attribute("/", "format").value_or("");
    const bool has_predictions = (file.has("/output") && file.has("/neurons")) ||
                                 (file.has("/logprobs") && file.text_attribute("/", "layer"));
    if (format == checkpoint_format ? kind == OutputKind::checkpoint
                                    : has_predictions && kind == OutputKind::predictions)
        return;
    refuse_output(output, format == checkpoint_format ? "a checkpoint"
                          : format == trace_format    ? "a trace"
                          : kind == OutputKind::predictions
                              ? "an HDF5 file that holds something other than predictions"
                              : "an HDF5 file that holds other data");
}

}  // namespace

void guard_output(const Path& output, OutputKind kind, const std::vector<Path>& inputs) {
    std::error_code missing;
    if (!std::filesystem::is_regular_file(output, missing)) return;
    refuse_if_input(output, inputs);
    if (belongs_to_a_run(output)) refuse_output(output, "one of a run's own files");
    refuse_if_other_kind(output, kind);
}

void guard_run_folder(const Path& folder, const std::vector<Path>& inputs) {
    std::error_code missing;
    for (const auto& item : std::filesystem::directory_iterator(folder, missing)) {
        if (is_name_of_a_run_file(item.path().filename())) refuse_if_input(item.path(), inputs);
    }
}

}  // namespace ganglion
