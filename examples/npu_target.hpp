#pragma once
// An imaginary runtime with its own attention, norm and rotary operators. The shipped rules recognise those, however
// they were exported, and this file says how to write them. team_graft.cpp offers it as --target npu.

#include <cmath>

#include <graft/rules/attention/sdpa.hpp>
#include <graft/rules/norm/normalization.hpp>
#include <graft/rules/position/rotation.hpp>
#include <graft/schema/registry.hpp>

namespace example::npu {

using namespace graft;

inline Value write_attention(rules::Sdpa& a, Builder& b) {
  b.require(a.softcap == 0, "npu::Attention has no soft cap");
  const auto whole = [&](Value x, const Dim& rows, const Dim& columns) {
    return x ? b.cast(b.expand(x, {a.batch, a.heads, rows, columns}), a.precision) : nullptr;
  };
  const NamedInputs inputs{{"query", whole(a.query, a.queries, a.head_size())},
                           {"key", whole(a.key, a.keys(), a.head_size())},
                           {"value", whole(a.value, a.keys(), a.value->dim(3))},
                           {"bias", whole(a.bias, a.queries, a.keys())}};
  return rules::merge_heads(b.op("npu::Attention", inputs, {{"scale", a.scale}}), a.heads, a.queries, a, b);
}

inline Value write_rms_norm(const rules::RmsNormalization& norm, Builder& b) {
  return b.op("npu::RmsNorm", {{"x", norm.x}, {"gamma", norm.gamma}}, {{"epsilon", norm.epsilon}});
}

inline Value write_rotary(const rules::Rotation& r, Builder& b) {
  b.require(!r.interleaved, "npu::Rotary pairs the two halves of the lanes that it turns");
  const Shape table{r.x->dim(0), r.x->dim(1), 1, r.cos->dim(3)};
  return b.op("npu::Rotary", {{"x", r.x}, {"cos", b.expand(r.cos, table)}, {"sin", b.expand(r.sin, table)}});
}

// The kernels are written from the operators' definitions. They let --verify and check_rule test the three above.

inline size_t size_of(const Tensor& tensor, size_t axis) { return static_cast<size_t>(tensor.shape().at(axis)); }

inline List<Tensor> run_attention(Node node, const List<Tensor>& inputs) {
  const List<double> query = inputs[0].values<double>();
  const List<double> key = inputs[1].values<double>();
  const List<double> value = inputs[2].values<double>();
  const size_t queries = size_of(inputs[0], 2);
  const size_t rows = size_of(inputs[0], 0) * size_of(inputs[0], 1) * queries;
  const size_t keys = size_of(inputs[1], 2);
  const size_t depth = size_of(inputs[1], 3);
  const size_t width = size_of(inputs[2], 3);
  const double scale = required_attribute(node, "scale").as_float();
  List<double> logits = input_named(node, "bias") ? inputs[3].values<double>() : List<double>(rows * keys);
  List<double> result(rows * width);
  for (size_t row = 0; row < rows && keys > 0; ++row) {
    const std::span own(&logits[row * keys], keys);
    const size_t first_key = row / queries * keys;
    for (size_t k = 0; k < keys; ++k) {
      for (size_t i = 0; i < depth; ++i) own[k] += scale * query[row * depth + i] * key[(first_key + k) * depth + i];
      own[k] = static_cast<float>(own[k]);  // logits are float32, in which a large bias swallows the product
    }
    const double largest = *std::max_element(own.begin(), own.end());
    double total = 0;
    for (double& logit : own) total += logit = std::exp(logit - largest);
    for (size_t k = 0; k < keys; ++k) {
      for (size_t i = 0; i < width; ++i) result[row * width + i] += own[k] / total * value[(first_key + k) * width + i];
    }
  }
  Ints shape = inputs[0].shape();
  shape.back() = inputs[2].shape().back();
  return {Tensor::of(inputs[0].type(), shape, result)};
}

inline List<Tensor> run_rms_norm(Node node, const List<Tensor>& inputs) {
  List<double> x = inputs[0].values<double>();
  const List<double> gamma = inputs[1].values<double>();
  for (size_t first = 0; first < x.size(); first += gamma.size()) {
    double variance = required_attribute(node, "epsilon").as_float();
    for (size_t i = 0; i < gamma.size(); ++i)
      variance += x[first + i] * x[first + i] / static_cast<double>(gamma.size());
    for (size_t i = 0; i < gamma.size(); ++i) x[first + i] *= gamma[i] / std::sqrt(variance);
  }
  return {Tensor::of(inputs[0].type(), inputs[0].shape(), x)};
}

inline List<Tensor> run_rotary(Node /*node*/, const List<Tensor>& inputs) {
  List<double> x = inputs[0].values<double>();
  const List<double> cos = inputs[1].values<double>();
  const List<double> sin = inputs[2].values<double>();
  const size_t lanes = size_of(inputs[0], 3);
  const size_t pairs = size_of(inputs[1], 3);
  for (size_t head = 0; head * lanes < x.size(); ++head) {
    for (size_t i = 0, angle = head / size_of(inputs[0], 2) * pairs; i < pairs; ++i, ++angle) {
      double& first = x[head * lanes + i];
      double& second = x[head * lanes + pairs + i];
      std::tie(first, second) =
          std::pair(first * cos[angle] - second * sin[angle], second * cos[angle] + first * sin[angle]);
    }
  }
  return {Tensor::of(inputs[0].type(), inputs[0].shape(), x)};
}

inline void infer_attention(ShapeContext& c) {
  c.out().shape = Shape{c.in("query")->dim(0), c.in("query")->dim(1), c.in("query")->dim(2), c.in("value")->dim(3)};
}

inline Target make_target() {
  register_operator({.name = "npu::Attention",
                     .inputs = {"query", "key", "value", {"bias?", Parameter::Role::AttentionBias}},
                     .outputs = {"result"},
                     .attributes = {{"scale", Attribute::Kind::Float}},
                     .traits = Trait::Rounds,
                     .shape = infer_attention,
                     .kernel = run_attention});
  register_operator({.name = "npu::RmsNorm",
                     .inputs = {"x", "gamma"},
                     .outputs = {"result"},
                     .attributes = {{"epsilon", 1e-6}},
                     .traits = Trait::Rounds,
                     .shape = infer_like_input,
                     .kernel = run_rms_norm});
  register_operator({.name = "npu::Rotary",
                     .inputs = {"x", "cos", "sin"},
                     .outputs = {"result"},
                     .traits = Trait::Rounds,
                     .shape = infer_like_input,
                     .kernel = run_rotary});

  Target target{.name = "npu", .forms = {{"LayerNormalization-17", {ElementType::Float32}}}, .highest_opset = 17};
  target.lowerings.add<rules::Sdpa>({"npu::Attention", write_attention});
  target.lowerings.add<rules::RmsNormalization>({"npu::RmsNorm", write_rms_norm});
  target.lowerings.add<rules::Rotation>({"npu::Rotary", write_rotary});
  return target;
}

}  // namespace example::npu
