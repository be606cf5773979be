#pragma once
// Draws the neighbourhood of a match or near miss in the original model, for Graphviz.

#include <graft/explain/explanation.hpp>
#include <graft/explain/trace.hpp>
#include <graft/match/mismatch.hpp>

namespace graft {

namespace detail {

/// Joins already escaped lines into one DOT string. Quotes `\` and `&`, or Graphviz would interpret `\N` and `&lt;`.
inline std::string dot_string(const List<std::string>& lines) {
  std::string text = "\"";
  for (size_t index = 0; index < lines.size(); ++index) {
    if (index > 0) text += "\\n";
    for (const char letter : lines[index]) {
      if (letter == '"' || letter == '\\') text += '\\';
      text += letter == '&' ? "&amp;" : std::string(1, letter);
    }
  }
  return text + '"';
}

/// Wraps at spaces, and truncates a line that is too long for Graphviz to read or draw.
inline List<std::string> wrapped(std::string_view text) {
  constexpr size_t width = 56;
  constexpr size_t longest = 200;
  List<std::string> lines;
  while (!text.empty()) {
    size_t end = text.size() <= width ? text.size() : text.rfind(' ', width);
    if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
    size_t kept = std::min(end, longest);
    while (kept < end && (static_cast<uint8_t>(text[kept]) & 0xC0U) == 0x80U) ++kept;  // UTF-8 continuation byte
    lines.push_back(fmt::format("{}{}", text.substr(0, kept), kept < end ? "..." : ""));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

class Picture {
 public:
  Picture(const Site& site, const List<Fault>& faults)
      : matched_(site.matched), faults_(&faults), drawn_(site.matched) {
    for (const Fault& fault : faults) {
      add(fault.node);
      for (Node node : fault.behind) add(node);
    }
    for (Node node : List(drawn_)) add_around(node);
  }

  std::string text(const std::string& title) const {
    std::string dot = fmt::format(
        "digraph {{\n  label={};\n  labelloc=t;\n  fontname=Helvetica;\n"
        "  node [shape=box, style=filled, fontname=Helvetica, fontsize=11];\n"
        "  edge [fontname=Helvetica, fontsize=9];\n",
        dot_string(wrapped(title)));
    for (size_t index = 0; index < drawn_.size(); ++index) dot += node_text(index) + edges_text(index);
    return dot + "}\n";
  }

 private:
  static constexpr size_t most_neighbours = 6;

  bool add(Node node) {
    const bool is_new = node && !node->is_exit() && !computes_sizes(node) && !drawn_.contains(node);
    if (is_new) drawn_.push_back(node);
    return is_new;
  }

  /// Adds the node's users, and its producers up to the first that is not a view, Cast or Dropout.
  void add_around(Node node) {
    constexpr int farthest = 6;
    for (size_t index = 0; index < std::min(node->inputs().size(), most_neighbours); ++index) {
      Node producer = node->input(index) ? node->input(index)->producer() : nullptr;
      for (int steps = 0; steps < farthest && add(producer); ++steps) {
        const bool passes_on = is_view(producer) || producer->is("Cast") || producer->is("Dropout");
        producer = passes_on && producer->input(0) ? producer->input(0)->producer() : nullptr;
      }
    }
    for (Value output : node->outputs()) {
      for (size_t index = 0; output && index < std::min(output->uses().size(), most_neighbours); ++index)
        add(output->uses()[index].node);
    }
  }

  std::string node_text(size_t index) const {
    Node node = drawn_[index];
    List<std::string> lines{escaped(node->op_type())};
    lines.append(wrapped(escaped(node->name.empty() && node->output() ? node->output()->name : node->name)));
    std::string_view style =
        matched_.contains(node) ? R"(fillcolor="#cfe8cf")" : R"(fillcolor=white, color=gray50, fontcolor=gray30)";
    for (const Fault& fault : *faults_) {
      if (fault.node != node) continue;
      style = R"(fillcolor="#ffd6d6", color=red, penwidth=3)";
      lines.push_back("");
      lines.append(wrapped(fault.reason));
    }
    return fmt::format("  n{} [label={}, {}];\n", index, dot_string(lines), style);
  }

  /// A node's incoming edges and graph outputs. For a matched or faulty node, also its constants and graph inputs.
  std::string edges_text(size_t index) const {
    Node node = drawn_[index];
    bool central = matched_.contains(node);
    for (const Fault& fault : *faults_) central = central || fault.node == node;
    const auto leaf = [&](const std::string& id, const std::string& label) {
      return fmt::format("  {} [label={}, shape=plaintext, style=solid];\n", id, dot_string(wrapped(label)));
    };
    std::string dot;
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      Value input = node->input(slot);
      if (!input) continue;
      const auto from =
          static_cast<size_t>(std::find(drawn_.begin(), drawn_.end(), input->producer()) - drawn_.begin());
      if (from < drawn_.size()) {
        dot += fmt::format("  n{} -> n{} [label={}];\n", from, index, dot_string(wrapped(escaped(facts_text(input)))));
      } else if (central && slot < most_neighbours && (input->constant() || !input->producer())) {
        dot += leaf(fmt::format("i{}_{}", index, slot), value_text(input)) +
               fmt::format("  i{0}_{1} -> n{0};\n", index, slot);
      }
    }
    for (Value output : node->outputs()) {
      if (!output || !output->is_output()) continue;
      const std::string id = fmt::format("o{}_{}", index, output->output_index());
      dot += leaf(id, fmt::format("the graph output {:?}", output->name)) + fmt::format("  n{} -> {};\n", index, id);
    }
    return dot;
  }

  List<Node> matched_;
  const List<Fault>* faults_;
  List<Node> drawn_;
};

}  // namespace detail

/// The matched nodes are green, and those at fault red, with the reason.
inline std::string to_dot(const Site& site, const List<Fault>& faults = {}) {
  const std::string where = site.scope.empty() ? "" : " in " + detail::escaped(site.scope);
  const std::string what =
      site.rule.empty() ? "the model cannot run" : site.rule + (faults.empty() ? " fires" : " does not fire");
  return detail::Picture(site, faults).text(what + where);
}

/// The first finding, or else the first rewrite.
inline std::string to_dot(const Explanation& explanation) {
  if (!explanation.findings.empty()) return to_dot(explanation.findings[0].sites[0], explanation.findings[0].faults);
  return explanation.fired.empty() ? "digraph {\n  \"no match and no near miss\" [shape=plaintext];\n}\n"
                                   : to_dot(explanation.fired[0]);
}

}  // namespace graft
