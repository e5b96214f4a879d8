#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "data/image_array.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// Makes images on other threads before they are needed, and keeps those that were asked for last.
/// An image is the same whichever thread makes it.
class ImageCache {
public:
    using Make = std::function<Bytes(const ImageRequest&)>;

    /// It holds up to `capacity` images. The threads start with the first call of prepare().
    ImageCache(Make make, Index capacity, Index threads)
        : make_(std::move(make)), capacity_(capacity), thread_count_(threads) {}
    ImageCache(const ImageCache&) = delete;
    ImageCache& operator=(const ImageCache&) = delete;
    ~ImageCache();

    /// A hint, which is dropped if the threads are far behind.
    void prepare(const ImageRequest& request);
    /// Waits for the image, or makes it. Throws what `make` throws.
    std::shared_ptr<const Bytes> get(const ImageRequest& request);

private:
    struct Entry {
        ImageRequest request;
        std::list<ImageRequest>::iterator use;  ///< its place in `uses_`
        bool is_started = false;
        std::shared_ptr<const Bytes> image{};
        std::exception_ptr error{};
    };
    using Lock = std::unique_lock<std::mutex>;

    /// Finds or adds the entry, and makes it the one that was used last.
    std::shared_ptr<Entry> use(const ImageRequest& request);
    /// These two release the lock while they make an image.
    void make(Entry& entry, Lock& lock);
    void make_next(Lock& lock);
    void work();

    const Make make_;
    const Index capacity_;
    const Index thread_count_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<ImageRequest, std::shared_ptr<Entry>> entries_;
    std::list<ImageRequest> uses_;  ///< the oldest is first
    std::list<std::weak_ptr<Entry>> waiting_;
    bool is_stopping_ = false;
    std::vector<std::thread> threads_;
};

}  // namespace ganglion
