#pragma once
// Prints a pattern's table as C++ types.

#include <graft/pattern/shape_spec.hpp>
#include <graft/pattern/term.hpp>

namespace graft::detail {

inline std::string literal_text(const Literal& literal) {
  if (literal.kind == Literal::Kind::Text) return fmt::format("{:?}", std::string_view(literal.text.data()));
  return literal.kind == Literal::Kind::Real ? fmt::format("{}", literal.real) : std::to_string(literal.integer);
}

inline List<std::string> literal_texts(const Term& term) {
  List<std::string> texts;
  for (const Literal& literal : term.literals) texts.push_back(literal_text(literal));
  return texts;
}

/// Each letter of one side of a shape string, once.
inline List<std::string_view> letters_of(const AxisSpecs& axes) {
  List<std::string_view> letters;
  for (const AxisSpec& axis : axes) {
    for (const SizeTerm& term : axis.terms) {
      for (const std::string_view name : term.names) {
        if (!letters.contains(name)) letters.push_back(name);
      }
    }
  }
  return letters;
}

/// The parts of an Op that stand for its inputs.
inline List<const Term*> input_terms(const Term& op) {
  List<const Term*> inputs;
  for (const Term* part : op.parts) {
    if (!part->constrains_node()) inputs.push_back(part);
  }
  return inputs;
}

/// Parts more than `depth` levels down are printed as `...`.
inline std::string pattern_text(const Term& term, size_t depth = 1) {
  using enum Term::Kind;
  constexpr auto kinds = std::to_array<std::string_view>(
      {"Any",      "Const",  "Scalar", "Factor",  "Op",     "Parent", "Var",   "Each",    "Either",  "Repeat",
       "Inner",    "Shaped", "View",   "Where",   "Local",  "Like",   "Roots", "Readers", "Outputs", "Absent",
       "Optional", "Rest",   "Attr",   "AttrVar", "Ignore", "Opset",  "As",    "Output"});
  static_assert(kinds.size() == static_cast<size_t>(Output) + 1);
  const bool maybe = term.kind == Repeat && term.low == 0 && term.high == 1;
  const std::string_view kind = maybe ? "Maybe" : kinds[static_cast<size_t>(term.kind)];
  if (term.kind == Any || term.kind == Inner || term.kind == Absent) return std::string(kind);

  List<std::string> arguments;
  if (!term.name.empty() && !term.shapes && term.kind != Where) arguments.push_back(fmt::format("{:?}", term.name));
  if (term.kind == AttrVar && term.variable != term.name) arguments.push_back(fmt::format("{:?}", term.variable));
  arguments.append(literal_texts(term));
  if (term.kind == Parent || term.kind == Output || term.kind == Opset) arguments.push_back(std::to_string(term.low));
  if (term.kind == Opset && term.high != INT64_MAX) arguments.push_back(std::to_string(term.high));
  const bool implied = term.kind != Op && term.kind != Like && term.kind != Where && !term.shapes &&
                       term.parts.size() == 1 && term.parts[0]->kind == Any;
  if (!implied && !term.parts.empty() && depth == 0) arguments.push_back("...");
  for (const Term* part : term.parts) {
    if (!implied && depth > 0) arguments.push_back(pattern_text(*part, depth - 1));
  }
  if (term.shapes) arguments.push_back(fmt::format("{:?}", term.name));
  return fmt::format("{}<{}>", kind, comma_separated(arguments));
}

}  // namespace graft::detail
