#pragma once
// A pattern in a few lines: its operators and their attributes, without conditions and most captures.

#include <graft/pattern/checks.hpp>
#include <graft/pattern/text.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// `a | b` is an Either, `[Op] p` is `p` with or without that step around it, and `{Op Op} p` is `p` under any run of
/// those steps.
class Outline {
 public:
  /// A line for each alternative, and then `A = ...` for each long part that comes more than once.
  static List<std::string> of(const Term& pattern) {
    Outline outline;
    outline.count(pattern);
    List<const Term*> alternatives;
    flatten(pattern, alternatives);
    List<std::string> lines;
    for (const Term* alternative : alternatives)
      lines.push_back((lines.empty() ? "" : "or ") + outline.text(*alternative));
    for (size_t index = outline.definitions_.size(); index-- > 0;) lines.push_back(outline.definitions_[index]);
    return lines;
  }

 private:
  using Kind = Term::Kind;
  static constexpr size_t longest_repeated = 24;

  /// Strips the wrappers that the outline leaves out.
  static const Term* bare(const Term* term) {
    const Kind inner = term->kind == Kind::Var ? bare(term->parts[0])->kind : Kind::Any;
    const bool wraps = term->kind == Kind::Where || term->kind == Kind::Shaped || term->kind == Kind::Each ||
                       term->kind == Kind::Local || (inner != Kind::Any && inner != Kind::Scalar);
    return wraps ? bare(term->parts[0]) : term;
  }

  static void flatten(const Term& term, List<const Term*>& alternatives) {
    if (bare(&term)->kind != Kind::Either) {
      alternatives.push_back(bare(&term));
      return;
    }
    for (const Term* part : bare(&term)->parts) flatten(*part, alternatives);
  }

  void count(const Term& wrapped) {
    const Term& term = *bare(&wrapped);
    if (++uses_[&term] > 1) return;
    for (const Term* part : term.kind == Kind::Repeat ? term.parts.subspan(1) : term.parts) count(*part);
  }

  static std::string joined(const List<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text += fmt::format("{}{}", text.empty() ? "" : separator, part);
    return text;
  }

  /// The operators on the way to the step's Inner.
  static void step_operators(const Term& term, List<std::string>& names) {
    if (term.is_node() && !names.contains(std::string(term.name))) names.push_back(std::string(term.name));
    for (const Term* part : term.parts) {
      if (has_inner(*part, false) || term.kind == Kind::Repeat) step_operators(*part, names);
    }
  }

  std::string text(const Term& wrapped) {
    const Term& term = *bare(&wrapped);
    if (const std::string* name = names_.find(&term)) return *name;
    std::string spelled = spell(term);
    if (uses_[&term] < 2 || spelled.size() <= longest_repeated) return spelled;
    const size_t index = definitions_.size();
    const std::string name = index < 26 ? std::string(1, static_cast<char>('A' + index)) : fmt::format("P{}", index);
    definitions_.push_back(fmt::format("{} = {}", name, spelled));
    return names_[&term] = name;
  }

  std::string spell(const Term& term) {
    List<std::string> parts;
    if (term.kind == Kind::Repeat) {
      step_operators(*term.parts[0], parts);
      const std::string steps = joined(parts, " ");
      return fmt::format("{}{}{} {}", term.high == 1 ? '[' : '{', steps, term.high == 1 ? ']' : '}',
                         text(*term.parts[1]));
    }
    for (const Term* part : term.parts) {
      const std::string inner = term.kind == Kind::Var ? "" : text(*part);
      if (!inner.empty() && (term.kind != Kind::Either || !parts.contains(inner))) parts.push_back(inner);
    }
    const std::string literals = comma_separated(literal_texts(term));
    switch (term.kind) {
      case Kind::Op:
      case Kind::Parent: return fmt::format("{}({})", term.name, comma_separated(parts));
      case Kind::Either: return parts.size() == 1 ? parts[0] : '(' + joined(parts, " | ") + ')';
      case Kind::Roots: return joined(parts, " and ");
      case Kind::Readers: return fmt::format("each {} of {}", parts[0], parts[1]);
      case Kind::Outputs: return "each output of " + parts[0];
      case Kind::Inner: return "it";
      case Kind::AttrVar: return fmt::format("{}={}", term.name, term.variable);
      case Kind::View: return fmt::format("view({}, {:?})", parts[0], term.name);
      case Kind::Var: return std::string(term.name);
      case Kind::Const: return "constant";
      case Kind::Factor:
      case Kind::Scalar: return literals.empty() ? "number" : literals;
      case Kind::Attr:
        return fmt::format("{}={}", term.name, term.literals.size() == 1 ? literals : '[' + literals + ']');
      case Kind::Absent: return "none";
      case Kind::Optional: return parts[0] + '?';
      case Kind::Rest: return parts[0] == "_" ? "..." : parts[0] + "...";
      case Kind::Any: return "_";
      default: return {};
    }
  }

  Map<const Term*, size_t> uses_;
  Map<const Term*, std::string> names_;
  List<std::string> definitions_;
};

}  // namespace graft::detail
