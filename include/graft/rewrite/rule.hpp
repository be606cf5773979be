#pragma once

#include <graft/ir/model.hpp>
#include <graft/rewrite/builder.hpp>

namespace graft {

/// Where a rule runs. The stages run in this order, again and again until no rule fires.
enum class Stage : uint8_t {
  /// After the rules before it in its RuleSet, and before those after it.
  AsListed,
  /// Local algebra that only simplifies.
  Clean,
  /// Computes new weights from old ones.
  Weights,
  /// Turns a spelled-out norm, activation or rotation into one operator.
  Recognize,
  /// Fuses a block around those operators, such as attention.
  Fuse,
  /// Moves projections, biases and residuals into fused operators.
  Pack,
  /// Chooses the order of axes.
  Layout,
  /// Respells what is left for a back end.
  Lower,
};

/// The base of a rule, which adds `static Value rewrite(const Match<Pattern>&, Builder&)`; with several roots it
/// returns Values. It may redefine any member below.
template <Name rule_name, class RulePattern>
struct Rule {
  static_assert(!rule_name.view().empty(), "graft: a rule needs a name");
  using Pattern = RulePattern;
  static constexpr std::string_view name = rule_name.view();
  static constexpr std::string_view summary{};

  static constexpr Stage stage = Stage::AsListed;
  /// The names of rules in its stage that must have run, between spaces. Otherwise the order within a stage is open.
  static constexpr std::string_view follows{};
  /// Whether it also runs before a conversion to float16 rounds the constants.
  static constexpr bool precedes_float16 = false;
  /// Whether it fires where a matched product has another reader, and is then computed twice. The report notes that.
  static constexpr bool may_recompute = false;

  /// It is tried only for a target that runs this form, or one of `A or B`, or has a Lowering for this description.
  static constexpr std::string_view needs{};
  static constexpr std::string_view description{};

  /// The name that it passes to `Builder::assume`, what that means in plain words, and what it implies about sizes.
  static constexpr std::string_view assumption{};
  static constexpr std::string_view promise{};
  static constexpr SizePromises (*promised_sizes)(const Model&) = nullptr;

  /// The operators that `--require` counts for it, whoever made them, between spaces.
  static constexpr std::string_view fused_ops{};
  /// Whether `optimize` reports its misses without being asked, and `explain` lists them first.
  static constexpr bool is_essential = false;

  /// For the library's own use: the table of what a Rewrite builds.
  static constexpr const detail::Term* replacement = nullptr;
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
  Stage stage = Stage::AsListed;
  std::string_view follows{};
  std::string_view description{};
  bool may_recompute = false;
  /// Null for a rule with a body.
  const detail::Term* replacement = nullptr;
  /// For a rule from text: its `if` part, whether it waives `check_rule`, and the owner of all that it points at.
  std::string_view condition{};
  bool is_unchecked = false;
  std::shared_ptr<const void> storage{};
  /// Numbers that its conditions look for. `check_rule` tries them as sizes and as constants.
  std::span<const double> notable_numbers{};

  bool is_for(const Target& target) const {
    if (!description.empty() && target.lowerings.contains(description)) return true;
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
  static_assert(!R::Pattern::term.has_several_roots() ||
                    std::is_same_v<decltype(R::rewrite(std::declval<const Matched&>(), builder)), Values>,
                "graft: a rule with Roots, Readers or Outputs returns Values, one for each root");
  return Values{R::rewrite(Matched(captures), builder)};
}

}  // namespace detail

template <class... Rules>
RuleSet rule_set() {
  return {AnyRule{Rules::name, Rules::summary, Rules::needs, Rules::assumption,
                  &detail::checked_pattern<typename Rules::Pattern>(), detail::apply_rule<Rules>, Rules::is_essential,
                  Rules::precedes_float16, Rules::promise, Rules::promised_sizes, Rules::fused_ops, Rules::stage,
                  Rules::follows, Rules::description, Rules::may_recompute, Rules::replacement}...};
}

}  // namespace graft
