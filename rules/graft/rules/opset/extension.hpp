#pragma once

#include <graft/rules/opset/convert_opset.hpp>
#include <graft/tool/extension.hpp>

namespace graft::rules {

/// Adds `optimize --opset`.
class OpsetFlag final : public Extension {
 public:
  void declare(CLI::App& /*program*/, CLI::App& optimize) override {
    optimize.add_option("--opset", version_, "Convert to this standard opset, up or down")
        ->check(CLI::Range(lowest_converted_opset, highest_converted_opset))
        ->type_name("N");
  }

  void prepare(List<Job>& jobs) override {
    if (!version_) return;
    for (Job& job : jobs) job.options = with_opset(job.options, *version_);
  }

 private:
  std::optional<int64_t> version_;
};

}  // namespace graft::rules
