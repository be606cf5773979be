#pragma once
// Rewriting an onnx::ModelProto in place. If one of these throws, the proto is as it was.

#include <graft/io/proto.hpp>
#include <graft/optimize/optimize.hpp>

namespace graft {

template <ModelMessage Proto>
Report optimize(Proto& proto, const RuleSet& rules, const OptimizeOptions& options) {
  Model model = from_proto(proto);
  Report report = optimize(model, rules, options);
  to_proto(model, proto);
  return report;
}

template <ModelMessage Proto>
Report optimize(Proto& proto, const RuleSet& rules, const Target& target = builtin_targets()[0],
                const List<std::string>& assumptions = {}) {
  return optimize(proto, rules, OptimizeOptions{target, assumptions});
}

template <class... Rules, ModelMessage Proto>
Report rewrite(Proto& proto, const RewriteOptions& options = {}) {
  Model model = from_proto(proto);
  Report report = rewrite<Rules...>(model, options);
  to_proto(model, proto);
  return report;
}

}  // namespace graft
