#pragma once

#include <graft/pattern/idioms.hpp>
#include <graft/rewrite/declarative.hpp>

namespace graft {

/// A declarative rule of the stage `Clean`, with its summary.
template <Name rule_name, Name its_summary, class From, class To>
struct CleanRewrite : Rewrite<rule_name, From, To> {
  static constexpr std::string_view summary = its_summary.view();
  static constexpr Stage stage = Stage::Clean;
};

}  // namespace graft
