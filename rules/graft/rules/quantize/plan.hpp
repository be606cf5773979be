#pragma once
// Chooses the form and the bits of each weight.

#include <range/v3/algorithm/stable_sort.hpp>

#include <graft/rules/quantize/ties.hpp>

namespace graft::rules::detail::quantizing {

inline constexpr int wide_bits = 8;

/// The row of the target's table that the weight needs at these bits.
inline std::string form_for(const Weight& weight, int bits, const Target& target) {
  if (weight.is_read_by("MoE")) return "QMoE";
  return target.runs("MatMulNBits") ? "MatMulNBits" : fmt::format("DequantizeLinear/int{}", bits);
}

inline void choose_form(Weight& weight, int bits, const Target& target) {
  using enum QuantizedLayout;
  const bool is_table = weight.is_read_by("Gather");
  const bool is_packed = target.runs("MatMulNBits") || weight.is_read_by("MoE");
  weight.layout = is_packed ? Packed : is_table || transposes_weight(weight.readers[0]) ? OutputsFirst : InputsFirst;
  weight.bits = is_table && !is_packed ? wide_bits : bits;  // the standard's Gather takes no int4
  const std::string form = form_for(weight, weight.bits, target);
  // The CPU provider may cast the scales of a float16 node at run time, and its int8 products are then wrong.
  if (form == "MatMulNBits" && target.runs("MatMulNBits/int8-products") && bits_of(weight.matrix.stored.type()) == 16)
    weight.matrix.stored = converted(weight.matrix.stored, ElementType::Float32);
  const bool may_pad = form == "MatMulNBits" && !is_table;
  if (!target.runs(form, weight.matrix.stored.type())) {
    weight.obstacle = fmt::format("target {} has no {} for {}", target.name, form, weight.matrix.stored.type());
  } else if (!may_pad && weight.matrix.inputs() % quantized_block != 0) {
    weight.obstacle = fmt::format("{} inputs do not fill blocks of {}", weight.matrix.inputs(), quantized_block);
  }
}

/// QMoE takes both layers of its experts quantised, or neither.
inline void pair_experts(List<Weight>& weights) {
  for (Weight& weight : weights) {
    if (!weight.obstacle.empty() || !weight.is_read_by("MoE")) continue;
    const auto is_ready = [&](const Weight& other) {
      return other.obstacle.empty() && other.readers == weight.readers;
    };
    if (std::count_if(weights.begin(), weights.end(), is_ready) != 2)
      weight.obstacle = "the experts' other layer cannot be quantised";
  }
}

inline void measure(Weight& weight) try {
  weight.error = quantization_error(weight.matrix, weight.bits, weight.layout);
} catch (const Error& error) {
  weight.obstacle = error.what();
}

/// Gives 8 bits to the layers with the largest errors, until they have `share` of all weights.
inline void widen_worst(List<Weight>& weights, double share, const Target& target) {
  List<Weight*> ranked;
  double room = 0;
  for (Weight& weight : weights) {
    if (!weight.obstacle.empty() || weight.is_read_by("MoE") || weight.bits == wide_bits) continue;
    room += share * static_cast<double>(weight.matrix.stored.count());
    if (target.runs(form_for(weight, wide_bits, target), weight.matrix.stored.type())) ranked.push_back(&weight);
  }
  ranges::stable_sort(ranked, std::greater(), [](const Weight* weight) { return weight->error.weighted; });
  for (Weight* weight : ranked) {
    const auto count = static_cast<double>(weight->matrix.stored.count());
    if (count > room) continue;
    room -= count;
    weight->bits = wide_bits;
    measure(*weight);
  }
}

inline List<Weight> plan(Model& model, int bits, double wide_share, const Target& target, const Progress& progress) {
  List<Weight> found = weights_of(model);
  for (Weight& weight : found) {
    if (weight.obstacle.empty()) choose_form(weight, bits, target);
  }
  tie_heads(found);
  List<Weight> weights;
  for (size_t done = 0; Weight& weight : found) {
    if (progress) progress("measuring weights", done++, found.size());
    if (weight.readers.empty()) continue;
    if (weight.obstacle.empty()) measure(weight);
    weights.push_back(std::move(weight));
  }
  pair_experts(weights);
  widen_worst(weights, wide_share, target);
  return weights;
}

/// Adds the codes and scales to the graph, so that all readers share them. The codes keep the weight's provenance.
inline void add_constants(Weight& weight) {
  auto [codes, scales] = quantized(weight.matrix, weight.bits, weight.layout);
  if (weight.layout == QuantizedLayout::Packed && !weight.is_multiplied()) {
    Ints shape = weight.is_read_by("MoE") ? weight.source->constant()->shape() : Ints{weight.matrix.outputs(), 0};
    shape.back() = weight.matrix.blocks();
    scales = scales.reshaped(shape);
    shape.back() = weight.matrix.inputs() * weight.bits / 8;
    codes = codes.reshaped(shape);
  }
  const std::string& name = weight.source->name;
  ValueData& stored = weight.graph->edit(weight.codes = weight.graph->add_constant(codes));
  stored.name = name + ".quantized";
  stored.provenance = weight.source->provenance;
  if (stored.provenance.sources.empty() && !name.empty()) stored.provenance.sources = {name};
  weight.graph->edit(weight.scales = weight.graph->add_constant(scales)).name = name + ".scales";
}

}  // namespace graft::rules::detail::quantizing
