#pragma once

#include <graft/core.hpp>

namespace graft::rules {

/// A shipped lowering, and the form that a target must run for it.
template <class Description>
struct FormLowering {
  std::string_view form;
  Lowering<Description> lowering;
};

/// The target's own lowering; else the first shipped one whose form it runs; else the last, which then refuses.
template <class Description>
Lowering<Description> choose_lowering(const Target& target, const List<FormLowering<Description>>& shipped) {
  if (const Lowering<Description>* own = target.lowerings.find<Description>()) return *own;
  for (const auto& [form, lowering] : shipped) {
    if (target.runs(form)) return lowering;
  }
  return shipped.back().lowering;
}

}  // namespace graft::rules
