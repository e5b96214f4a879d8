#include "store/run_folder.hpp"

#include "base/descriptor.hpp"
#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace ganglion::testing {
namespace {

namespace fs = std::filesystem;

struct RunFolderFixture : TemporaryFolder {
    void save(RunFolder& folder, Index step, Index keep = 1) const {
        const Path file = folder.claim(numbered_name("checkpoint", step));
        put(file, "step " + std::to_string(step));
        folder.make_latest(file, step, keep);
    }

    /// The names that are not hidden, in order.
    std::string listing() const {
        std::set<std::string> names;
        for (const auto& item : fs::directory_iterator(root)) names.insert(item.path().filename());
        std::erase_if(names, [](const std::string& name) { return name[0] == '.'; });
        return join(std::vector(names.begin(), names.end()), " ");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(run_folders, RunFolderFixture)

BOOST_AUTO_TEST_CASE(each_file_of_a_run_refuses_a_fresh_start) {
    for (const char* name : {"checkpoint-5.h5", "trace-00000001.h5", "metrics.csv", "latest.h5"}) {
        put(name, "mine");
        BOOST_TEST(fails_with([&] { RunFolder(root, false); }, "already holds a run"));
        fs::remove(root / name);
        BOOST_TEST(fs::is_empty(root));
    }
}

BOOST_AUTO_TEST_CASE(one_job_at_a_time_holds_the_lock) {
    std::optional<RunFolder> first(std::in_place, root, false);
    BOOST_TEST(!first->asks_to_stop());
    BOOST_TEST(fails_with([&] { RunFolder(root, true); }, "another job"));
    first.reset();
    BOOST_CHECK_NO_THROW(RunFolder(root, false));
}

BOOST_AUTO_TEST_CASE(a_job_that_lost_its_folder_changes_nothing_in_the_new_one) {
    RunFolder old(root, false);
    save(old, 1);
    fs::remove_all(root);
    RunFolder next(root, false);
    save(next, 1);
    BOOST_TEST(old.asks_to_stop());
    put("STOP", "");
    BOOST_TEST(fails_with<RunError>([&] { save(old, 2); }, "no longer holds"));
    BOOST_TEST(fails_with<RunError>([&] { old.make_latest("x", 2, 0); }, "no longer holds"));
    BOOST_TEST(fails_with<RunError>([&] { old.finish(); }, "no longer holds"));
    BOOST_TEST(listing() == "STOP checkpoint-00000001.h5 latest.h5");
    BOOST_TEST(next.asks_to_stop());
    next.finish();
    BOOST_TEST(!next.asks_to_stop());
}

BOOST_AUTO_TEST_CASE(only_the_checkpoints_that_the_run_made_are_pruned) {
    put("checkpoint-00000001.h5", "mine");
    for (const Index step : {2, 3, 4}) {
        RunFolder folder(root, true);
        save(folder, step, 2);
    }
    put("checkpoint-00000002.h5", "from a backup");
    put("checkpoint-00000099.h5", "from another run");
    RunFolder folder(root, true);
    save(folder, 5);
    BOOST_TEST(listing() ==
               "checkpoint-00000001.h5 checkpoint-00000002.h5 checkpoint-00000005.h5 "
               "checkpoint-00000099.h5 latest.h5");
    BOOST_TEST(text_of("latest.h5") == "step 5");
}

BOOST_AUTO_TEST_CASE(a_foreign_file_is_renamed_once_and_replaces_no_other) {
    put("metrics.csv", "mine");
    put("metrics.csv.kept", "older");
    for (int launch = 0; launch < 2; ++launch)
        put(RunFolder(root, true).claim("metrics.csv"), "the run's");
    BOOST_TEST(listing() == "metrics.csv metrics.csv.2.kept metrics.csv.kept");
    BOOST_TEST(text_of("metrics.csv.2.kept") == "mine");
    put("metrics.csv.damaged", "older");
    RunFolder(root, true).set_aside(root / "metrics.csv");
    BOOST_TEST(text_of("metrics.csv.damaged") == "older");
}

BOOST_AUTO_TEST_CASE(only_the_partial_files_of_a_killed_launch_are_removed) {
    put(partial_name(RunFolder(root, false).claim("checkpoint-00000007.h5")), "half");
    put("checkpoint-00000008.h5.partial", "a download");
    const RunFolder folder(root, true);
    BOOST_TEST(listing() == "checkpoint-00000008.h5.partial");
}

BOOST_AUTO_TEST_CASE(a_folder_of_the_first_release_has_no_list_and_is_still_pruned) {
    for (const char* name :
         {".lock", "checkpoint-00000001.h5", "checkpoint-00000002.h5.partial", "checkpoint-0.h5"})
        put(name, "");
    put("metrics.csv", "step,epoch,loss,lr,test_loss,test_accuracy,seconds\n");
    RunFolder folder(root, true);
    folder.claim("metrics.csv");
    save(folder, 3);
    BOOST_TEST(listing() == "checkpoint-0.h5 checkpoint-00000003.h5 latest.h5 metrics.csv");
}

BOOST_AUTO_TEST_CASE(a_partial_file_takes_a_free_name_and_goes_unless_published) {
    put("out.partial", "mine");
    PartialFile(root / "out").append("abandoned");
    BOOST_TEST(listing() == "out.partial");
    PartialFile file(root / "out");
    file.append("done");
    file.publish();
    BOOST_TEST(text_of("out") + text_of("out.partial") == "donemine");
}

BOOST_AUTO_TEST_CASE(a_partial_file_that_was_replaced_is_neither_published_nor_removed) {
    {
        PartialFile file(root / "out");
        fs::remove(file.path());
        put("out.partial", "another job's");
        BOOST_TEST(fails_with<RunError>([&] { file.publish(); }, "was removed"));
    }
    BOOST_TEST(listing() == "out.partial");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
