#pragma once
// The order in which the rules of a RuleSet run.

#include <graft/rewrite/rule.hpp>
#include <graft/support/words.hpp>

namespace graft {

constexpr std::string_view name_of(Stage stage) {
  constexpr auto names = std::to_array<std::string_view>(
      {"as listed", "clean", "weights", "recognize", "fuse", "pack", "layout", "lower"});
  return names[static_cast<size_t>(stage)];
}

namespace detail {

/// Rules that share one worklist, because none has to follow another.
using RuleGroup = List<const AnyRule*>;

/// A rule without a stage joins the latest stage before it in the list.
inline List<Stage> stages_of(const RuleSet& rules) {
  List<Stage> stages;
  for (Stage latest = Stage::Clean; const AnyRule& rule : rules) {
    latest = std::max(latest, rule.stage);
    stages.push_back(rule.stage == Stage::AsListed ? latest : rule.stage);
  }
  return stages;
}

/// In the order in which they run. Throws a Bug if the stages and `follows` contradict each other.
inline List<RuleGroup> groups_of(const RuleSet& rules) {
  const List<Stage> stages = stages_of(rules);
  List<List<size_t>> predecessors(rules.size());
  for (size_t rule = 0; rule < rules.size(); ++rule) {
    const List<std::string_view> named = words_of(rules[rule].follows);
    for (size_t other = 0; other < rules.size(); ++other) {
      const bool is_named = named.contains(rules[other].name);
      if (is_named && stages[other] > stages[rule])
        throw Bug("the rule {} follows {}, whose stage is later", rules[rule].name, rules[other].name);
      const bool goes_by_list = rules[rule].stage == Stage::AsListed || rules[other].stage == Stage::AsListed;
      const bool is_earlier =
          stages[other] == stages[rule] ? goes_by_list && other < rule : stages[other] < stages[rule];
      if (is_named || is_earlier) predecessors[rule].push_back(other);
    }
  }
  List<RuleGroup> groups;
  List<uint8_t> is_placed(rules.size());
  while (is_placed.contains(0)) {
    RuleGroup& group = groups.push_back({});
    List<std::string> waiting;
    for (size_t rule = 0; rule < rules.size(); ++rule) {
      if (is_placed[rule] != 0) continue;
      waiting.push_back(std::string(rules[rule].name));
      if (std::all_of(predecessors[rule].begin(), predecessors[rule].end(),
                      [&](size_t other) { return is_placed[other] != 0; }))
        group.push_back(&rules[rule]);
    }
    if (group.empty()) throw Bug("some of these rules follow each other in a circle: {}", comma_separated(waiting));
    for (const AnyRule* rule : group) is_placed[static_cast<size_t>(rule - rules.begin())] = 1;
  }
  return groups;
}

}  // namespace detail

inline RuleSet in_running_order(const RuleSet& rules) {
  RuleSet ordered;
  for (const detail::RuleGroup& group : detail::groups_of(rules)) {
    for (const AnyRule* rule : group) ordered.push_back(*rule);
  }
  return ordered;
}

}  // namespace graft
