#include <liblzf/lzf.h>

#include "hdf5/input_file.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

using hdf5::Handle;

Handle chunked(const std::vector<hsize_t>& chunk) {
    Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data());
    return creation;
}

/// Some rows of a dataset of 8 by 3.
Handle rows_in(hsize_t first, hsize_t count) {
    Handle space = hdf5::space_of({8, 3});
    H5Sselect_hyperslab(space, H5S_SELECT_SET, std::array<hsize_t, 2>{first, 0}.data(), nullptr,
                        std::array<hsize_t, 2>{count, 3}.data(), nullptr);
    return space;
}

struct StoredData : TemporaryFolder {
    Path file = root / "data.h5";

    Doubles read() const {
        const StoredTensor tensor = InputFile(file).tensor("/x");
        tensor.require_stored();
        return tensor.read_all<double>();
    }

    auto refused(const std::string& words) const {
        return fails_with([&] { read(); }, words);
    }

    /// The first four rows come from a.h5, and the next `rest` from b.h5.
    void write_virtual(hsize_t rest) const {
        const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
        H5Pset_virtual(creation, rows_in(0, 4), "a.h5", "/part", hdf5::space_of({4, 3}));
        H5Pset_virtual(creation, rows_in(4, rest), "b.h5", "part", rows_in(1, rest));
        const TestDataset made(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, creation);
    }

    /// Stores `bytes` as the one chunk of a dataset of 100 values that has passed through a filter.
    void write_filtered(H5Z_filter_t filter, const std::string& bytes) const {
        const Handle creation = chunked({100});
        H5Pset_filter(creation, filter, H5Z_FLAG_OPTIONAL, 0, nullptr);
        const TestDataset made(file, "x", {100}, H5T_NATIVE_DOUBLE, creation);
        const hsize_t first = 0;
        BOOST_REQUIRE(
            H5Dwrite_chunk(made.id(), H5P_DEFAULT, 0, &first, bytes.size(), bytes.data()) >= 0);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(storage, StoredData)

BOOST_AUTO_TEST_CASE(a_dataset_or_a_chunk_that_was_never_written_is_refused) {
    TestDataset(file, "x", {8, 3}).id();
    BOOST_TEST(refused("never written"));
    TestDataset(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, chunked({3, 2}))
        .write(counting(18), {{0, 0}, {6, 3}});
    BOOST_TEST(refused("never written, the first in samples 6 to 7"));
    TestDataset(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, chunked({3, 2}))
        .write(counting(16), {{0, 0}, {8, 2}});
    BOOST_TEST(refused("samples 0 to 2"));
    TestDataset(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, chunked({3, 2})).write(counting(24));
    BOOST_TEST(same_bits(read(), counting(24)));
}

BOOST_AUTO_TEST_CASE(an_external_file_must_hold_all_its_values) {
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_external(creation, (root / "a.bin").c_str(), 0, 96);
    H5Pset_external(creation, (root / "b.bin").c_str(), 8, H5F_UNLIMITED);
    TestDataset(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, creation).write(counting(24));
    BOOST_TEST(same_bits(read(), counting(24)));
    std::filesystem::resize_file(root / "b.bin", 103);
    BOOST_TEST(refused("b.bin, which is too short"));
    std::filesystem::remove(root / "a.bin");
    BOOST_TEST(refused("a.bin, which cannot be read"));
}

BOOST_AUTO_TEST_CASE(each_source_of_a_virtual_dataset_must_hold_its_values) {
    write_virtual(4);
    TestDataset(root / "a.h5", "part", {4, 3}).write(counting(12));
    BOOST_TEST(refused("samples 4 to 7"));
    BOOST_TEST(refused("b.h5 cannot be read"));
    TestDataset(root / "b.h5", "other", {5, 3}).write(counting(15));
    BOOST_TEST(refused("b.h5 has no part"));
    TestDataset(root / "b.h5", "part", {4, 3}).write(counting(12));
    BOOST_TEST(refused("b.h5:part is too short"));
    TestDataset(root / "b.h5", "part", {9, 3}, H5T_NATIVE_DOUBLE, chunked({1, 3}))
        .write(counting(12), {{1, 0}, {4, 3}});
    BOOST_TEST(read()[23] == 11);  // the chunks that it does not use need not exist
    TestDataset(root / "b.h5", "part", {9, 3}, H5T_NATIVE_DOUBLE, chunked({1, 3}))
        .write(counting(12), {{0, 0}, {4, 3}});
    BOOST_TEST(refused("never written, the first in row 4"));
    write_virtual(3);
    BOOST_TEST(refused("no source for values in sample 7"));
}

BOOST_AUTO_TEST_CASE(a_virtual_dataset_may_repeat_without_end_but_not_be_its_own_source) {
    const std::array<hsize_t, 2> block{4, 3};
    const Handle endless(
        H5Screate_simple(2, block.data(), std::array<hsize_t, 2>{H5S_UNLIMITED, 3}.data()));
    H5Sselect_hyperslab(endless, H5S_SELECT_SET, std::array<hsize_t, 2>{}.data(), block.data(),
                        std::array<hsize_t, 2>{H5S_UNLIMITED, 1}.data(), block.data());
    Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_virtual(creation, endless, "%b.h5", "part", hdf5::space_of({4, 3}));
    TestDataset(root / "0.h5", "part", {4, 3}).write(counting(12));
    TestDataset(root / "1.h5", "part", {4, 3}).write(counting(12));
    {
        const Handle made(H5Fcreate(file.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
        H5Dclose(
            H5Dcreate2(made, "x", H5T_NATIVE_DOUBLE, endless, H5P_DEFAULT, creation, H5P_DEFAULT));
    }
    BOOST_TEST(read().size() == 24);
    TestDataset(root / "1.h5", "part", {4, 3}).id();
    BOOST_TEST(refused("1.h5:part was made, but its values were never written"));

    creation = Handle(H5Pcreate(H5P_DATASET_CREATE));
    H5Pset_virtual(creation, rows_in(0, 8), ".", "/x", rows_in(0, 8));
    TestDataset(file, "x", {8, 3}, H5T_NATIVE_DOUBLE, creation).id();
    BOOST_TEST(refused("its own source"));
}

BOOST_AUTO_TEST_CASE(a_broken_link_names_its_target) {
    {
        const Handle made(H5Fcreate(file.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
        H5Lcreate_external("gone.h5", "/y", made, "x", H5P_DEFAULT, H5P_DEFAULT);
    }
    BOOST_TEST(refused("a link to gone.h5:/y"));
}

BOOST_AUTO_TEST_CASE(lzf_is_read_and_a_missing_filter_is_named) {
    const Doubles values = counting(100);
    std::string packed(800, '\0');
    packed.resize(lzf_compress(values.data(), 800, packed.data(), 800));
    BOOST_REQUIRE(H5Zfilter_avail(32000) == 0 || H5Zunregister(32000) >= 0);  // it cannot write
    write_filtered(32000, packed);
    BOOST_TEST(same_bits(read(), values));
    write_filtered(511, packed);
    BOOST_TEST(refused("needs the HDF5 filter 511"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
