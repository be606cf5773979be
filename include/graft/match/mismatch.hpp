#pragma once
// Describes in words why the matcher failed at a dead end.

#include <graft/match/goal.hpp>
#include <graft/match/node_tests.hpp>
#include <graft/pattern/text.hpp>

namespace graft {

/// One way in which a graph differs from a pattern. Names and strings from the model are escaped.
struct Mismatch {
  Node node = nullptr;
  /// What about the node differs, such as `axis` or `input 1`.
  std::string subject;
  std::string found;
  /// Any one of these would have matched.
  List<std::string> expected;
  /// Why it matters, if the pattern says so. Without a subject, this is the whole reason.
  std::string why{};

  /// Merges in the expectations of `other`, if it has the same node and subject.
  void offer(const Mismatch& other) {
    for (const std::string& entry : other.expected) {
      if (other.node == node && other.subject == subject && !expected.contains(entry)) expected.push_back(entry);
    }
  }

  /// `axis is 2, attention needs the last axis, 3`; without a rule, `axis is 2, expected the last axis, 3`.
  std::string reason(std::string_view rule = {}) const {
    if (subject.empty()) return why;
    return fmt::format("{} is {}, {}{} {}{}{}", subject, found, rule, rule.empty() ? "expected" : " needs",
                       detail::listed(expected, "or"), why.empty() ? "" : "; ", why);
  }
  /// The node, and then the reason.
  std::string text(std::string_view rule = {}) const { return (node ? node->describe() + ": " : "") + reason(rule); }
};

namespace detail {

inline std::string attribute_text(Node node, std::string_view name) {
  const auto found = effective_attribute(node, name);
  return found ? attribute_text(*found) : "not set";
}

/// Prints the number with the precision of its type.
inline std::string number_text(double number, ElementType type) {
  const bool single = is_float(type) && bits_of(type) <= 32;
  return single ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
}

inline std::string value_text(Value value) {
  if (!value) return "left out";
  if (const auto number = value->scalar()) return "the constant " + number_text(*number, value->type());
  if (value->constant()) return fmt::format("the constant {:?} of shape {}", value->name, to_string(value->shape()));
  if (value->is_input()) return fmt::format("the graph input {:?}", value->name);
  return value->producer() ? value->producer()->describe() : fmt::format("{:?}", value->name);
}

inline std::string facts_text(Value value) {
  return fmt::format("{}{}", name_of(value->type()), value->has_shape() ? to_string(value->shape()) : "");
}

/// A negative axis in a pattern is shown as a non-negative one, which is how most files have it.
inline std::string wanted_attribute(const Term& attr, Node node) {
  const int64_t rank = rank_for_axes(node, attr.name);
  const int64_t axis = attr.literals[0].integer;
  if (attr.literals.size() > 1 || axis >= 0 || axis < -rank) return list_text(literal_texts(attr));
  return axis == -1 ? fmt::format("the last axis, {}", rank - 1) : fmt::format("axis {}", rank + axis);
}

/// Whether the goal's value comes from the operator that its term asks for.
inline bool has_operator(const Goal& goal, const Captures& captures) {
  Node node = goal.term && goal.term->is_node() && goal.value ? goal.value->producer() : nullptr;
  return node && has_operator(node, *goal.term) && node->graph() == captures.root()->graph();
}

/// Turns one dead end into a Mismatch.
class DeadEnd {
 public:
  DeadEnd(const Goal& goal, const List<const Goal*>& trail, const Captures& captures)
      : goal_(&goal), trail_(&trail), captures_(&captures) {}

  Mismatch mismatch() const {
    using enum Term::Kind;
    if (!goal_->term) return open_size();
    const Term& term = *goal_->term;
    Value value = goal_->value;
    if (!value) return missing_input();
    if (has_operator(*goal_, *captures_)) return goal_->stage == 1 ? wrong_attribute() : wrong_node();
    const bool rebound = term.kind == Var || (term.kind == Const && value->constant());
    if (rebound)
      return at_reader(
          fmt::format("{} (the same {} as elsewhere)", value_text(captures_->value(term.name)), term.name));
    switch (term.kind) {
      case Absent: return at_reader("none");
      case Const: return at_reader("a constant");
      case Scalar:
      case Factor: return wrong_scalar();
      case Inner: return at_reader(value_text(captures_->value("")) + " (the same as elsewhere)");
      case Readers: return {place(), "the number of readers like it", "too low", {fmt::format("{} or more", term.low)}};
      case Outputs: return {place(), "the output that is read", std::to_string(value->output_index()), {"the first"}};
      case Shaped:
      case View: return wrong_shape();
      case Where: return false_condition();
      case Roots: return {place(), "a further root", "missing", {pattern_text(*term.parts[goal_->stage])}};
      default: break;
    }
    Mismatch mismatch = at_reader({});
    mismatch.expected = operator_texts(term);
    return mismatch;
  }

  /// The use through which the search reached the value. Its node is null at a root.
  Use reader() const {
    for (size_t index = trail_->size(); index-- > 0;) {
      const Goal& earlier = *(*trail_)[index];
      for (const Use& use : goal_->value->uses()) {
        if (has_operator(earlier, *captures_) && use.node == earlier.value->producer()) return use;
      }
    }
    for (const Use& use : goal_->value->uses()) {  // the nodes of a View have no goals
      if (captures_->nodes().contains(use.node)) return use;
    }
    return {nullptr, 0};
  }

 private:
  Node place() const { return goal_->value->producer() ? goal_->value->producer() : reader().node; }

  Mismatch at_reader(const std::string& expected) const {
    Value value = goal_->value;
    Node producer = value->producer();
    const Use use = reader();
    if (!use.node) return {producer, "the root", producer ? "this node" : value_text(value), {expected}};
    const bool outer = producer && producer->graph() != use.node->graph();
    return {use.node,
            fmt::format("input {}", use.index),
            value_text(value) + (outer ? " in an outer graph" : ""),
            {expected}};
  }

  Mismatch wrong_scalar() const {
    const Term& term = *goal_->term;
    Value value = goal_->value;
    if (scalar_matches(term, value) && !keeps_rank(value, goal_->reader)) {
      Mismatch mismatch = at_reader("one that keeps the rank");
      mismatch.found += fmt::format(" of shape {}", value->shape());
      return mismatch;
    }
    if (term.kind == Term::Kind::Factor) return at_reader("a finite, non-zero float constant");
    return at_reader(term.literals.empty() ? "a constant of one element" : literal_text(term.literals[0]));
  }

  Mismatch false_condition() const {
    const Term& where = *goal_->term;
    Value value = goal_->value;
    try {
      where.tests_value() ? where.accepts(value) : where.on_captures(*captures_);
    } catch (const NodeError& error) {
      return {error.culprit.node, {}, {}, {}, error.what()};
    } catch (const Error& error) {
      if (where.name.empty()) return {place(), {}, {}, {}, error.what()};
    }
    if (where.name.empty())
      return {place(), fmt::format("the condition of {}", pattern_text(where)), "false", {"true"}};
    const std::string wanted(where.name);
    if (!where.tests_a_leaf()) return {place(), "its result", facts_text(value), {wanted}};
    Mismatch mismatch = at_reader(wanted);
    if (!value->constant()) mismatch.found = fmt::format("{} from {}", facts_text(value), mismatch.found);
    return mismatch;
  }

  Mismatch missing_input() const {
    for (size_t index = trail_->size(); index-- > 0;) {
      const Goal& earlier = *(*trail_)[index];
      if (!has_operator(earlier, *captures_)) continue;
      Node node = earlier.value->producer();
      size_t input = static_cast<size_t>(std::max<int64_t>(earlier.term->low, 0));
      for (const Term* part : input_terms(*earlier.term)) {
        if (part == goal_->term && !node->input(input))
          return {node, fmt::format("input {}", input), "left out", {pattern_text(*part, 0)}};
        ++input;
      }
    }
    return {captures_->nodes().back(), "an input", "left out", {pattern_text(*goal_->term, 0)}};
  }

  /// The operator is right, and the search did not get as far as its inputs.
  Mismatch wrong_node() const {
    Node node = goal_->value->producer();
    for (const Term* part : goal_->term->parts) {
      Node bound = part->kind == Term::Kind::As ? captures_->node(part->name) : nullptr;
      if (bound && bound != node)
        return {node, fmt::format("the node {:?}", part->name), "this one", {bound->describe()}};
    }
    for (size_t index = input_terms(*goal_->term).size(); index < node->inputs().size(); ++index) {
      if (node->input(index) && !read_as_attribute(*goal_->term, node, index))
        return {node, fmt::format("input {}", index), value_text(node->input(index)), {"none"}};
    }
    return {node, "the number of inputs", "0", {"1 or more"}};
  }

  Mismatch wrong_attribute() const {
    Node node = goal_->value->producer();
    int64_t output = 0;
    for (const Term* part : goal_->term->parts) {
      if (part->kind == Term::Kind::Output) output = part->low;
      if (part->kind == Term::Kind::Attr && !attribute_matches(*part, node)) {
        return {node,
                std::string(part->name),
                attribute_text(node, part->name),
                {wanted_attribute(*part, node)},
                std::string(part->why)};
      }
      const Binding* bound =
          part->kind == Term::Kind::AttrVar ? captures_->find(Sort::Attribute, part->variable) : nullptr;
      if (bound && !have_same_attribute(bound->node, bound->attribute, node, part->name)) {
        return {
            node,
            std::string(part->name),
            attribute_text(node, part->name),
            {fmt::format("{} (as for {})", attribute_text(bound->node, bound->attribute), bound->node->describe())}};
      }
      const int64_t version = node->graph()->opset(node->domain());
      if (part->kind == Term::Kind::Opset && (version < part->low || version > part->high)) {
        const std::string last = part->high == INT64_MAX ? "or later" : fmt::format("to {}", part->high);
        return {node, "the opset", std::to_string(version), {fmt::format("{} {}", part->low, last)}};
      }
    }
    return {node, "the output that is read", std::to_string(goal_->value->output_index()), {std::to_string(output)}};
  }

  Mismatch wrong_shape() const {
    const Term& term = *goal_->term;
    Value value = goal_->value;
    List<std::string> sizes;
    for (const std::string_view letter : letters_of(term.shapes->result)) {
      if (captures_->has_dim(letter)) sizes.push_back(fmt::format("{} = {}", letter, captures_->dim(letter).text()));
    }
    const std::string expected =
        fmt::format("{:?}{}{}", term.name, sizes.empty() ? "" : " with ", comma_separated(sizes));
    if (goal_->stage == 0) {
      return {place(),
              fmt::format("the shape of {:?}", value->name),
              value->has_shape() ? to_string(value->shape()) : "unknown",
              {expected}};
    }
    const Values chain = view_chain(value, captures_->root()->graph());
    std::string found = to_string(chain.back()->shape());
    for (size_t index = chain.size() - 1; index-- > 0;) {
      Node node = chain[index]->producer();
      const Attribute* order = node->find_attribute("perm");
      found += fmt::format(" -> {}{} {}", node->op, order ? "<" + attribute_text(*order) + ">" : "",
                           to_string(chain[index]->shape()));
    }
    return {place(), fmt::format("the view of {:?}", chain.back()->name), found, {expected}};
  }

  Mismatch open_size() const {
    for (const Goal* earlier : *trail_) {
      if (!earlier->term->shapes) continue;
      for (const std::string_view letter : letters_of(earlier->term->shapes->result)) {
        if (!captures_->has_dim(letter))
          return {DeadEnd(*earlier, *trail_, *captures_).place(),
                  fmt::format("the size {} of {:?}", letter, earlier->term->name),
                  "open",
                  {"a shape that determines it"}};
      }
    }
    return {captures_->root()->producer(), "a size", "open", {"a shape that determines it"}};
  }

  const Goal* goal_;
  const List<const Goal*>* trail_;
  const Captures* captures_;
};

}  // namespace detail

}  // namespace graft
