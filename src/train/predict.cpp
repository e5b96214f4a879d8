#include <fmt/format.h>
#include <ganglion/analysis.hpp>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "data/cells.hpp"
#include "data/checks.hpp"
#include "data/files.hpp"
#include "hdf5/output_file.hpp"
#include "job/validate.hpp"
#include "layers/losses.hpp"
#include "partition/ghost_windows.hpp"
#include "store/checkpoint.hpp"
#include "store/run_folder.hpp"
#include "train/objective.hpp"

namespace ganglion {
namespace {

/// Runs a dataset through a network. The chosen outputs arrive on rank 0, a batch at a time.
class Predictor {
public:
    Predictor(Engine& engine, const RunRecord& record, const Dataset& data,
              const PredictOptions& options)
        : engine_(engine),
          data_(data),
          objective_(engine, record.job.train.loss),
          class_names_(record.data.names.classes),
          classifier_(record.data.classes || record.job.train.loss == LossKind::cross_entropy),
          position_(options.layer.empty() ? engine.nodes.size() - 1
                                          : engine.model.find(options.layer)),
          probabilities_(record.job.train.loss == LossKind::cross_entropy &&
                         position_ == engine.nodes.size() - 1 && options.layer.empty()) {
        const Range all{0, layer().output.size()};
        for (const Range run : options.neurons) {
            if (run.empty() || !all.contains(run)) {
                throw on_all_ranks(
                    InputError(fmt::format("--neurons: layer {} has neurons 0 to {}, and not {}:{}",
                                           layer().name, all.end - 1, run.begin, run.end)));
            }
        }
        columns_ = indices_of(options.neurons.empty() ? Runs{all} : options.neurons);
    }

    void write_hdf5(const Path& file) {
        const std::vector<Index> shape{data_.size(), std::ssize(columns_)};
        Contents contents{{}, {{"/", "layer", layer().name}}};
        if (engine_.inexact) contents.attributes.push_back({"/", "math", std::string("fast")});
        if (!class_names_.empty())
            contents.attributes.push_back({"/", "classes", as_lines(class_names_)});
        if (!data_.input_array().about().ids.empty()) {
            std::string ids;
            for (Index sample = 0; sample < data_.size(); ++sample) ids += data_.id(sample) + "\n";
            contents.add(engine_.ranks, "/id", ids);
        }
        contents.add(engine_.ranks, "/neurons", columns_);
        contents.entries.push_back(
            {"/output", Element::float32, shape, [&](const Entry::Sink& sink) {
                 run(false, [&](Range rows, const std::vector<float>& values) {
                     sink(rows_of(shape, rows), values.data());
                 });
             }});
        if (classifier_) {
            contents.entries.push_back(
                {"/class", Element::int64, {shape[0]}, [&](const Entry::Sink& sink) {
                     if (engine_.ranks.rank() == 0) sink({{0}, {shape[0]}}, classes_.data());
                 }});
        }
        write_file(engine_.ranks, file, contents);
    }

    void write_csv(const Path& file) {
        std::optional<Descriptor> out;
        engine_.ranks.on_first_rank(
            [&] { out.emplace(partial_name(file), O_WRONLY | O_CREAT | O_TRUNC); });
        std::string text = classifier_ ? "id,class" : "id";
        for (const Index column : columns_)
            text += "," + csv_text(probabilities_ ? "p_" + class_name(column)
                                                  : fmt::format("{}_{}", layer().name, column));
        text += '\n';
        run(probabilities_, [&](Range rows, const std::vector<float>& values) {
            for (Index row = rows.begin; row < rows.end; ++row) {
                text += csv_text(data_.id(row));
                if (classifier_) text += "," + csv_text(class_name(classes_[row]));
                for (std::size_t i = 0; i < columns_.size(); ++i)
                    text += fmt::format(",{}", values[(row - rows.begin) * columns_.size() + i]);
                text += '\n';
            }
            if (out) out->append(std::exchange(text, ""));
        });
        engine_.ranks.on_first_rank([&] {
            if (out) out->sync();
            publish(file);
        });
    }

private:
    const GraphNode& layer() const { return engine_.model.layers[position_]; }

    std::string class_name(Index number) const {
        return number < std::ssize(class_names_) ? class_names_[number] : std::to_string(number);
    }

    void run(bool probabilities,
             const std::function<void(Range, const std::vector<float>&)>& take) {
        const auto [least, most] = std::minmax_element(columns_.begin(), columns_.end());
        const Range span{*least, *most + 1};
        objective_.for_each_batch(data_, 1, [&](std::span<const Index> samples) {
            const LossBatch outputs = objective_.outputs(data_, samples);
            if (classifier_) {
                for (const Index each : predicted_classes(outputs)) classes_.push_back(each);
            }
            if (probabilities) {
                std::vector<float> shares(outputs.outputs.size());
                softmax(outputs, shares);
                engine_.replace_outputs(shares);
            }
            const std::vector<float> gathered = engine_.collect(position_, span, false);
            if (engine_.ranks.rank() > 0) return true;
            std::vector<float> values;
            for (std::size_t slot = 0; slot < samples.size(); ++slot) {
                for (const Index column : columns_)
                    values.push_back(gathered[slot * span.size() + column - span.begin]);
            }
            take({samples.front(), samples.back() + 1}, values);
            return true;
        });
    }

    Engine& engine_;
    const Dataset& data_;
    Objective objective_;
    std::vector<std::string> class_names_;
    bool classifier_;
    std::size_t position_;
    bool probabilities_;
    std::vector<Index> columns_;
    std::vector<Index> classes_;
};

/// Predictions may replace earlier ones, and nothing else that HDF5 holds.
void check_destination(const Path& out) {
    const Path folder = std::filesystem::absolute(out).parent_path();
    if (out.empty() || std::filesystem::is_directory(out) || access(folder.c_str(), W_OK) != 0)
        throw InputError(fmt::format("--out {} is not a file that can be written", out.string()));
    if (std::filesystem::exists(out) && is_hdf5(out) && !InputFile(out).has("/output"))
        throw InputError(
            fmt::format("--out {} holds something other than predictions", out.string()));
}

}  // namespace

Dataset load_for_prediction(const Context& context, const Path& checkpoint, const DataFiles& files,
                            const DataOptions& table) {
    const Communicator& ranks = context.communicator();
    const Communicator node = ranks.node();
    Expectation expected{
        .options = table, .is_first = false, .may_lack_targets = true, .node = &node};
    Shape input;
    ranks.agree([&] {
        validate(table);
        const StoredFile stored(checkpoint_in(checkpoint));
        stored.require_checkpoint();
        const Job job = stored.job();
        expected.options.label = job.data.label;
        expected.options.id = job.data.id;
        expected.options.ignore = job.data.ignore;
        expected.names = stored.data().names;
        input = job.model.input;
        expected.features = input.size();
    });
    std::optional<Dataset> data;
    ranks.agree([&] { data = oriented(load_files(files, expected), input); });
    for (const std::string& note : data->notes()) context.say(note);
    return std::move(data).value();
}

std::optional<Score> predict(const Context& context, const Path& checkpoint, const Dataset& data,
                             const PredictOptions& options) {
    const Communicator& ranks = context.communicator();
    const StallLimit limit(ranks, options.run);
    Path file;
    ranks.agree([&] { file = checkpoint_in(checkpoint); });
    ranks.on_first_rank([&] { check_destination(options.out); });
    require_sound(ranks, file);
    const RunRecord record = read_record(ranks, file);
    const LossKind loss = record.job.train.loss;
    const bool scored = data.target_width() > 0 && loss != LossKind::custom;
    ranks.agree([&] {
        check_inputs(data, record.job.model.input);
        if (scored) check_targets(data, resolve(record.job.model, 1).output().size(), loss);
    });
    const Dataset scaled = data.scaled(record.data.scaling);
    const Network network = read_network(context, file, record.job, options.run);
    Predictor predictor(network.engine(), record, scaled, options);
    if (options.out.extension() == ".csv" || options.out.extension() == ".CSV") {
        predictor.write_csv(options.out);
    } else {
        predictor.write_hdf5(options.out);
    }
    if (!scored) return {};
    return Objective(network.engine(), loss).score(scaled, 1, [] { return false; });
}

}  // namespace ganglion
