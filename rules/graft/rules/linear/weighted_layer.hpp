#pragma once
// A Conv, ConvTranspose or Gemm with constant weights, and how it takes in a factor and a term for each channel.

#include <graft/core.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::rules::detail::folding {

/// `scale · x + shift`, with one number of each for a channel.
struct Affine {
  List<double> scale;
  List<double> shift;

  bool scales() const { return scale != List<double>(scale.size(), 1.0); }
  bool shifts() const { return shift != List<double>(shift.size()); }
};

/// One number for each channel; empty if the constant differs along another axis, or would change the shape.
inline List<double> by_channel(Value constant, Value image, int64_t axis) {
  const auto channels = image->dim(axis).constant();
  const Shape own = padded_to(constant->shape(), image->rank());
  const Dim count = product(own);
  if (!channels || !constant->constant()->is_readable() || own.size() != image->rank() ||
      count != own[normal_axis(axis, own.size())] || (count != 1 && count != *channels))
    return {};
  const List<double> numbers = constant->constant()->values<double>();
  return count == 1 ? List<double>(static_cast<size_t>(*channels), numbers[0]) : numbers;
}

class WeightedLayer {
 public:
  explicit WeightedLayer(Node node) : node_(node), weight_(node->input(1)) {
    const Ints& shape = weight_->constant()->shape();
    const int64_t groups = node->is("Gemm") ? 1 : int_attribute(node, "group", 1);
    if (!is_float(weight_->type()) || shape.size() < 2 || weight_->constant()->count() == 0 || groups < 1 ||
        shape[0] % groups != 0 || !node->output()->has_shape() || !node->input(0)->has_shape())
      Builder::decline();
    outputs_first_ = node->is("Gemm") ? int_attribute(node, "transB", 0) != 0 : !node->is("ConvTranspose");
    const auto row = static_cast<int64_t>(weight_->constant()->count()) / shape[0];
    const int64_t second = has_channels_last() ? row : shape[1];
    grouped_ = {groups, shape[0] / groups, second, row / second};
    if (node->output()->dim(channel_axis()) != channels(true)) Builder::decline();
    if (!node->input(2)) return;
    bias_ =
        node->is("Gemm") ? by_channel(node->input(2), node->output(), 1) : node->input(2)->constant()->values<double>();
    if (std::ssize(bias_) != channels(true)) Builder::decline();
    for (double& number : bias_) number *= node->is("Gemm") ? float_attribute(node, "beta", 1) : 1;
  }

  bool has_channels_last() const { return node_->is("com.microsoft::NhwcConv"); }
  int64_t channel_axis() const { return has_channels_last() ? -1 : 1; }
  int64_t channels(bool of_output) const { return grouped_[0] * grouped_[of_output == outputs_first_ ? 1 : 2]; }

  /// The layer with `step` after it.
  Value followed_by(const Affine& step, Builder& b) const {
    List<double> bias = step.shift;
    for (size_t channel = 0; channel < bias_.size(); ++channel) bias[channel] += bias_[channel] * step.scale[channel];
    return rebuilt(node_->input(0), step.scales() ? rescaled(step.scale, true, b) : weight_, bias, b);
  }

  /// The layer on `x`, with `step` before it.
  Value after(const Affine& step, Value x, Builder& b) const {
    List<double> bias = bias_.empty() ? List<double>(static_cast<size_t>(channels(true))) : bias_;
    if (step.shifts()) add_response(step.shift, bias);
    return rebuilt(x, step.scales() ? rescaled(step.scale, false, b) : weight_, bias, b);
  }

 private:
  Value rescaled(const List<double>& factors, bool of_output, Builder& b) const {
    b.require(weight_->uses().size() == 1, node_, "its weight is shared, and would be stored twice");
    const bool is_half = weight_->type() == ElementType::Float16;
    for (const double factor : factors) {
      const bool keeps_digits = factor == 0 || std::abs(factor) >= (is_half ? 1.0 / 64 : 1e-15);
      b.require(keeps_digits && std::abs(factor) <= 1e15, "a factor of {} is out of range for the weights", factor);
    }
    Ints shape{grouped_[0], 1, 1, 1};
    const size_t axis = of_output == outputs_first_ ? 1 : 2;
    shape[axis] = grouped_[axis];
    const Tensor scaled =
        multiplied(weight_->constant()->reshaped(grouped_), Tensor::of(ElementType::Float64, shape, factors));
    for (const float number : is_half ? scaled.values<float>() : List<float>{})
      b.require(std::isfinite(number), node_, "a weight would overflow float16");
    return b.rescaled_weight(scaled.reshaped(weight_->constant()->shape()), weight_);
  }

  /// Adds what the layer makes of an input that is `shift` everywhere.
  void add_response(const List<double>& shift, List<double>& bias) const {
    // The layer's two sums would cancel where the input is close to -shift.
    constexpr double largest_shift = 8;
    constexpr size_t most_weights = size_t{1} << 24U;
    const bool is_padded =
        node_->is("Conv") && (required_attribute(node_, "auto_pad").as_string().starts_with("SAME") || has_pads());
    const bool is_small =
        std::all_of(shift.begin(), shift.end(), [](double term) { return std::abs(term) <= largest_shift; });
    if (is_padded || node_->is("ConvTranspose") || !is_small || bits_of(weight_->type()) < 32 ||
        weight_->constant()->count() > most_weights)
      Builder::decline();
    const double alpha = node_->is("Gemm") ? float_attribute(node_, "alpha", 1) : 1;
    const auto [rows, columns, window] = std::array{static_cast<size_t>(grouped_[1]), static_cast<size_t>(grouped_[2]),
                                                    static_cast<size_t>(grouped_[3])};
    const List<double> weights = weight_->constant()->values<double>();
    for (size_t index = 0; index < weights.size(); ++index) {
      const size_t row = index / window / columns;
      const size_t column = row / rows * columns + index / window % columns;
      bias[outputs_first_ ? row : column] += alpha * weights[index] * shift[outputs_first_ ? column : row];
    }
  }

  bool has_pads() const {
    const Ints pads = ints_attribute(node_, "pads", {});
    return pads != Ints(pads.size());
  }

  Value rebuilt(Value x, Value weight, const List<double>& bias, Builder& b) const {
    for (const double number : bias)
      b.require(std::abs(number) <= largest_finite(weight->type()), node_, "its bias would be {}", number);
    Values inputs{x, weight};
    if (node_->input(2) || bias != List<double>(bias.size())) {
      const Tensor tensor = Tensor::of(weight->type(), {std::ssize(bias)}, bias);
      inputs.push_back(node_->input(2) ? b.weight(tensor, {node_->input(2)}) : b.constant(tensor));
    }
    return b.copy(node_, inputs, node_->is("Gemm") ? Attributes{{"beta", 1.0}} : Attributes{});
  }

  Node node_;
  Value weight_;
  Ints grouped_;  // the weight as [groups, rows, columns, window]
  bool outputs_first_ = true;
  List<double> bias_;  // empty for none
};

}  // namespace graft::rules::detail::folding
