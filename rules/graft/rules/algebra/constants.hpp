#pragma once
// Constant factors and terms.

#include <graft/passes/folded.hpp>
#include <graft/rules/algebra/operands.hpp>

namespace graft::rules {

namespace detail::algebra {

/// Whether each number of a constant is 0 or within these magnitudes. A large one is not read.
inline bool lies_within(Value value, double least, double most) {
  constexpr size_t most_elements = 1 << 16;
  const Tensor& tensor = *value->constant();
  if (!tensor.is_readable() || !is_float(tensor.type()) || tensor.count() > most_elements) return false;
  const List<double> numbers = tensor.values<double>();
  return std::all_of(numbers.begin(), numbers.end(), [&](double number) {
    return number == 0 || (std::abs(number) >= least && std::abs(number) <= most);
  });
}

/// The product of two of these neither overflows nor loses digits.
inline bool is_moderate_factor(Value value) {
  const double most = value->type() == ElementType::Float16 ? 128 : 1e15;
  return lies_within(value, 1 / most, most);
}

/// A large term may be there to round the sum, or to swallow it.
inline bool is_moderate_term(Value value) { return lies_within(value, 0, 16); }

template <Name name>
struct Factor : Where<Const<name>, is_moderate_factor, "a factor of moderate size"> {};
template <Name name>
struct Addend : Where<Const<name>, is_moderate_term, "a term of at most 16"> {};

template <Name ops, template <Name> class Constant>
struct Twice : Op<ops, Unshared<Op<ops, Var<"x", Where<Any, is_computed>>, Constant<"first">, As<"inner">>>,
                  Constant<"second">, Opset<7>> {};

/// `(x ∘ first) ∘ second` as `x ∘ (first ∘ second)`, where `∘` is `direct` or its inverse.
inline Value with_one_constant(const Captures& found, const char* direct, const char* inverse, Builder& b) {
  Value first = found.value("first");
  Value second = found.value("second");
  const std::string& op = found.node("inner")->op;
  Value both = b.op(op == found.root()->producer()->op ? direct : inverse, {first, second});
  if (product(both->shape()) > std::max(product(first->shape()), product(second->shape()))) Builder::decline();
  both = folded(both, b);
  if (!lies_within(both, 0, largest_finite(both->type()))) Builder::decline();
  return b.op(op, {found.value("x"), both});
}

/// Whether nothing that is computed from `value` tells -0 from 0, except by being a zero itself on the way.
inline bool hides_sign_of_zero(Value value, int reach = 6) {
  return std::all_of(value->uses().begin(), value->uses().end(), [&](const Use& use) {
    Node reader = use.node;
    if (List<std::string>{"Conv", "MatMul", "Gemm", "Sigmoid", "Exp", "Abs", "Softmax", "Shape"}.contains(reader->op))
      return true;
    const bool passes_it_on =
        is_view(reader) ||
        List<std::string>{"Add", "Sub", "Mul", "Relu", "Pad", "Concat", "Slice", "com.microsoft::QuickGelu"}.contains(
            reader->op);
    return passes_it_on && reach > 0 && hides_sign_of_zero(reader->output(), reach - 1);
  });
}

inline bool is_idle_sum(Value sum) { return is_float(sum->type()) && hides_sign_of_zero(sum); }

}  // namespace detail::algebra

struct MergeFactors : Rule<"merge-factors", detail::algebra::Twice<"Mul|Div", detail::algebra::Factor>> {
  static constexpr std::string_view summary = "Makes two constant factors or divisors one";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "hard-sigmoid";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::algebra::with_one_constant(m.captures(), "Mul", "Div", b);
  }
};

struct MergeTerms : Rule<"merge-terms", detail::algebra::Twice<"Add|Sub", detail::algebra::Addend>> {
  static constexpr std::string_view summary = "Makes two small constant terms one";
  static constexpr Stage stage = Stage::Lower;
  static constexpr std::string_view follows = "hard-sigmoid";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return detail::algebra::with_one_constant(m.captures(), "Add", "Sub", b);
  }
};

/// Adding 0 turns -0 into 0, which a later division could show.
struct DropZeroTerm : CleanRewrite<"drop-zero-term", "Removes a float term of 0 where the sign of a zero cannot show",
                                   Where<Op<"Add|Sub", Var<"x">, Scalar<0>>, detail::algebra::is_idle_sum,
                                         "a sum whose zeros have no sign that shows">,
                                   Var<"x">> {};

}  // namespace graft::rules
