#pragma once
// Builds a pattern's table from its syntax, with the checks that the pattern types make at compile time.

#include <graft/language/literals.hpp>
#include <graft/language/term_store.hpp>
#include <graft/pattern/idioms.hpp>
#include <graft/pattern/text.hpp>
#include <graft/rewrite/rule.hpp>

namespace graft::detail {

/// Callbacks, by the number that a `where` gives.
using Predicates = Map<int64_t, std::function<bool(Value)>>;

class PatternReader {
 public:
  /// With each `let` spelled out. The checks and the generator walk a pattern as a tree.
  static constexpr size_t most_parts = 20'000;

  /// A `where` may name a predicate of the `known` rules.
  PatternReader(const Source& source, TermStore& store, const RuleSet& known, const Predicates& predicates)
      : source_(&source), store_(&store), known_(&known), predicates_(&predicates) {}

  void define(const Token& name, const Syntax& pattern) {
    if (name.kind != Token::Kind::Name || !is_capital(name.text[0]))
      source_->fail(name.span, "the name after `let` starts with a capital, unlike that of a capture");
    if (!lets_.add(name.text, part(pattern))) source_->fail(name.span, "{} is defined twice", name.text);
    let_names_.push_back(name.text);
  }

  /// The pattern of a rule.
  const Term& whole(const Syntax& syntax) {
    const Term& pattern = *part(syntax);
    require_value(pattern, syntax);
    if (has_inner(pattern, false)) fail(syntax, "`it` belongs in the step of a repeat, maybe, around or readers");
    if (contains(pattern, [](const Term& term) { return term.kind == Kind::Like; }))
      fail(syntax, "`like` belongs in a replacement");
    // Such a predicate takes every capture of its rule for granted.
    const auto is_same = [&](const AnyRule& rule) { return numbers_.of(*rule.pattern) == numbers_.of(pattern); };
    if (contains(pattern, [](const Term& term) { return term.on_captures != nullptr; }) &&
        std::none_of(known_->begin(), known_->end(), is_same))
      fail(syntax,
           "a `where` in this pattern reads the whole match, and holds only for the pattern that it comes with");
    return pattern;
  }

  const Term* value(const Syntax& syntax) {
    const Term* term = nested(syntax);
    require_value(*term, syntax);
    return term;
  }

  /// Where a term was written, unless it is ready-made.
  Span place_of(const Term& term, Span otherwise) const {
    return extents_.contains(&term) ? extents_.find(&term)->span : otherwise;
  }

  TermNumbers& numbers() { return numbers_; }

 private:
  using Kind = Term::Kind;

  struct Extent {
    size_t parts = 1;
    size_t depth = 1;
    Span span{};
  };

  /// One of the language's functions. Its usage has an argument in brackets where that is optional.
  struct Word {
    std::string_view usage;
    size_t least;
    size_t most;
    Term (PatternReader::*read)(const Syntax&, Kind);
    Kind kind;
  };

  static const List<Word>& words() {
    using Self = PatternReader;
    static const List<Word> all{{"var(name[, pattern])", 1, 2, &Self::capture, Kind::Var},
                                {"each(name[, pattern])", 1, 2, &Self::capture, Kind::Each},
                                {"const([name])", 0, 1, &Self::named, Kind::Const},
                                {"node(name)", 1, 1, &Self::named, Kind::As},
                                {"scalar()", 0, 0, &Self::named, Kind::Scalar},
                                {"optional([pattern])", 0, 1, &Self::wrapper, Kind::Optional},
                                {"rest([pattern])", 0, 1, &Self::wrapper, Kind::Rest},
                                {"outputs(pattern)", 1, 1, &Self::wrapper, Kind::Outputs},
                                {"unshared(pattern)", 1, 1, &Self::wrapper, Kind::Where},
                                {"roots(pattern, pattern, ...)", 2, SIZE_MAX, &Self::roots, Kind::Roots},
                                {"maybe(step, pattern)", 2, 2, &Self::loop, Kind::Repeat},
                                {"around(step, pattern)", 2, 2, &Self::loop, Kind::Repeat},
                                {"repeat(step, pattern[, least[, most]])", 2, 4, &Self::loop, Kind::Repeat},
                                {"readers(step, pattern[, least])", 2, 3, &Self::loop, Kind::Readers},
                                {"scaled(name, pattern)", 2, 2, &Self::scaled, Kind::Repeat},
                                {"factor(name, exponent)", 2, 2, &Self::factor, Kind::Factor},
                                {R"(shaped(pattern, "B S D"))", 2, 2, &Self::shapes, Kind::Shaped},
                                {R"(view(pattern, "B S D -> B D S"))", 2, 2, &Self::shapes, Kind::View},
                                {R"(where(pattern, "text"))", 2, 3, &Self::where, Kind::Where},
                                {R"(local("names", pattern))", 2, 2, &Self::local, Kind::Local},
                                {"such_as(pattern, sample, ...)", 2, SIZE_MAX, &Self::such_as, Kind::Any},
                                {R"(parent("Op", index, pattern))", 3, 3, &Self::parent, Kind::Parent},
                                {"like(node, inputs...)", 1, SIZE_MAX, &Self::like, Kind::Like},
                                {"ignore(attributes...)", 0, SIZE_MAX, &Self::ignore, Kind::Ignore},
                                {R"(because(attribute=value, "why"))", 2, 2, &Self::because, Kind::Attr},
                                {"opset(first[, last])", 1, 2, &Self::numbered, Kind::Opset},
                                {"output(index)", 1, 1, &Self::numbered, Kind::Output}};
    return all;
  }

  template <class... Args>
  [[noreturn]] void fail(const Syntax& at, fmt::format_string<Args...> message, Args&&... args) const {
    source_->fail(at.span, message, std::forward<Args>(args)...);
  }

  void require_value(const Term& term, const Syntax& at) const {
    if (!term.matches_value()) fail(at, "this belongs directly among the inputs of an operator");
  }

  const Term* nested(const Syntax& syntax) {
    const Term* term = part(syntax);
    if (term->has_several_roots()) fail(syntax, "roots, readers and outputs must be outermost");
    return term;
  }

  const Term* part(const Syntax& syntax) {
    using enum Syntax::Kind;
    if (syntax.kind == Name && is_capital(syntax.text[0])) {
      if (const Term* const* defined = lets_.find(syntax.text)) return *defined;
      fail(syntax, "no `let` defines {}{}; a capture starts with a small letter, and an operator has brackets",
           syntax.text, suggestion_for(syntax.text, let_names_));
    }
    return kept(term_of(syntax), syntax);
  }

  const Term* kept(const Term& term, const Syntax& at) {
    Extent extent{.span = at.span};
    for (const auto& inner : {term.parts, term.samples}) {
      for (const Term* each : inner) {
        const Extent own = extents_.contains(each) ? extents_[each] : Extent{};
        extent.parts += own.parts;
        extent.depth = std::max(extent.depth, own.depth + 1);
      }
    }
    if (extent.parts > most_parts || extent.depth > SyntaxParser::deepest)
      fail(at, "spelled out, this has more than {} parts or {} levels", most_parts, SyntaxParser::deepest);
    const Term* stored = store_->keep(term);
    extents_.add(stored, extent);
    return stored;
  }

  Term term_of(const Syntax& syntax) {
    using enum Syntax::Kind;
    if (syntax.is(Name, "_")) return Any::term;
    if (syntax.is(Name, "it")) return Inner::term;
    if (syntax.is(Name, "none")) return Absent::term;
    if (syntax.is(Name, "...")) return Rest<>::term;
    if (syntax.kind == Name) return {.kind = Kind::Var, .name = name_in(syntax), .parts = parts_of<Any>};
    if (syntax.is(Operator, ":")) return capture(syntax, Kind::Var);
    if (syntax.is(Operator, "|")) return {.kind = Kind::Either, .parts = values(syntax.parts)};
    if (syntax.is(Operator, "=")) return attribute(syntax);
    if (syntax.kind == Number || (syntax.is(Operator, "/") && syntax.parts[0].kind == Number))
      return {.kind = Kind::Scalar, .literals = store_->keep(graft::List<Literal>{read_literal(syntax, *source_)})};
    if (syntax.kind == QuotedCall || (syntax.kind == Call && is_plain_operator(syntax.text))) return op(syntax);
    if (syntax.kind == Operator)
      fail(syntax, "`{}` belongs in a condition; write an operator as Add(a, b)", syntax.text);
    if (syntax.kind != Call) fail(syntax, "a text or a list is no pattern");
    graft::List<std::string> names;
    for (const Word& word : words()) {
      if (names.push_back(std::string(word.usage.substr(0, word.usage.find('(')))) != syntax.text) continue;
      if (syntax.parts.size() < word.least || syntax.parts.size() > word.most) fail(syntax, "write {}", word.usage);
      return (this->*word.read)(syntax, word.kind);
    }
    names.push_back(std::string(correction_of_operator(syntax.text)));
    fail(syntax, "there is no {}{}", syntax.text, suggestion_for(syntax.text, names));
  }

  std::span<const Term* const> values(std::span<const Syntax> arguments) {
    List<const Term*> terms;
    for (const Syntax& argument : arguments) terms.push_back(value(argument));
    return store_->keep(std::move(terms));
  }
  /// The pattern at that index, or Any.
  std::span<const Term* const> value_at(const Syntax& call, size_t index) {
    return index < call.parts.size() ? values(std::span(call.parts).subspan(index, 1)) : parts_of<Any>;
  }

  std::string_view name_in(const Syntax& syntax) {
    if ((syntax.kind != Syntax::Kind::Name && syntax.kind != Syntax::Kind::Text) || syntax.text.empty())
      fail(syntax, "expected a name");
    return store_->keep(syntax.text);
  }
  std::string_view text_in(const Syntax& syntax) {
    if (syntax.kind != Syntax::Kind::Text) fail(syntax, "expected a text in quotes");
    return store_->keep(syntax.text);
  }
  int64_t integer_at(const Syntax& call, size_t index, int64_t otherwise, int64_t least = 0) const {
    if (index >= call.parts.size()) return otherwise;
    const Literal number = read_number(call.parts[index], *source_);
    if (number.kind != Literal::Kind::Integer || number.integer < least)
      fail(call.parts[index], "expected an integer of at least {}", least);
    return number.integer;
  }

  int64_t index_at(const Syntax& call, size_t place, int64_t least) const {
    constexpr int64_t highest = 4096;
    const int64_t index = integer_at(call, place, 0, least);
    if (index > highest) fail(call.parts[place], "expected an integer of at most {}", highest);
    return index;
  }

  Term capture(const Syntax& call, Kind kind) {
    return {.kind = kind, .name = name_in(call.parts[0]), .parts = value_at(call, 1)};
  }
  Term named(const Syntax& call, Kind kind) {
    return {.kind = kind, .name = call.parts.empty() ? std::string_view() : name_in(call.parts[0])};
  }
  Term wrapper(const Syntax& call, Kind kind) {
    Term term = kind == Kind::Where ? Unshared<Any>::term : Term{.kind = kind};
    term.parts = value_at(call, 0);
    return term;
  }
  Term numbered(const Syntax& call, Kind kind) {
    const int64_t low = index_at(call, 0, 0);
    return {.kind = kind, .low = low, .high = kind == Kind::Opset ? integer_at(call, 1, INT64_MAX, low) : 0};
  }

  Term roots(const Syntax& call, Kind kind) {
    const Term term{.kind = kind, .parts = values(call.parts)};
    kept(term, call);  // for its limit, which bounds the next check
    if (!roots_are_connected(term.parts)) fail(call, "each root must share a capture with an earlier one");
    return term;
  }

  Term loop(const Syntax& call, Kind kind) {
    Term term{.kind = kind, .parts = values(std::span(call.parts).first(2))};
    if (!has_inner(*term.parts[0], true)) fail(call.parts[0], "each alternative of a step must contain `it`");
    const Term usual = Repeat<Inner, Any>::term;
    if (kind == Kind::Readers) {
      term.low = call.parts.size() > 2 ? index_at(call, 2, 1) : Readers<Inner, Any>::term.low;
    } else if (call.text == "repeat") {
      term.low = integer_at(call, 2, usual.low);
      term.high = integer_at(call, 3, std::max(usual.high, term.low), term.low);
    } else {
      term.low = call.text == "around" ? 1 : 0;
      term.high = 1;
    }
    return term;
  }

  /// `Scaled`, with the name of its factors changed.
  Term scaled(const Syntax& call, Kind /*kind*/) {
    const std::string_view name = name_in(call.parts[0]);
    const std::function<const Term*(Term)> renamed = [&](Term term) {
      List<const Term*> parts;
      for (const Term* inner : term.parts) parts.push_back(renamed(*inner));
      term.parts = store_->keep(std::move(parts));
      if (term.kind == Kind::Factor) term.name = name;
      return kept(term, call);
    };
    Term term = Scaled<"", Any>::term;
    term.parts = store_->keep(List<const Term*>{renamed(*term.parts[0]), value(call.parts[1])});
    return term;
  }

  Term factor(const Syntax& call, Kind kind) {
    const int64_t exponent = integer_at(call, 1, 1, -1);
    if (exponent != 1 && exponent != -1) fail(call.parts[1], "the exponent is 1 or -1");
    return {.kind = kind, .name = name_in(call.parts[0]), .low = exponent};
  }

  Term shapes(const Syntax& call, Kind kind) {
    const std::string_view text = text_in(call.parts[1]);
    const ShapeSpec* spec = store_->keep(ShapeSpec(text));
    if (!spec->valid || spec->has_arrow != (kind == Kind::View))
      fail(call.parts[1], "malformed shape string; write {:?}",
           kind == Kind::View ? "B (N H) -> N B H" : "... S+P 3*D");
    if (kind == Kind::View && !spec->is_movement())
      fail(call.parts[1], "a view may only group, split, reorder and add letters, each once a side");
    return {.kind = kind, .name = text, .parts = value_at(call, 0), .shapes = spec};
  }

  /// A predicate in C++ relies on its pattern, so it is found by that too.
  Term where(const Syntax& call, Kind kind) {
    Term term{.kind = kind, .name = text_in(call.parts[1]), .parts = value_at(call, 0)};
    if (call.parts.size() == 3) {
      const auto* predicate = predicates_->find(integer_at(call, 2, 0));
      if (!predicate) fail(call.parts[2], "no predicate has this number");
      term.on_value_closure = store_->keep(*predicate);
      return term;
    }
    if (wheres_.empty()) collect_wheres();
    List<std::string> texts;
    for (const Term* known : wheres_) {
      if (texts.push_back(std::string(known->name)) != term.name) continue;
      if (numbers_.of(*known->parts[0]) != numbers_.of(*term.parts[0])) continue;
      const bool is_found = term.on_value || term.on_captures;
      if (is_found && (term.on_value != known->on_value || term.on_captures != known->on_captures))
        fail(call.parts[1], "two predicates have this text and pattern");
      term.on_value = known->on_value;
      term.on_captures = known->on_captures;
    }
    if (term.on_value || term.on_captures) return term;
    if (texts.contains(std::string(term.name)))
      fail(call.parts[0], "the predicate {:?} is for another pattern, which `rules` prints", term.name);
    fail(call.parts[1], "no built-in rule has the predicate {:?}{}; state a condition after `if`", term.name,
         suggestion_for(term.name, texts));
  }

  void collect_wheres() {
    List<const Term*> pending{&FloatCastStep::term};
    for (const AnyRule& rule : *known_) pending.push_back(rule.pattern);
    for (Set<const Term*> seen; !pending.empty();) {
      const Term* term = pending.pop_back();
      if (!seen.add(term)) continue;
      if (term->on_value || term->on_captures) wheres_.push_back(term);
      for (const auto& inner : {term->parts, term->samples}) pending.append({inner.begin(), inner.end()});
    }
  }

  Term local(const Syntax& call, Kind kind) {
    const Term term{.kind = kind, .name = text_in(call.parts[0]), .parts = value_at(call, 1)};
    if (!binds_each(*term.parts[0], term.name)) fail(call.parts[0], "one of these names is not in the pattern");
    return term;
  }

  Term such_as(const Syntax& call, Kind /*kind*/) {
    Term term = *value(call.parts[0]);
    term.samples = values(std::span(call.parts).subspan(1));
    for (const Term* sample : term.samples) {
      if (has_inner(*sample, false) != has_inner(term, false)) fail(call, "a sample has an `it` if its pattern does");
    }
    return term;
  }

  Term ignore(const Syntax& call, Kind kind) {
    std::string names;
    for (const Syntax& name : call.parts) names += fmt::format("{}{}", names.empty() ? "" : " ", name_in(name));
    return {.kind = kind, .name = store_->keep(names)};
  }

  Term because(const Syntax& call, Kind kind) {
    Term term = *part(call.parts[0]);
    if (term.kind != kind) fail(call.parts[0], "expected an attribute with its value");
    term.why = text_in(call.parts[1]);
    return term;
  }

  Term attribute(const Syntax& assignment) {
    const std::string_view name = name_in(assignment.parts[0]);
    const Syntax& given = assignment.parts[1];
    if (given.kind == Syntax::Kind::Name && !number_named(given.text))
      return {.kind = Kind::AttrVar, .name = name, .variable = name_in(given)};
    if (given.is(Syntax::Kind::Call, "var") && given.parts.size() == 1)
      return {.kind = Kind::AttrVar, .name = name, .variable = name_in(given.parts[0])};
    List<Literal> literals;
    for (const Syntax& entry : given.kind == Syntax::Kind::List ? std::span(given.parts) : std::span(&given, 1))
      literals.push_back(read_literal(entry, *source_));
    if (literals.empty()) fail(given, "an attribute needs a value");
    return {.kind = Kind::Attr, .name = name, .literals = store_->keep(std::move(literals))};
  }

  std::span<const Term* const> node_parts(std::span<const Syntax> arguments) {
    List<const Term*> parts;
    for (const Syntax& argument : arguments) {
      parts.push_back(nested(argument));
      if (!rest_is_last({parts.begin(), parts.size()})) fail(argument, "no input may follow the rest");
    }
    return store_->keep(std::move(parts));
  }

  Term like(const Syntax& call, Kind kind) {
    return {.kind = kind, .name = name_in(call.parts[0]), .parts = node_parts(std::span(call.parts).subspan(1))};
  }

  Term parent(const Syntax& call, Kind kind) {
    Term term = node_term(kind, name_in(call.parts[0]), value_at(call, 2));
    term.low = index_at(call, 1, -1);
    check_names(term, call);
    return term;
  }

  Term op(const Syntax& call) {
    const Term term = node_term(Kind::Op, store_->keep(call.text), node_parts(call.parts));
    check_names(term, call);
    return term;
  }

  /// The mistake in an attribute is shown at that attribute.
  void check_names(const Term& node, const Syntax& call) const {
    if (node.name.empty()) fail(call, "an operator needs a name");
    const NameFaults faults = name_faults(node);
    if (!faults.op.empty()) {
      fail(call, R"(there is no operator {:?} (did you mean {}?); one of your own is domain::Name, or "=Name")",
           node.name, faults.op);
    }
    for (size_t index = 0; (!faults.attribute.empty() || faults.has_wrong_kind) && index < node.parts.size(); ++index) {
      Term alone = node;
      alone.parts = node.parts.subspan(index, 1);
      const NameFaults own = name_faults(alone);
      const std::string_view name = alone.parts[0]->name;
      if (own.attribute == "(none)") fail(call.parts[index], "{} has no attributes", node.name);
      if (!own.attribute.empty())
        fail(call.parts[index], "{} has no attribute {:?} (did you mean {}?)", node.name, name, own.attribute);
      if (const NameRow* row = find_name_row(node.name); row && own.has_wrong_kind)
        fail(call.parts[index], "the {} of {} is of the kind {}", name, node.name, row->kind_of(name));
    }
    if (!faults.attribute.empty() || faults.has_wrong_kind) fail(call, "the attributes suit none of these operators");
    if (faults.has_wrong_arity) fail(call, "{} has another number of inputs; `...` leaves them open", node.name);
  }

  const Source* source_;
  TermStore* store_;
  const RuleSet* known_;
  const Predicates* predicates_;
  Map<std::string, const Term*> lets_;
  List<std::string> let_names_;
  Map<const Term*, Extent> extents_;
  List<const Term*> wheres_;
  TermNumbers numbers_;
};

/// The names of this sort that the pattern can bind.
inline List<std::string> names_in(const Term& pattern, Sort sort) {
  List<std::string> names;
  for (const Term* term : terms_of(pattern)) {
    List<std::string_view> own{term->kind == Term::Kind::AttrVar ? term->variable : term->name};
    if (term->shapes) own = letters_of(term->shapes->result);
    for (const std::string_view name : own) {
      if (binds_here(*term, sort, name) && !names.contains(std::string(name))) names.push_back(std::string(name));
    }
  }
  return names;
}

}  // namespace graft::detail
