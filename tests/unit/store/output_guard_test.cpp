#include "store/output_guard.hpp"

#include <fstream>

#include "base/text_file.hpp"
#include "job/graph.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// A job, its data, and a finished run.
struct GuardedRun {
    GuardedRun() {
        context.quiet = true;
        std::ofstream(folder / "data.csv") << "x,kind\n1,a\n2,b\n";
        std::ofstream(folder / "job.toml") << R"(
            layer = [{type = "dense", size = 2}]
            model = {input = 1}
            data = {train = "data.csv"}
            output = {dir = "run", trace_steps = [1]})";
        job = read_job(folder / "job.toml");
        run_job(context, job);
    }

    /// Every writer refuses the file under its own name and under others, and leaves it as it was.
    void expect_kept(const std::string& name) {
        const Path file = folder / name;
        const std::string before = read_small_file(file, size_limit);
        std::vector<Path> spellings{file, folder / "run/.." / name, folder / "link"};
        std::filesystem::create_symlink(file, spellings.back());
        Network network = load_network(context, folder / "run");
        Trainer trainer(network);
        const Data data = load_data(job);
        trainer.fit(data);
        for (const Path& path : spellings) {
            const std::string words = "would overwrite it";
            BOOST_TEST(fails_with([&] { write_schedule(job, 1, path); }, words));
            BOOST_TEST((name == "job.toml" || fails_with([&] { trainer.save(path); }, words)));
            BOOST_TEST(
                (name == "job.toml" ||
                 fails_with([&] { predict(context, folder / "run", data.train, {path}); }, words)));
        }
        BOOST_TEST((read_small_file(file, size_limit) == before));
        std::filesystem::remove(spellings.back());
    }

    ScratchFolder folder;
    Context context{one_rank_transport()};
    Job job;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(output_guard, GuardedRun)

BOOST_AUTO_TEST_CASE(no_writer_replaces_an_input_or_a_file_of_a_run) {
    for (const char* name :
         {"data.csv", "job.toml", "run/latest.h5", "run/checkpoint-00000001.h5",
          "run/trace-00000001.h5", "run/metrics.csv", "run/.ganglion-files", "run/.lock"})
        expect_kept(name);
}

BOOST_AUTO_TEST_CASE(a_hard_link_is_the_file_itself) {
    for (const char* name : {"data.csv", "run/metrics.csv", "run/checkpoint-00000001.h5"}) {
        std::filesystem::create_hard_link(folder / name, folder / "hard");
        BOOST_TEST(fails_with([&] { write_schedule(job, 1, folder / "hard"); }, "overwrite"));
        std::filesystem::remove(folder / "hard");
    }
}

BOOST_AUTO_TEST_CASE(each_writer_may_replace_its_own_earlier_output_and_no_others) {
    Network network = load_network(context, folder / "run");
    const Dataset data = load_data(job).train;
    for (int turn = 0; turn < 2; ++turn) {
        Trainer(network).save(folder / "run/mine.h5");
        predict(context, folder / "run", data, {folder / "run/answers.h5"});
        write_schedule(job, 1, folder / "run/schedule.txt");
    }
    BOOST_TEST(fails_with([&] { Trainer(network).save(folder / "run/answers.h5"); }, "other data"));
    BOOST_TEST(fails_with([&] { predict(context, folder / "run", data, {folder / "run/mine.h5"}); },
                          "is a checkpoint"));
}

BOOST_AUTO_TEST_CASE(a_run_does_not_take_the_name_of_its_own_data) {
    std::filesystem::create_directory(folder / "other");
    std::filesystem::copy(folder / "data.csv", job.data.train.x = folder / "other/metrics.csv");
    job.fit.output.dir = folder / "other";
    job.fit.resume = true;
    BOOST_TEST(fails_with([&] { run_job(context, job); }, "is the input"));
}

BOOST_AUTO_TEST_CASE(a_checkpoint_or_a_run_folder_is_not_taken_for_a_job) {
    BOOST_TEST(fails_with([&] { read_job(folder / "run/latest.h5"); }, "JOB --from"));
    BOOST_TEST(fails_with([&] { read_job(folder / "run"); }, "JOB --resume"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
