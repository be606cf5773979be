#pragma once

#include <graft/optimize/optimize.hpp>
#include <graft/passes/lower_opset.hpp>
#include <graft/rules/opset/newer_operators.hpp>

namespace graft::rules {

/// Takes the model to that standard opset, up or down. Going down, it writes newer operators out in older ones.
/// Throws, leaving the model unchanged, with each node that cannot be converted.
inline void convert_opset(Model& model, int64_t version) {
  if (model.graph().opset() == version) return;
  if (model.graph().opset() < version) return raise_opset(model, version);
  Model lowered = copy_of(model);
  RewriteOptions options{.target = {.name = fmt::format("opset {}", version), .forms = {}}};
  using enum ElementType;
  options.target.forms = {{"Attention/zeros", {Float32, Float16, BFloat16, Float64}}};  // as the standard defines it
  const Report report = rewrite(lowered, detail::opset::lowerings_for(version), options);
  canonicalize(lowered);
  try {
    lower_opset(lowered, version);
  } catch (const Error& error) {
    std::string reasons;
    for (const List<Report::Event>* events : {&report.refused, &report.kept}) {
      if (!events->empty())
        reasons += fmt::format("\n  {} is not written out: {}", events->front().node, events->front().reason);
    }
    throw Error("{}{}", error.what(), reasons);
  }
  model = std::move(lowered);
}

/// The options under which `optimize` ends in that opset, and fuses nothing into a newer operator.
inline OptimizeOptions with_opset(OptimizeOptions options, int64_t version) {
  Target& target = options.target;
  target.highest_opset = std::min(target.highest_opset, version);
  for (Target::Form& form : std::exchange(target.forms, {})) {
    if (form.opset() <= version) target.forms.push_back(std::move(form));
  }
  options.conversion = [version](Model& model) { convert_opset(model, version); };
  return options;
}

}  // namespace graft::rules
