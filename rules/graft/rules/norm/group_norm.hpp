#pragma once

#include <graft/rules/layout/nhwc_conv.hpp>

namespace graft::rules {

namespace detail::images {

/// PyTorch's exporters treat each group as one channel of an InstanceNormalization.
struct Instances : Op<"InstanceNormalization", Maybe<FloatCastStep, Var<"groups", Op<"Reshape", Var<"x">, Any>>>,
                      Const<"scale">, Const<"bias">, As<"norm">> {};
struct ByGroup : Op<"InstanceNormalization", View<Any, "B (G C) H W -> B G (C H W)">, Const<>, Const<>> {};
struct Grouped : SuchAs<Var<"image", Op<"Reshape", Maybe<FloatCastStep, Instances>, Any>>,
                        View<ByGroup, "B G (C H W) -> B (G C) H W">> {};

template <Name name>
struct PerChannel : SuchAs<Const<name>, Shaped<Const<>, "(G C) 1 1">> {};

struct Normalized
    : Either<Maybe<Op<"Add", Inner, PerChannel<"beta">>, Maybe<Op<"Mul", Inner, PerChannel<"gamma">>, Grouped>>,
             Op<"GroupNormalization", Var<"x">, Const<"scale">, Const<"bias">, As<"norm">>> {};

struct Activated : Either<Op<"Mul", Var<"plain", Normalized>, Op<"Sigmoid", Var<"plain">>>,
                          Op<"com.microsoft::QuickGelu", Var<"plain", Normalized>, Attr<"alpha", 1.0>>, Normalized> {};

/// One number for each channel, from numbers that are per channel, per group or a single one.
inline List<double> per_channel(Value numbers, int64_t channels, double otherwise) {
  const List<double> given = numbers ? numbers->constant()->values<double>() : List{otherwise};
  if (given.empty() || channels % std::ssize(given) != 0)
    throw Refusal("{:?} does not fit the channels", numbers->name);
  List<double> all(static_cast<size_t>(channels));
  const size_t run = all.size() / given.size();
  for (size_t index = 0; index < given.size(); ++index) std::fill_n(all.begin() + index * run, run, given[index]);
  return all;
}

/// The operator's gamma and beta, which are float32 whatever the image's type.
inline Values affine_parameters(const Captures& found, int64_t channels, Builder& b) {
  constexpr int64_t most_channels = 1 << 20;
  b.require(channels <= most_channels, "it has more than {} channels", most_channels);
  const List<double> gamma = per_channel(found.value("gamma"), channels, 1);
  List<double> gain = per_channel(found.value("scale"), channels, 1);
  List<double> offset = per_channel(found.value("bias"), channels, 0);
  for (size_t channel = 0; const double beta : per_channel(found.value("beta"), channels, 0)) {
    gain[channel] *= gamma[channel];
    offset[channel] = offset[channel] * gamma[channel] + beta;
    ++channel;
  }
  const auto weight = [&](const List<double>& numbers, const char* outer, const char* inner) {
    return b.weight(Tensor::of(ElementType::Float32, {channels}, numbers),
                    {found.value(outer) ? found.value(outer) : found.value(inner)});
  };
  return {weight(gain, "gamma", "scale"), weight(offset, "beta", "bias")};
}

struct Skip : Op<"com.microsoft::GroupNorm",
                 Var<"sum", Op<"Add", Shaped<Var<"x">, "B H W C">,
                               Either<Shaped<Var<"skip">, "B H W C">, Shaped<Var<"skip">, "B 1 1 C">>>>,
                 Var<"gamma">, Var<"beta">> {};

}  // namespace detail::images

///   x ── Reshape ── InstanceNormalization ── Reshape ── gamma, beta ── SiLU   =>   Transpose ── GroupNorm ── Transpose
struct GroupNorm : Rule<"group-norm", detail::images::Activated> {
  static constexpr std::string_view summary = "Fuses a GroupNorm and its SiLU, with channels last";
  static constexpr Stage stage = Stage::Fuse;
  static constexpr std::string_view needs = "GroupNorm";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::images;
    Node norm = m.node<"norm">();
    const Shape& shape = m.root()->shape();
    b.require(shape.size() == 3 || shape.size() == 4, norm, "its result has {} axes, not 3 or 4", shape.size());
    b.require(norm->input(0)->rank() >= 2, norm, "its input has no channels");
    const int64_t groups =
        m.maybe<"groups">() ? norm->input(0)->dim(1).constant().value_or(0) : int_attribute(norm, "num_groups", 0);
    const int64_t channels = m.root()->dim(1).constant().value_or(0);
    b.require(groups > 0 && channels > 0 && channels % groups == 0 && norm->input(0)->dim(0) == shape[0], norm,
              "its groups are not provably runs of one sample's channels");
    for (Node node : m.nodes()) {
      if (node->output() != m.root() && node->output() != m.maybe<"groups">())
        b.require_unshared(node->output(), "a step of the norm");
    }
    b.require(!m.maybe<"image">() || m.maybe<"image">()->shape() == shape, "its gain or bias broadcasts the image");
    for (Value part : {m.maybe<"gamma">(), m.maybe<"beta">()}) {
      const Shape own = part ? padded_to(part->shape(), shape.size()) : Shape(2, 1);
      if (product(own) != own[1]) b.refuse("{:?} is not one number for each channel", part->name);
    }
    b.require(product(m.value<"x">()->shape()) == product(shape), norm,
              "the sizes after it cannot be traced to those before it");
    const ElementType type = norm->output()->type();
    b.require(can_represent(type, m.value<"x">()->type()) && can_represent(type, m.root()->type()), norm,
              "it rounds to {}", name_of(type));
    // Only the innermost match reports the refusal; those around it decline.
    if (!b.target().runs(needs, type, channels / groups) &&
        (m.maybe<"plain">() || m.maybe<"gamma">() || m.maybe<"beta">()))
      Builder::decline();
    b.require_target(needs, type, channels / groups, "groups of size");
    Value image = b.reshape(m.value<"x">(), shape.size() == 4 ? shape : joined(shape, {1}));
    Values inputs{b.cast(channels_last(image, b), type)};
    inputs.append(affine_parameters(m.captures(), channels, b));
    const Attributes attributes{
        {"groups", groups}, {"activation", m.maybe<"plain">() != nullptr}, required_attribute(norm, "epsilon")};
    Value result = b.cast(b.op("com.microsoft::GroupNorm", inputs, attributes), m.root()->type());
    return b.reshape(channels_first(result, b), shape);
  }
};

///   x ── Add(skip) ─┬─ GroupNorm ──   =>   x, skip ── SkipGroupNorm ─┬──
///                   └──────────────                                  └── the sum
struct SkipGroupNorm : Rule<"skip-group-norm", detail::images::Skip> {
  static constexpr std::string_view summary = "Fuses a residual or a time embedding into the GroupNorm that reads it";
  static constexpr Stage stage = Stage::Layout;
  static constexpr std::string_view follows = "nhwc-conv";
  static constexpr std::string_view needs = "SkipGroupNorm";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Node norm = m.root()->producer();
    Value sum = m.value<"sum">();
    if (int_attribute(norm, "channels_last", 1) != 1) Builder::decline();
    b.require_target(needs, sum->type());
    const bool kept = sum->uses().size() > 1;
    const Values outputs = b.op_with_outputs("com.microsoft::SkipGroupNorm",
                                             {m.value<"x">(), m.value<"gamma">(), m.value<"beta">(), m.value<"skip">()},
                                             kept ? 2 : 1, norm->attributes);
    if (kept) b.replace(sum, outputs[1]);
    return outputs[0];
  }
};

}  // namespace graft::rules
