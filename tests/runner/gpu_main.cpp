// Compares every kernel on the GPU with the same body on the CPU. `./dev gpu` builds and runs it.
#include <cstdio>

#include "entry_points.hpp"
#include "runner/kernel_cases.hpp"

int main() try {
  constexpr int skipped = 77;
  std::shared_ptr<graft::detail::Backend> gpu;
  std::string failure;
  graft_open_cuda(gpu, failure);
  if (!gpu) {
    const bool is_absent = failure.starts_with("there is no CUDA device");
    std::printf("%s: %s\n", is_absent ? "skipped" : "FAILED", failure.c_str());
    return is_absent ? skipped : 1;
  }
  graft::test::PlainBackend cpu;
  const graft::test::KernelCases cases(*gpu);
  const std::string differences = cases.differences_from(graft::test::KernelCases(cpu));
  std::printf("%s%zu launches of %zu kernels and cuBLAS: %s\n", differences.c_str(), cases.results.size(),
              cases.covered.size(), differences.empty() ? "all agree with the CPU" : "FAILED");
  return differences.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
