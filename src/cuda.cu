#include <graft/runner/cuda_backend.cuh>

#include "entry_points.hpp"

void graft_open_cuda(std::shared_ptr<graft::detail::Backend>& backend, std::string& failure) try {
  backend = std::make_shared<graft::detail::CudaBackend>();
} catch (const std::exception& error) {
  failure = error.what();
}
