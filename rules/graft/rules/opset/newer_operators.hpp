#pragma once
// The standard's newer operators, written out in older ones.

#include <numbers>

#include <graft/rules/attention/plain_attention.hpp>
#include <graft/rules/position/read_rotation.hpp>

namespace graft::rules::detail::opset {

using X = Var<"x">;
using Y = Var<"y">;

struct HardSwish : Rewrite<"lower-hard-swish", Op<"HardSwish", X>,
                           Op<"Mul", X, Op<"HardSigmoid", X, Attr<"alpha", 1.0 / 6>, Attr<"beta", 0.5>>>> {};
struct Mish : Rewrite<"lower-mish", Op<"Mish", X>, Op<"Mul", X, Op<"Tanh", Op<"Softplus", X>>>> {};
struct AtMost : Rewrite<"lower-at-most", Op<"LessOrEqual", X, Y>, Op<"Or", Op<"Less", X, Y>, Op<"Equal", X, Y>>> {};
struct AtLeast
    : Rewrite<"lower-at-least", Op<"GreaterOrEqual", X, Y>, Op<"Or", Op<"Greater", X, Y>, Op<"Equal", X, Y>>> {};

struct Swish : Rule<"lower-swish", Op<"Swish", X, AttrVar<"alpha">>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return b.op("Mul", {m.value<"x">(), b.op("Sigmoid", {b.scale(m.value<"x">(), m.attribute<"alpha">().as_float())})});
  }
};

struct Celu : Rule<"lower-celu", Op<"Celu", X, AttrVar<"alpha">>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const double alpha = m.attribute<"alpha">().as_float();
    b.require(alpha > 0, "its alpha is {}", alpha);
    return b.scale(b.op("Elu", {b.scale(m.value<"x">(), 1 / alpha)}), alpha);
  }
};

/// Squares and cubes would overflow in float16.
inline Value widened(Value value, Builder& b) {
  return b.cast(value, common_float(value->type(), ElementType::Float32));
}
inline Value plus(Value value, double term, Builder& b) { return b.op("Add", {value, b.scalar(value->type(), term)}); }

struct Gelu : Rule<"lower-gelu", Op<"Gelu", X, AttrVar<"approximate">>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace std::numbers;
    Value x = widened(m.value<"x">(), b);
    Value cubic = b.op("Mul", {x, plus(b.scale(b.op("Mul", {x, x}), 0.044715), 1, b)});
    Value gate = m.attribute<"approximate">().as_string() == "tanh" ? b.op("Tanh", {b.scale(cubic, sqrt2 * inv_sqrtpi)})
                                                                    : b.op("Erf", {b.scale(x, 1 / sqrt2)});
    return b.cast(b.op("Mul", {b.scale(x, 0.5), plus(gate, 1, b)}), m.root()->type());
  }
};

/// Over the axes from `first` on.
inline Value normalized(Value value, size_t first, bool centers, double epsilon, Builder& b) {
  const Ints all = all_axes(value->rank());
  const auto mean = [&](Value of) {
    return b.op("ReduceMean", {of}, {{"axes", Ints(all.begin() + first, all.end())}});
  };
  Value x = widened(value, b);
  if (centers) x = b.op("Sub", {x, mean(x)});
  return b.cast(b.op("Div", {x, b.op("Sqrt", {plus(mean(b.op("Mul", {x, x})), epsilon, b)})}), value->type());
}

template <Name name, Name op>
struct Norm : Rule<name, Op<op, X, Var<"gamma">, Rest<>, Ignore<"stash_type">>> {
  static Value rewrite(const Match<typename Norm::Pattern>& m, Builder& b) {
    Node norm = m.root()->producer();
    Value x = norm->input(0);
    const size_t axis = normal_axis(int_attribute(norm, "axis", -1), x->rank());
    Value plain = normalized(x, axis, norm->is("LayerNormalization"), float_attribute(norm, "epsilon", 0), b);
    Value scaled = b.op("Mul", {b.cast(plain, m.root()->type()), norm->input(1)});
    return norm->input(2) ? b.op("Add", {scaled, norm->input(2)}) : scaled;
  }
};

struct GroupNorm : Rule<"lower-group-norm",
                        Op<"GroupNormalization", X, Var<"gamma">, Var<"beta">, Ignore<"stash_type">, Opset<21>>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Node norm = m.root()->producer();
    Value x = m.value<"x">();
    b.require(x->rank() >= 2, "its input has no channels");
    const int64_t groups = int_attribute(norm, "num_groups", 1);
    Value grouped = b.reshape(x, joined({x->dim(0), groups, divide(x->dim(1), groups)}, sub_shape(x->shape(), 2)));
    Value plain = b.reshape(normalized(grouped, 2, true, float_attribute(norm, "epsilon", 0), b), x->shape());
    const Shape channels = joined({x->dim(1)}, Shape(x->rank() - 2, 1));
    return b.op(
        "Add", {b.op("Mul", {plain, b.reshape(m.value<"gamma">(), channels)}), b.reshape(m.value<"beta">(), channels)});
  }
};

struct Trilu : Rule<"lower-trilu", Op<"Trilu", Shaped<X, "... R C">, Optional<Var<"k">>, AttrVar<"upper">>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value x = m.value<"x">();
    Value rows = b.op("Unsqueeze", {b.range(0, m.dim<"R">(), {m.dim<"R">()})}, {{"axes", {1}}});
    Value diagonal = m.maybe<"k">() ? b.op("Add", {rows, b.reshape(m.maybe<"k">(), {})}) : rows;
    Value is_cut = b.op(m.attribute<"upper">().as_int() != 0 ? "Less" : "Greater",
                        {b.range(0, m.dim<"C">(), {m.dim<"C">()}), diagonal});
    if (x->type() == ElementType::Bool) return b.op("And", {b.op("Not", {is_cut}), x});
    return b.op("Where", {is_cut, b.scalar(x->type(), 0), x});
  }
};

struct PartOfShape : Rule<"lower-shape", Op<"Shape", X>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const int64_t start = int_attribute(m.root()->producer(), "start", 0);
    const int64_t end = int_attribute(m.root()->producer(), "end", INT64_MAX);
    if (start == 0 && end == INT64_MAX) Builder::decline();
    return b.op("Slice", {b.op("Shape", {m.value<"x">()})}, {{"starts", {start}}, {"ends", {end}}});
  }
};

/// Before opset 18, parts of unequal size have to be listed.
struct UnevenSplit : Rule<"lower-split", Outputs<Op<"Split", X, AttrVar<"axis">, AttrVar<"num_outputs">, Opset<18>>>> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    const int64_t axis = m.attribute<"axis">().as_int();
    const int64_t parts = m.attribute<"num_outputs">().as_int();
    const Dim length = m.value<"x">()->dim(axis);
    if (parts < 1 || divide_exactly(length, parts)) Builder::decline();
    Shape sizes(static_cast<size_t>(parts), divide(length + parts - 1, parts));
    sizes.back() = length - sizes[0] * (parts - 1);
    b.require(m.roots().size() == sizes.size(), "an output is left out");
    return b.op_with_outputs("Split", {m.value<"x">(), b.sizes(sizes)}, sizes.size(), {{"axis", axis}});
  }
};

/// Before opset 13, all axes from `axis` on are one row.
struct InnerSoftmax : Rule<"lower-softmax", Op<"Softmax|LogSoftmax|Hardmax", X, AttrVar<"axis">, Opset<13>>> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Ints swapped = all_axes(m.value<"x">()->rank());
    int64_t& axis = swapped[normal_axis(m.attribute<"axis">().as_int(), swapped.size())];
    if (axis == swapped.back()) Builder::decline();
    std::swap(axis, swapped.back());
    return b.transpose(b.copy(m.root()->producer(), {b.transpose(m.value<"x">(), swapped)}, {{"axis", -1}}), swapped);
  }
};

struct Attention : Rule<"lower-attention", attention::Standard> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Sdpa a = read_attention(Match<AttentionPattern>(m.captures()), b);
    b.require(std::isfinite(a.scale), "the size of its heads is not fixed");
    a.precision = common_float(a.precision, ElementType::Float32);  // the operator's logits do not overflow
    return attention::as_plain_attention(a, b);
  }
};

struct Rotary : Rule<"lower-rotary", Op<"RotaryEmbedding", Rest<>>> {
  static Value spelled(const Rotation& r, Builder& b) {
    const int64_t pairs = r.cos->dim(3).constant().value_or(0);
    const int64_t lanes = r.x->dim(3).constant().value_or(0);
    b.require(pairs > 0 && lanes >= 2 * pairs, "the size of its heads is not fixed");
    const int64_t step = r.interleaved ? 2 : 1;
    Value first = b.slice(r.x, 3, 0, pairs, step);
    Value second = b.slice(r.x, 3, r.interleaved ? 1 : pairs, pairs, step);
    Values parts{b.op("Sub", {b.op("Mul", {first, r.cos}), b.op("Mul", {second, r.sin})}),
                 b.op("Add", {b.op("Mul", {second, r.cos}), b.op("Mul", {first, r.sin})})};
    if (r.interleaved) {
      for (Value& part : parts) part = b.op("Unsqueeze", {part}, {{"axes", {4}}});
      parts = {b.reshape(b.op("Concat", parts, {{"axis", 4}}), joined(sub_shape(r.x->shape(), 0, 3), {2 * pairs}))};
    }
    if (lanes > 2 * pairs) parts.push_back(b.slice(r.x, 3, 2 * pairs, lanes - 2 * pairs));
    return b.op("Concat", parts, {{"axis", 3}});
  }

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return replace_rotation(Match<RotaryPattern>(m.captures()), spelled, b);
  }
};

/// The rules for what came after that opset.
inline RuleSet lowerings_for(int64_t version) {
  const List<std::pair<int64_t, RuleSet>> by_first_opset{
      {12, rule_set<AtMost, AtLeast, Celu>()},
      {13, rule_set<InnerSoftmax>()},
      {14, rule_set<HardSwish, Trilu>()},
      {15, rule_set<PartOfShape>()},
      {17, rule_set<Norm<"lower-layer-norm", "LayerNormalization">>()},
      {18, rule_set<Mish, UnevenSplit>()},
      {20, rule_set<Gelu>()},
      {21, rule_set<GroupNorm>()},
      {23, rule_set<Norm<"lower-rms-norm", "RMSNormalization">, Rotary, Attention>()},
      {24, rule_set<Swish>()},
  };
  RuleSet needed;
  for (const auto& [first, rules] : by_first_opset) needed.append(first > version ? rules : RuleSet{});
  return needed;
}

}  // namespace graft::rules::detail::opset
