#pragma once

#include <graft/match/further_roots.hpp>
#include <graft/match/goal.hpp>
#include <graft/match/size_solver.hpp>
#include <graft/support/pool.hpp>

namespace graft {

/// Thrown when a search exceeds its step limit, so it is unknown whether the pattern matches.
class SearchLimit : public std::runtime_error {
 public:
  static constexpr size_t most_steps = 1'000'000;

  SearchLimit()
      : std::runtime_error(
            fmt::format("the search for the pattern exceeded its limit of {} steps, since too many of its alternatives "
                        "fit this part of the graph",
                        most_steps)) {}
};

namespace detail {

/// The backtracking matcher for all patterns. The continuation is a linked list of goals, and a choice point tries each
/// option with that whole list, so backtracking is complete. Both live on the heap, so a chain may have any length.
class Matcher {
 public:
  /// Returns true to stop, false to ask for the next match.
  using Accept = std::function<bool(const Captures&)>;

  /// Calls `accept` for each match of `pattern` at `root`, and returns whether one was accepted. Operators match within
  /// the root's graph only: a value that a subgraph captures is a leaf there.
  static bool run(const Term& pattern, Value root, const Accept& accept, Watcher* watcher = nullptr) {
    Matcher matcher(root->graph(), accept, watcher);
    matcher.captures_.roots_.push_back(root);
    if (pattern.kind == Kind::Outputs) matcher.whole_node_ = root;
    const Goal goal{&pattern, root};
    return matcher.solve(&goal);
  }

  /// For a Watcher at a dead end.
  bool resume(const Goal* goal) { return solve(goal); }
  const Captures& captures() const { return captures_; }

 private:
  using Kind = Term::Kind;

  /// A condition that is tested at the end, when all letters and captures are bound.
  struct Deferred {
    Goal goal;
    List<Run> runs{};
  };

  /// The lengths of all that backtracking takes back.
  struct Marks {
    size_t bindings, steps, reads, scopes, roots, equations, deferred, goals, loops, trail;
  };

  struct ChoicePoint {
    const Goal* goal;
    size_t option;
    Marks marks;
  };

  /// What one option of a goal leads to.
  struct Outcome {
    bool holds = false;
    const Goal* next = nullptr;
    /// The option to try on backtracking; 0 for none.
    size_t retry = 0;
  };

  Matcher(const Graph* graph, const Accept& accept, Watcher* watcher)
      : graph_(graph), accept_(&accept), watcher_(watcher) {}

  Marks marks() const {
    return {captures_.bindings_.size(),
            captures_.steps_.size(),
            captures_.reads_.size(),
            captures_.scopes_.size(),
            captures_.roots_.size(),
            equations_.size(),
            deferred_.size(),
            goals_.size(),
            loops_.size(),
            watcher_ ? watcher_->trail.size() : 0};
  }

  void restore(const Marks& marks) {
    captures_.truncate_bindings(marks.bindings);
    captures_.steps_.truncate(marks.steps);
    captures_.reads_.truncate(marks.reads);
    captures_.scopes_.truncate(marks.scopes);
    captures_.roots_.truncate(marks.roots);
    equations_.truncate(marks.equations);
    deferred_.truncate(marks.deferred);
    goals_.truncate(marks.goals);
    loops_.truncate(marks.loops);
    if (watcher_) watcher_->trail.truncate(marks.trail);
  }

  /// Restores the bindings before it returns. With `commits`, it stops at the first solution and keeps that.
  bool solve(const Goal* goal, bool commits = false) {
    const size_t base = choices_.size();
    const Marks start = marks();
    const size_t scope = captures_.scope_;
    bool stops = false;
    for (size_t option = 0; !stops;) {
      if (++steps_ > SearchLimit::most_steps) throw SearchLimit();
      if (goal) {
        const Marks before = marks();
        captures_.scope_ = goal->scope;
        const Outcome outcome = step(*goal, option);
        if (outcome.retry != 0) choices_.push_back({goal, outcome.retry, before});
        if (outcome.holds) {
          if (watcher_) watcher_->trail.push_back(goal);
          goal = outcome.next;
          option = 0;
          continue;
        }
        if (watcher_ && option == 0 && outcome.retry == 0) {
          restore(before);
          stops = dead_end(*goal);
        }
      } else {
        stops = commits ? !unmet_condition(start.deferred) : finish();
      }
      if (stops || choices_.size() == base) break;
      const ChoicePoint choice = choices_.pop_back();
      restore(choice.marks);
      goal = choice.goal;
      option = choice.option;
    }
    choices_.truncate(base);
    if (!stops || !commits) restore(start);
    captures_.scope_ = scope;
    return stops;
  }

  bool dead_end(const Goal& goal) {
    captures_.scope_ = goal.scope;
    return watcher_ && watcher_->at_dead_end && watcher_->at_dead_end(*watcher_, goal, *this);
  }

  /// Prunes hopeless goals, unless a watcher needs to see each dead end.
  bool is_worth_trying(const Term& term, Value value) const { return watcher_ || may_start_at(term, value); }

  Outcome go_to(const Goal& goal, size_t retry = 0) { return {true, goals_.push(goal), retry}; }
  static Outcome go_on_if(bool holds, const Goal& goal) { return {holds, goal.next}; }

  Outcome step(const Goal& goal, size_t option) {
    const Term& term = *goal.term;
    Value value = goal.value;
    if (term.kind == Kind::Absent) return go_on_if(!value, goal);
    if (term.kind == Kind::Optional) return value ? go_to(goal.instead(term.parts[0])) : go_on_if(true, goal);
    if (!value) return {};
    const auto inside_if = [&](bool holds) { return holds ? go_to(goal.instead(term.parts[0])) : Outcome{}; };
    switch (term.kind) {
      case Kind::Any: return go_on_if(true, goal);
      case Kind::Const:
        return go_on_if(value->constant() && (term.name.empty() || bind(Sort::Value, term.name, value)), goal);
      case Kind::Scalar: return go_on_if(scalar_matches(term, value) && keeps_rank(value, goal.reader), goal);
      case Kind::Factor: return go_on_if(bind_factor(term, value) && keeps_rank(value, goal.reader), goal);
      case Kind::Var: return inside_if(bind(Sort::Value, term.name, value));
      case Kind::Each: captures_.add({Sort::List, term.name, value}); return inside_if(true);
      case Kind::Shaped: return inside_if(constrain(term.shapes->result, value));
      case Kind::Outputs: return inside_if(add_other_outputs(value));
      case Kind::Op: return match_op(goal, option);
      case Kind::Parent: return match_parent(goal, option);
      case Kind::Rest: return match_rest(goal);
      case Kind::Either: return match_either(goal, option);
      case Kind::Repeat: return match_repeat(goal, {&term, 0, goal.loop, goal.scope}, option);
      case Kind::Inner: return match_inner(goal, option);
      case Kind::View: return match_view(goal, option);
      case Kind::Where: return match_where(goal);
      case Kind::Local: return match_local(goal);
      case Kind::Roots: return match_roots(goal, option);
      case Kind::Readers: return match_readers(goal);
      default: return {};
    }
  }

  bool bind(Sort sort, std::string_view name, Value value, Node node = nullptr) {
    if (const Binding* bound = captures_.find(sort, name)) return bound->value == value && bound->node == node;
    captures_.add({sort, name, value, node});
    return true;
  }

  bool bind_factor(const Term& term, Value value) {
    const double number = is_float(value->type()) ? value->scalar().value_or(0) : 0;
    if (number == 0 || !std::isfinite(number)) return false;
    captures_.add({Sort::Factor, term.name, value, nullptr, term.low > 0 ? number : 1 / number});
    return true;
  }

  bool bind_attribute(const Term& term, Node node) {
    if (const Binding* bound = captures_.find(Sort::Attribute, term.variable)) {
      const AttributeReads reads(captures_.reads_);
      return have_same_attribute(bound->node, bound->attribute, node, term.name);
    }
    captures_.add({.sort = Sort::Attribute, .name = term.variable, .node = node, .attribute = term.name});
    return true;
  }

  /// The producer of the goal's value, if it has the term's operator.
  Node enter(const Goal& goal) {
    Node node = goal.value->producer();
    if (!node || !has_operator(node, *goal.term) || node->graph() != graph_) return nullptr;
    return captures_.steps_.push_back({node, goal.term}).node;
  }

  bool attributes_match(const Goal& goal) {
    bool match = node_matches(*goal.term, goal.value, goal.value == whole_node_);
    for (const Term* part : goal.term->parts)
      match = match && (part->kind != Kind::AttrVar || bind_attribute(*part, goal.value->producer()));
    return match;
  }

  /// Option 1 swaps the inputs of a commutative operator. Stage 1 is the test of the attributes in a watched search.
  Outcome match_op(const Goal& goal, size_t option) {
    if (goal.stage == 1) return go_on_if(attributes_match(goal), goal);
    Node node = enter(goal);
    if (!node || (!watcher_ && !attributes_match(goal))) return {};
    size_t count = 0;
    bool is_variadic = false;
    for (const Term* part : goal.term->parts) {
      if (part->kind == Kind::As && !bind(Sort::Node, part->name, nullptr, node)) return {};
      count += part->constrains_node() ? 0U : 1U;
      is_variadic = is_variadic || part->kind == Kind::Rest;
    }
    for (size_t index = count; !is_variadic && index < node->inputs().size(); ++index) {
      if (node->input(index) && !read_as_attribute(*goal.term, node, index)) return {};
    }
    const size_t retry = option == 0 && count >= 2 && node->input(0) != node->input(1) && is_commutative(node) ? 1 : 0;
    const Goal* next = watcher_ ? goals_.push(goal.instead(goal.term, 1)) : goal.next;
    for (size_t place = goal.term->parts.size(); place-- > 0;) {
      const Term* part = goal.term->parts[place];
      if (part->constrains_node()) continue;
      const bool is_swapped = --count < 2 && option == 1;
      Goal input = goal.at_input(part, node, node->input(is_swapped ? 1 - count : count));
      if (part->kind == Kind::Rest) input = is_swapped ? input.instead(part->parts[0]) : goal.instead(part, count);
      if (!is_worth_trying(*input.term, input.value)) return {.retry = retry};
      input.next = next;
      next = goals_.push(input);
    }
    return {true, next, retry};
  }

  /// The inputs of the value's producer, from `stage` on.
  Outcome match_rest(const Goal& goal) {
    Node node = goal.value->producer();
    const Term* each = goal.term->parts[0];
    if (goal.stage >= node->inputs().size() || each->kind == Kind::Any) return go_on_if(true, goal);
    Goal input = goal.at_input(each, node, node->input(goal.stage));
    input.next = goals_.push(goal.instead(goal.term, goal.stage + 1));
    return input.value ? go_to(input) : go_on_if(true, input);
  }

  Outcome match_parent(const Goal& goal, size_t option) {
    Node node = enter(goal);
    const Term* next = goal.term->parts[0];
    if (!node) return {};
    if (goal.term->low >= 0) return go_to(goal.at_input(next, node, node->input(static_cast<size_t>(goal.term->low))));
    if (next->kind == Kind::Any) return go_on_if(true, goal);
    if (node->inputs().empty()) return {};
    return go_to(goal.at_input(next, node, node->input(option)), option + 1 < node->inputs().size() ? option + 1 : 0);
  }

  Outcome match_either(const Goal& goal, size_t option) {
    const auto& alternatives = goal.term->parts;
    while (option < alternatives.size() && !is_worth_trying(*alternatives[option], goal.value)) ++option;
    if (option == alternatives.size()) return {};
    return go_to(goal.instead(alternatives[option]), option + 1 < alternatives.size() ? option + 1 : 0);
  }

  /// Option 0 takes one more step, and option 1 ends the chain.
  Outcome match_repeat(const Goal& goal, const Loop& loop, size_t option) {
    const Term& repeat = *loop.repeat;
    const bool goes_on = option == 0 && loop.done < repeat.high && is_worth_trying(*repeat.parts[0], goal.value);
    const bool may_end = loop.done >= repeat.low && is_worth_trying(*repeat.parts[1], goal.value);
    if (!goes_on && !may_end) return {};
    Goal next = goal.instead(repeat.parts[goes_on ? 0 : 1]);
    next.loop = goes_on ? loops_.push(loop) : loop.outer;
    next.scope = loop.scope;
    return go_to(next, goes_on && may_end ? 1 : 0);
  }

  Outcome match_inner(const Goal& goal, size_t option) {
    if (!goal.loop) return {};
    const Loop& loop = *goal.loop;
    if (loop.repeat->kind == Kind::Repeat)
      return match_repeat(goal, {loop.repeat, loop.done + 1, loop.outer, loop.scope}, option);
    // The value that Readers share has the empty name. It is matched once, for the first of them.
    const bool is_matched = captures_.value("") != nullptr;
    if (!bind(Sort::Value, "", goal.value) || is_matched) return go_on_if(captures_.value("") == goal.value, goal);
    return go_to({loop.repeat->parts[1], goal.value, loop.outer, goal.next, 0, loop.scope, goal.reader});
  }

  Outcome match_local(const Goal& goal) {
    Goal inside = goal.instead(goal.term->parts[0]);
    inside.scope = captures_.scopes_.size();
    captures_.scopes_.push_back({goal.term, goal.value, goal.scope});
    return go_to(inside);
  }

  /// Only the equations that stay open are kept.
  bool constrain(const AxisSpecs& axes, Value value) {
    const size_t open = equations_.size();
    if (!value->has_shape() || !SizeSolver::add_equations(axes, value->shape(), captures_.scope_, equations_))
      return false;
    const SizeSolver::Verdict verdict = SizeSolver(captures_).solve(equations_);
    if (verdict == SizeSolver::Verdict::True) equations_.truncate(open);
    return verdict != SizeSolver::Verdict::False;
  }

  /// Stage 0 tries each source, the farthest first; stage `n + 1` is the source `n` nodes up.
  Outcome match_view(const Goal& goal, size_t option) {
    const Values chain = view_chain(goal.value, graph_);
    if (goal.stage == 0) {
      if (!constrain(goal.term->shapes->result, goal.value)) return {};
      return go_to(goal.instead(goal.term, chain.size() - option), option + 1 < chain.size() ? option + 1 : 0);
    }
    const size_t source = goal.stage - 1;
    const auto layout = constrain(goal.term->shapes->source, chain[source]) ? layout_of(chain, source) : std::nullopt;
    if (!layout) return {};
    deferred_.push_back({goal, layout->runs()});
    for (size_t index = 0; index < source; ++index) captures_.steps_.push_back({chain[index]->producer(), goal.term});
    return go_to(goal.at_input(goal.term->parts[0], source > 0 ? nullptr : goal.reader, chain[source]));
  }

  /// A predicate on the value runs after its pattern has matched, so it may rely on that.
  Outcome match_where(const Goal& goal) {
    if (goal.stage == 1) return go_on_if(satisfies(*goal.term, goal.value), goal);
    if (goal.term->on_captures) deferred_.push_back({goal});
    Goal pattern = goal.instead(goal.term->parts[0]);
    if (goal.term->tests_value()) pattern.next = goals_.push(goal.instead(goal.term, 1));
    return go_to(pattern);
  }

  bool satisfies(const Term& where, Value value) {
    if (watcher_ && watcher_->overlooks_a_fault && !where.tests_a_leaf()) return true;
    const AttributeReads reads(captures_.reads_);
    try {
      return where.tests_value() ? where.accepts(value) : where.on_captures(captures_);
    } catch (const Error&) {
      return false;
    }
  }

  /// Stage `n` matches root `n`, at the candidate `option`.
  Outcome match_roots(const Goal& goal, size_t option) {
    if (goal.stage == goal.term->parts.size()) return go_on_if(true, goal);
    Goal attempt = goal.instead(goal.term->parts[goal.stage]);
    attempt.next = goals_.push(goal.instead(goal.term, goal.stage + 1));
    if (goal.stage == 0) return go_to(attempt);
    const Values candidates = candidate_roots(*attempt.term, shared_with(*attempt.term), graph_);
    while (option < candidates.size() && captures_.roots_.contains(candidates[option])) ++option;
    if (option == candidates.size()) return {};
    attempt.value = captures_.roots_.push_back(candidates[option]);
    return go_to(attempt, option + 1);
  }

  /// The first capture of the earlier roots that this one has too.
  Values shared_with(const Term& root) const {
    for (const Binding& binding : captures_.bindings_) {
      const bool is_single = binding.sort == Sort::Value || binding.sort == Sort::Node;
      if (is_single && binding.scope == 0 && presence(root, binding.sort, binding.name) == Presence::Always)
        return binding.node ? binding.node->outputs() : Values{binding.value};
    }
    return {};
  }

  /// Stage 0 matches the first reader. Stage 1 adds each other that fits, and never gives one back. So that a group is
  /// found once, it matches only at its first reader; a watched search, which looks for misses, takes any.
  Outcome match_readers(const Goal& goal) {
    Goal reader = goal.instead(goal.term->parts[0]);
    reader.loop = loops_.push({goal.term, 0, goal.loop, goal.scope});
    reader.next = goal.stage == 0 ? goals_.push(goal.instead(goal.term, 1)) : nullptr;
    if (goal.stage == 0) return go_to(reader);
    Values candidates = captures_.value("") ? candidate_roots(*reader.term, {captures_.value("")}, graph_) : Values{};
    std::sort(candidates.begin(), candidates.end(), comes_before);
    Watcher* const watcher = std::exchange(watcher_, nullptr);
    bool is_first = true;
    for (size_t index = 0; is_first && index < candidates.size(); ++index) {
      reader.value = candidates[index];
      if (reader.value == goal.value || reader.value->uses().empty() || !solve(&reader, true)) continue;
      captures_.roots_.push_back(reader.value);
      is_first = watcher || comes_before(goal.value, reader.value);
    }
    watcher_ = watcher;
    return go_on_if(is_first && std::cmp_greater_equal(captures_.roots_.size(), goal.term->low), goal);
  }

  /// False unless `first` is the first output that its node has.
  bool add_other_outputs(Value first) {
    for (Value output : first->producer() ? first->producer()->outputs() : Values{}) {
      if (output && output->output_index() < first->output_index()) return false;
      if (output && output != first) captures_.roots_.push_back(output);
    }
    return true;
  }

  /// The first deferred condition from `first` on that fails. A goal without a term stands for an open size.
  std::optional<Goal> unmet_condition(size_t first) {
    SizeSolver solver(captures_);
    if (solver.solve(equations_) != SizeSolver::Verdict::True) return Goal{};
    for (size_t index = first; index < deferred_.size(); ++index) {
      const auto& [goal, runs] = deferred_[index];
      captures_.scope_ = goal.scope;
      if (goal.term->kind == Kind::View ? solver.runs_of(*goal.term->shapes) != runs : !satisfies(*goal.term, nullptr))
        return Goal{.term = goal.term, .value = goal.value, .stage = Goal::at_end, .scope = goal.scope};
    }
    return std::nullopt;
  }

  bool finish() {
    if (const auto unmet = unmet_condition(0)) return dead_end(*unmet);
    captures_.scope_ = 0;
    return (*accept_)(captures_);
  }

  const Graph* graph_;
  const Accept* accept_;
  Watcher* watcher_;
  Value whole_node_ = nullptr;  // the root of an Outputs, which need not be output 0
  Captures captures_;
  List<SizeEquation> equations_;
  List<Deferred> deferred_;
  SmallList<ChoicePoint, 16> choices_;
  Pool<Goal, 64> goals_;
  Pool<Loop, 16> loops_;
  size_t steps_ = 0;
};

}  // namespace detail

}  // namespace graft
