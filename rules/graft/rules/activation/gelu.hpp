#pragma once
// GELU and its approximations.

#include <graft/rules/lower/choose.hpp>
#include <graft/rules/lower/gelu.hpp>
#include <numbers>

namespace graft::rules {

namespace detail::gelu {

/// The argument of the tanh form is `slope · (x + cubic · x³)`.
inline constexpr double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double cubic = 0.044715;

/// Coefficients, the constant term first.
using Polynomial = List<double>;

inline Polynomial multiplied(const Polynomial& a, const Polynomial& b) {
  Polynomial product(a.size() + b.size() - 1);
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) product[i + j] += a[i] * b[j];
  }
  return product;
}

/// `value` as a polynomial in `x`, however it is grouped. Throws if it is not one.
inline Polynomial polynomial(Value value, Value x, Node reader, int depth = 0) {
  constexpr int deepest = 6;
  if (value == x) return {0, 1};
  if (const auto number = value->scalar()) return {*number};
  Node node = value->producer();
  const auto none = [&] {
    return NodeError(node ? node : reader, "{:?} is no polynomial in {:?}, as gelu needs", value->name, x->name);
  };
  if (!node || node->inputs().size() != 2 || !node->input(0) || !node->input(1) || depth == deepest) throw none();
  Polynomial a = polynomial(node->input(0), x, node, depth + 1);
  const Polynomial b = polynomial(node->input(1), x, node, depth + 1);
  if (node->is("Mul")) return multiplied(a, b);
  if (node->is("Div") && b.size() == 1) return multiplied(a, {1 / b[0]});
  if (node->is("Pow") && b == Polynomial{2}) return multiplied(a, a);
  if (node->is("Pow") && b == Polynomial{3}) return multiplied(a, multiplied(a, a));
  if (!node->is("Add")) throw none();
  a.resize(std::max(a.size(), b.size()));
  for (size_t i = 0; i < b.size(); ++i) a[i] += b[i];
  return a;
}

inline std::string to_text(const Polynomial& polynomial) {
  std::string text;
  for (size_t power = 0; power < polynomial.size(); ++power) {
    if (polynomial[power] == 0) continue;
    text += fmt::format("{}{:.7g}{}", text.empty() ? "" : " + ", polynomial[power],
                        power == 0   ? ""
                        : power == 1 ? " x"
                                     : fmt::format(" x^{}", power));
  }
  return text.empty() ? "0" : text;
}

/// The exporter rounds each constant to the model's type, and a coefficient may be the product of two of them.
inline bool has_gelu_argument(const Captures& found) {
  Value x = found.value("x");
  const double tolerance = bits_of(x->type()) > 16 ? 1e-6 : x->type() == ElementType::Float16 ? 0x1p-10 : 0x1p-7;
  Node gate = found.node("gate");
  const Polynomial wanted =
      gate->is("Erf") ? Polynomial{0, 1 / std::numbers::sqrt2} : Polynomial{0, slope, 0, slope * cubic};
  const Polynomial actual = polynomial(gate->input(0), x, gate);
  bool equal = actual.size() == wanted.size();
  for (size_t i = 0; equal && i < wanted.size(); ++i) equal = std::abs(actual[i] - wanted[i]) <= tolerance * wanted[i];
  if (!equal) throw NodeError(gate, "its argument is {}, gelu needs {}", to_text(actual), to_text(wanted));
  if (const double offset = found.value("offset")->scalar().value_or(0); offset != found.factor("gate"))
    throw NodeError(found.node("sum"), "it adds {:.7g}, gelu needs {:.7g}", offset, found.factor("gate"));
  return found.root()->shape() == x->shape();
}

using X = Var<"x">;
struct ErfArgument
    : SuchAs<Any, Op<"Div", X, Scalar<std::numbers::sqrt2>>, Op<"Mul", X, Scalar<std::numbers::sqrt2 / 2>>> {};
struct Cube : Either<Op<"Pow", X, Scalar<3>>, Op<"Mul", X, Op<"Mul", X, X>>> {};
struct TanhArgument : SuchAs<Any, Op<"Mul", Op<"Add", X, Op<"Mul", Cube, Scalar<cubic>>>, Scalar<slope>>> {};

struct Gate : Op<"Add", Scaled<"gate", Var<"gate", Either<Op<"Erf", ErfArgument>, Op<"Tanh", TanhArgument>>>>,
                 Var<"offset", SuchAs<Scalar<>, Scalar<1>>>, As<"sum">> {};
/// The gate is matched first, so that a chain of factors without one fails at once.
struct Spelled : Where<Scaled<"factor", Op<"Mul", Scaled<"factor", Gate>, Scaled<"factor", Var<"x">>>>,
                       has_gelu_argument, "the shape of its input"> {};

struct Biased : Var<"sum", Op<"Add", Var<"x">, Shaped<Const<"bias">, "C">>> {};
struct Fused : Either<Op<"com.microsoft::Gelu", Biased>, Op<"com.microsoft::FastGelu", Biased>, Op<"Gelu", Biased>> {};

struct Quick : Op<"Mul", Var<"x">, Op<"Sigmoid", Scaled<"alpha", Var<"x">>>> {};

}  // namespace detail::gelu

///   x · (1 + erf(x / √2)) / 2   =>   Gelu          x · (1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2   =>   FastGelu
struct Gelu : Rule<"gelu", detail::gelu::Spelled> {
  static constexpr std::string_view summary = "Fuses GELU, in its exact or its tanh form";
  static constexpr Stage stage = Stage::Recognize;
  static constexpr std::string_view description = GeluActivation::name;
  static constexpr std::string_view needs = "Gelu or Gelu-20";
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::gelu;
    const auto lowering = choose_lowering<GeluActivation>(
        b.target(), {{"Gelu-20", {"Gelu", as_standard_gelu}}, {"Gelu", {"com.microsoft::Gelu", as_onnx_runtime_gelu}}});
    GeluActivation gelu{m.value<"x">(), m.node<"gate">()->is("Erf")};
    Value result = lowering.write(gelu, b);
    return b.scale(result, 2 * m.factor<"factor">() * m.factor<"gate">());
  }
};

///   x ── Add(bias) ── Gelu   =>   x ── BiasGelu, or FastGelu with its bias
struct BiasGelu : Rule<"bias-gelu", detail::gelu::Fused> {
  static constexpr std::string_view summary = "Fuses a layer's bias into its GELU";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view follows = "bias-split-gelu";
  static constexpr std::string_view needs = "BiasGelu or FastGelu";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Node gelu = m.root()->producer();
    if (m.value<"x">()->rank() == 0 || m.value<"x">()->dim(-1) != m.dim<"C">()) Builder::decline();
    const bool exact =
        gelu->is("Gelu") ? required_attribute(gelu, "approximate").as_string() == "none" : gelu->op_type() == "Gelu";
    const std::string op = exact ? "BiasGelu" : "FastGelu";
    if (!b.target().runs(op)) Builder::decline();
    b.require_unshared(m.value<"sum">(), "the sum");
    b.require_target(op, m.root()->type());
    return b.op("com.microsoft::" + op, {m.value<"x">(), m.value<"bias">()});
  }
};

///   x · sigmoid(alpha · x)   =>   QuickGelu. With an alpha of 1 it is SiLU.
struct QuickGelu : Rule<"quick-gelu", detail::gelu::Quick> {
  static constexpr std::string_view summary = "Fuses QuickGELU and SiLU";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view follows = "group-norm";
  static constexpr std::string_view needs = "QuickGelu";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    b.require_target(needs, m.root()->type());
    return b.op("com.microsoft::QuickGelu", {m.value<"x">()}, {{"alpha", m.factor<"alpha">()}});
  }
};

}  // namespace graft::rules
