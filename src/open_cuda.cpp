// The CUDA back end is a module that is loaded on request, so a program starts fast, and on machines without CUDA.
#include <graft/runner/open_device.hpp>
#include <graft/support/os/process.hpp>

#include "entry_points.hpp"

std::shared_ptr<graft::detail::Backend> graft::detail::open_cuda() {
#ifdef GRAFT_CUDA_MODULE
  void* entry = nullptr;
  try {
    entry = os::find_symbol(GRAFT_CUDA_MODULE, "graft_open_cuda");
  } catch (const Error& error) {
    throw Error("there is no CUDA device: {}", error.what());
  }
  std::shared_ptr<Backend> backend;
  std::string failure;
  reinterpret_cast<decltype(&graft_open_cuda)>(entry)(backend, failure);
  if (!backend) throw Error("{}", failure);
  return backend;
#else
  throw Error("there is no CUDA device: this program is built without CUDA");
#endif
}
