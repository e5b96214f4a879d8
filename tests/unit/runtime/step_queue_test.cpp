// What the host asks of a GPU in a training step, as the emulator counts it.

#include "store/run_folder.hpp"
#include "tests/support/queued_run.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// Calls body(run) on the GPU and on `reference`, and compares the losses and the weights.
void check_beside_reference(const Context& context, const char* text,
                            const std::vector<std::string>& settings,
                            const std::function<void(QueuedRun&)>& body) {
    QueuedRun reference(context, job_on("reference", text, settings));
    QueuedRun gpu(context, job_on("cuda", text, settings));
    body(reference);
    body(gpu);
    BOOST_TEST(gpu.result().first == reference.result().first);
    BOOST_TEST(same_bits(gpu.result().second, reference.result().second));
}

void check_one_replay_a_step(const char* text, int launches,
                             const std::vector<std::string>& settings = {}) {
    const Context context(one_rank_transport());
    check_beside_reference(context, text, settings, [&](QueuedRun& run) {
        run.start_steps(3);  // one of plain launches, and a capture for each slot
        const emulator::Counts counts = run.start_steps(4);
        if (!run.engine.backend().asynchronous()) return;
        BOOST_TEST(counts.uploads == 4);
        BOOST_TEST(counts.replays == 4);
        BOOST_TEST(counts.downloads == 4);
        BOOST_TEST(counts.waits == 4);
        BOOST_TEST(counts.launches == 0);
        BOOST_TEST(counts.allocations == 0);
        BOOST_TEST(counts.replayed_launches == 4 * launches);
    });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(step_queue)

BOOST_AUTO_TEST_CASE(a_dense_step_is_one_upload_and_one_replay) {
    check_one_replay_a_step(small_dense, 17);
    check_one_replay_a_step(small_dense, 39, {"run.microbatch=2"});
}
BOOST_AUTO_TEST_CASE(a_resnet_step_is_one_upload_and_one_replay) {
    check_one_replay_a_step(small_resnet, 73);
}
BOOST_AUTO_TEST_CASE(a_gpt_step_is_one_upload_and_one_replay) {
    check_one_replay_a_step(small_gpt, 84);
}

// The emulator runs nothing until the host waits for it.
BOOST_AUTO_TEST_CASE(the_host_waits_only_for_the_step_before_the_one_that_it_has_queued) {
    const Context context(one_rank_transport());
    QueuedRun run(context, job_on("cuda", small_dense));
    run.start_steps(3);
    run.trainer.settle();
    const emulator::Counts first = run.start_steps(1);
    BOOST_TEST((first.uploads == 1 && first.waits == 0 && first.finished_launches == 0));
    BOOST_TEST(run.start_steps(1).finished_launches == first.replayed_launches);
    BOOST_TEST((run.trainer.steps() == 5 && run.trainer.state().record.history.steps() == 4));
}

BOOST_AUTO_TEST_CASE(short_batches_traces_and_saves_may_come_between_replays) {
    const Context context(one_rank_transport());
    check_beside_reference(
        context, small_dense, {"data.synthetic=78", "train.optimizer=adam"}, [](QueuedRun& run) {
            run.start_steps(23);
            run.trainer.settle();
            run.engine.collect(0, {0, 8}, false);
            digests_of(run.engine.ranks(), run.trainer.state().checkpoint().entries);
            run.start_steps(2);
            run.trainer.find_gradients(run.data);
            run.trainer.apply_gradients();
            run.start_steps(20);
        });
}

BOOST_AUTO_TEST_CASE(short_epochs_are_not_captured_again_and_again) {
    const Context context(one_rank_transport());
    QueuedRun run(context, job_on("cuda", small_dense, {"data.synthetic=14"}));
    BOOST_TEST(run.start_steps(4).replays == 2);
    BOOST_TEST(run.start_steps(8).replays == 0);
}

BOOST_AUTO_TEST_CASE(a_replay_never_updates_the_state_of_another_trainer) {
    const Context context(one_rank_transport());
    check_beside_reference(context, small_dense, {"train.momentum=0.9"}, [](QueuedRun& run) {
        for (int turn = 0; turn < 2; ++turn) {
            run.start_steps(18);
            run.trainer.settle();
            Trainer other(run.network, run.trainer.state().options());
            while (other.steps() < 18) other.step(run.data);
        }
    });
}

BOOST_AUTO_TEST_CASE(a_bad_loss_that_is_read_late_changes_no_weight_in_either_step) {
    const Context context(one_rank_transport());
    const Dataset huge(4, std::vector<float>(120, 1e30F), std::vector<float>(40));
    const Dataset sound(4, Draws(1).reals(120), Draws(2).reals(40));
    for (const std::string rule :
         {"train.momentum=0", "train.optimizer=adam", "train.clip_norm=1"}) {
        check_beside_reference(context, small_dense, {"train.loss=mse", rule}, [&](QueuedRun& run) {
            while (run.trainer.steps() < 4) run.trainer.step(sound);
            const Digest before = run.engine.digest();
            const auto two_steps = [&] {
                run.trainer.start_step(huge);
                run.trainer.start_step(sound);
            };
            BOOST_TEST(fails_with<RunError>(two_steps, "(not finite) at step 5"));
            BOOST_TEST((run.engine.digest() == before && run.trainer.steps() == 4));
            run.trainer.step(sound);
            BOOST_TEST(run.engine.digest() != before);
        });
    }
}

BOOST_AUTO_TEST_CASE(the_step_after_a_bad_loss_leaves_the_running_statistics_alone) {
    const Context context(one_rank_transport());
    const Dataset far(4, Draws(1).reals(432), std::vector<float>(20, 1e30F));
    check_beside_reference(context, small_resnet, {"train.loss=mse"}, [&](QueuedRun& run) {
        const auto two_steps = [&] {
            run.trainer.start_step(far);
            run.trainer.start_step(far);
        };
        BOOST_TEST(fails_with<RunError>(two_steps, "(not finite) at step 1"));
    });
}

BOOST_AUTO_TEST_CASE(a_bad_loss_changes_no_weight_through_cublas) {
    const Context context(one_rank_transport());
    QueuedRun run(context, job_on("cuda", small_dense, {"train.loss=mse", "run.math=fast"}));
    const Dataset huge(4, std::vector<float>(120, 3e38F), std::vector<float>(40, 3e38F));
    run.start_steps(3);
    const Digest before = run.result().first;
    BOOST_TEST(fails_with<RunError>([&] { run.trainer.step(huge); }, "(not finite) at step 4"));
    BOOST_TEST(run.engine.digest() == before);
}

BOOST_AUTO_TEST_CASE(if_capture_fails_the_step_runs_plainly_with_one_note) {
    Context context(one_rank_transport());
    std::vector<std::string> said;
    context.printer = [&](const std::string& line) { said.emplace_back(line); };
    emulator::settings().has_graphs = false;
    check_beside_reference(context, small_gpt, {},
                           [](QueuedRun& run) { BOOST_TEST(run.start_steps(5).replays == 0); });
    emulator::settings().has_graphs = true;
    BOOST_REQUIRE(said.size() == 1);
    BOOST_TEST(said[0].starts_with("note: the step could not be captured"));
}

BOOST_AUTO_TEST_CASE(a_save_is_written_during_the_next_steps) {
    const Context context(one_rank_transport());
    const TemporaryFolder folder;
    QueuedRun run(context,
                  job_on("cuda", small_dense,
                         {"layer.layer1.size=600", "layer.layer2.size=600", "train.batch=1"}));
    std::vector<Index> steps_with_file;
    run.trainer.set_callbacks({.after_step = [&](Index step, float /*loss*/) {
        if (std::filesystem::exists(folder.root / numbered_name("checkpoint", 4)))
            steps_with_file.push_back(step);
    }});
    FitOptions options{.steps = 7};
    options.output.dir = folder.root;
    options.output.checkpoint_every = {.steps = 4};
    run.trainer.fit(run.data, options);
    // The values are written during steps 5 and 6, and read back during steps 6 and 7.
    BOOST_TEST(steps_with_file == std::vector<Index>{7});
}

BOOST_AUTO_TEST_CASE(ranks_with_and_without_a_gpu_are_refused) {
    const std::array jobs{job_on("cuda", small_dense), job_on("reference", small_dense)};
    const auto open = [&](const Context& context) {
        return QueuedRun(context, jobs[context.rank()]).data.size();
    };
    BOOST_TEST(fails_with([&] { on_ranks(2, open); }, "rank 0 is at opening a GPU"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
