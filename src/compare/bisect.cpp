// The runs' records narrow their parting to the steps between two digests. Each run is then
// replayed over those steps once, with a digest after every step.

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include <numeric>
#include "base/text.hpp"
#include "compare/replay.hpp"
#include "compare/state_search.hpp"
#include "job/job_keys.hpp"

namespace ganglion {
namespace {

std::optional<Index> earliest_of(std::initializer_list<std::optional<Index>> steps) {
    std::optional<Index> first;
    for (const std::optional<Index> step : steps) {
        if (step && (!first || step < first)) first = step;
    }
    return first;
}

/// Leaves out the keys that only choose scores, and the name of the file of the first weights.
std::vector<std::string> changes_in_work(const Job& a, Job b) {
    b.train.monitor = a.train.monitor;
    b.train.validate_every = a.train.validate_every;
    if (!a.init.file.empty() && !b.init.file.empty()) b.init.file = a.init.file;
    return result_changes(a, b);
}

bool choose_the_same_samples(const Job& a, const Job& b) {
    return a.train.batch == b.train.batch && a.train.shuffle == b.train.shuffle &&
           a.init.seed == b.init.seed;
}

class Bisector {
public:
    Bisector(const Context& context, const Path& a, const Path& b,
             const std::vector<std::string>& overrides)
        : context_(context),
          overrides_(overrides),
          runs_{open_run(context, a), open_run(context, b)} {
        result_.shared_steps = std::min(runs_[0].steps(), runs_[1].steps());
    }

    Bisection run() {
        const History& a = runs_[0].record.history;
        const History& b = runs_[1].record.history;
        const std::optional<Index> by_results = earliest_of(
            {first_other_state(a, b), first_other_loss(a, b), first_damaged_checkpoint()});
        const std::optional<Index> last = earliest_of({by_results, other_batch_});
        if (!last) {
            result_.cause = fmt::format("the runs agree as far as both go, which is to step {}",
                                        result_.shared_steps);
        } else if (*last <= 1 && !difference_in_work(1).empty()) {
            part_at(1, difference_in_work(1));
        } else if (last == other_batch_ && changes_.empty()) {
            part_at(*last, difference_in_work(*last));
        } else {
            replay_both(last_equal_state(a, b, *last), std::max<Index>(*last, 1));
        }
        return result_;
    }

private:
    void part_at(Index step, std::string cause) {
        result_.first_step = std::max<Index>(step, 1);
        result_.cause = std::move(cause);
    }

    /// Its values are not those that its digests stand for, as after a bit has flipped on the disk.
    std::optional<Index> first_damaged_checkpoint() const {
        std::optional<Index> first;
        for (const StoredRun& run : runs_) {
            for (const auto& [step, file] : run.checkpoints) {
                if (step > result_.shared_steps) continue;
                for (const std::string& path : damaged_tensors(context_.communicator(), file)) {
                    if (is_in_state(path)) first = earliest_of({first, step});
                }
            }
        }
        return first;
    }

    const Replayer& replayer(std::size_t side) {
        if (!replayers_[side])
            replayers_[side] = std::make_unique<Replayer>(context_, runs_[side], overrides_);
        return *replayers_[side];
    }

    void replay_both(Index from, Index to) {
        std::array<History, 2> computed;
        std::optional<Replay> fault;
        std::string faulty_run;
        for (std::size_t side = 0; side < 2; ++side) {
            Replay found = replayer(side).replay(from, to, &computed[side].states);
            ++result_.replays;
            if (found.identical() || (fault && fault->first_step <= found.first_step)) continue;
            fault = std::move(found);
            faulty_run = runs_[side].place.string();
        }
        const std::optional<Index> parted = first_other_state(computed[0], computed[1]);
        if (fault && !fault->data_differs && (!parted || parted > fault->first_step)) {
            result_.first = fault->first;
            return part_at(
                fault->first_step.value_or(to),
                fmt::format("{} is not what its job computes: {}", faulty_run, fault->cause));
        }
        const std::string cause = difference_in_work(parted.value_or(to));
        part_at(
            parted.value_or(to),
            !cause.empty() ? cause
            : fault
                ? fmt::format("{} cannot be replayed that far: {}", faulty_run, fault->cause)
                : fmt::format(
                      "the runs' states differ in the checkpoints that the replays start from, so "
                      "they may have parted after any step from {} on",
                      from));
    }

    /// How the runs were given different work, if they part at that step. It is empty if they were
    /// not.
    std::string difference_in_work(Index step) {
        const auto& [a, b] = runs_;
        const bool by_batch =
            step > 1 && step == other_batch_ && choose_the_same_samples(a.record.job, b.record.job);
        if (!changes_.empty() && !by_batch) return "the settings differ: " + join(changes_, "; ");
        if (a.record.arithmetic != b.record.arithmetic)
            return fmt::format("the arithmetic versions differ: {} and {}", a.record.arithmetic,
                               b.record.arithmetic);
        if (a.record.init_digest && b.record.init_digest &&
            a.record.init_digest != b.record.init_digest)
            return "the runs started from other weights, which train.init gave";
        if (!other_batch_ && a.record.data.digest == b.record.data.digest) return "";
        try {
            if (const std::optional<Index> sample = changed_sample()) {
                const std::array names{replayer(0).name_of(*sample), replayer(1).name_of(*sample)};
                return names[0] == names[1]
                           ? fmt::format("the data differs: {} has changed", names[0])
                           : fmt::format("the data differs: {} is not {}", names[0], names[1]);
            }
        } catch (const InputError& error) {
            return fmt::format("the data differs, and cannot be read to say where: {}",
                               error.what());
        }
        if (replayer(0).train().size() == replayer(1).train().size())
            return "the data differs in several samples";
        return fmt::format("the data differs: there are {} and {} training samples",
                           replayer(0).train().size(), replayer(1).train().size());
    }

    /// The digests of a batch can name it even if one run's data has since been overwritten.
    std::optional<Index> changed_sample() {
        const std::array data{&replayer(0).train(), &replayer(1).train()};
        if (data[0]->size() != data[1]->size()) return {};
        std::vector<Index> suspects(data[0]->size());
        std::iota(suspects.begin(), suspects.end(), 0);
        if (other_batch_) {
            suspects = replayer(0).batch_of(*other_batch_);
            const auto digest = [&](const StoredRun& run) {
                return run.record.history.batches[*other_batch_ - 1];
            };
            if (const auto place =
                    changed_place(digest(runs_[0]), digest(runs_[1]), std::ssize(suspects)))
                return suspects[*place];
        }
        for (const Index sample : suspects) {
            if (sample_digest(*data[0], sample) != sample_digest(*data[1], sample)) return sample;
        }
        return {};
    }

    const Context& context_;
    const std::vector<std::string>& overrides_;
    std::array<StoredRun, 2> runs_;
    std::array<std::unique_ptr<Replayer>, 2> replayers_;
    std::vector<std::string> changes_ = changes_in_work(runs_[0].record.job, runs_[1].record.job);
    std::optional<Index> other_batch_ =
        first_other_batch(runs_[0].record.history, runs_[1].record.history);
    Bisection result_;
};

}  // namespace

Bisection bisect(const Context& context, const Path& a, const Path& b,
                 const std::vector<std::string>& overrides) {
    const StandardFloatMode mode;
    for (const std::string& setting : overrides) {
        if (!setting.starts_with("run."))
            throw on_all_ranks(InputError(
                fmt::format("--set {}: bisect takes only the layout in [run]", setting)));
    }
    return Bisector(context, a, b, overrides).run();
}

}  // namespace ganglion
