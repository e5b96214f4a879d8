#include "train/metrics.hpp"

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "train/optimizer.hpp"

namespace ganglion {

Metrics::Metrics(const Path& file, const RunRecord& record, Index steps_per_epoch)
    : record_(record),
      steps_per_epoch_(steps_per_epoch),
      file_(std::make_unique<PartialFile>(file)) {
    file_->append("step,epoch,loss,lr,test_loss,test_accuracy,seconds\n");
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
        fmt::format_to(out, "{},{},{},{},", step, written_ / steps_per_epoch_ + 1,
                       history.loss[written_], learning_rate(record_.job.train, step));
        while (next_test_ < history.test_step.size() && history.test_step[next_test_] < step)
            ++next_test_;
        const bool tested =
            next_test_ < history.test_step.size() && history.test_step[next_test_] == step;
        if (tested) fmt::format_to(out, "{}", history.test_loss[next_test_]);
        text += ',';
        if (tested && !std::isnan(history.test_accuracy[next_test_]))
            fmt::format_to(out, "{}", history.test_accuracy[next_test_]);
        fmt::format_to(out, ",{:.4f}\n", history.seconds[written_]);
        if (text.size() > 1 << 20) file_->append(std::exchange(text, {}));
    }
    file_->append(text);
}

}  // namespace ganglion
