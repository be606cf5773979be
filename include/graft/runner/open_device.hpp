#pragma once
// With the CMake target graft::runner, this only declares the back ends that the library has compiled: the CPU one for
// each instruction set, and CUDA if nvcc was found. Without it, the CPU back end is compiled here, with the includer's
// flags.

#include <graft/runner/builtin_kernels.hpp>
#include <graft/schema/registry.hpp>

#ifndef GRAFT_COMPILED_RUNNER
#include <graft/runner/cpu_backend.hpp>
#include <graft/runner/eigen_product.hpp>
#endif

namespace graft {

namespace detail {

using OpenDevice = std::function<Device(std::string_view)>;

#ifdef GRAFT_COMPILED_RUNNER
std::shared_ptr<Backend> open_cpu();
std::shared_ptr<Backend> open_cuda();
#else
inline std::shared_ptr<Backend> open_cpu() {
  return std::make_shared<CpuBackend>(eigen_product<float>, eigen_product<double>);
}
inline std::shared_ptr<Backend> open_cuda() {
  throw Error("there is no CUDA device: this program is built without CUDA");
}
#endif

}  // namespace detail

/// `cpu` or `cuda`. Throws when there is no such device.
inline Device open_device(std::string_view name = "cpu") {
  if (name != "cpu" && name != "cuda")
    throw Error("there is no device {:?}; choose from cpu, cuda, or in a command ort", name);
  return {name == "cpu" ? detail::open_cpu() : detail::open_cuda(), detail::builtin_kernels()};
}

}  // namespace graft
