#include "data/image_files.hpp"

#include <atomic>
#include <fstream>
#include <set>

#include <fmt/format.h>
#include <omp.h>
#include <ganglion/error.hpp>

#include "base/digest.hpp"
#include "base/spelling.hpp"
#include "base/text.hpp"
#include "comm/merge.hpp"
#include "data/agree.hpp"
#include "data/image_cache.hpp"
#include "data/image_decode.hpp"
#include "data/image_folder.hpp"
#include "data/image_header.hpp"

namespace ganglion {
namespace {

constexpr Index image_cache_bytes = 128 << 20;
constexpr Index image_entry_bytes = 400;  ///< what the cache needs for an image, beside its pixels
constexpr Index most_image_file_bytes = 1 << 30;
constexpr Index most_image_threads = 8;

Bytes image_file_bytes(const Path& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    const Index size = file.tellg();
    if (size > most_image_file_bytes) {
        throw InputError(fmt::format("{} has {}, and the limit for an image is {}", path.string(),
                                     format_bytes(static_cast<double>(size)),
                                     format_bytes(most_image_file_bytes)));
    }
    Bytes bytes(std::max<Index>(size, 0));
    if (!file.seekg(0).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)))
        throw InputError(fmt::format("cannot read {}: {}", path.string(), system_error_text()));
    return bytes;
}

/// A file's digest in pieces of 16 bits, which float32 holds exactly.
using ImageDigest = std::array<float, 4>;

ImageDigest image_digest(const Bytes& file) {
    Digest sum = element_hash(-1, file.size());
    for (Index first = 0; first < std::ssize(file); first += 8) {
        std::uint64_t word = 0;
        for (Index i = first; i < std::min(first + 8, std::ssize(file)); ++i)
            word = word << 8U | file[i];
        sum += element_hash(first, word);
    }
    ImageDigest pieces;
    for (std::size_t i = 0; i < pieces.size(); ++i)
        pieces[i] = static_cast<float>(sum >> (16 * i) & 0xFFFFU);
    return pieces;
}

/// Runs `work` on a file, and names the file if memory runs out.
template <class Work>
auto with_image_file(const std::string& path, Work work) {
    try {
        return work(image_file_bytes(path));
    } catch (const std::bad_alloc&) {
        throw InputError("not enough memory to decode " + path + "; make the image smaller");
    }
}

class ImageFileArray final : public ImageArray {
public:
    ImageFileArray(std::string name, std::vector<std::string> paths, SharedArray digests,
                   ImageFraming framing, About about, Index threads)
        : ImageArray(std::move(name), std::ssize(paths), std::move(framing), std::move(about)),
          paths_(std::move(paths)),
          digests_(std::move(digests)),
          cache_([this](const ImageRequest& request) { return make(request); },
                 std::max<Index>(image_cache_bytes / (width() + image_entry_bytes), 2), threads) {}

    void read_image(const ImageRequest& request, Range columns, float* out) const override {
        std::copy_n(cache_.get(request)->begin() + columns.begin, columns.size(), out);
    }
    void prepare_image(const ImageRequest& request) const override { cache_.prepare(request); }
    KeptType kept_type() const override { return KeptType::byte; }
    const Array& digested() const override { return *digests_; }

private:
    Bytes make(const ImageRequest& request) const {
        const std::string& path = paths_[request.row];
        return with_image_file(path, [&](const Bytes& file) {
            ImageDigest known;
            digests_->read(request.row, {0, std::ssize(known)}, known.data());
            if (image_digest(file) != known)
                throw InputError(path + " has changed since the data was first read");
            return framing_.apply(decode_image(path, file, shape()[1]), request.crop).values;
        });
    }

    std::vector<std::string> paths_;
    SharedArray digests_;
    mutable ImageCache cache_;  ///< comes last, so that its threads end before the rest goes
};

/// The model's input if that is an image, and otherwise what the first file gives.
Shape wanted_image_shape(const std::string& first, Shape image, const Expectation& expected) {
    if (expected.model && expected.model->input.image) {
        const Shape input = expected.model->input;
        if (input.axes == 2 && (input.channels == 1 || input.channels == 3)) return input;
        throw InputError(
            fmt::format("{} is read as an image of 1 or 3 channels, but model.input is {}", first,
                        format_shape(input)));
    }
    const auto [rows, columns] = ImageFraming(expected.options).centre_cut(image);
    const Shape grey(1, rows.kept.size(), columns.kept.size());
    const bool is_grey = expected.model && expected.model->input.size() == grey.size();
    return grey.with_channels(is_grey ? 1 : 3);
}

/// Checks a part of the files, and fills in their digests. It throws for the first bad one.
void check_image_files(const std::vector<std::string>& paths, Range part,
                       const ImageFraming& framing, Index threads, std::vector<float>& digests) {
    std::atomic<Index> first_bad = part.end;
    std::exception_ptr error;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (Index i = part.begin; i < part.end; ++i) {
        if (i > first_bad) continue;
        try {
            with_image_file(paths[i], [&](const Bytes& file) {
                framing.check(paths[i], read_image_header(paths[i], file).upright(1));
                check_image_decodes(paths[i], file);
                const ImageDigest digest = image_digest(file);
                std::copy(digest.begin(), digest.end(), &digests[i * digest.size()]);
            });
        } catch (...) {
#pragma omp critical(bad_image)
            if (i < first_bad) {
                first_bad = i;
                error = std::current_exception();
            }
        }
    }
    if (error) std::rethrow_exception(error);
}

/// The ranks of a node share the work of checking the files.
SharedArray open_image_files(const Path& source, std::vector<std::string> paths, Array::About about,
                             const Expectation& expected) {
    const Communicator* node = expected.node;
    const Index images = std::ssize(paths);
    if (node != nullptr) node->require_same("reading " + counted(images, "image"));
    const Index ranks = node != nullptr ? node->size() : 1;
    const Index threads = std::clamp<Index>(omp_get_num_procs() / ranks, 1, most_image_threads);
    const std::vector<Index> digests_shape{images, std::ssize(ImageDigest{})};
    std::vector<float> digests(images * digests_shape[1]);
    ImageFraming framing(expected.options);
    agree_on(node, [&] {
        framing.result = with_image_file(paths[0], [&](const Bytes& file) {
            return wanted_image_shape(paths[0], read_image_header(paths[0], file).upright(1),
                                      expected);
        });
        check_image_files(paths, even_part(images, ranks, node != nullptr ? node->rank() : 0),
                          framing, threads, digests);
    });
    if (node != nullptr) merge_disjoint(*node, digests);
    return std::make_shared<ImageFileArray>(source, std::move(paths),
                                            hold(source, digests_shape, std::move(digests)),
                                            framing, std::move(about), threads);
}

/// A name as one line of valid UTF-8.
std::string image_label(const Path& path) {
    std::string name = path.string();
    std::replace(name.begin(), name.end(), '\n', ' ');
    return printable(name);
}

/// The class of each image, which is the name of the outermost subfolder that holds it.
SharedArray folder_classes(const Path& source, const std::vector<Path>& images,
                           const Expectation& expected) {
    const bool is_optional = expected.role == DataRole::prediction || !expected.model;
    std::vector<std::string> names;
    for (const Path& image : images) {
        if (!image.has_parent_path() && is_optional) return nullptr;
        if (!image.has_parent_path()) {
            throw InputError(fmt::format(
                "{}: {} has no class; give a folder that has a subfolder for each class, or give "
                "the targets as {{ x = FOLDER, y = FILE }}",
                source.string(), image.string()));
        }
        names.push_back(composed(image_label(*image.begin())));
    }
    const std::set<std::string> distinct(names.begin(), names.end());
    const std::vector<std::string> classes(distinct.begin(), distinct.end());
    const NameIndex known(expected.names.classes);
    if (expected.role == DataRole::prediction &&
        std::any_of(classes.begin(), classes.end(),
                    [&](const std::string& name) { return !known.find(name); }))
        return nullptr;
    ArrayBuilder targets(source, {std::ssize(images)}, KeptType::float32, {});
    for (const std::string& name : names)
        targets.add(static_cast<double>(std::lower_bound(classes.begin(), classes.end(), name) -
                                        classes.begin()));
    return targets.finish({.classes = classes});
}

}  // namespace

bool holds_images(const Path& source) {
    std::error_code ignored;
    return std::filesystem::is_directory(source, ignored) || is_image_file(source);
}

Arrays read_images(const Path& source, const Expectation& expected, bool with_classes) {
    const bool is_folder = !is_image_file(source);
    ImageFolder found;
    SharedArray targets;
    agree_on(expected.node, [&] {
        found = is_folder ? list_image_folder(source) : ImageFolder{{source.filename()}};
        if (expected.role == DataRole::training && expected.allows_gaps())
            throw SettingError("data.missing", "is not for image files");
        if (with_classes) targets = folder_classes(source, found.images, expected);
    });
    Array::About about;
    std::vector<std::string> paths;
    for (const Path& image : found.images) {
        about.ids.push_back(image_label(image));
        paths.push_back(is_folder ? source / image : source);
    }
    if (is_folder) about.remark(source, counted(std::ssize(paths), "image"));
    if (targets) {
        const std::vector<std::string>& classes = targets->about().classes;
        about.remark(source,
                     fmt::format("{} {}: {}", format_count(std::ssize(classes)),
                                 classes.size() == 1 ? "class" : "classes", abridged(classes)));
    } else if (with_classes && found.images.back().has_parent_path()) {
        about.remark(source,
                     "not scored, since they are not all in subfolders named after classes");
    }
    if (!found.others.empty()) {
        about.remark(source, fmt::format("left out {}, such as {}",
                                         counted(std::ssize(found.others), "other file"),
                                         image_label(found.others[0])));
    }
    return {open_image_files(source, std::move(paths), std::move(about), expected), targets};
}

}  // namespace ganglion
