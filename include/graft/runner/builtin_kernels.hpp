#pragma once
// With the CMake target graft::runner, this only declares what that library has compiled. It needs no Eigen.

#include <graft/runner/device.hpp>

#ifndef GRAFT_COMPILED_RUNNER
#include <graft/runner/operators/all.hpp>
#endif

namespace graft::detail {

#ifdef GRAFT_COMPILED_RUNNER
const KernelTable& builtin_kernels();
void launch_serially(const kernels::Launch& launch);
#else
inline const KernelTable& builtin_kernels() { return operators::all(); }
inline void launch_serially(const kernels::Launch& launch) { kernels::run_on_host(launch, 0, launch.count); }
#endif

}  // namespace graft::detail
