// The serial and the parallel run go side by side. Their tensors are compared by digest, straight
// from memory; only a step that differs is written out, for diff to locate.

#include <cstdlib>

#include <fmt/core.h>
#include <ganglion/analysis.hpp>

#include "model/names.hpp"
#include "model/text.hpp"
#include "network/ownership.hpp"
#include "partition/costs.hpp"
#include "store/output_file.hpp"
#include "train/job_setup.hpp"

namespace ganglion {
namespace {

/// The reference back end is the better judge, where its plain loops take only seconds.
BackendKind serial_backend(const ResolvedModel& model, Index samples) {
    double products = 0;
    for (const ResolvedLayer& layer : model.layers)
        products +=
            static_cast<double>(weight_count(layer) * layer.output.rows * layer.output.columns);
    return products * static_cast<double>(samples) < 4e8 ? BackendKind::reference
                                                         : BackendKind::openmp;
}

class Verifier {
public:
    Verifier(const Context& context, const Job& job, Index steps)
        : context_(context),
          ranks_(context.communicator()),
          alone_(MPI_COMM_SELF),
          job_(job),
          data_(prepare_job(context, job)) {
        job_.fit.output = {.trace_steps = {1}};
        result_.steps = steps;
        start(parallel_, context_, job_);
        say_ownership(parallel().engine);
        Job serial_job = job_;
        serial_job.model = parallel().engine.model.model;
        serial_job.run = {
            .backend = serial_backend(parallel().engine.model, job.train.batch * steps),
            .threads = 1};
        context_.say(fmt::format("Comparing {} with 1 rank x 1 thread of the {} back end",
                                 counted(steps, "step"), name_of(serial_job.run.backend)));
        ranks_.on_first_rank([&] { start(serial_, alone_, serial_job); });
    }

    Verification run() {
        for (Index step = 1; step <= result_.steps; ++step) {
            ranks_.on_first_rank([&] { serial().find_gradients(data_.train); });
            parallel().find_gradients(data_.train);
            if (!same(&Training::trace)) return result_;
            if (ranks_.rank() == 0) serial().apply_gradients();
            parallel().apply_gradients();
            if (!same(&Training::checkpoint)) return result_;
        }
        // A step that is not traced stores no gradient, and so takes another path through the
        // kernels.
        start(parallel_, context_, job_);
        while (parallel().steps() < result_.steps) parallel().step(data_.train);
        if (same(&Training::checkpoint)) result_.digest = parallel().engine.digest();
        return result_;
    }

private:
    Training& serial() { return serial_->training; }
    Training& parallel() { return parallel_->training; }

    void start(std::unique_ptr<JobSetup>& setup, const Context& context, const Job& job) const {
        setup.reset();
        setup = std::make_unique<JobSetup>(context, job, data_.train.size());
        setup->load_first_weights();
        setup->training.plan_length(job.fit, data_.train.size());
    }

    static std::vector<Digest> results_of(const Communicator& ranks, Contents contents) {
        std::erase_if(contents.entries, [](const Entry& entry) {
            return entry.path == "/job" || entry.path.starts_with("/run/");
        });
        return digests_of(ranks, contents.entries);
    }

    bool same(Contents (Training::*contents)() const) {
        const std::vector<Digest> digests = results_of(ranks_, (parallel().*contents)());
        result_.tensors += std::ssize(digests);
        const bool differs = ranks_.rank() == 0 &&
                             digests != results_of(alone_.communicator(), (serial().*contents)());
        if (ranks_.max(differs ? 1 : 0) == 0) return true;
        result_.identical = false;
        locate(contents);
        return false;
    }

    void locate(Contents (Training::*contents)() const) {
        // The current folder is the likeliest to be shared between nodes.
        std::string folder = "ganglion-verify-XXXXXX";
        ranks_.on_first_rank([&] {
            if (mkdtemp(folder.data()) == nullptr)
                throw RunError(
                    "the runs differ, but there is no room here for the files that would "
                    "show where: " +
                    system_error_text());
        });
        ranks_.broadcast(folder, 0);
        write_file(ranks_, folder + "/parallel.h5", (parallel().*contents)());
        ranks_.on_first_rank([&] {
            write_file(alone_.communicator(), folder + "/serial.h5", (serial().*contents)());
            result_.comparison = diff(folder + "/serial.h5", folder + "/parallel.h5");
            result_.comparison.notes.push_back("both sides of that step are kept in " + folder);
        });
    }

    const Context& context_;
    const Communicator& ranks_;
    Context alone_;
    Job job_;
    Data data_;
    std::unique_ptr<JobSetup> parallel_;
    std::unique_ptr<JobSetup> serial_;
    Verification result_;
};

}  // namespace

Verification verify(const Context& context, const Job& job, Index steps) {
    if (steps < 1) throw on_all_ranks(SettingError("--steps", "must be at least 1"));
    return Verifier(context, job, steps).run();
}

}  // namespace ganglion
