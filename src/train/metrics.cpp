#include "train/metrics.hpp"

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "train/optimizer.hpp"

namespace ganglion {
namespace {

/// The loss and the accuracy at a step, each after a comma, and empty if there is none.
std::string score_cells(const Scores& scores, Index step) {
    const auto found = std::lower_bound(scores.step.begin(), scores.step.end(), step);
    if (found == scores.step.end() || *found != step) return ",,";
    const double accuracy = scores.accuracy[found - scores.step.begin()];
    return fmt::format(",{},{}", scores.loss[found - scores.step.begin()],
                       std::isnan(accuracy) ? "" : fmt::format("{}", accuracy));
}

}  // namespace

Metrics::Metrics(const Path& file, const RunRecord& record, Index steps_per_epoch)
    : record_(record),
      steps_per_epoch_(steps_per_epoch),
      file_(std::make_unique<PartialFile>(file)) {
    file_->append("step,epoch,loss,lr,test_loss,test_accuracy,seconds");
    file_->append(record.data.validation_digest ? ",validation_loss,validation_accuracy\n" : "\n");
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
    std::string text;
    const auto out = std::back_inserter(text);
    for (; written_ < history.steps(); ++written_) {
        const Index step = written_ + 1;
        fmt::format_to(out, "{},{},{},{}", step, written_ / steps_per_epoch_ + 1,
                       history.loss[written_], learning_rate(record_.job.train, step));
        text += score_cells(history.test, step);
        fmt::format_to(out, ",{:.4f}", history.seconds[written_]);
        if (record_.data.validation_digest) text += score_cells(history.validation, step);
        text += '\n';
        if (text.size() > 1 << 20) file_->append(std::exchange(text, {}));
    }
    file_->append(text);
}

}  // namespace ganglion
