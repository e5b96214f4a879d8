#include "spot_check/probe.hpp"

#include <cstring>

#include <utility>
#include "backend/task.hpp"

namespace ganglion {

void Probe::run(const std::function<void()>& work) {
    values_.clear();
    mode_ = backend_.asynchronous() ? listing : reading;
    work();
    if (mode_ == reading) return;
    for (const List& reads : std::exchange(lists_, {})) fetch(reads);
    run_again(work);
}

void Probe::run_again(const std::function<void()>& work) {
    mode_ = repeating;
    next_ = 0;
    work();
}

float Probe::list(StoredIn array, Index offset) {
    auto found = std::find_if(lists_.begin(), lists_.end(), [&](const List& each) {
        return each.array.data.get() == array.data.get();
    });
    if (found == lists_.end()) found = lists_.insert(found, {array});
    found->offsets.push_back(offset);
    found->turns.push_back(values_.size());
    return values_.emplace_back(0);
}

void Probe::fetch(const List& reads) {
    const Index count = std::ssize(reads.offsets);
    std::vector<float> words(2 * count);
    std::memcpy(words.data(), reads.offsets.data(), count * sizeof(Index));
    float* const offsets = offsets_.floats(backend_, std::ssize(words));
    backend_.upload(words, offsets);
    words.resize(count);
    backend_.download_through(words, [&](float* out) {
        backend_.run(Map{1, count,
                         GatherValues{{reads.array.data, reads.array.precision},
                                      reinterpret_cast<const Index*>(offsets),
                                      out}});
    });
    for (Index i = 0; i < count; ++i) values_[reads.turns[i]] = words[i];
}

}  // namespace ganglion
