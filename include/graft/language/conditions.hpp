#pragma once
// The `if` part of a rule: checked for its names and sorts, and turned into a function of a match.

#include <graft/language/pattern_reader.hpp>
#include <graft/language/quantity.hpp>

namespace graft::detail {

class ConditionReader {
 public:
  using Evaluate = std::function<Quantity(const Captures&)>;

  /// One of the parts that `and` joins.
  struct Conjunct {
    std::string text;
    Evaluate evaluate;
  };

  ConditionReader(const Source& source, const Term& pattern) : source_(&source), pattern_(&pattern) {}

  List<Conjunct> conjuncts(const Syntax& condition) {
    if (!condition.is(Syntax::Kind::Operator, "and"))
      return {{in_one_line(source_->at(condition.span)), read(condition, Meaning::Truth)}};
    List<Conjunct> all = conjuncts(condition.parts[0]);
    all.append(conjuncts(condition.parts[1]));
    return all;
  }

  const List<std::string>& attributes_read() const { return attributes_read_; }
  const List<double>& numbers() const { return numbers_; }

 private:
  /// An attribute's kind is known only at a match.
  enum class Meaning : uint8_t { Truth, Number, Type, Text, List, Attribute };

  struct Expression {
    Meaning meaning;
    Evaluate evaluate;
  };

  /// A function of a captured value.
  struct Query {
    std::string_view name;
    Meaning meaning;
    Quantity (*ask)(Value);
  };

  static std::string in_one_line(std::string_view text) {
    std::string line;
    for (const char letter : text) {
      const bool is_blank = static_cast<unsigned char>(letter) <= ' ';
      if (!is_blank || !line.ends_with(' ')) line += is_blank ? ' ' : letter;
    }
    return line;
  }

  static Quantity truth(bool holds) { return Quantity::of(holds ? 1 : 0); }

  static ElementType type_of(Value value) {
    if (value->type() == ElementType::Unknown) throw NotKnown("the type of {:?} is unknown", value->name);
    return value->type();
  }

  static const Tensor& numbers_of(Value value, size_t most) {
    const Tensor* tensor = value->constant();
    require(tensor && tensor->is_readable(), "{:?} is no constant of numbers", value->name);
    require(tensor->count() > 0 && tensor->count() <= most, "{:?} has {} elements", value->name, tensor->count());
    return *tensor;
  }

  /// A weight is read in pieces.
  static Quantity extreme_of(Value value, double sign) {
    constexpr size_t piece = size_t{1} << 18U;
    const Tensor& tensor = numbers_of(value, SIZE_MAX);
    size_t best = 0;
    double highest = -HUGE_VAL;
    for (size_t index = 0; index < tensor.count();) {
      for (const double number : tensor.values<double>(index, std::min(piece, tensor.count() - index))) {
        require(!std::isnan(number), "{:?} has a NaN", value->name);
        if (sign * number > highest) best = index;
        highest = std::max(highest, sign * number);
        ++index;
      }
    }
    return Quantity::element(tensor, best);
  }

  static Quantity shape_of(Value value) {
    Quantity list{Quantity::Kind::List};
    for (const Dim& size : value->shape()) list.entries.push_back(Quantity::of(size));
    return list;
  }

  static Quantity elements_of(Value value) {
    const Tensor& tensor = numbers_of(value, Facts::most_elements);
    Quantity list{Quantity::Kind::List};
    for (size_t index = 0; index < tensor.count(); ++index) list.entries.push_back(Quantity::element(tensor, index));
    return list;
  }

  static const List<Query>& queries() {
    static const List<Query> all{
        {"type", Meaning::Type, [](Value x) { return Quantity::of(static_cast<int64_t>(type_of(x))); }},
        {"is_float", Meaning::Truth, [](Value x) { return truth(is_float(type_of(x))); }},
        {"is_integer", Meaning::Truth, [](Value x) { return truth(is_integer(type_of(x))); }},
        {"is_const", Meaning::Truth, [](Value x) { return truth(x->constant() != nullptr); }},
        {"has", Meaning::Truth, [](Value x) { return truth(x != nullptr); }},
        {"rank", Meaning::Number, [](Value x) { return Quantity::of(std::ssize(x->shape())); }},
        {"count", Meaning::Number, [](Value x) { return Quantity::of(product(x->shape())); }},
        {"shape", Meaning::List, shape_of},
        {"value", Meaning::Number, [](Value x) { return Quantity::element(numbers_of(x, 1), 0); }},
        {"values", Meaning::List, elements_of},
        {"min", Meaning::Number, [](Value x) { return extreme_of(x, -1); }},
        {"max", Meaning::Number, [](Value x) { return extreme_of(x, 1); }}};
    return all;
  }

  void require_meaning(const Syntax& at, Meaning found, Meaning wanted) const {
    constexpr std::array<std::string_view, 6> texts{"a comparison", "a number", "a type",
                                                    "a text",       "a list",   "an attribute"};
    const bool is_open = std::max(found, wanted) == Meaning::Attribute && std::min(found, wanted) != Meaning::Truth;
    if (found != wanted && !is_open)
      source_->fail(at.span, "expected {}, not {}", texts[static_cast<size_t>(wanted)],
                    texts[static_cast<size_t>(found)]);
  }

  Evaluate read(const Syntax& syntax, Meaning wanted) {
    Expression expression = read(syntax);
    require_meaning(syntax, expression.meaning, wanted);
    return std::move(expression.evaluate);
  }

  static Expression fixed(Meaning meaning, const Quantity& operand) {
    return {meaning, [operand](const Captures& /*match*/) { return operand; }};
  }

  Expression read(const Syntax& syntax) {
    switch (syntax.kind) {
      case Syntax::Kind::Name: return name(syntax);
      case Syntax::Kind::Text: return fixed(Meaning::Text, Quantity::of_text(syntax.text));
      case Syntax::Kind::List: return list(syntax);
      case Syntax::Kind::Operator: return operation(syntax);
      case Syntax::Kind::Number: {
        const Literal number = read_number(syntax, *source_);
        if (std::abs(number.real) < 0x1p62) numbers_.push_back(number.real);
        const bool is_real = number.kind == Literal::Kind::Real;
        return fixed(Meaning::Number, is_real ? Quantity::of_real(number.real) : Quantity::of(number.integer));
      }
      default: return call(syntax);
    }
  }

  Expression list(const Syntax& syntax) {
    List<Evaluate> entries;
    for (const Syntax& entry : syntax.parts) entries.push_back(read(entry, Meaning::Attribute));
    return {Meaning::List, [entries](const Captures& match) {
              Quantity result{Quantity::Kind::List};
              for (const Evaluate& entry : entries) result.entries.push_back(entry(match));
              return result;
            }};
  }

  bool binds(Sort sort, std::string_view its_name) const {
    return presence(*pattern_, sort, its_name) != Presence::Never;
  }

  Expression name(const Syntax& syntax) {
    const std::string& text = syntax.text;
    if (const auto number = number_named(text))
      return fixed(type_named(text) ? Meaning::Type : Meaning::Number, Quantity::of(*number));
    if (binds(Sort::Size, text))
      return {Meaning::Number, [text](const Captures& match) { return Quantity::of(match.dim(text)); }};
    if (binds(Sort::Factor, text))
      return {Meaning::Number, [text](const Captures& match) { return Quantity::of_real(match.factor(text)); }};
    if (binds(Sort::Attribute, text)) {
      attributes_read_.push_back(text);
      return {Meaning::Attribute, [text](const Captures& match) {
                if (const auto found = match.attribute(text)) return Quantity::of(*found);
                throw NotKnown("{} has no value", text);
              }};
    }
    if (binds(Sort::Value, text))
      source_->fail(syntax.span, "{0} is a tensor; write value({0}), type({0}), rank({0}) or the like", text);
    List<std::string> known = names_in(*pattern_, Sort::Size);
    known.append(names_in(*pattern_, Sort::Attribute));
    for (const ElementTraits& type : std::span(element_traits).subspan(1)) known.push_back(std::string(type.name));
    source_->fail(syntax.span, "there is no size, attribute or type {}{}", text, suggestion_for(text, known));
  }

  /// The value that a call's first argument names.
  std::function<Value(const Captures&)> subject(const Syntax& call) const {
    const Syntax& argument = call.parts[0];
    if (!argument.parts.empty() || !binds(Sort::Value, argument.text)) {
      source_->fail(argument.span, "the pattern captures no value {:?}{}", source_->at(argument.span),
                    suggestion_for(argument.text, names_in(*pattern_, Sort::Value)));
    }
    return [text = argument.text, may_lack = call.text == "has"](const Captures& match) {
      require(may_lack || match.value(text), "{} is not in this match", text);
      return match.value(text);
    };
  }

  Expression call(const Syntax& syntax) {
    List<std::string> known{"dim", "abs"};
    for (const Query& query : queries()) known.push_back(std::string(query.name));
    if (!known.contains(syntax.text))
      source_->fail(syntax.span, "a condition has no function {:?}{}", syntax.text, suggestion_for(syntax.text, known));
    if (syntax.parts.size() != (syntax.text == "dim" ? 2 : 1))
      source_->fail(syntax.span, "write {}({})", syntax.text, syntax.text == "dim" ? "x, axis" : "x");
    for (const Query& query : queries()) {
      if (query.name == syntax.text)
        return {query.meaning, [ask = query.ask, x = subject(syntax)](const Captures& match) { return ask(x(match)); }};
    }
    const Evaluate last = read(syntax.parts.back(), Meaning::Number);
    if (syntax.text == "abs")
      return {Meaning::Number,
              [last](const Captures& match) { return Quantity::of_real(std::abs(last(match).number())); }};
    return {Meaning::Number, [last, x = subject(syntax)](const Captures& match) {
              return Quantity::of(x(match)->dim(last(match).constant()));
            }};
  }

  /// An operand that decides the result does so even if the other is not known.
  static Evaluate either_decides(int64_t decisive, const Evaluate& left, const Evaluate& right) {
    return [=](const Captures& match) {
      try {
        if (left(match).constant() == decisive) return Quantity::of(decisive);
      } catch (const Error&) {
        if (right(match).constant() != decisive) throw;
        return Quantity::of(decisive);
      }
      return right(match);
    };
  }

  Expression operation(const Syntax& syntax) {
    const std::string& symbol = syntax.text;
    if (has_word(": | =", symbol))
      source_->fail(syntax.span, "`{}` belongs in a pattern; a condition has `==` and `or`", symbol);
    const Meaning meaning = has_word("and or not", symbol) ? Meaning::Truth : Meaning::Number;
    if (syntax.parts.size() == 1) {  // `not a` is 1 - a
      return {meaning, [from = truth(symbol == "not"), operand = read(syntax.parts[0], meaning)](
                           const Captures& match) { return calculate('-', from, operand(match)); }};
    }
    const Expression left = read(syntax.parts[0]);
    const bool takes_any = has_word("== != in", symbol);
    if (!takes_any) require_meaning(syntax.parts[0], left.meaning, meaning);
    const Evaluate right = read(syntax.parts[1], symbol == "in" ? Meaning::List : takes_any ? left.meaning : meaning);
    if (meaning == Meaning::Truth) return {meaning, either_decides(symbol == "or" ? 1 : 0, left.evaluate, right)};
    const bool is_arithmetic = has_word("+ - * / %", symbol);
    return {is_arithmetic ? Meaning::Number : Meaning::Truth, [=, first = left.evaluate](const Captures& match) {
              const Quantity a = first(match);
              return is_arithmetic ? calculate(symbol[0], a, right(match)) : truth(compare(symbol, a, right(match)));
            }};
  }

  const Source* source_;
  const Term* pattern_;
  List<std::string> attributes_read_;
  List<double> numbers_;
};

}  // namespace graft::detail
