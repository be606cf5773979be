#include <graft/runner/cpu_backend.hpp>
#include <graft/runner/eigen_product.hpp>
#include <graft/runner/open_device.hpp>

#include "entry_points.hpp"

std::shared_ptr<graft::detail::Backend> graft::detail::open_cpu() {
  CpuBackend::Multiply floats = eigen_product<float>;
#ifdef GRAFT_WIDE_PRODUCTS
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) floats = graft_product_avx2;
  if (__builtin_cpu_supports("avx512f")) floats = graft_product_avx512f;
#endif
  return std::make_shared<CpuBackend>(floats, eigen_product<double>);
}

void graft::detail::launch_serially(const kernels::Launch& launch) { kernels::run_on_host(launch, 0, launch.count); }
