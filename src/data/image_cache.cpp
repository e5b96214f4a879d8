#include "data/image_cache.hpp"

namespace ganglion {

ImageCache::~ImageCache() {
    {
        const Lock lock(mutex_);
        is_stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

void ImageCache::prepare(const ImageRequest& request) {
    const Lock lock(mutex_);
    try {
        while (std::ssize(threads_) < thread_count_) threads_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
        if (threads_.empty()) return;  // get() then makes every image
    }
    if (std::ssize(waiting_) >= capacity_ / 2) return;
    const bool is_new = !entries_.contains(request);
    const std::shared_ptr<Entry> entry = use(request);
    if (!is_new) return;
    waiting_.push_back(entry);
    changed_.notify_all();
}

std::shared_ptr<const Bytes> ImageCache::get(const ImageRequest& request) {
    Lock lock(mutex_);
    const std::shared_ptr<Entry> entry = use(request);
    if (!entry->is_started) make(*entry, lock);
    while (!entry->image && !entry->error) waiting_.empty() ? changed_.wait(lock) : make_next(lock);
    if (entry->error) std::rethrow_exception(entry->error);
    return entry->image;
}

std::shared_ptr<ImageCache::Entry> ImageCache::use(const ImageRequest& request) {
    if (const auto found = entries_.find(request); found != entries_.end()) {
        uses_.splice(uses_.end(), uses_, found->second->use);
        return found->second;
    }
    if (std::ssize(uses_) >= capacity_) {
        entries_.erase(uses_.front());
        uses_.pop_front();
    }
    return entries_[request] =
               std::make_shared<Entry>(Entry{request, uses_.insert(uses_.end(), request)});
}

void ImageCache::make(Entry& entry, Lock& lock) {
    entry.is_started = true;
    lock.unlock();
    std::shared_ptr<const Bytes> image;
    std::exception_ptr error;
    try {
        image = std::make_shared<const Bytes>(make_(entry.request));
    } catch (...) {
        error = std::current_exception();
    }
    lock.lock();
    entry.image = image;
    entry.error = error;
    changed_.notify_all();
}

void ImageCache::make_next(Lock& lock) {
    const std::shared_ptr<Entry> entry = waiting_.front().lock();
    waiting_.pop_front();
    if (entry && !entry->is_started) make(*entry, lock);
}

void ImageCache::work() {
    Lock lock(mutex_);
    while (!is_stopping_) waiting_.empty() ? changed_.wait(lock) : make_next(lock);
}

}  // namespace ganglion
