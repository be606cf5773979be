#pragma once

#include <graft/ir/model.hpp>
#include <graft/rewrite/builder.hpp>

namespace graft {

/// The base of a rule, which adds `static Value rewrite(const Match<Pattern>&, Builder&)`; with Roots it returns
/// Values. It may also have a one-line `summary`; `needs`, the form that a target must run for the rule to be tried,
/// or several, as `A or B`; `assumption`, the name that it passes to `Builder::assume`, with its `promise` in plain
/// words and, if that concerns the sizes of the inputs, `promised_sizes`; `fused_ops`, the operators that count for it
/// in
/// `--require` whoever made them; `is_essential`, if users should
/// hear of its misses without asking, and before those of other rules; and `precedes_float16`, if it should see the
/// numbers before a conversion to float16 rounds them.
template <Name rule_name, class RulePattern>
struct Rule {
  static_assert(!rule_name.view().empty(), "graft: a rule needs a name");
  using Pattern = RulePattern;
  static constexpr std::string_view name = rule_name.view();
  static constexpr std::string_view summary{};
  static constexpr std::string_view needs{};
  static constexpr std::string_view assumption{};
  static constexpr std::string_view promise{};
  static constexpr SizePromises (*promised_sizes)(const Model&) = nullptr;
  static constexpr std::string_view fused_ops{};
  static constexpr bool is_essential = false;
  static constexpr bool precedes_float16 = false;
};

/// A rule without its type, as the driver and the command take it.
struct AnyRule {
  std::string_view name;
  std::string_view summary;
  std::string_view needs;
  std::string_view assumption;
  const detail::Term* pattern = nullptr;
  /// It may hold state, for a rule that collects what it finds.
  std::function<Values(const Captures&, Builder&)> rewrite{};
  bool is_essential = false;
  bool precedes_float16 = false;
  std::string_view promise{};
  SizePromises (*promised_sizes)(const Model&) = nullptr;
  std::string_view fused_ops{};

  bool is_for(const Target& target) const {
    constexpr std::string_view separator = " or ";
    std::string_view rest = needs;
    for (size_t end = rest.find(separator); end != std::string_view::npos; end = rest.find(separator)) {
      if (target.runs(rest.substr(0, end))) return true;
      rest.remove_prefix(end + separator.size());
    }
    return rest.empty() || target.runs(rest);
  }
};

using RuleSet = List<AnyRule>;

namespace detail {

template <class R>
Values apply_rule(const Captures& captures, Builder& builder) {
  using Matched = Match<typename R::Pattern>;
  static_assert(
      requires(const Matched& m) { Values{R::rewrite(m, builder)}; },
      "graft: a rule needs `static Value rewrite(const Match<Pattern>&, Builder&)`");
  static_assert(R::Pattern::term.kind != Term::Kind::Roots ||
                    std::is_same_v<decltype(R::rewrite(std::declval<const Matched&>(), builder)), Values>,
                "graft: a rule with Roots returns Values, one for each root");
  return Values{R::rewrite(Matched(captures), builder)};
}

}  // namespace detail

template <class... Rules>
RuleSet rule_set() {
  return {AnyRule{Rules::name, Rules::summary, Rules::needs, Rules::assumption,
                  &detail::checked_pattern<typename Rules::Pattern>(), detail::apply_rule<Rules>, Rules::is_essential,
                  Rules::precedes_float16, Rules::promise, Rules::promised_sizes, Rules::fused_ops}...};
}

}  // namespace graft
