#pragma once

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

inline Arrays elementwise(ScalarOp op, Call& call) {
  call.ignore({"consumed_inputs"});
  const Arrays inputs = call.from(0);
  if (op == ScalarOp::Where) return {where(call[0], call[1], call[2])};
  if (inputs.size() == 1) return {op == ScalarOp::Min || op == ScalarOp::Max ? call[0] : apply(op, call[0])};
  const bool divides = op == ScalarOp::Div || op == ScalarOp::Mod || op == ScalarOp::FMod;
  if (divides && !is_float(call[1].type()) && call[0].count() > 0)
    require(!call[1].values<int64_t>().contains(0), "it divides an integer by zero");
  Array result = call[0];
  for (size_t index = 1; index < inputs.size(); ++index) result = map(op, {result, call[index]});
  return {result};
}

inline Arrays sum(Call& call, bool average) {
  Array total = call[0];
  const size_t count = call.inputs().size();
  for (size_t index = 1; index < count; ++index) total = total + call[index];
  return {average ? total / static_cast<double>(count) : total};
}

inline Arrays power(Call& call) {
  const ElementType base = call[0].type();
  const ElementType type = !is_float(base) && is_float(call[1].type()) ? ElementType::Float64 : working_type(base);
  return {cast(map(ScalarOp::Pow, {cast(call[0], type), cast(call[1], type)}), base)};
}

inline Arrays clip(Call& call) {
  Array x = call[0];
  for (const auto& [name, op] : {std::pair{"min", ScalarOp::Max}, {"max", ScalarOp::Min}}) {
    const Array& bound = call.optional(op == ScalarOp::Max ? 1 : 2);
    if (bound || call.find(name)) x = map(op, {x, bound ? Operand(bound.reshaped({})) : Operand(call.real(name))});
  }
  return {x};
}

inline Arrays is_inf(Call& call) {
  const Array never = call[0] > HUGE_VAL;
  const bool positive = call.flag("detect_positive");
  return {map(ScalarOp::Or, {positive ? equal(call[0], HUGE_VAL) : never,
                             call.flag("detect_negative") ? equal(call[0], -HUGE_VAL) : never})};
}

inline Arrays dropout(Call& call) {
  call.ignore({"seed", "is_test"});
  const Array& training = call.optional(2);
  const double ratio = call.real("ratio", 0.5);
  require(!training || training.only<int64_t>() == 0 || ratio == 0, "training mode is not supported");
  const ElementType mask_type = call.opset() < 10 ? call[0].type() : ElementType::Bool;
  return {call[0], call.wants(1) ? filled(call.backend, mask_type, call[0].shape(), 1) : Array()};
}

inline Arrays random(Call& call, bool normal) {
  const Array& like = call.optional(0);
  const ElementType type = call.type("dtype", like ? like.type() : ElementType::Float32);
  const Array x(call.backend, working_type(type), like ? like.shape() : call.ints("shape"));
  const auto seed = call.find("seed") ? std::bit_cast<uint64_t>(call.real("seed")) : call.seed;
  launch(x, kernels::Random{x.data(), seed, normal}, x.count(), x.count());
  const double offset = call.real(normal ? "mean" : "low");
  return {cast(x * (normal ? call.real("scale") : call.real("high") - offset) + offset, type)};
}

inline Array swish(const Array& x, double alpha) { return map(ScalarOp::Swish, {x, alpha}); }

/// `alpha · (exp(x / width) - 1)` below zero.
inline Array elu(const Array& x, double alpha, double width = 1) {
  return where(x < 0, apply(ScalarOp::Expm1, x / width) * alpha, x);
}

inline Array gelu(const Array& x, Call& call) {
  return apply(call.choice("approximate", {"none", "tanh"}) == "none" ? ScalarOp::Gelu : ScalarOp::FastGelu, x);
}

inline Array gated(const Array& gate, const Array& linear) {
  require_shape(linear, gate.shape(), "the linear input");
  return gate * linear;
}

inline void add_activations(KernelTable& all) {
  using enum ScalarOp;
  const auto add = [&](const char* op, Array (*function)(const Array&, Call&)) {
    all[op] = widening([function](Call& call) { return Arrays{function(call[0], call)}; });
  };
  all["Relu"] = [](Call& call) { return Arrays{map(Max, {call[0], 0})}; };
  add("LeakyRelu", [](const Array& x, Call& call) { return map(PRelu, {x, call.real("alpha")}); });
  add("ThresholdedRelu", [](const Array& x, Call& call) { return where(x > call.real("alpha"), x, 0); });
  add("Elu", [](const Array& x, Call& call) { return elu(x, call.real("alpha")); });
  add("Selu", [](const Array& x, Call& call) { return elu(x, call.real("alpha")) * call.real("gamma"); });
  add("Celu", [](const Array& x, Call& call) { return elu(x, call.real("alpha"), call.real("alpha")); });
  add("HardSigmoid",
      [](const Array& x, Call& call) { return clamp(x * call.real("alpha") + call.real("beta"), 0, 1); });
  add("HardSwish", [](const Array& x, Call&) { return x * clamp(x / 6 + 0.5, 0, 1); });
  add("Mish", [](const Array& x, Call&) { return x * apply(Tanh, apply(Softplus, x)); });
  add("Softsign", [](const Array& x, Call&) { return x / (apply(Abs, x) + 1); });
  add("Swish", [](const Array& x, Call& call) { return swish(x, call.real("alpha")); });
  add("Shrink", [](const Array& x, Call& call) {
    return where(apply(Abs, x) > call.real("lambd"), x - apply(Sign, x) * call.real("bias"), 0);
  });
  add("Gelu", gelu);
  add("GeGLU", [](const Array& x, Call& call) { return gated(gelu(x, call), call[1]); });
  add("SwiGLU", [](const Array& x, Call& call) { return gated(swish(x, call.real("alpha")), call[1]); });

  add("com.microsoft::Gelu", [](const Array& x, Call&) { return apply(Gelu, x); });
  add("com.microsoft::BiasGelu", [](const Array& x, Call& call) { return apply(Gelu, biased(x, call[1])); });
  add("com.microsoft::FastGelu",
      [](const Array& x, Call& call) { return apply(FastGelu, biased(x, call.optional(1))); });
  add("com.microsoft::QuickGelu", [](const Array& x, Call& call) { return swish(x, call.real("alpha")); });
  add("com.microsoft::BiasAdd", [](const Array& x, Call& call) {
    require_shape(call[2], x.shape(), "skip");
    return biased(x, call[1]) + call[2];
  });
  add("com.microsoft::BiasSplitGelu", [](const Array& x, Call& call) {
    require_rank(x, 3, "the input");
    const Array halves = biased(x, call[1]).reshaped({x.dim(0), x.dim(1), 2, x.dim(2) / 2});
    return entry(halves, 2, 0) * apply(Gelu, entry(halves, 2, 1));
  });
}

inline void add_elementwise(KernelTable& all) {
  for (size_t index = 0; index < scalar_op_names.size(); ++index) {
    const std::string name(scalar_op_names[index]);
    if (first_opset(name) > 0)
      all[name] = [op = static_cast<ScalarOp>(index)](Call& call) { return elementwise(op, call); };
  }
  add_activations(all);
  all["Mod"] = [](Call& call) {
    require(call.flag("fmod") || !is_float(call[0].type()) || call.opset() >= 28, "before opset 28, floats need fmod");
    return elementwise(call.flag("fmod") ? ScalarOp::FMod : ScalarOp::Mod, call);
  };
  all["BitShift"] = [](Call& call) {
    const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    return elementwise(left ? ScalarOp::ShiftLeft : ScalarOp::ShiftRight, call);
  };
  all["Sum"] = widening([](Call& call) { return sum(call, false); });
  all["Mean"] = widening([](Call& call) { return sum(call, true); });
  all["Pow"] = power;
  all["Clip"] = clip;
  all["IsInf"] = is_inf;
  all["Dropout"] = dropout;
  const OperatorKernel convert = [](Call& call) {
    call.ignore({"saturate", "round_mode"});  // they concern 8-bit floats
    return Arrays{cast(call[0], call.type("to", call.optional(1).type()))};
  };
  for (const char* op : {"Cast", "CastLike"}) all[op] = convert;
  all["BitCast"] = [](Call& call) {
    return Arrays{call[0].viewed(call.type("to", ElementType::Unknown), call[0].shape())};
  };
  for (const char* op : {"RandomNormal", "RandomNormalLike"}) all[op] = [](Call& call) { return random(call, true); };
  for (const char* op : {"RandomUniform", "RandomUniformLike"})
    all[op] = [](Call& call) { return random(call, false); };
}

}  // namespace graft::detail::operators
