#pragma once

#include <dlfcn.h>

#include <string>

#include <fmt/format.h>
#include <ganglion/error.hpp>

namespace ganglion::gpu {

/// One of NVIDIA's libraries. They are large, and a machine may lack them, so each is loaded only
/// when it is needed.
class SharedLibrary {
public:
    /// Looks in the running program, which may have the library's function `sign`, then on the
    /// loader's path, and then in the `folder` where the build found it.
    SharedLibrary(const std::string& file, const char* sign,
                  const std::string& folder = GANGLION_CUDA_LIBRARIES) {
        if (dlsym(RTLD_DEFAULT, sign) != nullptr) handle_ = dlopen(nullptr, RTLD_NOW);
        load_first_of({file, folder + "/" + file});
    }
    explicit SharedLibrary(const std::string& path) { load_first_of({path}); }

    std::string failure;  ///< empty if it has been loaded

    template <class Function>
    Function* find(const char* name) const {
        void* const function = dlsym(handle_, name);
        if (function == nullptr) throw RunError(fmt::format("NVIDIA's library has no {}", name));
        return reinterpret_cast<Function*>(function);
    }

private:
    void load_first_of(std::initializer_list<std::string> paths) {
        for (const std::string& path : paths) {
            if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_NOW);
        }
        if (handle_ == nullptr) failure = dlerror();
    }

    void* handle_ = nullptr;
};

}  // namespace ganglion::gpu
