// On a full disk, parallel HDF5 can report success and leave zeros. So the space is reserved first,
// the file is written under another name, and the ranks agree on every status. The file is then
// synced and read back against its digests, and only after that is it renamed.

#include "hdf5/output_file.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "comm/activity.hpp"
#include "hdf5/hdf5.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

using hdf5::Handle;

/// A path to a file in a form that MPI-IO can take. ROMIO reads the text before a colon as the type
/// of the file system, and OMPIO overflows a buffer of 256 bytes when it adds a suffix to a long
/// path. In those cases the folder is named by a descriptor, which stays open with this object.
class MpiPath {
public:
    explicit MpiPath(const Path& file) : text_(file) {
        const Path whole = std::filesystem::absolute(file);
        if (whole.native().size() <= 200 && whole.native().find(':') == std::string::npos) return;
        folder_.emplace(whole.parent_path(), O_PATH);
        text_ = fmt::format("/proc/self/fd/{}/{}", folder_->number(), file.filename().string());
    }

    const char* c_str() const { return text_.c_str(); }

private:
    std::optional<Descriptor> folder_;
    std::string text_;
};

}  // namespace

class FileWriter::Work {
public:
    Work(Communicator ranks, Path file, Contents contents)
        : ranks_(std::move(ranks)),
          file_(std::move(file)),
          contents_(std::move(contents)),
          slabs_(contents_.entries.size()),
          own_digests_(contents_.entries.size()) {}

    bool fill(const HasTime& has_time) {
        const Activity activity("saving ", file_.c_str());
        const Stopwatch timed(seconds_);
        if (!descriptor_) open();
        ranks_.agree([&] { work_through(filled_, &Work::fill_entry, has_time); });
        agree_on_failure();
        return all_have_done(filled_);
    }

    bool verify(const HasTime& has_time) {
        const Activity activity("saving ", file_.c_str());
        if (handle_ >= 0) close();
        check([&] {
            if (!written_) written_.emplace(partial_);
            work_through(verified_, &Work::read_back, has_time);
        });
        return all_have_done(verified_);
    }

    void publish(const std::function<void()>& last_check) {
        const Activity activity("saving ", file_.c_str());
        written_.reset();
        ranks_.on_first_rank([&] {
            if (last_check) last_check();
            owner_->publish();
        });
    }

    /// Closing a parallel file is collective.
    void abandon() {
        if (ranks_.size() == 1) return;
        for (Handle& dataset : datasets_) dataset.release();
        handle_.release();
    }

private:
    void open() {
        open_partial();
        // The first reservation keeps HDF5 from meeting a full disk. Creating the file undoes it.
        reserve();
        create();
        reserve();
        ranks_.agree([&] { descriptor_ = std::make_unique<Descriptor>(partial_, O_WRONLY); });
    }

    /// Small tensors are taken regardless of the time, so that a save takes few calls.
    void work_through(std::size_t& done, void (Work::*each)(std::size_t), const HasTime& has_time) {
        constexpr Index least_values = Index{1} << 18;
        for (Index values = 0; done < slabs_.size() && (values < least_values || has_time());
             ++done) {
            (this->*each)(done);
            for (const Slab& slab : slabs_[done]) values += slab.size();
        }
    }

    bool all_have_done(std::size_t done) const {
        return ranks_.max(done < slabs_.size() ? 1 : 0) == 0;
    }

    void close() {
        digests_ = own_digests_;
        ranks_.sum(digests_);
        for (std::size_t i = 0; i < datasets_.size(); ++i)
            attach(datasets_[i], "digest", digests_[i]);
        datasets_.clear();
        if (!contents_.save_rate_group.empty()) attach_save_rate();
        note(H5Fclose(handle_.release()));
        agree_on_failure();
        check([&] {
            // This frees the space that was reserved and not needed.
            if (ranks_.rank() == 0)
                std::filesystem::resize_file(partial_, InputFile(partial_).bytes());
            descriptor_->sync();
        });
    }

    /// Keeps the first failure for later: this rank must still join the collective calls.
    template <class Status>
    Status note(Status status) {
        if (status < 0 && failure_.empty()) failure_ = hdf5::last_error();
        return status;
    }

    void agree_on_failure() const {
        ranks_.agree([&] {
            if (!failure_.empty())
                throw RunError(fmt::format("{} cannot be written: {}", file_.string(), failure_));
        });
    }

    void open_partial() {
        std::string name;
        ranks_.on_first_rank([&] {
            owner_ = std::make_unique<PartialFile>(file_);
            name = owner_->path().filename();
        });
        ranks_.broadcast(name, 0);
        partial_ = file_.parent_path() / name;
        ranks_.agree([&] {
            if (ranks_.size() > 1) mpi_path_ = std::make_unique<MpiPath>(partial_);
        });
    }

    void reserve() const {
        ranks_.on_first_rank([&] { owner_->reserve(file_bytes(contents_)); });
    }

    /// The time is the slowest rank's, up to the moment when the values are on the disk.
    void attach_save_rate() {
        check([&] {
            const Stopwatch timed(seconds_);
            descriptor_->sync();
        });
        const Index microseconds = ranks_.max(std::llround(1e6 * seconds_) + 1);
        const double rate =
            1e6 * static_cast<double>(file_bytes(contents_)) / static_cast<double>(microseconds);
        const Handle group(note(H5Oopen(handle_, contents_.save_rate_group.c_str(), H5P_DEFAULT)));
        attach(group, save_rate_name, static_cast<Index>(rate) + 1);
    }

    void create() {
        const Handle access = hdf5::file_access();
        // The 1.8 format has a checksum on every piece of metadata.
        H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
        if (mpi_path_) H5Pset_fapl_mpio(access, ranks_.native(), MPI_INFO_NULL);
        const char* name = mpi_path_ ? mpi_path_->c_str() : partial_.c_str();
        handle_ = Handle(note(H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access)));
        agree_on_failure();

        const Handle links(H5Pcreate(H5P_LINK_CREATE));
        H5Pset_create_intermediate_group(links, 1);
        for (const std::string& group : contents_.groups)
            Handle(note(H5Gcreate2(handle_, group.c_str(), links, H5P_DEFAULT, H5P_DEFAULT)));
        for (const Attribute& attribute : contents_.attributes) {
            const Handle group(note(H5Oopen(handle_, attribute.group.c_str(), H5P_DEFAULT)));
            attach(group, attribute.name, attribute.value);
        }
        if (!contents_.linked_file.empty())
            attach(Handle(note(H5Oopen(handle_, "/", H5P_DEFAULT))), linked_file_name,
                   contents_.linked_file);
        for (const std::string& path : contents_.linked_paths)
            note(H5Lcreate_external(contents_.linked_file.c_str(), path.c_str(), handle_,
                                    path.c_str(), links, H5P_DEFAULT));
        const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
        for (const Entry& entry : contents_.entries) {
            const bool text = entry.element == Element::text;
            const Handle type = text ? hdf5::text_type(entry.shape[0])
                                     : Handle(H5Tcopy(hdf5::file_type(entry.element)));
            const Handle space = hdf5::space_of(text ? std::vector<Index>() : entry.shape);
            datasets_.emplace_back(note(H5Dcreate2(handle_, entry.path.c_str(), type, space, links,
                                                   creation, H5P_DEFAULT)));
        }
        agree_on_failure();
    }

    void attach(hid_t object, const std::string& name, const decltype(Attribute::value)& value) {
        const auto write = [&](hid_t stored, hid_t held, const void* bytes) {
            const Handle space = hdf5::space_of({});
            const Handle attribute(
                note(H5Acreate2(object, name.c_str(), stored, space, H5P_DEFAULT, H5P_DEFAULT)));
            note(H5Awrite(attribute, held, bytes));
        };
        if (const auto* text = std::get_if<std::string>(&value)) {
            const Handle type = hdf5::text_type(text->size());
            write(type, type, text->c_str());
        } else if (const auto* number = std::get_if<Index>(&value)) {
            write(H5T_STD_I64LE, H5T_NATIVE_INT64, number);
        } else {
            write(H5T_STD_U64LE, H5T_NATIVE_UINT64, &std::get<Digest>(value));
        }
    }

    /// The writes are independent, not collective, so a rank with no slabs makes no call.
    void fill_entry(std::size_t i) {
        const Entry& entry = contents_.entries[i];
        const hid_t dataset = datasets_[i];
        entry.produce([&](const Slab& slab, const void* values) {
            if (!failure_.empty() || slab.size() == 0) return;
            slabs_[i].push_back(slab);
            own_digests_[i] += slab_digest(entry.element, entry.shape, slab, values);
            if (entry.element == Element::text) {
                const Handle type(H5Dget_type(dataset));
                note(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
                return;
            }
            const Handle memory = hdf5::space_of(slab.count);
            const Handle part = hdf5::selection(dataset, slab);
            note(H5Dwrite(dataset, hdf5::memory_type(entry.element), memory, part, H5P_DEFAULT,
                          values));
            // The disk then works while the next slabs are prepared.
            if (slabs_[i].size() % 16 == 0) descriptor_->start_sync();
        });
    }

    void read_back(std::size_t i) {
        if (slabs_[i].empty() && ranks_.rank() > 0) return;
        const StoredTensor tensor = written_.value().tensor(contents_.entries[i].path);
        if (tensor.digest() != digests_[i] || tensor.compute_digest(slabs_[i]) != own_digests_[i])
            throw InputError(tensor.name() + " differs from what was written");
    }

    void check(const std::function<void()>& work) const {
        try {
            ranks_.agree(work);
        } catch (const InputError& error) {
            throw on_all_ranks(
                RunError(fmt::format("{} was not saved, perhaps because the disk is full: {}",
                                     file_.string(), error.what())));
        }
    }

    Communicator ranks_;
    Path file_;
    Contents contents_;
    double seconds_ = 0;      ///< spent on writing
    std::size_t filled_ = 0;  ///< these two count entries
    std::size_t verified_ = 0;
    Path partial_;
    std::unique_ptr<PartialFile> owner_;  ///< on rank 0
    std::unique_ptr<MpiPath> mpi_path_;   ///< if there are several ranks
    std::unique_ptr<Descriptor> descriptor_;
    Handle handle_;
    std::vector<Handle> datasets_;
    std::vector<std::vector<Slab>> slabs_;
    std::vector<Digest> own_digests_;
    std::vector<Digest> digests_;
    std::optional<InputFile> written_;
    std::string failure_;
};

FileWriter::FileWriter(const Communicator& ranks, const Path& file, Contents contents)
    : work_(std::make_unique<Work>(ranks, file, std::move(contents))) {}

FileWriter::~FileWriter() = default;

bool FileWriter::fill(const HasTime& has_time) { return work_->fill(has_time); }
bool FileWriter::verify(const HasTime& has_time) { return work_->verify(has_time); }
void FileWriter::publish(const std::function<void()>& last_check) { work_->publish(last_check); }
void FileWriter::abandon() { work_->abandon(); }

Index file_bytes(const Contents& contents) {
    constexpr Index metadata = 4096;  // more than one entry's headers take
    Index bytes = (4 + std::ssize(contents.linked_paths)) * metadata;
    for (const Attribute& attribute : contents.attributes) {
        if (const auto* text = std::get_if<std::string>(&attribute.value))
            bytes += 2 * std::ssize(*text);
    }
    for (const Entry& entry : contents.entries)
        bytes += product(entry.shape) * element_bytes(entry.element) + metadata;
    return bytes;
}

void write_file(const Communicator& ranks, const Path& file, Contents contents,
                const std::function<void()>& last_check) {
    const auto always = [] { return true; };
    FileWriter writer(ranks, file, std::move(contents));
    writer.fill(always);
    writer.verify(always);
    writer.publish(last_check);
}

}  // namespace ganglion
