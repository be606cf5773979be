// The CUDA back end is a module that is loaded on request, so a program starts fast, and on machines without CUDA.
#include <dlfcn.h>

#include <graft/runner/open_device.hpp>

#include "entry_points.hpp"

std::shared_ptr<graft::detail::Backend> graft::detail::open_cuda() {
#ifdef GRAFT_CUDA_MODULE
  // It is never unloaded: memory that it allocated may be released at any time.
  void* module = ::dlopen(GRAFT_CUDA_MODULE, RTLD_NOW | RTLD_LOCAL);
  void* entry = module ? ::dlsym(module, "graft_open_cuda") : nullptr;
  if (!entry) throw Error("there is no CUDA device: {}", ::dlerror());
  std::shared_ptr<Backend> backend;
  std::string failure;
  reinterpret_cast<decltype(&graft_open_cuda)>(entry)(backend, failure);
  if (!backend) throw Error("{}", failure);
  return backend;
#else
  throw Error("there is no CUDA device: this program is built without CUDA");
#endif
}
