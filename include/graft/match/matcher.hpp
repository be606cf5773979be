#pragma once

#include <graft/match/goal.hpp>
#include <graft/match/node_tests.hpp>
#include <graft/match/size_solver.hpp>
#include <graft/support/map.hpp>

namespace graft {

/// Thrown when a search exceeds its step limit, so it is unknown whether the pattern matches.
class SearchLimit : public std::runtime_error {
 public:
  SearchLimit() : std::runtime_error("the search for the pattern exceeded its limit") {}
};

namespace detail {

/// The backtracking matcher for all patterns. The continuation is a linked list of goals on the call stack; a choice
/// point tries each option with that whole list, so backtracking is complete.
class Matcher {
 public:
  /// Returns true to stop, false to ask for the next match.
  using Accept = std::function<bool(const Captures&)>;

  /// Calls `accept` for each match of `pattern` at `root`, and returns whether one was accepted. Operators match within
  /// the root's graph only: a value that a subgraph captures is a leaf there.
  static bool run(const Term& pattern, Value root, const Accept& accept, Watcher* watcher = nullptr) {
    Matcher matcher(root->graph(), accept, watcher);
    matcher.captures_.roots_.push_back(root);
    const Goal goal{&pattern, root};
    return matcher.solve(&goal);
  }

  /// For a Watcher at a dead end.
  bool resume(const Goal* goal) { return solve(goal); }
  const Captures& captures() const { return captures_; }

 private:
  using Kind = Term::Kind;
  static constexpr size_t most_steps = 1'000'000;
  static constexpr size_t deepest = 4'000;

  /// A condition that is tested at the end, when all letters and captures are bound.
  struct Deferred {
    const Term* term = nullptr;
    Value value = nullptr;
    List<Run> runs{};
  };

  Matcher(const Graph* graph, const Accept& accept, Watcher* watcher)
      : graph_(graph), accept_(&accept), watcher_(watcher) {}

  bool solve(const Goal* goal) { return watcher_ && goal ? solve_watched(*goal) : solve_plain(goal); }

  [[gnu::cold]] bool solve_watched(const Goal& goal) {
    const size_t steps = steps_;
    watcher_->trail.push_back(&goal);
    const bool accepted = solve_plain(&goal);
    watcher_->trail.pop_back();
    return steps_ == steps + 1 ? dead_end(goal) : accepted;
  }

  /// Restores the bindings before it returns.
  bool solve_plain(const Goal* goal) {
    if (++steps_ > most_steps || ++depth_ > deepest) throw SearchLimit();
    const size_t bindings = captures_.bindings_.size();
    const size_t nodes = captures_.nodes_.size();
    const size_t equations = equations_.size();
    const size_t deferred = deferred_.size();
    const bool accepted = goal ? step(*goal) : finish();
    captures_.bindings_.truncate(bindings);
    captures_.nodes_.truncate(nodes);
    equations_.truncate(equations);
    deferred_.truncate(deferred);
    --depth_;
    return accepted;
  }

  bool dead_end(const Goal& goal) {
    return watcher_ && watcher_->at_dead_end && watcher_->at_dead_end(*watcher_, goal, *this);
  }

  /// Prunes hopeless goals, unless a watcher needs to see each dead end.
  bool is_worth_trying(const Goal& goal) const { return watcher_ || may_start_at(*goal.term, goal.value); }

  /// Matches `term` at `value` in the place of `goal`.
  bool instead(const Goal& goal, const Term* term, Value value, size_t stage = 0) {
    const Goal replacement{term, value, goal.loop, goal.next, stage};
    return solve(&replacement);
  }

  bool step(const Goal& goal) {
    const Term& term = *goal.term;
    Value value = goal.value;
    if (term.kind == Kind::Absent) return !value && solve(goal.next);
    if (term.kind == Kind::Optional) return value ? instead(goal, term.parts[0], value) : solve(goal.next);
    if (!value) return false;
    switch (term.kind) {
      case Kind::Any: return solve(goal.next);
      case Kind::Const:
        return value->constant() && (term.name.empty() || bind(Sort::Value, term.name, value)) && solve(goal.next);
      case Kind::Scalar: return scalar_matches(term, value) && solve(goal.next);
      case Kind::Factor: return bind_factor(term, value) && solve(goal.next);
      case Kind::Var: return bind(Sort::Value, term.name, value) && instead(goal, term.parts[0], value);
      case Kind::Each:
        captures_.bindings_.push_back({Sort::List, term.name, value});
        return instead(goal, term.parts[0], value);
      case Kind::Op: return match_op(goal);
      case Kind::Parent: return match_parent(goal);
      case Kind::Rest: return match_rest(goal);
      case Kind::Either: return match_either(goal);
      case Kind::Repeat: return match_repeat(goal, {&term, 0, goal.loop});
      case Kind::Inner:
        return goal.loop && match_repeat(goal, {goal.loop->repeat, goal.loop->done + 1, goal.loop->outer});
      case Kind::Shaped: return constrain(term.shapes->result, value) && instead(goal, term.parts[0], value);
      case Kind::View: return match_view(goal);
      case Kind::Where: return match_where(goal);
      case Kind::Roots: return match_roots(goal);
      default: return false;
    }
  }

  bool bind(Sort sort, std::string_view name, Value value, Node node = nullptr) {
    if (const Binding* bound = captures_.find(sort, name)) return bound->value == value && bound->node == node;
    captures_.bindings_.push_back({sort, name, value, node});
    return true;
  }

  bool bind_factor(const Term& term, Value value) {
    const double number = is_float(value->type()) ? value->scalar().value_or(0) : 0;
    if (number == 0 || !std::isfinite(number)) return false;
    captures_.bindings_.push_back({Sort::Factor, term.name, value, nullptr, term.low > 0 ? number : 1 / number});
    return true;
  }

  /// The producer of the goal's value, if it has the term's operator.
  Node enter(const Goal& goal) {
    Node node = goal.value->producer();
    return node && node->is(goal.term->name) && node->graph() == graph_ ? captures_.nodes_.push_back(node) : nullptr;
  }

  bool match_op(const Goal& goal) {
    if (goal.stage == 1) return node_matches(*goal.term, goal.value) && solve(goal.next);
    Node node = enter(goal);
    if (!node || (!watcher_ && !node_matches(*goal.term, goal.value))) return false;
    std::array<Goal, 4> few;
    List<Goal> many(goal.term->parts.size() > few.size() ? goal.term->parts.size() : 0);
    Goal* const inputs = many.empty() ? few.data() : many.data();
    size_t count = 0;
    for (const Term* part : goal.term->parts) {
      if (part->kind == Kind::As && !bind(Sort::Node, part->name, nullptr, node)) return false;
      if (part->constrains_node()) continue;
      inputs[count] = part->kind == Kind::Rest ? Goal{part, goal.value, goal.loop, nullptr, count}
                                               : Goal{part, node->input(count), goal.loop};
      ++count;
    }
    const bool variadic = count > 0 && inputs[count - 1].term->kind == Kind::Rest;
    for (size_t index = count; !variadic && index < node->inputs().size(); ++index) {
      if (node->input(index) && !read_as_attribute(*goal.term, node, index)) return false;
    }
    const Goal attributes{goal.term, goal.value, goal.loop, goal.next, 1};
    const Goal* const after = watcher_ ? &attributes : goal.next;
    const Goal* first = after;
    for (size_t index = count; index-- > 0;) inputs[index].next = std::exchange(first, &inputs[index]);
    const auto solve_inputs = [&] {
      return std::all_of(inputs, inputs + count, [&](const Goal& input) { return is_worth_trying(input); }) &&
             solve(first);
    };
    if (solve_inputs()) return true;
    if (count < 2 || !is_commutative(node) || node->input(0) == node->input(1)) return false;
    inputs[0].value = node->input(1);
    inputs[1].value = node->input(0);
    if (inputs[1].term->kind == Kind::Rest) inputs[1] = {inputs[1].term->parts[0], node->input(0), goal.loop, after};
    return solve_inputs();
  }

  /// The inputs of the value's producer, from `stage` on.
  bool match_rest(const Goal& goal) {
    Node node = goal.value->producer();
    const Term* each = goal.term->parts[0];
    if (goal.stage >= node->inputs().size() || each->kind == Kind::Any) return solve(goal.next);
    const Goal later{goal.term, goal.value, goal.loop, goal.next, goal.stage + 1};
    const Goal input{each, node->input(goal.stage), goal.loop, &later};
    return solve(input.value ? &input : &later);
  }

  bool match_parent(const Goal& goal) {
    Node node = enter(goal);
    if (!node) return false;
    const Term& term = *goal.term;
    if (term.low >= 0) return instead(goal, term.parts[0], node->input(static_cast<size_t>(term.low)));
    if (term.parts[0]->kind == Kind::Any) return solve(goal.next);
    for (Value input : node->inputs()) {
      if (instead(goal, term.parts[0], input)) return true;
    }
    return false;
  }

  bool match_either(const Goal& goal) {
    for (const Term* alternative : goal.term->parts) {
      if (is_worth_trying({alternative, goal.value}) && instead(goal, alternative, goal.value)) return true;
    }
    return false;
  }

  bool match_repeat(const Goal& goal, const Loop& loop) {
    const Goal again{loop.repeat->parts[0], goal.value, &loop, goal.next};
    const Goal core{loop.repeat->parts[1], goal.value, loop.outer, goal.next};
    return (loop.done < loop.repeat->high && is_worth_trying(again) && solve(&again)) ||
           (loop.done >= loop.repeat->low && is_worth_trying(core) && solve(&core));
  }

  bool constrain(const AxisSpecs& axes, Value value) {
    return value->has_shape() && SizeSolver::add_equations(axes, value->shape(), equations_) &&
           SizeSolver(captures_).solve(equations_) != SizeSolver::Verdict::False;
  }

  /// Stage 0 tries each source, the farthest first; stage `n + 1` is the source `n` nodes up.
  bool match_view(const Goal& goal) {
    const Values chain = view_chain(goal.value, graph_);
    if (goal.stage == 0) {
      if (!constrain(goal.term->shapes->result, goal.value)) return false;
      for (size_t stage = chain.size(); stage > 0; --stage) {
        if (instead(goal, goal.term, goal.value, stage)) return true;
      }
      return false;
    }
    const size_t source = goal.stage - 1;
    if (!constrain(goal.term->shapes->source, chain[source])) return false;
    const auto layout = layout_of(chain, source);
    if (!layout) return false;
    deferred_.push_back({goal.term, goal.value, layout->runs()});
    for (size_t index = 0; index < source; ++index) captures_.nodes_.push_back(chain[index]->producer());
    return instead(goal, goal.term->parts[0], chain[source]);
  }

  /// A predicate on the value runs after its pattern has matched, so it may rely on that.
  bool match_where(const Goal& goal) {
    if (goal.stage == 1) return satisfies(*goal.term, goal.value) && solve(goal.next);
    if (goal.term->on_captures) deferred_.push_back({goal.term, goal.value});
    const Goal test{goal.term, goal.value, goal.loop, goal.next, 1};
    const Goal pattern{goal.term->parts[0], goal.value, goal.loop, goal.term->on_value ? &test : goal.next};
    return solve(&pattern);
  }

  bool satisfies(const Term& where, Value value) const {
    if (watcher_ && watcher_->overlooks_a_fault && !where.tests_a_leaf()) return true;
    try {
      return where.on_value ? where.on_value(value) : where.on_captures(captures_);
    } catch (const Error&) {
      return false;
    }
  }

  bool match_roots(const Goal& goal) {
    if (goal.stage == goal.term->parts.size()) return solve(goal.next);
    const Term* root = goal.term->parts[goal.stage];
    const Goal later{goal.term, goal.value, goal.loop, goal.next, goal.stage + 1};
    Goal attempt{root, goal.value, goal.loop, &later};
    if (goal.stage == 0) return solve(&attempt);
    for (Value candidate : candidates_for(*root)) {
      if (candidate->graph() != graph_ || !candidate->producer() || captures_.roots_.contains(candidate)) continue;
      attempt.value = captures_.roots_.push_back(candidate);
      const bool accepted = solve(&attempt);
      captures_.roots_.pop_back();
      if (accepted) return true;
    }
    return false;
  }

  /// The most nodes between a term's root and one of its leaves.
  static size_t height_of(const Term& term) {
    if (term.kind == Kind::Repeat) {
      return height_of(*term.parts[0]) * std::min(static_cast<size_t>(term.high), deepest) + height_of(*term.parts[1]);
    }
    size_t height = 0;
    for (const Term* part : term.parts) height = std::max(height, height_of(*part));
    if (term.kind == Kind::View) return height + longest_view;
    return term.is_node() ? height + 1 : height;
  }

  /// Candidates for a further root: the values within a bounded distance downstream of a capture that it shares with
  /// the earlier roots.
  Values candidates_for(const Term& root) const {
    Values found;
    for (const Binding& binding : captures_.bindings_) {
      const bool single = binding.sort == Sort::Value || binding.sort == Sort::Node;
      if (!single || presence(root, binding.sort, binding.name) != Presence::Always) continue;
      found = binding.node ? binding.node->outputs() : Values{binding.value};
      break;
    }
    Set<Node> seen;
    size_t next = 0;
    for (size_t level = height_of(root); level > 0; --level) {
      for (const size_t end = found.size(); next < end; ++next) {
        for (const Use& use : found[next] ? found[next]->uses() : List<Use>{}) {
          if (use.node->graph() == graph_ && seen.add(use.node)) found.append(use.node->outputs());
        }
      }
    }
    Values present;
    for (Value value : found) {
      if (value) present.push_back(value);
    }
    return present;
  }

  bool finish() {
    SizeSolver solver(captures_);
    if (solver.solve(equations_) != SizeSolver::Verdict::True) return dead_end({});
    for (const Deferred& condition : deferred_) {
      const bool view = condition.term->kind == Kind::View;
      if (view ? solver.runs_of(*condition.term->shapes) != condition.runs : !satisfies(*condition.term, nullptr))
        return dead_end({.term = condition.term, .value = condition.value, .stage = Goal::at_end});
    }
    return (*accept_)(captures_);
  }

  const Graph* graph_;
  const Accept* accept_;
  Watcher* watcher_;
  Captures captures_;
  List<SizeEquation> equations_;
  List<Deferred> deferred_;
  size_t steps_ = 0;
  size_t depth_ = 0;
};

}  // namespace detail

}  // namespace graft
