// Parallel HDF5 can report success on a full disk and leave zeros. So: reserve the space, write
// under another name, agree on every status, sync, read back against the digests, and rename.

#include "hdf5/output_file.hpp"

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "comm/activity.hpp"
#include "hdf5/hdf5.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

using hdf5::Handle;

class Writer {
public:
    Writer(const Communicator& ranks, Path file, const Contents& contents)
        : ranks_(ranks),
          file_(std::move(file)),
          partial_(partial_name(file_)),
          contents_(contents),
          slabs_(contents.entries.size()),
          own_digests_(contents.entries.size()) {}

    void run() {
        // The first reservation keeps HDF5 from meeting a full disk; creating the file undoes it.
        reserve(O_CREAT | O_TRUNC);
        create();
        reserve(0);
        ranks_.agree([&] { descriptor_ = std::make_unique<Descriptor>(partial_, O_WRONLY); });
        for (std::size_t i = 0; i < datasets_.size(); ++i) fill(i);
        agree_on_failure();
        digests_ = own_digests_;
        ranks_.sum(digests_);
        for (std::size_t i = 0; i < datasets_.size(); ++i)
            attach(datasets_[i], "digest", digests_[i]);
        datasets_.clear();
        note(H5Fclose(handle_.release()));
        agree_on_failure();
        check([&] {
            // What was reserved and not needed.
            if (ranks_.rank() == 0)
                std::filesystem::resize_file(partial_, InputFile(partial_).bytes());
            descriptor_->sync();
        });
        check([&] { read_back(); });
        ranks_.on_first_rank([&] { publish(file_); });
    }

private:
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

    void reserve(int flags) const {
        constexpr Index metadata = 4096;  // more than one entry's headers take
        Index bytes = 4 * metadata;
        for (const Attribute& attribute : contents_.attributes) {
            if (const auto* text = std::get_if<std::string>(&attribute.value))
                bytes += 2 * std::ssize(*text);
        }
        for (const Entry& entry : contents_.entries)
            bytes += product(entry.shape) * element_bytes(entry.element) + metadata;
        ranks_.on_first_rank([&] { Descriptor(partial_, O_WRONLY | flags).reserve(bytes); });
    }

    void create() {
        const Handle access = hdf5::file_access();
        // The 1.8 format has a checksum on every piece of metadata.
        H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
        if (ranks_.size() > 1) H5Pset_fapl_mpio(access, ranks_.native(), MPI_INFO_NULL);
        handle_ = Handle(note(H5Fcreate(partial_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access)));
        agree_on_failure();

        const Handle links(H5Pcreate(H5P_LINK_CREATE));
        H5Pset_create_intermediate_group(links, 1);
        for (const std::string& group : contents_.groups)
            Handle(note(H5Gcreate2(handle_, group.c_str(), links, H5P_DEFAULT, H5P_DEFAULT)));
        for (const Attribute& attribute : contents_.attributes) {
            const Handle group(note(H5Oopen(handle_, attribute.group.c_str(), H5P_DEFAULT)));
            attach(group, attribute.name, attribute.value);
        }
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

    /// Each rank writes on its own, so one with nothing to write has no call to skip.
    void fill(std::size_t i) {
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

    void read_back() const {
        const InputFile written(partial_);
        for (std::size_t i = 0; i < slabs_.size(); ++i) {
            if (slabs_[i].empty() && ranks_.rank() > 0) continue;
            const StoredTensor tensor = written.tensor(contents_.entries[i].path);
            if (tensor.digest() != digests_[i] ||
                tensor.compute_digest(slabs_[i]) != own_digests_[i])
                throw InputError(tensor.name() + " differs from what was written");
        }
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

    const Communicator& ranks_;
    Path file_;
    Path partial_;
    const Contents& contents_;
    std::unique_ptr<Descriptor> descriptor_;
    Handle handle_;
    std::vector<Handle> datasets_;
    std::vector<std::vector<Slab>> slabs_;
    std::vector<Digest> own_digests_;
    std::vector<Digest> digests_;
    std::string failure_;
};

}  // namespace

void write_file(const Communicator& ranks, const Path& file, const Contents& contents) {
    const Activity activity("saving ", file.c_str());
    try {
        Writer(ranks, file, contents).run();
    } catch (const Error&) {
        if (ranks.rank() == 0) unlink(partial_name(file).c_str());
        throw;
    }
}

}  // namespace ganglion
