#pragma once
// Mutation testing for declarative rules: each mutant differs from its rule in one term.

#include <deque>
#include <vector>

#include <graft/core.hpp>
#include <graft/testing/random.hpp>

namespace graft::test {

struct RuleTables {
  std::string name;
  const detail::Term* from;
  const detail::Term* to;

  /// It refers to `name`.
  AnyRule rule() const {
    AnyRule any{.name = name, .summary = {}, .needs = {}, .assumption = {}, .pattern = from};
    any.rewrite = [replacement = to](const Captures& match, Builder& builder) {
      return Values{detail::Replacement(match, builder).value(*replacement, match.root()->type())};
    };
    return any;
  }
};

template <class From, class To>
RuleTables tables_of(std::string name) {
  static_assert(!Rewrite<"valid", From, To>::name.empty());
  return {std::move(name), &From::term, &To::term};
}

/// It owns the tables of the mutants.
class RuleMutator {
 public:
  explicit RuleMutator(uint64_t seed) : random_(seed) {}

  /// Less those that would not compile.
  List<RuleTables> mutants_of(const RuleTables& right) {
    names_ = {};
    for (const Term* term : detail::terms_of(*right.from)) {
      if (term->kind == Kind::Var && !names_.contains(term->name)) names_.push_back(term->name);
    }
    List<RuleTables> mutants;
    const auto add = [&](std::string_view side, const std::string& change, const Term* from, const Term* to) {
      if (compiles(*from, *to)) mutants.push_back({fmt::format("{}, {}: {}", right.name, side, change), from, to});
    };
    for (const Variant& variant : variants_of(*right.from, true))
      add("pattern", variant.change, variant.term, right.to);
    for (const Variant& variant : variants_of(*right.to, false))
      add("result", variant.change, right.from, variant.term);
    return mutants;
  }

 private:
  using Term = detail::Term;
  using Kind = Term::Kind;

  struct Variant {
    const Term* term;
    std::string change;
  };

  /// Operators that are easily taken for each other.
  static constexpr auto families = std::to_array<std::string_view>(
      {"Add Sub Mul Div", "Max Min Mean", "Less LessOrEqual", "Greater GreaterOrEqual Equal", "And Or Xor",
       "Neg Abs Relu", "Sigmoid HardSigmoid Tanh Erf Softsign", "Exp Softplus Elu", "Floor Ceil Round", "Sin Cos Tan",
       "Log Sqrt Reciprocal", "Mish HardSwish Gelu", "Softmax LogSoftmax Hardmax", "ArgMax ArgMin",
       "ReduceMax ReduceMin ReduceMean", "ReduceSum ReduceL1 ReduceL2 ReduceSumSquare"});

  static bool compiles(const Term& from, const Term& to) {
    const auto is_misnamed = [](const Term& term) {
      if (term.kind != Kind::Op) return false;
      const detail::NameFaults faults = detail::name_faults(term);
      return !faults.attribute.empty() || faults.has_wrong_kind || faults.has_wrong_arity;
    };
    return detail::reads_only_captures(to, from) && !detail::contains(from, is_misnamed) &&
           !detail::contains(to, is_misnamed);
  }

  const Term* keep(const Term& term) { return &terms_.emplace_back(term); }
  const Term* with_parts(Term term, std::vector<const Term*> parts) {
    term.parts = parts_.emplace_back(std::move(parts));
    return keep(term);
  }

  List<Variant> variants_of(const Term& term, bool is_pattern) {
    List<Variant> variants;
    const auto add = [&](const Term* changed) {
      variants.push_back(
          {changed, fmt::format("{} as {}", detail::pattern_text(term), detail::pattern_text(*changed))});
    };
    for (const Term* changed : term.kind == Kind::Op ? changed_nodes(term) : changed_leaves(term, is_pattern))
      add(changed);
    for (size_t index = 0; index < term.parts.size(); ++index) {
      std::vector<const Term*> parts(term.parts.begin(), term.parts.end());
      const Term& part = *parts[index];
      for (const Variant& inner : variants_of(part, is_pattern)) {
        parts[index] = inner.term;
        variants.push_back({with_parts(term, parts), inner.change});
      }
      if (!part.names_attribute()) continue;
      parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(index));
      variants.push_back({with_parts(term, parts), fmt::format("{} without {}", term.name, part.name)});
    }
    return variants;
  }

  /// Another operator, swapped inputs, or no node at all.
  List<const Term*> changed_nodes(const Term& node) {
    List<const Term*> changed;
    for (const std::string_view family : families) {
      if (!detail::has_word(family, node.name)) continue;
      Term other = node;
      while (other.name == node.name) other.name = random_.pick(detail::words_of(family));
      changed.push_back(keep(other));
    }
    const List<const Term*> inputs = detail::input_terms(node);
    const OperatorSchema* schema = find_schema(node.name);
    if (inputs.size() == 1) changed.push_back(inputs[0]);
    if (inputs.size() > 1 && schema && !schema->is(Trait::Commutative)) {
      std::vector<const Term*> parts(node.parts.begin(), node.parts.end());
      std::swap(parts[inputs.size() - 2], parts[inputs.size() - 1]);
      changed.push_back(with_parts(node, parts));
    }
    return changed;
  }

  /// Another number or capture; in a pattern, also a condition less.
  List<const Term*> changed_leaves(const Term& term, bool is_pattern) {
    List<const Term*> changed;
    Term other = term;
    if (!term.literals.empty()) {
      other.literals = literals_.emplace_back(other_numbers(term));
      changed.push_back(keep(other));
    }
    if (term.kind == Kind::Var && !is_pattern && names_.size() > 1) {
      while (other.name == term.name) other.name = random_.pick(names_);
      changed.push_back(keep(other));
    }
    if (is_pattern && term.kind == Kind::Scalar) changed.push_back(&Scalar<>::term);
    if (is_pattern && term.kind == Kind::Var) changed.push_back(&Any::term);
    if (is_pattern && (term.kind == Kind::Where || term.kind == Kind::Shaped)) changed.push_back(term.parts[0]);
    return changed;
  }

  /// A float may change by as little as a hundredth.
  std::vector<detail::Literal> other_numbers(const Term& term) {
    std::vector<detail::Literal> numbers(term.literals.begin(), term.literals.end());
    detail::Literal& first = numbers[0];
    if (numbers.size() > 1) {
      std::swap(first, numbers[1]);
    } else if (term.kind == Kind::Attr && first.kind == detail::Literal::Kind::Integer) {
      first = first.integer == 0 ? 1 : 0;
    } else {
      first = first.real == 0 ? random_.pick<double>({0.01, 1, -1}) : first.real * random_.pick<double>({1.01, 2, -1});
    }
    return numbers;
  }

  detail::Random random_;
  List<std::string_view> names_;  // the captures of the current rule
  std::deque<Term> terms_;
  std::deque<std::vector<const Term*>> parts_;
  std::deque<std::vector<detail::Literal>> literals_;
};

}  // namespace graft::test
