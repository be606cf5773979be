#pragma once

#include <map>

#include <graft/passes/dead_code.hpp>
#include <graft/passes/declare_shapes.hpp>
#include <graft/passes/raise_opset.hpp>
#include <graft/rules/quantize/plan.hpp>
#include <graft/rules/quantize/readers.hpp>

namespace graft::rules {

/// The first opset whose DequantizeLinear takes blocks.
inline constexpr int64_t blocked_opset = 21;

struct QuantizeOptions {
  /// 4 or 8.
  int bits = 4;
  Target target = builtin_targets()[0];
  /// The part of the weights that gets 8 bits in place of 4, in the layers that suffer most.
  double wide_share = 0.02;
  Progress progress{};
};

namespace detail::quantizing {

struct Reader : Either<Op<"MatMul", Any, Any>, Op<"Gemm", Any, Any, Optional<>>, Op<"Gather", Any, Any>,
                       Op<"com.microsoft::MoE", Rest<>>> {};

/// Its body is set for each run, since it needs the plan.
struct Quantize : Rule<"quantize", Reader> {
  static Value rewrite(const Match<Pattern>& /*m*/, Builder& /*b*/) { Builder::decline(); }
};

inline RuleSet rules_for(const List<Weight>& weights) {
  std::map<NodeId, List<const Weight*>> by_reader;
  for (const Weight& weight : weights) {
    for (Node node : weight.codes ? weight.readers : List<Node>{}) by_reader[node->id()].push_back(&weight);
  }
  RuleSet rules = rule_set<Quantize>();
  rules[0].rewrite = [by_reader](const Captures& captures, Builder& b) -> Values {
    Node node = captures.root()->producer();
    const auto found = by_reader.find(node->id());
    if (found == by_reader.end()) Builder::decline();
    const List<const Weight*>& own = found->second;
    if (node->is("Gather")) return {quantized_lookup(node, *own[0], b)};
    if (!node->is("com.microsoft::MoE")) return {quantized_layer(node, *own[0], b)};
    const size_t inner = own[0]->source == input_named(node, "fc1_experts_weights") ? 0 : 1;
    return {quantized_experts(node, *own[inner], *own[1 - inner], b)};
  };
  return rules;
}

inline std::string module_of(const Weight& weight) {
  for (const std::string* name : {&weight.source->provenance.scope, &weight.readers[0]->provenance.scope}) {
    if (!name->empty()) return *name;
  }
  return weight.source->name;
}

}  // namespace detail::quantizing

/// Quantises the weights of linear layers, experts and the token embedding, which changes the answers. Call it after
/// `optimize`, whose rules need float weights. The codes are computed on saving.
inline Report quantize_weights(Model& model, const QuantizeOptions& options = {}) {
  using namespace detail::quantizing;
  if (options.bits != 4 && options.bits != wide_bits) throw Error("--quantize takes 4 or 8 bits, not {}", options.bits);
  if (std::isnan(options.wide_share) || options.wide_share < 0 || options.wide_share > 1)
    throw Error("the share at 8 bits must be from 0 to 1");
  const int64_t opset = model.graph().opset();
  const bool raises = !options.target.runs("MatMulNBits") && opset < blocked_opset;
  if (raises) raise_opset(model, blocked_opset);
  List<Weight> weights = plan(model, options.bits, options.wide_share, options.target, options.progress);
  List<Report::Event> kept;
  List<Report::Quantized> losses;
  for (Weight& weight : weights) {
    if (!weight.obstacle.empty()) {
      kept.push_back({"quantize", weight.readers[0]->describe(), module_of(weight), weight.obstacle});
      continue;
    }
    add_constants(weight);
    losses.push_back(
        {weight.source->name, module_of(weight), weight.matrix.stored.count(), weight.bits, weight.error.plain});
  }
  Report report = rewrite(model, rules_for(weights), {.target = options.target});
  remove_dead_code(model);
  if (!report.fired.empty()) declare_shapes(model);
  if (raises)
    report.notes.push_back(
        {"quantize", "", "", fmt::format("the opset is raised from {} to {}", opset, blocked_opset)});
  if (losses.empty()) report.notes.push_back({"quantize", "", "", "no weight is quantised"});
  report.kept = std::move(kept);
  report.quantized = std::move(losses);
  report.nodes_after = model.count_nodes();
  return report;
}

}  // namespace graft::rules
