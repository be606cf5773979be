#include <graft/runner/open_device.hpp>
#include <graft/runner/operators/all.hpp>

graft::detail::Operators graft::detail::builtin_operators() { return operators::all(); }
