#pragma once
// Channels-last (NHWC) layout, which CUDA's diffusion operators take.

#include <graft/core.hpp>

namespace graft::rules {

namespace detail::images {

inline Value channels_last(Value image, Builder& b) { return b.transpose(image, {0, 2, 3, 1}); }
inline Value channels_first(Value image, Builder& b) { return b.transpose(image, {0, 3, 1, 2}); }

struct MadeFirst : Op<"Transpose", Any, Attr<"perm", 0, 3, 1, 2>> {};
struct MadeLast : Op<"Transpose", Any, Attr<"perm", 0, 2, 3, 1>> {};

struct Convolution : Op<"Conv", Any, Shaped<Const<>, "_ _ _ _">, Optional<>> {};

struct Between : Either<Op<"Add", MadeFirst, Any>, Op<"Mul", MadeFirst, Any>, Op<"Div", MadeFirst, Any>,
                        Op<"Concat", Rest<>>, Op<"Resize", MadeFirst, Rest<>, Attr<"mode", "nearest">, Opset<11>>,
                        Op<"Pad", MadeFirst, Rest<>, Attr<"mode", "constant">, Opset<11>>, Op<"Relu", MadeFirst>,
                        Op<"Cast", MadeFirst>, Op<"com.microsoft::QuickGelu", MadeFirst>> {};

struct Pattern : Either<Convolution, Between> {};

inline Value emit_convolution(Node conv, Builder& b) {
  bool borders = match<MadeFirst>(conv->input(0)).has_value();
  for (const Use& use : conv->output()->uses()) borders = borders || match<MadeLast>(use.node->output());
  if (!borders) Builder::decline();  // it would only add two Transposes
  const Ints pads = ints_attribute(conv, "pads", Ints(4));
  b.require(pads.size() == 4 && pads[0] == pads[2] && pads[1] == pads[3] &&
                !required_attribute(conv, "auto_pad").as_string().starts_with("SAME"),
            "its padding may be uneven, which is unconfirmed for NhwcConv");
  b.require_target("NhwcConv", conv->output()->type());
  const Values inputs{channels_last(conv->input(0), b), channels_last(conv->input(1), b), conv->input(2)};
  return b.op("com.microsoft::NhwcConv", inputs, conv->attributes);
}

/// Whether an operator that needs channels last lies a few nodes upstream.
inline bool follows_a_layer(Value image, int reach = 6) {
  Node node = image ? image->producer() : nullptr;
  if (!node || reach == 0) return false;
  if (node->is("com.microsoft::NhwcConv") || node->op.ends_with("GroupNorm")) return true;
  return follows_a_layer(node->input(0), reach - 1) || follows_a_layer(node->input(1), reach - 1);
}

/// Converts a broadcast operand to channels last. That is free, unless it has both pixels and channels.
inline Value operand(Value value, bool may_transpose, Builder& b) {
  if (value->rank() > 4) Builder::decline();
  const Shape s = padded_to(value->shape(), 4);
  if (match<MadeFirst>(value)) return channels_last(value, b);
  if (value->rank() == 0) return value;
  if (s[1] == 1 || (s[2] == 1 && s[3] == 1)) return b.reshape(value, {s[0], s[2], s[3], s[1]});
  // Once merged with another view, the new Transpose could look like one that has to be moved again.
  if (!value->constant() && (!may_transpose || (value->producer() && is_view(value->producer())))) Builder::decline();
  return channels_last(b.reshape(value, s), b);
}

inline Value emit_between(Node node, Builder& b) {
  Values inputs = node->inputs();
  Attributes attributes = node->attributes;
  const bool has_axis_lists = node->is("Resize") || node->is("Pad");
  const size_t images = has_axis_lists ? 1 : inputs.size();
  bool moves = false;
  bool may_transpose = false;
  for (size_t index = 0; index < images; ++index) {
    if (!match<MadeFirst>(inputs[index])) continue;
    moves = true;
    may_transpose = may_transpose || follows_a_layer(inputs[index]);
  }
  if (!moves || node->find_attribute("axes") || (node->is("Pad") && node->input(3))) Builder::decline();
  for (size_t index = 0; index < images; ++index) inputs[index] = operand(inputs[index], may_transpose, b);
  if (node->is("Concat"))
    attributes = {{"axis", Ints{0, 3, 1, 2}[normal_axis(required_attribute(node, "axis").as_int(), 4)]}};
  for (size_t index = 1; has_axis_lists && index < (node->is("Pad") ? 2 : inputs.size()); ++index) {
    if (!inputs[index] || inputs[index]->shape() == Shape{0}) continue;
    const Ints order = index == 1 ? Ints{0, 2, 3, 1, 4, 6, 7, 5} : Ints{0, 2, 3, 1};  // begins, then ends
    if (inputs[index]->shape() != Shape{std::ssize(order)}) Builder::decline();
    inputs[index] = b.op("Gather", {inputs[index], b.constant(Tensor::of(order))});
  }
  return b.op(node->op, inputs, attributes);
}

}  // namespace detail::images

///   Transpose ── Conv   =>   NhwcConv ── Transpose          Transpose ── Add   =>   Add ── Transpose
///
/// It starts at the Transposes that GroupNorm needs, and pushes them through the graph until they meet and cancel.
struct NhwcConv : Rule<"nhwc-conv", detail::images::Pattern> {
  static constexpr std::string_view summary = "Keeps channels last through convolutions and what lies between them";
  static constexpr Stage stage = Stage::Layout;
  static constexpr std::string_view needs = "NhwcConv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::images;
    Node node = m.root()->producer();
    if (!m.root()->has_shape() || m.root()->rank() != 4) Builder::decline();
    return channels_first(node->is("Conv") ? emit_convolution(node, b) : emit_between(node, b), b);
  }
};

}  // namespace graft::rules
