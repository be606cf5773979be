#pragma once
// Compile-time queries on a pattern's table.

#include <graft/pattern/shape_spec.hpp>
#include <graft/pattern/term.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

/// The kind of thing that a name binds. Sizes have their own namespace, so `Var<"B">` and the letter B do not clash.
enum class Sort : uint8_t { Value, Node, List, Factor, Size, Attribute };
enum class Presence : uint8_t { Never, Sometimes, Always };

constexpr bool binds_here(const Term& term, Sort sort, std::string_view name) {
  using enum Term::Kind;
  if (term.kind == Shaped || term.kind == View) {
    return sort == Sort::Size && count_name(term.shapes->source, name) + count_name(term.shapes->result, name) > 0;
  }
  if (term.kind == AttrVar) return sort == Sort::Attribute && term.variable == name;
  if (term.name != name) return false;
  return (sort == Sort::Value && (term.kind == Var || term.kind == Const)) || (sort == Sort::Node && term.kind == As) ||
         (sort == Sort::List && term.kind == Each) || (sort == Sort::Factor && term.kind == Factor);
}

/// Whether a match of `term` binds the name always, sometimes or never. From outside, a Local's values are a list.
constexpr Presence presence(const Term& term, Sort sort, std::string_view name) {
  using enum Term::Kind;
  if (binds_here(term, sort, name)) return Presence::Always;
  if (term.kind == Local && has_word(term.name, name)) {
    const auto inside = [&](Sort other) { return presence(*term.parts[0], other, name); };
    return sort == Sort::List ? std::max(inside(Sort::Value), inside(Sort::List)) : Presence::Never;
  }
  Presence most = Presence::Never;
  Presence least = Presence::Always;
  for (size_t index = 0; index < term.parts.size(); ++index) {
    Presence part = presence(*term.parts[index], sort, name);
    const bool skippable =
        term.kind == Optional || term.kind == Rest || (term.kind == Repeat && index == 0 && term.low == 0);
    if (skippable) part = std::min(part, Presence::Sometimes);
    most = std::max(most, part);
    least = std::min(least, part);
  }
  return term.kind == Either && least != Presence::Always ? std::min(most, Presence::Sometimes) : most;
}

/// Whether `term` can bind each of the names, which stand between spaces.
constexpr bool binds_each(const Term& term, std::string_view names) {
  while (!names.empty()) {
    const std::string_view name = take_word(names);
    bool is_bound = name.empty();
    for (const Sort sort : {Sort::Value, Sort::Size, Sort::Attribute, Sort::Node, Sort::List, Sort::Factor})
      is_bound = is_bound || presence(term, sort, name) != Presence::Never;
    if (!is_bound) return false;
  }
  return true;
}

/// Whether `term` has a free Inner, which no Repeat or Readers within it binds; with `always`, in each of its
/// alternatives.
constexpr bool has_inner(const Term& term, bool always) {
  if (term.kind == Term::Kind::Inner) return true;
  if (term.binds_inner()) return has_inner(*term.parts[1], always);
  if (always && (term.kind == Term::Kind::Optional || term.kind == Term::Kind::Rest)) return false;
  bool any = false;
  bool all = true;
  for (const Term* part : term.parts) {
    const bool found = has_inner(*part, always);
    any = any || found;
    all = all && found;
  }
  return always && term.kind == Term::Kind::Either ? all : any;
}

/// Whether `term` binds a value or node that `earlier` always binds too.
constexpr bool shares_capture(const Term& whole, const Term& term, std::span<const Term* const> earlier) {
  for (const Sort sort : {Sort::Value, Sort::Node}) {
    if (term.name.empty() || !binds_here(term, sort, term.name) || presence(whole, sort, term.name) != Presence::Always)
      continue;
    for (const Term* root : earlier) {
      if (presence(*root, sort, term.name) == Presence::Always) return true;
    }
  }
  bool shares = false;
  for (const Term* part : term.parts) shares = shares || shares_capture(whole, *part, earlier);
  return shares;
}

/// Whether `term` or one of its parts, at any depth, passes the test.
constexpr bool contains(const Term& term, bool (*is_part)(const Term&)) {
  bool found = is_part(term);
  for (const Term* part : term.parts) found = found || contains(*part, is_part);
  return found;
}

/// The distinct terms of a pattern, breadth first.
inline List<const Term*> terms_of(const Term& pattern) {
  List<const Term*> terms{&pattern};
  for (size_t next = 0; next < terms.size(); ++next) {
    for (const Term* part : terms[next]->parts) {
      if (!terms.contains(part)) terms.push_back(part);
    }
  }
  return terms;
}

template <class Pattern>
consteval const Term& checked_pattern() {
  static_assert(HasTerm<Pattern>, "graft: this is not a pattern");
  static_assert(Pattern::term.matches_value(), "graft: a pattern must match a value");
  static_assert(!has_inner(Pattern::term, false), "graft: Inner belongs in the step of a Repeat, Maybe or Readers");
  static_assert(!contains(Pattern::term, [](const Term& part) { return part.kind == Term::Kind::Like; }),
                "graft: Like belongs in a replacement");
  return Pattern::term;
}

}  // namespace graft::detail
