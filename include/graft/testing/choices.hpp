#pragma once
// The choice points of a pattern, and which options a match took.

#include <graft/match/goal.hpp>
#include <graft/testing/operator_choices.hpp>

namespace graft::detail {

/// An alternative of an Either, an Optional that is left out (0) or there (1), the count of a Repeat, or an operator
/// of a set.
struct Choice {
  const Term* term = nullptr;
  int64_t option = 0;

  bool operator==(const Choice&) const = default;
};

/// The highest Repeat count that coverage tracks; longer chains count as this one.
inline int64_t longest_choice(const Term& repeat) {
  return std::min(repeat.high, std::max<int64_t>(repeat.low + 1, 2));
}

inline List<Choice> choices_of(const Term& pattern) {
  List<Choice> choices;
  for (const Term* term : terms_of(pattern)) {
    const auto add = [&](int64_t first, int64_t last) {
      for (int64_t option = first; option <= last; ++option) choices.push_back({term, option});
    };
    if (term->kind == Term::Kind::Either) add(0, std::ssize(term->parts) - 1);
    if (term->kind == Term::Kind::Optional) add(0, 1);
    if (term->naming == Term::Naming::Set) add(0, std::ssize(operator_choices(*term)) - 1);
    if (term->kind == Term::Kind::Repeat && term->low < term->high) add(term->low, longest_choice(*term));
  }
  return choices;
}

/// The choices that a match took, read from the matcher's trail.
inline List<Choice> choices_taken(const List<const Goal*>& trail) {
  using enum Term::Kind;
  List<Choice> taken;
  for (size_t index = 0; index < trail.size(); ++index) {
    const Goal& goal = *trail[index];
    if (goal.term->kind == Optional) taken.push_back({goal.term, goal.value ? 1 : 0});
    if (goal.term->naming == Term::Naming::Set && goal.stage == 0) {
      const List<std::string> ops = operator_choices(*goal.term);
      taken.push_back({goal.term, std::find(ops.begin(), ops.end(), goal.value->producer()->op) - ops.begin()});
    }
    if (index + 1 == trail.size()) break;
    const Goal& next = *trail[index + 1];
    for (size_t part = 0; goal.term->kind == Either && part < goal.term->parts.size(); ++part) {
      if (goal.term->parts[part] == next.term) taken.push_back({goal.term, static_cast<int64_t>(part)});
    }
    if (goal.term->kind != Repeat && goal.term->kind != Inner) continue;
    const Loop loop = goal.term->kind == Repeat ? Loop{goal.term, 0, goal.loop}
                                                : Loop{goal.loop->repeat, goal.loop->done + 1, goal.loop->outer};
    if (next.loop == loop.outer) taken.push_back({loop.repeat, std::min(loop.done, longest_choice(*loop.repeat))});
  }
  return taken;
}

inline std::string choice_text(const Choice& choice) {
  const Term& term = *choice.term;
  if (term.kind == Term::Kind::Either) {
    return fmt::format("{}, alternative {} of {}", pattern_text(*term.parts[static_cast<size_t>(choice.option)]),
                       choice.option + 1, term.parts.size());
  }
  if (term.is_node())
    return fmt::format("{} as {}", pattern_text(term, 0),
                       operator_choices(term).at(static_cast<size_t>(choice.option)));
  if (term.kind == Term::Kind::Optional) return pattern_text(term) + (choice.option == 0 ? " left out" : " given");
  const bool open = choice.option == longest_choice(term) && choice.option < term.high;
  return fmt::format("{} with {}{} step{}", pattern_text(term, 2), choice.option, open ? " or more" : "",
                     choice.option == 1 ? "" : "s");
}

}  // namespace graft::detail
