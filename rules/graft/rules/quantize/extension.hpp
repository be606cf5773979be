#pragma once

#include <graft/ir/copy.hpp>
#include <graft/optimize/agreement.hpp>
#include <graft/rules/quantize/quantize.hpp>
#include <graft/tool/extension.hpp>

namespace graft::rules {

/// Adds `optimize --quantize`.
class QuantizeFlag final : public Extension {
 public:
  void declare(CLI::App& /*program*/, CLI::App& optimize) override {
    CLI::Option* flag = optimize.add_option("--quantize", type_, "Round the weights, which changes the answers");
    flag->check(CLI::IsMember({"int4", "int8"}));
    optimize.add_option("--int8-share", options_.wide_share, "With int4, this part of the weights gets 8 bits")
        ->check(CLI::Range(0.0, 1.0))
        ->capture_default_str()
        ->type_name("X")
        ->needs(flag);
  }

  void finish(Job& job, Report& report) override {
    if (type_.empty()) return;
    Model& model = *job.model;
    const Target& target = job.options.target;
    if (job.options.conversion && !target.runs("MatMulNBits") && model.graph().opset() < blocked_opset)
      throw Error("--quantize needs opset {} for {}, and --opset asks for less", blocked_opset, target.name);
    const Model exact = job.verifier ? copy_of(model) : Model{};
    const Report more =
        quantize_weights(model, {type_ == "int4" ? 4 : 8, target, options_.wide_share, job.options.progress});
    report.fired.append(more.fired);
    report.refused.append(more.refused);
    report.kept.append(more.kept);
    report.notes.append(more.notes);
    report.quantized = more.quantized;
    report.nodes_after = more.nodes_after;
    if (job.verifier && !more.quantized.empty())
      report.agreement = measure_agreement(exact, model, *job.verifier, job.verify_options);
  }

 private:
  std::string type_;
  QuantizeOptions options_;
};

}  // namespace graft::rules
