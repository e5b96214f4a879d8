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
    /// loader's path, and then where the build found CUDA.
    SharedLibrary(const std::string& file, const char* sign) {
        if (dlsym(RTLD_DEFAULT, sign) != nullptr) handle_ = dlopen(nullptr, RTLD_NOW);
        for (const std::string& path : {file, GANGLION_CUDA_LIBRARIES "/" + file}) {
            if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_NOW);
        }
        if (handle_ == nullptr) failure = dlerror();
    }

    std::string failure;  ///< empty if it has been loaded

    template <class Function>
    Function* find(const char* name) const {
        void* const function = dlsym(handle_, name);
        if (function == nullptr) throw RunError(fmt::format("NVIDIA's library has no {}", name));
        return reinterpret_cast<Function*>(function);
    }

private:
    void* handle_ = nullptr;
};

}  // namespace ganglion::gpu
