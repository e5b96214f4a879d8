#include "output/metrics.hpp"

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "job/learning_rate.hpp"
#include "job/names.hpp"

namespace ganglion {
namespace {

/// A comma, and then a score at a step, if there is one.
std::string score_cell(const Scores& scores, Monitor which, Index step) {
    const auto found = std::lower_bound(scores.step.begin(), scores.step.end(), step);
    if (found == scores.step.end() || *found != step) return ",";
    const double value = scores.values(which)[found - scores.step.begin()];
    return std::isnan(value) && which != Monitor::loss ? "," : fmt::format(",{}", value);
}

std::vector<Monitor> validation_columns(const RunRecord& record) {
    if (!record.data.validation_digest) return {};
    std::vector columns{Monitor::loss, Monitor::accuracy};
    if (has_own_list(record.job.train.monitor)) columns.push_back(record.job.train.monitor);
    return columns;
}

}  // namespace

Metrics::Metrics(const Path& file, const RunRecord& record, Index steps_per_epoch, bool has_norms)
    : record_(record),
      steps_per_epoch_(steps_per_epoch),
      has_norms_(has_norms),
      file_(std::make_unique<PartialFile>(file)) {
    file_->append("step,epoch,loss,lr,test_loss,test_accuracy,seconds");
    for (const Monitor column : validation_columns(record))
        file_->append(fmt::format(",validation_{}", name_of(column)));
    file_->append(has_norms ? ",gradient_norm\n" : "\n");
    catch_up();
    file_->publish();
}

/// When a run fails, its last losses help to explain why.
Metrics::~Metrics() {
    try {
        catch_up();
    } catch (const std::exception&) {
        // The error that ended the run is the one to report.
    }
}

void Metrics::catch_up() {
    const History& history = record_.history;
    const std::vector<Monitor> columns = validation_columns(record_);
    std::string text;
    const auto out = std::back_inserter(text);
    for (; written_ < history.steps(); ++written_) {
        const Index step = written_ + 1;
        fmt::format_to(out, "{},{},{},{}", step, written_ / steps_per_epoch_ + 1,
                       history.loss[written_], learning_rate(record_.job.train, step));
        for (const Monitor column : {Monitor::loss, Monitor::accuracy})
            text += score_cell(history.test, column, step);
        fmt::format_to(out, ",{:.4f}", history.seconds[written_]);
        for (const Monitor column : columns) text += score_cell(history.validation, column, step);
        if (const float norm = history.gradient_norm_of(step); has_norms_)
            text += std::isnan(norm) ? "," : fmt::format(",{}", norm);
        text += '\n';
        if (text.size() > 1 << 20) file_->append(std::exchange(text, {}));
    }
    file_->append(text);
}

}  // namespace ganglion
