#include <graft/runner/builtin_kernels.hpp>
#include <graft/runner/operators/all.hpp>

const graft::detail::KernelTable& graft::detail::builtin_kernels() { return operators::all(); }
