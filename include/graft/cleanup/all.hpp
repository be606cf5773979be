#pragma once

#include <graft/cleanup/casts.hpp>
#include <graft/cleanup/einsum.hpp>
#include <graft/cleanup/no_ops.hpp>

namespace graft::cleanup {

/// The rules that `canonicalize` runs.
inline RuleSet all() {
  return rule_set<DropIdentity, DropConcat, DropTimesOne, DropPlusZero, DropCast, DropSlice, DropPad, DropDropout,
                  CastLikeAsCast, SkipUpcast, EinsumAsMatMul>();
}

}  // namespace graft::cleanup
