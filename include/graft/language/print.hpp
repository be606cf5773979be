#pragma once
// Rules as text, which `parse_rules` reads back to the same tables.

#include <numeric>

#include <graft/language/literals.hpp>
#include <graft/language/term_store.hpp>
#include <graft/pattern/idioms.hpp>
#include <graft/rewrite/stages.hpp>

namespace graft {

/// The version of the language that this release reads and prints.
inline constexpr int64_t rules_version = 1;

namespace detail {

/// The letters and digits of `text`, each word with a capital.
inline std::string camel_case(std::string_view text) {
  std::string name;
  bool starts_word = true;
  for (const char letter : text) {
    const bool lower = letter >= 'a' && letter <= 'z';
    const bool kept = lower || is_capital(letter) || (is_digit(letter) && !name.empty());
    if (kept) name += starts_word && lower ? static_cast<char>(letter - 'a' + 'A') : letter;
    starts_word = !kept;
  }
  return name;
}

/// Prints rules one after another. A part that makes a line too long goes into a `let`.
class RulePrinter {
 public:
  /// For a rule with a body, it is a `let` of its pattern.
  std::string print(const AnyRule& rule) {
    stem_ = camel_case(rule.name);
    if (stem_.empty()) stem_ = "Rule";
    texts_ = {};
    const size_t number = numbers_.of(*rule.pattern);
    const std::string pattern = patterns_.contains(number) ? patterns_[number] : text(*rule.pattern);
    if (!rule.replacement) {
      const std::string name = fresh_name("Pattern");
      patterns_.add(number, name);
      return std::exchange(lets_, {}) + statement("let " + name + " =", {pattern});
    }
    List<std::string> options;
    if (rule.stage != Stage::AsListed) options.push_back(fmt::format("stage={}", name_of(rule.stage)));
    for (const auto& [name, value] :
         {std::pair{"follows", rule.follows}, {"needs", rule.needs}, {"summary", rule.summary}}) {
      if (!value.empty()) options.push_back(fmt::format("{}={}", name, quoted_text(value)));
    }
    if (rule.may_recompute) options.push_back("may_recompute");
    if (rule.is_unchecked) options.push_back("unchecked");
    const bool is_word = name_length(rule.name, true) == rule.name.size() && rule.name != "rule";
    const std::string name = is_word ? std::string(rule.name) : quoted_text(rule.name);
    List<std::string> clauses{pattern};
    if (!rule.condition.empty()) clauses.push_back(fmt::format("if {}", rule.condition));
    clauses.push_back("=> " + text(*rule.replacement));
    const std::string head = fmt::format("rule {}:", options.empty() ? name : call(name, options));
    return std::exchange(lets_, {}) + statement(head, clauses);
  }

 private:
  using Kind = Term::Kind;
  static constexpr size_t width = 120;
  static constexpr size_t longest_inline = width - 6;
  static constexpr size_t shortest_let = 24;

  static std::string call(std::string_view name, const List<std::string>& arguments) {
    return fmt::format("{}({})", name, comma_separated(arguments));
  }

  /// On one line, or with a line for each clause.
  static std::string statement(const std::string& head, const List<std::string>& clauses) {
    std::string line = head;
    std::string lines = head;
    for (const std::string& clause : clauses) {
      line += ' ' + clause;
      lines += "\n  " + clause;
    }
    return (line.size() <= width ? line : lines) + '\n';
  }

  std::string fresh_name(std::string_view suffix) {
    std::string name = stem_ + std::string(suffix);
    for (size_t number = suffix.empty() ? 1 : 2; name == stem_ || !names_.add(name); ++number)
      name = fmt::format("{}{}{}", stem_, suffix, number);
    return name;
  }

  std::string text(const Term& term) {
    const size_t number = numbers_.of(term);
    while (!texts_.contains(number)) {
      const std::string spelled = spell(term);
      const Term* longest = nullptr;
      for (const auto& inner : {term.parts, term.samples}) {
        for (const Term* part : inner) {
          if (part->matches_value() && text(*part).size() > (longest ? text(*longest).size() : shortest_let))
            longest = part;
        }
      }
      if (spelled.size() <= longest_inline || !longest) {
        texts_.add(number, spelled);
      } else {
        const std::string name = fresh_name("");
        lets_ += statement("let " + name + " =", {text(*longest)});
        texts_[numbers_.of(*longest)] = name;
        if (name.size() > shortest_let) texts_.add(number, spell(term));
      }
    }
    return texts_[number];
  }

  /// `|` and `:` bind more loosely than the `|` around them.
  std::string alternative(const Term& term) {
    const std::string inner = text(term);
    const bool is_loose = term.kind == Kind::Either || (term.kind == Kind::Var && !is_any(*term.parts[0]));
    return is_loose && term.samples.empty() && !names_.contains(inner) ? '(' + inner + ')' : inner;
  }

  static std::string with_bar(const std::string& left, const std::string& right) { return left + " | " + right; }
  static bool is_any(const Term& term) { return term.kind == Kind::Any && term.samples.empty(); }

  std::string spell(const Term& term) {
    List<std::string> arguments{spell_without_samples(term)};
    for (const Term* sample : term.samples) arguments.push_back(text(*sample));
    return term.samples.empty() ? arguments[0] : call("such_as", arguments);
  }

  std::string spell_without_samples(const Term& term) {
    if (const std::string_view name = scale_name(term); !name.empty())
      return call("scaled", {name_source(name), text(*term.parts[1])});
    List<std::string> parts;
    for (const Term* part : term.parts) parts.push_back(term.kind == Kind::Either ? alternative(*part) : text(*part));
    const bool is_bare = parts.size() == 1 && is_any(*term.parts[0]);
    const std::string name = name_source(term.name);
    const std::string op = (term.naming == Term::Naming::Verbatim ? "=" : "") + std::string(term.name);
    switch (term.kind) {
      case Kind::Any: return "_";
      case Kind::Inner: return "it";
      case Kind::Absent: return "none";
      case Kind::Const: return call("const", {term.name.empty() ? "" : name});
      case Kind::Scalar: return term.literals.empty() ? "scalar()" : literal_source(term.literals[0]);
      case Kind::Factor: return call("factor", {name, std::to_string(term.low)});
      case Kind::Op: return call(is_plain_operator(op) ? op : quoted_text(op), parts);
      case Kind::Parent: return call("parent", {quoted_text(op), std::to_string(term.low), parts[0]});
      case Kind::Var: return !is_bare ? name + ": " + parts[0] : is_plain_name(term.name) ? name : call("var", {name});
      case Kind::Each: return is_bare ? call("each", {name}) : call("each", {name, parts[0]});
      case Kind::Either: return std::accumulate(parts.begin() + 1, parts.end(), parts[0], with_bar);
      case Kind::Repeat:
      case Kind::Readers: return loop(term, parts);
      case Kind::Shaped: return call("shaped", {parts[0], quoted_text(term.name)});
      case Kind::View: return call("view", {parts[0], quoted_text(term.name)});
      case Kind::Where:
        return term.on_value == has_one_reader ? call("unshared", parts)
                                               : call("where", {parts[0], quoted_text(term.name)});
      case Kind::Local: return call("local", {quoted_text(term.name), parts[0]});
      case Kind::Like: parts.insert(parts.begin(), name); return call("like", parts);
      case Kind::Roots: return call("roots", parts);
      case Kind::Outputs: return call("outputs", parts);
      case Kind::Optional: return is_bare ? "optional()" : call("optional", parts);
      case Kind::Rest: return is_bare ? "..." : call("rest", parts);
      default: return constraint(term);
    }
  }

  /// The name of a `Scaled`; empty for any other term.
  static std::string_view scale_name(const Term& term) {
    const Term& usual = Scaled<"", Any>::term;
    if (term.kind != Kind::Repeat || term.low != usual.low || term.high != usual.high) return {};
    std::string_view name;
    const std::function<bool(const Term&, const Term&)> is_like = [&](const Term& own, const Term& model) {
      if (own.kind == Kind::Factor && name.empty()) name = own.name;
      bool same = own.kind == model.kind && own.low == model.low && own.parts.size() == model.parts.size() &&
                  own.samples.empty() && own.name == (own.kind == Kind::Factor ? name : model.name);
      for (size_t index = 0; same && index < own.parts.size(); ++index)
        same = is_like(*own.parts[index], *model.parts[index]);
      return same;
    };
    return is_like(*term.parts[0], *usual.parts[0]) ? name : std::string_view();
  }

  static std::string loop(const Term& term, List<std::string> arguments) {
    const bool is_repeat = term.kind == Kind::Repeat;
    if (is_repeat && term.high == 1) return call(term.low == 0 ? "maybe" : "around", arguments);
    const Term& usual = is_repeat ? Repeat<Inner, Any>::term : Readers<Inner, Any>::term;
    if (term.low != usual.low || term.high != usual.high) arguments.push_back(std::to_string(term.low));
    if (term.high != usual.high) arguments.push_back(std::to_string(term.high));
    return call(is_repeat ? "repeat" : "readers", arguments);
  }

  static std::string constraint(const Term& term) {
    const std::string name = name_source(term.name);
    List<std::string> entries;
    switch (term.kind) {
      case Kind::As: return call("node", {name});
      case Kind::Output: return call("output", {std::to_string(term.low)});
      case Kind::Opset:
        return term.high == INT64_MAX ? fmt::format("opset({})", term.low)
                                      : fmt::format("opset({}, {})", term.low, term.high);
      case Kind::AttrVar:
        return name + '=' +
               (is_plain_name(term.variable) ? std::string(term.variable) : call("var", {quoted_text(term.variable)}));
      case Kind::Ignore:
        for (const std::string_view word : words_of(term.name)) entries.push_back(name_source(word));
        return call("ignore", entries);
      default:
        for (const Literal& literal : term.literals) entries.push_back(literal_source(literal));
        const std::string attribute = name + '=' + list_text(entries);
        return term.why.empty() ? attribute : call("because", {attribute, quoted_text(term.why)});
    }
  }

  TermNumbers numbers_;
  Map<size_t, std::string> texts_;     // by a term's number: its spelling, or the name of its `let`
  Map<size_t, std::string> patterns_;  // likewise, the names of earlier rules' patterns
  Set<std::string> names_;
  std::string stem_;
  std::string lets_;  // those that are not printed yet
};

}  // namespace detail

/// A rules file. Of a rule with a body, it has only the pattern.
inline std::string rules_text(const RuleSet& rules) {
  std::string text = fmt::format("version {}\n", rules_version);
  detail::RulePrinter printer;
  for (const AnyRule& rule : rules) text += '\n' + printer.print(rule);
  return text;
}

}  // namespace graft
