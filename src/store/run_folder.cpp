#include "store/run_folder.hpp"

#include <charconv>
#include <fstream>

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

namespace fs = std::filesystem;

constexpr const char* lock_name = ".lock";
constexpr const char* list_name = ".ganglion-files";
/// The list and the links to checkpoints are made under this name, and then renamed.
constexpr const char* draft_name = ".ganglion-draft";

void warn_of_folder(const std::string& text) {
    std::fputs(printable("warning: " + text + "\n").c_str(), stderr);
}

/// The STEP of a name of the form KIND-STEP.h5, or -1.
Index step_in(const std::string& name, const std::string& kind) {
    if (!name.starts_with(kind + "-")) return -1;
    Index step = -1;
    const char* rest =
        std::from_chars(name.data() + kind.size() + 1, name.data() + name.size(), step).ptr;
    return std::string_view(rest) == ".h5" ? step : -1;
}

/// True if the name is taken, and not by a run's link to a checkpoint beside it.
bool is_foreign_link(const Path& link) {
    std::error_code not_a_link;
    return name_is_taken(link) && step_in(fs::read_symlink(link, not_a_link), "checkpoint") < 0;
}

void refuse_existing_run(const Path& folder) {
    if (checkpoints_in(folder).empty() && numbered_files(folder, "trace").empty() &&
        !name_is_taken(folder / "metrics.csv"))
        return;
    throw InputError(folder.string() +
                     " already holds a run; continue it with --resume, or choose another folder "
                     "with --out");
}

void make_run_folder(const Path& folder) {
    std::error_code error;
    fs::create_directories(folder, error);
    if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
    if (!error) return;
    const std::string message =
        fmt::format("{} cannot be the run folder: {}", folder.string(), error.message());
    if (error == std::errc::no_space_on_device) throw RunError(message);
    throw InputError(message);
}

bool holds_metrics(const Path& file) {
    constexpr std::string_view header = "step,epoch,loss,lr,test_loss,";
    std::string start(header.size(), '\0');
    std::ifstream(file).read(start.data(), std::ssize(start));
    return start == header;
}

/// Version 0.1.0 kept no list of its files, so they are recognised by their names.
std::set<std::string> unlisted_run_files(const Path& folder) {
    if (!holds_metrics(folder / "metrics.csv")) return {};
    std::set<std::string> names{"metrics.csv"};
    for (const auto& item : fs::directory_iterator(folder)) {
        const Path file = item.path().filename();
        const std::string name = file.extension() == ".partial" ? file.stem() : file;
        for (const char* kind : {"checkpoint", "trace"}) {
            if (name == numbered_name(kind, step_in(name, kind))) names.insert(file);
        }
    }
    return names;
}

}  // namespace

std::string numbered_name(const std::string& kind, Index step) {
    return fmt::format("{}-{:08}.h5", kind, step);
}

std::map<Index, Path> numbered_files(const Path& folder, const std::string& kind) {
    std::map<Index, Path> files;
    std::error_code unreadable;
    for (const auto& item : fs::directory_iterator(folder, unreadable)) {
        const std::string name = item.path().filename();
        const Index step = step_in(name, kind);
        // The run's own checkpoint-00000005.h5 comes before a user's checkpoint-5.h5.
        if (step >= 0 && (!files.contains(step) || name == numbered_name(kind, step)))
            files[step] = item.path();
    }
    return files;
}

std::vector<Path> checkpoints_in(const Path& folder) {
    std::multimap<Index, Path, std::greater<>> by_step;
    by_step.merge(numbered_files(folder, "checkpoint"));
    if (const Path latest = folder / RunFolder::latest_name; is_foreign_link(latest)) {
        try {
            by_step.emplace(InputFile(latest).integer_attribute("/", "step").value_or(-1), latest);
        } catch (const InputError&) {
            by_step.emplace(-1, latest);  // whoever tries to use it reports the cause
        }
    }
    std::vector<Path> files;
    files.reserve(by_step.size());
    for (const auto& [step, file] : by_step) files.push_back(file);
    return files;
}

Path checkpoint_in(const Path& place) {
    std::error_code ignored;
    if (!fs::is_directory(place, ignored)) return place;
    const std::vector<Path> files = checkpoints_in(place);
    if (files.empty()) throw InputError(place.string() + " holds no checkpoint");
    return files.front();
}

Path best_checkpoint_in(const Path& place) {
    std::error_code ignored;
    const Path best = place / RunFolder::best_name;
    return fs::exists(best, ignored) ? best : checkpoint_in(place);
}

bool is_name_of_a_run_file(const std::string& name) {
    static const std::set<std::string> fixed{
        RunFolder::latest_name, RunFolder::best_name, "metrics.csv", "STOP", lock_name, list_name};
    return fixed.contains(name) ||
           (name.starts_with("frozen-") && name.ends_with(".h5") && name.size() == 26) ||
           name == numbered_name("checkpoint", step_in(name, "checkpoint")) ||
           name == numbered_name("trace", step_in(name, "trace"));
}

bool belongs_to_a_run(const Path& file) {
    const auto lies_in_a_run = [](const Path& path) {
        const Path folder = path.parent_path();
        return is_name_of_a_run_file(path.filename()) &&
               (name_is_taken(folder / lock_name) || holds_metrics(folder / "metrics.csv"));
    };
    return lies_in_a_run(file) || lies_in_a_run(fs::canonical(file)) || holds_metrics(file);
}

RunFolder::RunFolder(Path folder, bool resume) : folder_(std::move(folder)) {
    make_run_folder(folder_);
    opened_ = std::make_unique<Descriptor>(folder_, O_RDONLY);
    const bool was_locked_before = name_is_taken(folder_ / lock_name);
    // The first check leaves a user's folder without a lock file. The second cannot race a job.
    if (!resume && !was_locked_before) refuse_existing_run(folder_);
    lock();
    if (!resume) refuse_existing_run(folder_);
    read_list(was_locked_before);
    for (const std::string& name : own_names_) {
        if (name.ends_with(".partial")) opened_->remove_file(name);
    }
    opened_->remove_file(trial_name);
    opened_->remove_file(partial_name(trial_name));
    write_list();
}

RunFolder::~RunFolder() = default;

/// The system drops the lock when its holder dies, so it is never stale. It is an fcntl lock,
/// because on GPFS flock only keeps out the processes of the same node. Being of the "OFD" kind, it
/// also keeps out a second run in this process, and survives the closing of other descriptors.
void RunFolder::lock() {
    lock_ = std::make_unique<Descriptor>(*opened_, lock_name, O_RDWR | O_CREAT);
    struct flock whole_file {};
    whole_file.l_type = F_WRLCK;
    if (fcntl(lock_->number(), F_OFD_SETLK, &whole_file) == 0) return;
    if (errno == EAGAIN || errno == EACCES)
        throw InputError(fmt::format("another job is writing to {}", folder_.string()));
    warn_of_folder(fmt::format("{} cannot be locked ({}), so start only one job on it",
                               folder_.string(), system_error_text()));
}

void RunFolder::require_lock() const {
    if (lock_->is_still_there()) return;
    throw RunError(fmt::format(
        "this job no longer holds the lock on {}: the folder or its {} was removed or replaced "
        "while the job ran. Another job may be using the folder, so nothing more was saved there",
        folder_.string(), lock_name));
}

void RunFolder::read_list(bool was_locked_before) {
    std::ifstream list(folder_ / list_name);
    if (!list && was_locked_before) own_names_ = unlisted_run_files(folder_);
    for (std::string name; list >> name;) own_names_.insert(Path(name).filename());
}

/// It is not synced: if it is lost, the run only keeps more files than it needs.
void RunFolder::write_list(const std::vector<std::string>& planned) {
    std::erase_if(own_names_, [&](const auto& name) { return !name_is_taken(folder_ / name); });
    own_names_.insert(planned.begin(), planned.end());
    opened_->remove_file(draft_name);
    Descriptor(*opened_, draft_name, O_WRONLY | O_CREAT | O_EXCL)
        .append(as_lines(std::vector(own_names_.begin(), own_names_.end())));
    opened_->rename_file(draft_name, list_name);
}

void RunFolder::keep_foreign(const Path& file) const {
    if (!name_is_taken(file)) return;
    const Path kept = free_name(file, ".kept");
    opened_->rename_file(file.filename(), kept.filename());
    warn_of_folder(fmt::format("{} was not made by this run, which needs its name; it is now {}",
                               file.string(), kept.string()));
}

Path RunFolder::claim(const std::string& name) {
    require_lock();
    const std::vector<std::string> names{name, partial_name(name)};
    for (const std::string& each : names) {
        if (!own_names_.contains(each)) keep_foreign(folder_ / each);
    }
    write_list(names);
    return folder_ / name;
}

void RunFolder::set_aside(const Path& damaged) {
    require_lock();
    opened_->rename_file(damaged.filename(), free_name(damaged, ".damaged").filename());
}

std::optional<Index> RunFolder::set_aside_from(Index step, Index given_step) {
    require_lock();
    std::map<Index, Path> files = numbered_files(folder_, "checkpoint");
    for (const auto& item : fs::directory_iterator(folder_)) {
        const std::string name = item.path().filename();
        // An earlier fault has left the given checkpoint as the trusted one.
        if (name.ends_with(".suspect") &&
            step_in(name.substr(0, name.find('.')) + ".h5", "checkpoint") > given_step)
            step = std::max(step, given_step + 1);
    }
    while (!files.empty() && files.rbegin()->first >= step &&
           (files.size() > 1 || files.begin()->first > given_step)) {
        const Path suspect = files.extract(std::prev(files.end())).mapped();
        opened_->rename_file(suspect.filename(), free_name(suspect, ".suspect").filename());
    }
    for (const char* link : {latest_name, best_name}) {
        if (!fs::exists(folder_ / link)) opened_->remove_file(link);
    }
    if (files.empty()) return {};
    point_link(latest_name, files.rbegin()->second);
    return files.rbegin()->first;
}

void RunFolder::point_link(const char* name, const Path& checkpoint) {
    const Path link = folder_ / name;
    if (is_foreign_link(link)) keep_foreign(link);
    if (symlinkat(checkpoint.filename().c_str(), opened_->number(), draft_name) == 0) {
        opened_->rename_file(draft_name, name);
        opened_->sync();
    } else {
        warn_of_folder(fmt::format("{} cannot be made: {}", link.string(), system_error_text()));
    }
}

void RunFolder::make_latest(Path checkpoint, Index step, Index keep, const KeptSteps& kept) {
    require_lock();
    const std::vector<Index>& best = kept.best;
    const Path latest = folder_ / latest_name;
    if (checkpoint == latest) {
        checkpoint = folder_ / numbered_name("checkpoint", step);
        keep_foreign(checkpoint);
        write_list();  // so that the user's file is not taken for an earlier one of that name
        opened_->rename_file(latest_name, checkpoint.filename());
    }
    point_link(latest_name, checkpoint);
    auto own = numbered_files(folder_, "checkpoint");
    if (!best.empty() && own.contains(best[0])) {
        point_link(best_name, own[best[0]]);
    } else if (!is_foreign_link(folder_ / best_name)) {
        opened_->remove_file(best_name);
    }
    std::erase_if(own,
                  [&](const auto& item) { return !own_names_.contains(item.second.filename()); });
    const auto untrusted = own.lower_bound(kept.before);
    const Index trusted = untrusted != own.begin() ? std::prev(untrusted)->first : -1;
    for (; std::ssize(own) > keep; own.erase(own.begin())) {
        const Index oldest = own.begin()->first;
        if (oldest != trusted && std::find(best.begin(), best.end(), oldest) == best.end())
            opened_->remove_file(own.begin()->second.filename());
    }
    write_list();
}

bool RunFolder::asks_to_stop() const {
    return name_is_taken(folder_ / "STOP") || !lock_->is_still_there();
}

void RunFolder::finish() {
    require_lock();
    unlinkat(opened_->number(), "STOP", 0);
    write_list();
}

}  // namespace ganglion
