#pragma once
// A site that matches a pattern except for a few faults. Unlike the matcher's deepest failure, it shows that the rest
// of the pattern is there, which distinguishes a site that was meant to match from one that merely starts alike.

#include <graft/match/find.hpp>
#include <graft/match/mismatch.hpp>

namespace graft::detail {

struct ApproximateMatch {
  Value root = nullptr;
  /// The root first. Includes the nodes at fault.
  List<Node> nodes;
  /// Those of them that are not in an optional step, and have the right operator.
  List<Node> required;
  List<Mismatch> faults;
  /// A score: the higher, the less likely that this much matches by chance.
  int evidence = 0;
};

/// Operators that are too common to be much evidence.
inline bool is_commonplace(Node node) {
  return has_word("Add Sub Mul Div Cast Gather Shape Slice Split Concat Where", node->op) || is_view(node);
}

inline bool is_product(Node node) { return node->is("MatMul") || node->is("Gemm"); }

/// The evidence from a node whose operator the pattern requires, or allows as a step of a Repeat.
inline int operator_evidence(Node node, bool required) {
  if (is_commonplace(node)) return required ? 1 : 0;
  return required && !is_product(node) ? 4 : 2;
}

inline bool has_operators(const Term& term) {
  bool found = term.is_node() || term.kind == Term::Kind::Inner;
  for (const Term* part : term.parts) found = found || has_operators(*part);
  return found;
}

/// The operators that `term` can have at its root. `loop` is the Repeat that an Inner continues.
inline void first_operators(const Term& term, const Loop* loop, List<std::string>& names) {
  using enum Term::Kind;
  if (term.is_node()) {
    for (const std::string& name : operator_texts(term)) {
      if (!names.contains(name)) names.push_back(name);
    }
  } else if (term.kind == Inner && loop) {
    if (loop->done + 1 < loop->repeat->high) first_operators(*loop->repeat->parts[0], nullptr, names);
    first_operators(*loop->repeat->parts[1], loop->outer, names);
  } else {
    for (size_t index = 0; index < term.parts.size(); ++index)
      first_operators(*term.parts[index], term.binds_inner() && index == 0 ? nullptr : loop, names);
  }
}

/// A matcher with error recovery. At a dead end it records a fault and continues: it accepts a node with another
/// operator, skips an extra node, or pretends that a condition holds.
class ApproximateMatcher : Watcher {
 public:
  static constexpr size_t most_faults = 3;

  /// The match with the fewest faults that has enough evidence for their number. `root` must not be an exact match.
  static std::optional<ApproximateMatch> run(const Term& pattern, Value root, size_t faults = most_faults) {
    for (size_t budget = 1; budget <= faults; ++budget) {
      ApproximateMatcher search(budget);
      try {
        Matcher::run(pattern, root, [&](const Captures& captures) { return search.consider(captures); }, &search);
      } catch (const SearchLimit&) {  // NOLINT(bugprone-empty-catch): the best so far stands
      }
      if (search.best_.root) return std::move(search.best_);
      if (!search.wants_more_) break;
    }
    return std::nullopt;
  }

 private:
  using Kind = Term::Kind;
  static constexpr size_t most_repairs = 2'000;
  /// A match needs this much evidence in all, and this much for each fault.
  static constexpr int least_evidence = 8;
  static constexpr int evidence_for_a_fault = 6;
  /// The search accepts a further fault only with this much evidence for each fault so far.
  static constexpr int evidence_to_go_on = 4;

  enum class Repair : uint8_t { Condition, Substitute, Skip };
  struct Fault {
    const Goal* goal;
    Repair repair;
    /// The length of the trail that led to it.
    size_t met;
    /// False if it duplicates an earlier fault.
    bool counts;
  };

  explicit ApproximateMatcher(size_t budget) : budget_(budget) {
    at_dead_end = [](Watcher& self, const Goal& goal, Matcher& matcher) {
      return static_cast<ApproximateMatcher&>(self).go_on(goal, matcher);
    };
  }

  bool go_on(const Goal& goal, Matcher& matcher) {
    const Captures& captures = matcher.captures();
    if (!goal.term && !faults_.empty()) return consider(captures);  // the fault may have left a size unbound
    if (!goal.term || goal.stage == Goal::at_end)
      return with_fault(goal, Repair::Condition, [&] { return consider(captures); });
    const auto as_if_met = [&] {
      return with_fault(goal, Repair::Condition, [&] { return matcher.resume(goal.next); });
    };
    const Term& term = *goal.term;
    Value value = goal.value;
    if (!value) return !has_operators(term) && as_if_met();
    if (term.kind == Kind::Shaped || term.kind == Kind::View) return with_any_shape(goal, matcher);
    if (goal.stage > 0) return as_if_met();
    Node node = value->producer();
    const bool is_here = node && node->graph() == captures.root()->graph();
    const bool may_skip = is_here && value != captures.root() && (term.is_node() || term.kind == Kind::Var);
    if (may_skip && with_fault(goal, Repair::Skip, [&] { return skip(goal, matcher); })) return true;
    if (!term.is_node()) return as_if_met();
    // An optional step with the wrong operator is an extra node, which skipping has already covered.
    if (goal.loop && has_inner(term, false)) return false;
    // No exporter means another operator where a pattern wants one that only a rule makes.
    if (term.name.find("::") != std::string_view::npos && value == captures.root()) return false;
    if (is_here) return with_fault(goal, Repair::Substitute, [&] { return substitute(goal, matcher); });
    return node && has_operator(node, term) && as_if_met();  // it lies in an outer graph
  }

  bool with_any_shape(const Goal& goal, Matcher& matcher) {
    const Values chain = goal.term->kind == Kind::View ? view_chain(goal.value, goal.value->graph()) : Values{};
    if (goal.stage != 0 && goal.stage != chain.size()) return false;
    const Goal inner = goal.at_input(goal.term->parts[0], nullptr, chain.empty() ? goal.value : chain.back());
    return with_fault(goal, Repair::Condition, [&] { return matcher.resume(&inner); });
  }

  static bool skip(const Goal& goal, Matcher& matcher) {
    for (Value input : goal.value->producer()->inputs()) {
      const Goal beyond = goal.at_input(goal.term, goal.value->producer(), input);
      if (input && !input->constant() && matcher.resume(&beyond)) return true;
    }
    return false;
  }

  static bool substitute(const Goal& goal, Matcher& matcher) {
    const Term& term = *goal.term;
    Node node = goal.value->producer();
    SmallList<Goal, 4> inputs;
    for (size_t index = term.kind == Kind::Parent ? static_cast<size_t>(std::max<int64_t>(term.low, 0)) : 0;
         const Term* part : input_terms(term)) {
      Value input = node->input(index++);
      if (input && part->kind != Kind::Rest) inputs.push_back(goal.at_input(part, node, input));
      if (!input && has_operators(*part)) return false;
    }
    const Goal* first = goal.next;
    for (size_t index = inputs.size(); index-- > 0;) inputs[index].next = std::exchange(first, &inputs[index]);
    if (matcher.resume(first)) return true;
    if (inputs.size() != 2 || (term.name != "Add" && term.name != "Mul")) return false;
    std::swap(inputs[0].value, inputs[1].value);
    return matcher.resume(first);
  }

  /// A pattern may reach one node twice, and one condition may fail for all of an operator's non-constant inputs.
  static bool is_same(const Fault& earlier, const Goal& goal, Repair repair) {
    const Goal& other = *earlier.goal;
    if (earlier.repair != repair || !other.value || !goal.value) return false;
    if (other.value == goal.value) return other.term->kind == goal.term->kind;
    return other.term == goal.term && goal.term->tests_a_leaf() && !other.value->constant() && !goal.value->constant();
  }

  template <class Rest>
  bool with_fault(const Goal& goal, Repair repair, const Rest& rest) {
    bool counts = true;
    for (const Fault& earlier : faults_) counts = counts && !is_same(earlier, goal, repair);
    if (counts && spent_ > 0) {
      const auto promising = [&] { return evidence() >= evidence_to_go_on * static_cast<int>(spent_); };
      if (spent_ == budget_ && budget_ < most_faults) wants_more_ = wants_more_ || promising();
      if (spent_ == budget_ || !promising()) return false;
    }
    if (++repairs_ > most_repairs) return true;
    faults_.push_back({&goal, repair, trail.size(), counts});
    spent_ += counts ? 1 : 0;
    overlooks_a_fault = true;
    const bool stop = rest();
    spent_ -= counts ? 1 : 0;
    faults_.pop_back();
    overlooks_a_fault = !faults_.empty();
    return stop;
  }

  /// Evidence against the match: a repeated capture that binds a different value, a constant that fails a condition, or
  /// a skipped MatMul, Gemm or Conv; or a commonplace node in the place of a Softmax, as in linear attention.
  static int doubt(const Fault& fault) {
    const Goal& goal = *fault.goal;
    if (!fault.counts || !goal.term || !goal.value) return 0;
    if (fault.repair == Repair::Substitute)
      return goal.term->name == "Softmax" && is_commonplace(goal.value->producer()) ? 4 : 0;
    if (fault.repair == Repair::Skip)
      return is_product(goal.value->producer()) || goal.value->producer()->is("Conv") ? 4 : 0;
    if (goal.term->kind == Kind::Var) return 4;
    return goal.term->tests_a_leaf() && goal.value->constant() ? 2 : 0;
  }

  /// The score. On top of the operators: 1 for any scalar, 2 for an exact scalar or a condition that holds, and 4 for a
  /// capture that binds the same value twice, where two paths in the graph meet.
  int evidence(List<Node>* required = nullptr) const {
    SmallList<const void*, 32> seen;
    SmallList<std::string_view, 8> steps;
    SmallList<std::pair<std::string_view, Value>, 8> captured;
    SmallList<std::string_view, 8> joined;
    int points = 0;
    for (const Goal* met : trail) {
      const Term& term = *met->term;
      if (!met->value) continue;
      if (term.kind == Kind::Var && !has_operators(term) && term.parts[0]->kind != Kind::Scalar) {
        if (captured.contains({term.name, met->value}) && !joined.contains(term.name)) joined.push_back(term.name);
        captured.push_back({term.name, met->value});
      } else if (term.is_node() && !seen.contains(met->value->producer())) {
        Node node = met->value->producer();
        seen.push_back(node);
        if (met->loop && steps.contains(term.name)) continue;
        points += operator_evidence(node, !met->loop);
        if (met->loop) steps.push_back(term.name);
        if (!met->loop && required) required->push_back(node);
      } else if (term.kind == Kind::Scalar || term.kind == Kind::Factor || (term.tests_a_leaf() && met->stage == 1)) {
        const bool is_exact = !term.literals.empty() || term.tests_a_leaf();
        if (!seen.contains(met->value) || term.tests_a_leaf()) points += is_exact ? 2 : 1;
        seen.push_back(met->value);
      }
    }
    for (const Fault& fault : faults_) points -= doubt(fault);
    return points + 4 * static_cast<int>(joined.size());
  }

  /// The callback for each complete match. Keeps the best, and returns false to continue the search.
  bool consider(const Captures& captures) {
    ApproximateMatch found{captures.root(), captures.nodes(), {}, {}};
    found.evidence = evidence(&found.required);
    if (faults_.empty() || found.evidence < std::max(least_evidence, evidence_for_a_fault * static_cast<int>(spent_)))
      return false;
    for (const Fault& fault : faults_) {
      Node node = fault.repair == Repair::Condition ? nullptr : fault.goal->value->producer();
      if (node && !found.nodes.contains(node)) found.nodes.push_back(node);
    }
    // A needless fault, which only hides a false predicate, matches fewer nodes and so loses a tie.
    const std::pair rank{found.evidence, captures.nodes().size()};
    const std::pair best{best_.evidence, best_nodes_right_};
    if (rank < best) return false;
    for (const Fault& fault : faults_) {
      if (fault.counts) found.faults.push_back(in_words(fault, captures));
    }
    if (rank > best) {
      best_ = std::move(found);
      best_nodes_right_ = rank.second;
      return false;
    }
    for (size_t index = 0; index < std::min(found.faults.size(), best_.faults.size()); ++index)
      best_.faults[index].offer(found.faults[index]);
    return false;
  }

  Mismatch in_words(const Fault& fault, const Captures& captures) const {
    const Goal& goal = *fault.goal;
    const List<const Goal*> way(trail.begin(), trail.begin() + fault.met);
    const DeadEnd dead_end(goal, way, captures);
    if (fault.repair == Repair::Condition || has_operator(goal, captures)) return dead_end.mismatch();
    Node node = goal.value->producer();
    if (fault.repair == Repair::Substitute)
      return {node, "the operator", escaped(node->op), operator_texts(*goal.term)};

    const Goal* outermost = &goal;
    for (size_t count = way.size();
         count > 0 && way[count - 1]->value == goal.value && !way[count - 1]->term->is_node(); --count)
      outermost = way[count - 1];
    Node reader = dead_end.reader().node;
    Mismatch mismatch{
        node, reader ? "the operator before " + reader->describe() : "the operator", escaped(node->op), {}};
    first_operators(*outermost->term, outermost->loop, mismatch.expected);
    // If the operator is an expected one, the node is at the wrong input or is one step too many.
    if (goal.term->kind == Kind::Var || mismatch.expected.contains(node->op)) mismatch.expected = {"none there"};
    return mismatch;
  }

  size_t budget_;
  size_t spent_ = 0;
  size_t repairs_ = 0;
  bool wants_more_ = false;
  List<Fault> faults_;
  ApproximateMatch best_;
  size_t best_nodes_right_ = 0;
};

}  // namespace graft::detail
