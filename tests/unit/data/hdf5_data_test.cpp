#include "data/files.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

struct Hdf5Data : TemporaryFolder {
    Hdf5Data() {
        x().write(counting(12));
        y().write({0, 1, 1, 0});
    }

    TestDataset x(hid_t type = H5T_NATIVE_DOUBLE, const std::vector<Index>& shape = {4, 3}) const {
        return {file, "x", shape, type};
    }
    TestDataset y(const std::vector<Index>& shape = {4}) const { return {file, "y", shape}; }

    /// Gives the job test data with four samples, and returns its targets to be written.
    TestDataset test_y() {
        job.data.test.x = root / "test.h5";
        TestDataset(job.data.test.x, "x", {4, 3}).write(counting(12));
        return {job.data.test.x, "y", {4}};
    }

    /// The inputs are -1, 0, 1 and so on to 10.
    TestDataset shorts() const {
        TestDataset made = x(H5T_NATIVE_INT16);
        made.write({-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
        return made;
    }

    Dataset train() const { return load_data(job).train; }
    auto refused(const std::string& words) const {
        return fails_with([&] { load_data(job); }, words);
    }

    Path file = root / "data.h5";
    Job job = dense_job(file, 3, 2);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(hdf5_data, Hdf5Data)

BOOST_AUTO_TEST_CASE(packed_values_are_unpacked) {
    shorts().numbers("scale_factor", {0.25}).numbers("add_offset", {1});
    BOOST_TEST(inputs_of(train())[0] == 0.75);
    BOOST_TEST(inputs_of(train())[11] == 3.5);
    shorts().texts("_Unsigned", {"true"}).texts("scale_factor", {"2"});
    BOOST_TEST(inputs_of(train())[0] == 131070);
    x(H5T_NATIVE_UINT8).write(counting(12)).numbers("add_offset", {-0.5});
    BOOST_TEST(inputs_of(train())[0] == -0.5);
    shorts().numbers("scale_factor", {1, 2});
    BOOST_TEST(refused("scale_factor must be one finite number"));
}

BOOST_AUTO_TEST_CASE(each_mark_of_a_missing_value_names_its_sample) {
    const hid_t stored = H5T_NATIVE_INT16;
    shorts().numbers("_FillValue", {6}, stored).numbers("scale_factor", {2});
    BOOST_TEST(refused("sample 2, feature 1 is a missing value: 6 is the _FillValue"));
    shorts().numbers("missing_value", {99, 8}, stored);
    BOOST_TEST(refused("sample 3, feature 0 is a missing value"));
    shorts().numbers("_FillValue", {-1}, stored).texts("_Unsigned", {"true"});
    BOOST_TEST(refused("sample 0, feature 0 is a missing value"));
    shorts().numbers("valid_range", {-1, 9}, stored);
    BOOST_TEST(refused("sample 3, feature 2 is a missing value: 10 is outside the valid_range"));
    shorts().numbers("valid_min", {0}, stored);
    BOOST_TEST(refused("below the valid_min"));
    shorts().numbers("valid_max", {4.5}).numbers("scale_factor", {0.5});
    BOOST_TEST(refused("10 is above the valid_max"));
    x(H5T_NATIVE_FLOAT).write(Doubles(12, 1e20)).numbers("missing_value", {1e20});
    BOOST_TEST(refused("sample 0, feature 0 is a missing value"));
    shorts().numbers("_FillValue", {-9999}, stored).numbers("valid_range", {-1, 10}, stored);
    BOOST_TEST(inputs_of(train())[11] == 10);
}

BOOST_AUTO_TEST_CASE(a_fill_value_shows_samples_that_were_never_written) {
    for (const auto& [fill, words] :
         {std::pair{-7.0, "sample 3 holds only the dataset's fill value"},
          {9.969209968386869e36, "sample 3, feature 0 is a missing"}}) {
        const hdf5::Handle creation(H5Pcreate(H5P_DATASET_CREATE));
        H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &fill);
        TestDataset(file, "x", {4, 3}, H5T_NATIVE_FLOAT, creation)
            .write(counting(9), {{0, 0}, {3, 3}});
        BOOST_TEST(refused(words));
    }
}

BOOST_AUTO_TEST_CASE(only_prediction_allows_a_missing_target) {
    y().write({0, -9, 1, 0}).numbers("_FillValue", {-9});
    BOOST_TEST(refused("/y: sample 1, feature 0 is a missing value"));
    const Floats targets = targets_of(load_files({file}, {.role = DataRole::prediction}));
    BOOST_TEST((std::isnan(targets[1]) && targets[2] == 1));
}

BOOST_AUTO_TEST_CASE(matlab_arrays_have_their_samples_first_or_last) {
    const auto write = [&](const std::vector<Index>& inputs, const std::vector<Index>& targets) {
        x(H5T_NATIVE_DOUBLE, inputs)
            .write(counting(product(inputs)))
            .texts("MATLAB_class", {"double"});
        y(targets).write(Doubles(product(targets), 1)).texts("MATLAB_class", {"double"});
    };
    write({3, 3}, {1, 3});
    BOOST_TEST(same_bits(inputs_of(train()), Floats{0, 3, 6, 1, 4, 7, 2, 5, 8}));
    write({3, 2}, {2, 1});
    BOOST_TEST(same_bits(inputs_of(train()), Floats{0, 2, 4, 1, 3, 5}));
    BOOST_TEST(load_dataset(file).digest() == train().digest());
    write({2, 3}, {2, 1});
    BOOST_TEST(same_bits(inputs_of(train()), Floats{0, 1, 2, 3, 4, 5}));
    BOOST_TEST(load_dataset(file).digest() == train().digest());
    job.model.input = {1, 2, 3};
    write({3, 2, 2}, {1, 2});
    BOOST_TEST(same_bits(inputs_of(train()), Floats{0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11}));
}

BOOST_AUTO_TEST_CASE(image_targets_follow_the_shape_of_the_output) {
    const auto targets = [&](const std::vector<Index>& inputs, const std::vector<Index>& stored) {
        x(H5T_NATIVE_DOUBLE, inputs).write(counting(product(inputs)));
        y(stored).write(counting(product(stored)));
        return targets_of(train());
    };
    job.train.loss = LossKind::mse;
    job.model = {};
    job.model.input = {3, 2, 2};
    job.model.add(Conv{.filters = 2, .kernel = 1});
    BOOST_TEST(targets({1, 2, 2, 3}, {1, 2, 2, 2})[1] == 2);  // both orders fit, so x decides
    BOOST_TEST(targets({1, 3, 2, 2}, {1, 2, 2, 2})[1] == 1);
    job.model.input = {1, 3, 5};
    BOOST_TEST(targets({1, 3, 5}, {1, 3, 5, 2})[1] == 2);
    BOOST_TEST(targets({1, 3, 5}, {1, 2, 15})[1] == 1);
    BOOST_TEST(fails_with([&] { targets({1, 3, 5}, {1, 15, 2}); }, "the last layer gives 2x3x5"));
    BOOST_TEST(fails_with([&] { targets({1, 3, 5}, {1, 2, 5, 3}); }, "the shape [2, 5, 3]"));
}

BOOST_AUTO_TEST_CASE(whole_numbers_name_as_many_classes_as_there_are_outputs) {
    for (const auto& [low, high] : {std::pair{-1.0, 1.0}, {1, 2}, {9, 10}, {1e9, 1e9 + 1}}) {
        y().write({high, low, low, high});
        test_y().write({high, high, high, high});
        const Data data = load_data(job);
        BOOST_TEST(same_bits(targets_of(data.train), Floats{1, 0, 0, 1}));
        BOOST_TEST(same_bits(targets_of(data.test.value()), Floats{1, 1, 1, 1}));
        BOOST_TEST(data.train.names().classes[0] == std::to_string(std::llround(low)));
    }
    test_y().write({1e9, 0, 1, 0});
    BOOST_TEST(refused("test.h5:/y: sample 1 has the class `0`"));
    y().write({1, 2, 3, 1});
    BOOST_TEST(refused("sample 1 has the class 2, but the last layer has classes 0 to 1"));
}

BOOST_AUTO_TEST_CASE(numbers_that_fit_the_outputs_stay_as_they_are) {
    job = dense_job(file, 3, 3);
    y().write({1, 2, 2, 1});
    BOOST_TEST(same_bits(targets_of(train()), Floats{1, 2, 2, 1}));
    BOOST_TEST(train().names().classes.empty());
    job = dense_job(file, 3, 1);
    job.train.loss = LossKind::mse;
    y().write({7, 7, 7, 7});
    BOOST_TEST(same_bits(targets_of(train()), Floats{7, 7, 7, 7}));
}

BOOST_AUTO_TEST_CASE(one_hot_targets_are_classes_and_keep_their_digest) {
    y({4, 2}).write({0, 1, 1, 0, 1, 0, 0, 1});
    BOOST_TEST(same_bits(targets_of(train()), Floats{1, 0, 0, 1}));
    BOOST_TEST(train().digest() == load_dataset(file).digest());
    for (const Doubles& last : {Doubles{0.5, 0.5}, Doubles{1, 1}, Doubles{0, 0}}) {
        y({4, 2}).write({0, 1, 1, 0, 1, 0, last[0], last[1]});
        BOOST_TEST(train().target_width() == 2);
    }
}

BOOST_AUTO_TEST_CASE(test_classes_are_matched_by_name_however_they_are_named) {
    y().write({0, 1, 1, 0}).texts("classes", {"low", "high"});
    const auto matches = [&] {
        return same_bits(targets_of(load_data(job).test.value()), Floats{1, 1, 0, 1});
    };
    test_y().write({0, 0, 1, 0}).texts("classes", {"high", "low"});
    BOOST_TEST(matches());
    test_y().write({0, 0, 2, 0}).texts("classes", {"high\nunused\nlow\n"});
    BOOST_TEST(matches());
    test_y()
        .write({5, 5, 9, 5})
        .texts("flag_meanings", {"high low"})
        .numbers("flag_values", {5, 9});
    BOOST_TEST(matches());
    test_y().write({1, 1, 0, 1});
    BOOST_TEST(matches());
    test_y().write({0, 0, 1, 0}).texts("classes", {"high", "middle"});
    BOOST_TEST(
        refused("sample 2 has the class `middle`, but the training data has only low, high"));
}

BOOST_AUTO_TEST_CASE(an_enum_names_its_classes) {
    const auto write = [&](std::int16_t high, std::int16_t low) {
        const hdf5::Handle type(H5Tenum_create(H5T_NATIVE_INT16));
        H5Tenum_insert(type, "high", &high);
        H5Tenum_insert(type, "low", &low);
        const std::array values{high, low, low, high};
        H5Dwrite(TestDataset(file, "y", {4}, type).id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                 values.data());
    };
    write(42, -3);
    BOOST_TEST(same_bits(targets_of(train()), Floats{1, 0, 0, 1}));
    BOOST_TEST(train().names().classes == (Strings{"low", "high"}));
    job = dense_job(file, 3, 4);
    write(1, 2);
    BOOST_TEST(same_bits(targets_of(train()), Floats{1, 2, 2, 1}));
    BOOST_TEST(train().names().classes == (Strings{"0", "high", "low"}));
}

BOOST_AUTO_TEST_CASE(a_large_offset_is_removed_in_float64_and_other_columns_keep_their_bits) {
    job.data.standardize = true;
    const auto with_offset = [&](double offset) {
        x().write(
            {offset, 0.1, 0.3, offset + 3, 0.7, 0.3, offset + 6, 0.2, 0.3, offset + 9, 1.9, 0.3});
        return train();
    };
    const Dataset plain = with_offset(0);
    BOOST_TEST(plain.scaling().precise_mean.empty());
    BOOST_TEST(with_offset(50000).scaling().precise_mean.empty());
    for (const double offset : {60000.0, 1.7e9, -1.7e15})
        BOOST_TEST(same_bits(inputs_of(with_offset(offset)), inputs_of(plain)));
    BOOST_TEST(with_offset(1.7e9).digest() != with_offset(1.7e9 + 1).digest());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
