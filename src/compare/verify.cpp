// The serial and the parallel run go side by side. Their tensors are compared by digest, straight
// from memory; only a step that differs is written out, for diff to locate.

#include "compare/verify.hpp"

#include <cstdlib>

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "comm/transport.hpp"
#include "compare/tolerance.hpp"
#include "hdf5/output_file.hpp"
#include "job/names.hpp"
#include "runtime/ownership.hpp"
#include "train/job_setup.hpp"

namespace ganglion {
namespace {

/// The reference back end is the better judge, where its plain loops take only seconds.
BackendKind serial_backend(const Graph& model, Index samples) {
    double products = 0;
    for (const GraphNode& layer : model.layers) products += layer.multiply_adds();
    return products * static_cast<double>(samples) < 4e8 ? BackendKind::reference
                                                         : BackendKind::openmp;
}

class Verifier {
public:
    Verifier(const Context& context, const Job& job, Index steps, const DataLoader& load)
        : context_(context),
          ranks_(context.communicator()),
          alone_(one_rank_transport()),
          job_(job),
          data_(prepare_job(context, job, load)) {
        job_.fit.output = {.trace_steps = {1}};
        result_.steps = steps;
        start(parallel_, context_, job_);
        say_ownership(parallel_->network.engine());
        Job serial_job = job_;
        serial_job.model = parallel_->network.engine().graph().model;
        serial_job.run = {
            .backend = serial_backend(parallel_->network.engine().graph(), job.train.batch * steps),
            .threads = 1};
        context_.say(fmt::format("Comparing {} with 1 rank x 1 thread of the {} back end",
                                 counted(steps, "step"), name_of(serial_job.run.backend)));
        ranks_.on_first_rank([&] { start(serial_, alone_, serial_job); });
    }

    Verification run() {
        if (job_.run.math == Math::fast) return run_within_tolerance();
        for (Index step = 1; step <= result_.steps; ++step) {
            ranks_.on_first_rank([&] { serial().find_gradients(data_.train); });
            parallel().find_gradients(data_.train);
            if (!same(&TrainerState::trace)) return result_;
            if (ranks_.rank() == 0) serial().apply_gradients();
            parallel().apply_gradients();
            if (!same(&TrainerState::checkpoint)) return result_;
        }
        // A step that is not traced stores no gradient, and so takes another path through the
        // kernels.
        start(parallel_, context_, job_);
        while (parallel().steps() < result_.steps) parallel().start_step(data_.train);
        parallel().settle();
        if (same(&TrainerState::checkpoint)) result_.digest = parallel_->network.engine().digest();
        return result_;
    }

private:
    Trainer& serial() { return serial_->trainer; }
    Trainer& parallel() { return parallel_->trainer; }

    void start(std::unique_ptr<JobSetup>& setup, const Context& context, const Job& job) const {
        setup.reset();
        setup = std::make_unique<JobSetup>(context, job, data_.train);
        setup->load_first_weights();
        setup->trainer.state().plan_length(job.fit, data_.train.size());
    }

    static std::vector<Digest> results_of(const Communicator& ranks, Contents contents) {
        std::erase_if(contents.entries, [](const Entry& entry) {
            return entry.path == "/job" || entry.path.starts_with("/run/");
        });
        return digests_of(ranks, contents.entries);
    }

    bool same(Contents (TrainerState::*contents)() const) {
        const std::vector<Digest> digests = results_of(ranks_, (parallel().state().*contents)());
        result_.tensors += std::ssize(digests);
        const bool differs =
            ranks_.rank() == 0 &&
            digests != results_of(alone_.communicator(), (serial().state().*contents)());
        if (ranks_.max(differs ? 1 : 0) == 0) return true;
        result_.identical = false;
        write_and_compare(make_folder(), contents,
                          [](const Path& a, const Path& b) { return diff(a, b); });
        return false;
    }

    /// Small differences would grow from step to step, so each starts from the serial weights.
    Verification run_within_tolerance() {
        result_.tolerance = fast_tolerance();
        const std::string folder = make_folder();
        for (Index step = 1; step <= result_.steps; ++step) {
            ranks_.on_first_rank([&] { serial().find_gradients(data_.train); });
            parallel().find_gradients(data_.train);
            write_and_compare(folder, &TrainerState::trace, compare_fast);
            result_.tensors += ranks_.max(std::ssize(result_.comparison.tensors));
            if (ranks_.max(result_.comparison.first ? 1 : 0) > 0) {
                result_.identical = false;
                return result_;
            }
            ranks_.on_first_rank([&] {
                serial().apply_gradients();
                write_file(alone_.communicator(), folder + "/weights.h5",
                           serial().state().checkpoint());
            });
            read_parameters(parallel_->network.engine(), folder + "/weights.h5");
        }
        result_.comparison = {};
        ranks_.on_first_rank([&] { std::filesystem::remove_all(folder); });
        return result_;
    }

    std::string make_folder() const {
        // The current folder is the likeliest to be shared between nodes.
        std::string folder = "ganglion-verify-XXXXXX";
        ranks_.on_first_rank([&] {
            if (mkdtemp(folder.data()) == nullptr)
                throw RunError(
                    "there is no room here for the files in which the two runs are compared: " +
                    system_error_text());
        });
        ranks_.broadcast(folder, 0);
        return folder;
    }

    void write_and_compare(const std::string& folder, Contents (TrainerState::*contents)() const,
                           Comparison (*compare)(const Path&, const Path&)) {
        write_file(ranks_, folder + "/parallel.h5", (parallel().state().*contents)());
        ranks_.on_first_rank([&] {
            write_file(alone_.communicator(), folder + "/serial.h5",
                       (serial().state().*contents)());
            result_.comparison = compare(folder + "/serial.h5", folder + "/parallel.h5");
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
    return verify(context, job, steps, file_loader(job.data));
}

Verification verify(const Context& context, const Job& job, Index steps, const DataLoader& load) {
    const StandardFloatMode mode;
    if (steps < 1) throw on_all_ranks(SettingError("--steps", "must be at least 1"));
    const StallLimit limit(context.communicator(), job.run);
    return Verifier(context, job, steps, load).run();
}

}  // namespace ganglion
