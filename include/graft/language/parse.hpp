#pragma once
// Rules from text. docs/rule-files.md describes the language.

#include <graft/io/mapped_file.hpp>
#include <graft/language/conditions.hpp>
#include <graft/language/print.hpp>
#include <graft/match/find.hpp>
#include <graft/rewrite/declarative.hpp>

namespace graft {

namespace detail {

/// The body of a rule from text.
struct TextRule {
  const Term* replacement = nullptr;
  bool replaces_node = false;
  bool is_unchecked = false;
  List<ConditionReader::Conjunct> conditions{};
  /// A target of standard operators alone does not get one of these.
  List<std::string_view> vendor_ops{};

  Values operator()(const Captures& match, Builder& builder) const {
    for (const auto& [text, evaluate] : conditions) {
      bool is_true = false;
      try {
        is_true = evaluate(match).constant() != 0;
      } catch (const Error& error) {
        builder.refuse("`{}` is not known: {}", text, error.what());
      }
      builder.require(is_true, "`{}` is false", text);
    }
    for (const std::string_view op : vendor_ops)
      builder.require(!builder.target().is_standard, "target {} has no {}", builder.target().name, op);
    if (is_unchecked) builder.note("the rule is marked as unchecked, so nothing shows that it keeps the answers");
    const Replacement made(match, builder);
    return replaces_node ? made.whole_node(*replacement) : Values{made.value(*replacement, match.root()->type())};
  }
};

class RuleReader {
 public:
  static constexpr size_t most_rules = 1000;

  RuleReader(std::string_view text, std::string name, const RuleSet& known, Predicates predicates = {})
      : source_(text, std::move(name)),
        parser_(source_),
        predicates_(std::move(predicates)),
        patterns_(source_, *store_, known, predicates_) {}
  RuleReader(const RuleReader&) = delete;
  RuleReader& operator=(const RuleReader&) = delete;
  ~RuleReader() = default;

  RuleSet rules() {
    if (parser_.at_end()) source_.fail({}, "it has no rule");
    read_definitions();
    RuleSet rules;
    List<std::string_view> names;
    for (; !parser_.at_end(); read_definitions()) {
      const Token first = parser_.take();
      if (first.kind != Token::Kind::Name || first.text != "rule") {
        source_.fail(first.span, "expected `rule` or `let`, not {:?}{}", source_.at(first.span),
                     suggestion_for(first.text, {"rule", "let"}));
      }
      const std::string_view name = rules.push_back(rule()).name;
      if (names.contains(name)) source_.fail(first.span, "there are two rules {}", name);
      if (names.size() == most_rules) source_.fail(first.span, "there are more than {} rules", most_rules);
      names.push_back(name);
    }
    return rules;
  }

  /// For a text with one rule. One that is to get a body ends after its pattern.
  AnyRule only_rule(bool is_declarative) {
    read_definitions();
    parser_.expect("rule");
    AnyRule only = is_declarative ? rule() : head().first;
    if (!parser_.at_end()) parser_.fail_for("the end");
    return only;
  }

 private:
  void read_definitions() {
    while (parser_.is_at("let") || parser_.is_at("version")) {
      const bool is_version = parser_.take().text == "version";
      const Token name = parser_.take();
      if (is_version && parse_integer(name.text) != rules_version) {
        source_.fail(name.span, "this release reads version {} of the language, not {:?}", rules_version, name.text);
      } else if (!is_version) {
        parser_.expect("=");
        patterns_.define(name, parser_.expression());
      }
    }
  }

  const Term& checked_pattern(const Syntax& syntax) {
    const Term& pattern = patterns_.whole(syntax);
    try {
      check_registered_names(pattern);
    } catch (const Bug& mistake) {
      source_.fail(syntax.span, "{}", mistake.what());
    }
    return pattern;
  }

  /// The name, options and pattern, with the place of that.
  std::pair<AnyRule, Span> head() {
    AnyRule rule;
    const Token name = parser_.take();
    if (name.kind == Token::Kind::Symbol || name.text.empty() || escaped(name.text) != name.text ||
        name.text.find_first_of(" ,=") != std::string::npos)
      source_.fail(name.span, "a rule needs a name of one word, as in `rule drop-negation: Neg(Neg(x)) => x`");
    rule.name = store_->keep(name.text);
    rule.storage = store_;
    if (parser_.take("(")) {
      for (const Syntax& option : parser_.entries(")")) set_option(rule, option);
    }
    parser_.expect(":");
    const Syntax pattern = parser_.expression();
    rule.pattern = &checked_pattern(pattern);
    return {rule, pattern.span};
  }

  AnyRule rule() {
    auto [rule, place] = head();
    TextRule body{.replaces_node = rule.pattern->kind == Term::Kind::Outputs, .is_unchecked = rule.is_unchecked};
    if (rule.pattern->has_several_roots() && !body.replaces_node)
      source_.fail(place, "a rule with roots or readers needs a body, in Python or C++");
    ConditionReader conditions(source_, *rule.pattern);
    if (parser_.take("if")) {
      const Syntax condition = parser_.expression();
      body.conditions = conditions.conjuncts(condition);
      rule.notable_numbers = store_->keep(conditions.numbers());
      rule.condition = store_->keep(std::string(source_.at(condition.span)));
    }
    parser_.expect("=>");
    const Syntax replacement = parser_.expression();
    rule.replacement = body.replacement = patterns_.value(replacement);
    check_replacement(rule, replacement.span);
    check_variables(rule, conditions.attributes_read(), place);
    for (const Term* term : terms_of(*rule.replacement)) {
      if (term->kind == Term::Kind::Op && term->name.starts_with("com.microsoft::"))
        body.vendor_ops.push_back(term->name);
    }
    rule.rewrite = std::move(body);
    return rule;
  }

  void set_option(AnyRule& rule, const Syntax& option) {
    const bool has_value = option.is(Syntax::Kind::Operator, "=") && option.parts[1].parts.empty();
    const std::string& name = has_value ? option.parts[0].text : option.text;
    const List<std::string> known{"summary", "stage", "follows", "needs", "may_recompute", "unchecked"};
    if (!known.contains(name)) {
      source_.fail(option.span, "a rule has no option {:?}{}; choose from {}", source_.at(option.span),
                   suggestion_for(name, known), comma_separated(known));
    }
    const bool is_flag = name == "may_recompute" || name == "unchecked";
    if (is_flag == has_value) source_.fail(option.span, "{} {} value", name, is_flag ? "takes no" : "needs a");
    if (is_flag) {
      (name == "unchecked" ? rule.is_unchecked : rule.may_recompute) = true;
    } else if (name == "stage") {
      rule.stage = stage_named(option.parts[1]);
    } else {
      const std::string& text = option.parts[1].text;
      if (std::any_of(text.begin(), text.end(), [](char letter) { return static_cast<unsigned char>(letter) < ' '; }))
        source_.fail(option.span, "{} has a control character", name);
      (name == "summary" ? rule.summary : name == "follows" ? rule.follows : rule.needs) = store_->keep(text);
    }
  }

  Stage stage_named(const Syntax& name) const {
    List<std::string> known;
    for (auto stage = static_cast<uint8_t>(Stage::Clean); stage <= static_cast<uint8_t>(Stage::Lower); ++stage) {
      if (known.push_back(std::string(name_of(static_cast<Stage>(stage)))) == name.text)
        return static_cast<Stage>(stage);
    }
    source_.fail(name.span, "there is no stage {:?}{}; choose from {}", name.text, suggestion_for(name.text, known),
                 comma_separated(known));
  }

  /// Each mistake is shown at the innermost term that has it.
  void check_replacement(const AnyRule& rule, Span span) const {
    using enum Term::Kind;
    const Term& whole = *rule.replacement;
    const Term* culprit = &whole;
    if (!is_buildable(whole) || whole.kind == Each) {
      for (const Term* term : terms_of(whole)) culprit = term->kind == Any || is_buildable(*term) ? culprit : term;
      source_.fail(patterns_.place_of(*culprit, span),
                   "a replacement is made of operators, attributes, numbers, captures, none, like, optional(x) and "
                   "rest(each(xs))");
    }
    if (rule.pattern->kind == Outputs && whole.kind != Op && whole.kind != Like)
      source_.fail(span, "a whole node is replaced by an operator or a like");
    if (reads_only_captures(whole, *rule.pattern)) return;
    const auto is_unbound = [&](const Term* term) { return !reads_only_captures(*term, *rule.pattern); };
    while (culprit->kind != Optional && std::any_of(culprit->parts.begin(), culprit->parts.end(), is_unbound))
      culprit = *std::find_if(culprit->parts.begin(), culprit->parts.end(), is_unbound);
    if (culprit->kind == Optional) culprit = culprit->parts[0];
    const std::string name(culprit->kind == AttrVar ? culprit->variable : culprit->name);
    const Sort sort = culprit->kind == AttrVar ? Sort::Attribute : culprit->kind == Each ? Sort::List : Sort::Value;
    List<std::string> known = names_in(*rule.pattern, sort);
    if (culprit->kind == Like) known.append(names_in(*rule.pattern, Sort::Node));
    if (known.contains(name)) source_.fail(patterns_.place_of(*culprit, span), "not every match captures {:?}", name);
    source_.fail(patterns_.place_of(*culprit, span), "the pattern captures no {:?}{}", name,
                 suggestion_for(name, known));
  }

  /// `mode=nearest` is a variable, where `mode="nearest"` was probably meant.
  void check_variables(const AnyRule& rule, const List<std::string>& read, Span span) const {
    Map<std::string, size_t> uses;
    const std::function<void(const Term&)> count = [&](const Term& term) {
      if (term.kind == Term::Kind::AttrVar) ++uses[term.variable];
      for (const Term* part : term.parts) count(*part);
    };
    count(*rule.pattern);
    count(*rule.replacement);
    for (const Term* term : terms_of(*rule.pattern)) {
      if (term->kind != Term::Kind::AttrVar || term->variable == term->name) continue;
      if (uses[term->variable] == 1 && !read.contains(std::string(term->variable))) {
        source_.fail(patterns_.place_of(*term, span),
                     "nothing uses the variable {:?}; a text has quotes, and a type is written as float32",
                     term->variable);
      }
    }
  }

  Source source_;
  SyntaxParser parser_;
  std::shared_ptr<TermStore> store_ = std::make_shared<TermStore>();
  Predicates predicates_;
  PatternReader patterns_;
};

}  // namespace detail

/// The rules in a text, which no `check_rule` has seen yet. Throws an Error that starts with `NAME:LINE:COLUMN`.
/// A `where` may name the predicates of the `known` rules.
inline RuleSet parse_rules(std::string_view text, const std::string& name = "rules", const RuleSet& known = {}) {
  return detail::RuleReader(text, name, known).rules();
}

/// The same, from a file.
inline RuleSet load_rules(const std::filesystem::path& path, const RuleSet& known = {}) {
  return parse_rules(detail::map_file(path).bytes.text(), detail::escaped(path.generic_string()), known);
}

}  // namespace graft
