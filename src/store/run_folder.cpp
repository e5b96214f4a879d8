#include "store/run_folder.hpp"

#include <sys/file.h>

#include <charconv>

#include <fmt/format.h>

#include "base/descriptor.hpp"

namespace ganglion {
namespace {

namespace fs = std::filesystem;

bool holds_run(const Path& folder) {
    return !numbered_files(folder, "checkpoint").empty() ||
           !numbered_files(folder, "trace").empty() || fs::exists(folder / "metrics.csv");
}

}  // namespace

std::map<Index, Path> numbered_files(const Path& folder, const std::string& kind) {
    std::map<Index, Path> files;
    std::error_code unreadable;
    for (const auto& item : fs::directory_iterator(folder, unreadable)) {
        const std::string name = item.path().filename().string();
        if (!name.starts_with(kind + "-")) continue;
        Index step = -1;
        const char* rest =
            std::from_chars(name.data() + kind.size() + 1, name.data() + name.size(), step).ptr;
        if (step >= 0 && std::string_view(rest) == ".h5") files[step] = item.path();
    }
    return files;
}

Path checkpoint_in(const Path& place) {
    std::error_code ignored;
    if (!fs::is_directory(place, ignored)) return place;
    const auto files = numbered_files(place, "checkpoint");
    if (files.empty()) throw InputError(place.string() + " holds no checkpoint");
    return files.rbegin()->second;
}

RunFolder::RunFolder(Communicator ranks, Path folder, bool resume)
    : ranks_(std::move(ranks)), folder_(std::move(folder)) {
    ranks_.on_first_rank([&] {
        lock();
        if (!resume && holds_run(folder_)) {
            throw InputError(folder_.string() +
                             " already holds a run; continue it with --resume, or choose another "
                             "folder with --out");
        }
        for (const auto& item : fs::directory_iterator(folder_)) {
            const std::string name = item.path().filename().string();
            if (name.ends_with(".h5.partial") &&
                (name.starts_with("checkpoint-") || name.starts_with("trace-")))
                fs::remove(item.path());
        }
    });
    ranks_.agree([&] {
        if (!fs::is_directory(folder_))
            throw InputError(folder_.string() + " is not on a file system that every node shares");
    });
}

RunFolder::~RunFolder() = default;

/// The system drops the lock when its holder dies, so none is ever stale.
void RunFolder::lock() {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (!error && access(folder_.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
    if (error) {
        const std::string message =
            fmt::format("{} cannot be the run folder: {}", folder_.string(), error.message());
        if (error == std::errc::no_space_on_device) throw RunError(message);
        throw InputError(message);
    }
    lock_ = std::make_unique<Descriptor>(folder_ / ".lock", O_RDWR | O_CREAT);
    if (flock(lock_->number(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK)
        throw InputError(fmt::format("another job is writing to {}", folder_.string()));
    fmt::print(stderr, "warning: {} cannot be locked ({}), so start only one job on it\n",
               folder_.string(), system_error_text());
}

Path RunFolder::file(const std::string& kind, Index step) const {
    return folder_ / fmt::format("{}-{:08}.h5", kind, step);
}

std::vector<Path> RunFolder::checkpoints() {
    std::string names;
    if (ranks_.rank() == 0) {
        for (const auto& [step, path] : numbered_files(folder_, "checkpoint"))
            names.insert(0, path.filename().string() + "/");
    }
    ranks_.broadcast(names, 0);
    std::vector<Path> files;
    for (const Path& name : Path(names)) {
        if (!name.empty()) files.push_back(folder_ / name);
    }
    return files;
}

void RunFolder::set_aside(const std::vector<Path>& damaged) {
    ranks_.on_first_rank([&] {
        for (const Path& path : damaged) fs::rename(path, path.string() + ".damaged");
    });
}

void RunFolder::tidy(Index keep) {
    ranks_.on_first_rank([&] {
        auto files = numbered_files(folder_, "checkpoint");
        if (files.empty()) return;
        const Path latest = folder_ / "latest.h5";
        fs::remove(partial_name(latest));
        std::error_code no_links;
        fs::create_symlink(files.rbegin()->second.filename(), partial_name(latest), no_links);
        if (no_links) {
            fmt::print(stderr, "warning: {} cannot be made: {}\n", latest.string(),
                       no_links.message());
        } else {
            publish(latest);
        }
        for (; std::ssize(files) > keep; files.erase(files.begin()))
            fs::remove(files.begin()->second);
    });
}

bool RunFolder::asks_to_stop() const { return access((folder_ / "STOP").c_str(), F_OK) == 0; }

void RunFolder::stopped() {
    ranks_.on_first_rank([&] { unlink((folder_ / "STOP").c_str()); });
}

}  // namespace ganglion
