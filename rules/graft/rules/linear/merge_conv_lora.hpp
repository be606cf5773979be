#pragma once

#include <graft/rules/linear/merge_lora.hpp>

namespace graft::rules {

namespace detail::lora {

struct ConvDown : Var<"down", Op<"Conv", Var<"x">, Const<"down_weight">>> {};
struct ConvUp : Var<"up", Op<"Conv", ConvDown, Const<"up_weight">>> {};
struct ConvBase : Repeat<Each<"base", Op<"Add", Inner, Any>>,
                         Each<"base", Op<"Conv", Var<"x">, Const<"weight">, Optional<>>>, 0, 8> {};

/// What `read_conv_branch` accepts: the down projection has the window of the base layer, and the up projection has
/// none.
template <class... Bias>
struct Windowed : Op<"Conv", Var<"x">, Const<>, Bias..., Attr<"group", 1>, AttrVar<"kernel_shape">, AttrVar<"strides">,
                     AttrVar<"pads">, AttrVar<"dilations">> {};
struct Pointwise
    : Op<"Conv", Windowed<>, Const<>, Attr<"group", 1>, Attr<"kernel_shape", 1, 1>, Attr<"strides", 1, 1>> {};

struct ConvSum : SuchAs<Op<"Add", Scaled<"scale", ConvUp>, ConvBase>,
                        Op<"Add", Scaled<"scale", Pointwise>, Maybe<Op<"Add", Inner, Any>, Windowed<Optional<>>>>> {};

/// `scale · up × down`, with the factors in PyTorch's layout.
struct Change {
  Tensor down;
  Tensor up;
  double scale = 1;
};

/// Strides, dilations and pads, with their defaults.
inline List<Ints> window_of(Node conv) {
  const size_t axes = conv->input(1)->rank() - 2;
  return {ints_attribute(conv, "strides", Ints(axes, 1)), ints_attribute(conv, "dilations", Ints(axes, 1)),
          ints_attribute(conv, "pads", Ints(2 * axes))};
}

inline Change read_conv_branch(const Match<ConvSum>& m, const Builder& b) {
  const Values steps = m.values<"base">();
  Node base = steps.back()->producer();
  const Tensor& down = m.tensor<"down_weight">();
  const Tensor& up = m.tensor<"up_weight">();
  const auto padding = [](Node conv) { return required_attribute(conv, "auto_pad").as_string(); };
  for (Node conv : {base, m.node<"down">(), m.node<"up">()})
    b.require(int_attribute(conv, "group", 1) == 1 && conv->input(1)->rank() > 2, conv, "it has groups, or no window");
  Ints shape = down.shape();
  shape[0] = up.shape()[0];
  b.require(shape == m.tensor<"weight">().shape() && window_of(base) == window_of(m.node<"down">()) &&
                padding(base) == padding(m.node<"down">()),
            m.node<"down">(), "its window is not that of the base layer");
  const size_t axes = shape.size() - 2;
  b.require(std::cmp_equal(up.count(), shape[0] * down.shape()[0]) && up.count() > 0 &&
                window_of(m.node<"up">()) == List{Ints(axes, 1), Ints(axes, 1), Ints(2 * axes)},
            m.node<"up">(), "it does more than mix channels");
  for (Value step : steps) b.require_unshared(step, "the result without the adapter");
  return {down, up, m.factor<"scale">()};
}

}  // namespace detail::lora

///   x ──┬── Conv(W) ──────────────────────── Add         x ── Conv(W + scale · up · down)
///       └── Conv(down) ── 1×1(up) ── scale ──┘      =>
struct MergeConvLora : Rule<"lora-merge-conv", detail::lora::ConvSum> {
  static constexpr std::string_view summary = "Merges a constant LoRA branch into its convolution";
  static constexpr Stage stage = Stage::Weights;
  static constexpr bool precedes_float16 = true;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto [down, up, scale] = detail::lora::read_conv_branch(m, b);
    const Tensor& weight = m.tensor<"weight">();
    const int64_t rank = down.shape()[0];
    const auto inputs = static_cast<int64_t>(down.count()) / rank;
    const Tensor merged = plus_low_rank(weight.reshaped({up.shape()[0], inputs}), up.reshaped({up.shape()[0], rank}),
                                        down.reshaped({rank, inputs}), scale);
    const Values sources{m.value<"weight">(), m.value<"down_weight">(), m.value<"up_weight">()};
    return detail::lora::with_weight(m.values<"base">(), b.weight(merged.reshaped(weight.shape()), sources), b);
  }
};

}  // namespace graft::rules
