#pragma once
// An expert's activation: the elementwise nodes between its inner layers and its last one.

#include <graft/rules/experts/mixture.hpp>
#include <graft/rules/experts/tracing.hpp>

namespace graft::rules::detail::experts {

/// A row of a stack of biases, or the whole stack.
struct Bias : Repeat<ReshapeStep, Either<Op<"Gather|GatherND", Const<>, Any>, Const<>>> {};

inline bool is_activation_step(Value value) {
  if (!match<Op<"@elementwise", Rest<>>>(value)) return false;
  const Values& inputs = value->producer()->inputs();
  return std::all_of(inputs.begin(), inputs.end(), [&](Value input) {
    return !input || input->scalar() || (input->shape() == value->shape() && !match<Bias>(input));
  });
}

/// The nodes that compute `result` from the results of layers, which are its leaves.
class ActivationNodes {
 public:
  ActivationNodes(Value result, const Builder& b) : result_(result) { collect(result, b); }

  Values leaves;

  /// Equal for two that compute the same function of their leaves.
  bool equals(const ActivationNodes& other) const {
    if (steps_.size() != other.steps_.size() || leaves.size() != other.leaves.size()) return false;
    for (size_t index = 0; index < steps_.size(); ++index) {
      Node own = steps_[index]->producer();
      Node others = other.steps_[index]->producer();
      if (signature(own) != other.signature(others)) return false;
    }
    return true;
  }

  Value apply(const Values& fresh_leaves, Builder& b) const {
    Values old = leaves;
    Values fresh = fresh_leaves;
    for (Value step : steps_) {
      Values inputs = step->producer()->inputs();
      for (Value& input : inputs) {
        if (old.contains(input)) input = fresh[position(old, input)];
        if (input && input->scalar() && input->rank() > 0) input = b.constant(input->constant()->reshaped({}));
      }
      old.push_back(step);
      fresh.push_back(b.copy(step->producer(), inputs));
    }
    return fresh[position(old, result_)];
  }

 private:
  static size_t position(const Values& values, Value value) {
    return static_cast<size_t>(std::find(values.begin(), values.end(), value) - values.begin());
  }

  void collect(Value value, const Builder& b) {
    constexpr size_t most_visits = 64;
    if (!value || value->scalar() || leaves.contains(value) || steps_.contains(value)) return;
    b.require(++visits_ < most_visits, result_->producer(), "it is too long for an expert's activation");
    if (!is_activation_step(value)) return void(leaves.push_back(value));
    for (Value input : value->producer()->inputs()) collect(input, b);
    steps_.push_back(value);
  }

  std::string signature(Node node) const {
    std::string text = node->op;
    for (const Attribute& attribute : node->attributes) {
      text += ' ' + attribute.name;
      for (const int64_t number : attribute.ints) text += fmt::format(" {}", number);
      for (const float number : attribute.floats) text += fmt::format(" {}", number);
      for (const std::string& word : attribute.strings) text += ' ' + word;
    }
    for (Value input : node->inputs()) {
      text += input && input->scalar() ? fmt::format("{},", input->scalar().value_or(0))
                                       : fmt::format("%{}.{},", position(leaves, input), position(steps_, input));
    }
    return text;
  }

  Value result_;
  Values steps_;
  size_t visits_ = 0;
};

template <Name name>
struct Number : Var<name, Scalar<>> {};

struct Gate : Maybe<Either<Op<"Clip", Inner, Absent, Number<"top">>, Op<"Min", Inner, Number<"top">>>, Var<"gate">> {};
struct Swish : Either<Op<"com.microsoft::QuickGelu", Gate, As<"quick">>,
                      Op<"Mul", Var<"limited", Gate>, Op<"Sigmoid", Scaled<"alpha", Var<"limited">>>>> {};
struct Up
    : Maybe<Op<"Add", Inner, Number<"beta">>, Maybe<Op<"Clip", Inner, Number<"low">, Number<"high">>, Var<"up">>> {};

/// Names the function, where it is one that fused operators know. For SwiGlu it puts the gate first among the leaves.
inline ExpertActivation classify(Value result, Values& leaves) {
  using enum ExpertActivation::Kind;
  const auto number = [](const Captures& found, const char* name, double otherwise) {
    return found.value(name) ? found.value(name)->scalar().value_or(NAN) : otherwise;
  };
  const auto alpha = [](const Captures& found) {
    return found.node("quick") ? required_attribute(found.node("quick"), "alpha").as_float() : found.factor("alpha");
  };
  if (const auto gated = match<Op<"Mul", Swish, Up>>(result); gated && leaves.size() == 2) {
    const Captures& found = gated->captures();
    const Values named{found.value("gate"), found.value("up")};
    const double limit = number(found, "top", HUGE_VAL);
    if (!named.contains(leaves[0]) || !named.contains(leaves[1]) || !(limit > 0) ||
        number(found, "high", HUGE_VAL) != limit || number(found, "low", -HUGE_VAL) != -limit)
      return {};
    leaves = named;
    return {SwiGlu, alpha(found), number(found, "beta", 0), limit, {}};
  }
  if (const auto swish = match<Swish>(result); swish && leaves == Values{swish->captures().value("gate")})
    return {.kind = alpha(swish->captures()) == 1 && !swish->maybe<"top">() ? Silu : Other, .apply = {}};
  Node node = result->producer();
  if (!node || node->inputs() != leaves) return {};
  return {.kind = node->is("Relu") ? Relu : node->is("com.microsoft::FastGelu") ? TanhGelu : Other, .apply = {}};
}

}  // namespace graft::rules::detail::experts
