#pragma once
// Generates the source of a pattern that matches some given nodes.

#include <graft/explain/notation.hpp>
#include <graft/match/node_tests.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// The explicit attributes and those with a default, since a pattern without an Attr accepts any value. Leaves out
/// Reshape's, which only say how its shape is encoded, and Cast's that concern float8.
inline List<std::string> attribute_names(Node node) {
  if (node->is("Reshape")) return {};
  if (node->is("Cast")) return {"to"};
  List<std::string> names;
  for (const Attribute& written : node->attributes) names.push_back(written.name);
  const OperatorSchema* schema = schema_of(node);
  for (const AttributeSchema& known : schema ? schema->attributes : List<AttributeSchema>{}) {
    if (!names.contains(known.name) && attribute(node, known.name)) names.push_back(known.name);
  }
  return names;
}

/// Empty for an attribute that an Attr cannot express.
inline std::string attr_source(Node node, const std::string& name, const Speller& spell) {
  const Attribute value = attribute(node, name).value_or(Attribute{});
  List<std::string> literals;
  for (const int64_t number : value.ints) literals.push_back(spell.integer(number));
  for (const float number : value.floats) {
    if (std::isnan(number)) return {};
    literals.push_back(spell.real(number, true));
  }
  for (const std::string& text : value.strings) {
    if (text.size() > Literal::longest_text || text.find('\0') != std::string::npos) return {};
    literals.push_back(spell.text(text));
  }
  if (literals.empty() || literals.size() > Facts::most_elements) return {};
  return spell.attribute(name, literals);
}

/// Empty unless the value is one number.
inline std::string scalar_source(Value value, const Speller& spell) {
  const auto number = value ? value->scalar() : std::nullopt;
  if (!number || std::isnan(*number)) return {};
  const bool single = bits_of(value->type()) <= 32 && std::isnormal(static_cast<float>(*number));
  return spell.scalar(is_float(value->type()) ? spell.real(*number, single)
                                              : spell.integer(value->constant()->values<int64_t>()[0]));
}

/// Attributes and scalars must match exactly where all instances agree on them. Weights may have any shape, and shape
/// inputs match anything.
class PatternWriter {
 public:
  /// Each of `instances` has the same operators as `nodes`. Definitions get names that start with `name`.
  PatternWriter(List<Node> nodes, const List<List<Node>>& instances, std::string name, Speller spell)
      : nodes_(std::move(nodes)), name_(std::move(name)), spell_(spell) {
    for (const List<Node>& instance : instances) {
      for (size_t index = 0; index < instance.size(); ++index) twins_[nodes_[index]].push_back(instance[index]);
    }
  }

  /// The definitions. The last is the pattern, a Roots if there are several; each shares a value with an earlier one.
  std::string run(const List<Node>& roots) {
    List<std::string> parts;
    for (Node root : roots) {
      for (Value output : root->outputs()) {
        if (output && (!output->uses().empty() || root->outputs().size() == 1))
          parts.push_back(value_source(output, roots.size() > 1));
      }
    }
    source_ +=
        spell_.definition(name_ + "Pattern", parts.size() == 1 ? parts[0] : spell_.call("Roots", "roots", parts));
    return source_;
  }

 private:
  static constexpr size_t longest_inline = 44;

  /// `x`, then `x2`.
  std::string numbered(const std::string& base) {
    return ++counts_[base] == 1 ? base : fmt::format("{}{}", base, counts_[base]);
  }

  size_t reads_of(Value value) const {
    size_t count = 0;
    for (const Use& use : value->uses()) count += nodes_.contains(use.node) ? 1U : 0U;
    return count;
  }

  std::string capture(const void* entity, const std::string& base) {
    std::string& name = captures_[entity];
    if (name.empty()) name = numbered(base);
    return name;
  }

  /// The result of `read` for the node; empty if it differs in another instance.
  template <class Read>
  std::string agreed(Node node, const Read& read) {
    std::string source = read(node);
    for (Node twin : twins_[node]) {
      if (read(twin) != source) return {};
    }
    return source;
  }

  std::string input_source(Node reader, size_t index) {
    Value value = reader->input(index);
    if (nodes_.contains(value->producer())) return value_source(value, false);
    std::string scalar = agreed(reader, [&](Node node) { return scalar_source(node->input(index), spell_); });
    if (!scalar.empty()) return scalar;
    const auto constancy = [&](Node node) { return node->input(index) && node->input(index)->constant() ? "yes" : ""; };
    if (agreed(reader, constancy).empty()) return spell_.capture(capture(value, "x"));
    // The clean-up merges equal constants, so two uses may share one only by chance. Each gets its own name.
    return spell_.call("Const", "const", {spell_.name(numbered(value->facts.elements ? "numbers" : "w"))});
  }

  /// A value with several uses is spelled out once, and referred to by name after that.
  std::string value_source(Value value, bool is_named) {
    if (const std::string* name = captures_.find(value)) return spell_.capture(*name);
    std::string source = node_source(value);
    if (reads_of(value) > 1) source = spell_.capture(capture(value, "shared"), source);
    if (!is_named && (reads_of(value) == 0 || source.size() <= longest_inline)) return source;
    const std::string name = fmt::format("{}Part{}", name_, ++parts_);
    source_ += spell_.definition(name, source);
    return name;
  }

  std::string node_source(Value value) {
    Node node = value->producer();
    List<std::string> attributes;
    Ints attribute_inputs;
    for (const std::string& name : attribute_names(node)) {
      const std::string source = agreed(node, [&](Node twin) { return attr_source(twin, name, spell_); });
      const auto input = input_for_attribute(node->op, name, node->graph()->opset());
      if (source.empty() && !input)
        source_ += spell_.comment(fmt::format("The attribute {:?} of {:?} is left to the rule.", name, node->op));
      if (source.empty()) continue;
      attributes.push_back(source);
      if (input) attribute_inputs.push_back(static_cast<int64_t>(*input));
    }
    const bool is_plain = correction_of_operator(node->op).empty() && !node->op.starts_with(verbatim_mark) &&
                          node_term(Term::Kind::Op, node->op, {}).naming == Term::Naming::One;
    List<std::string> parts;
    const bool seen = node->outputs().size() > 1 && captures_.find(node);
    size_t needed = 0;
    for (size_t index = 0; !seen && index < node->inputs().size(); ++index) {
      Value input = node->input(index);
      const bool is_attribute = attribute_inputs.contains(static_cast<int64_t>(index));
      const bool is_shape = index == 1 && (node->is("Reshape") || node->is("Expand"));
      parts.push_back(!input                     ? spell_.word("Absent", "none")
                      : is_attribute || is_shape ? spell_.word("Any", "_")
                                                 : input_source(node, index));
      if (input && !is_attribute) needed = parts.size();
    }
    parts.truncate(needed);
    parts.append(seen ? List<std::string>{spell_.word("Rest<>", "...")} : attributes);
    if (value->output_index() > 0)
      parts.push_back(spell_.call("Output", "output", {std::to_string(value->output_index())}));
    if (node->outputs().size() > 1) parts.push_back(spell_.call("As", "node", {spell_.name(capture(node, "node"))}));
    return spell_.op(is_plain ? node->op : verbatim_mark + node->op, parts);
  }

  List<Node> nodes_;
  std::string name_;
  Speller spell_;
  std::string source_;
  Map<const void*, std::string> captures_;  // by value or node
  Map<Node, List<Node>> twins_;
  Map<std::string, size_t> counts_;
  size_t parts_ = 0;
};

}  // namespace graft::detail
