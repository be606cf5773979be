// A team's own onnx-graft: every subcommand, flag and rule, with one more rule and one more target.
#include <graft/rules/command.hpp>

#include "fold_batch_norm.hpp"
#include "npu_target.hpp"

int main(int argc, char** argv) {
  graft::RuleSet rules = graft::rule_set<example::FoldBatchNorm>();
  rules.append(graft::rules::all());
  graft::Command command = graft::rules::command("team-graft", rules);
  command.targets.push_back(example::npu::make_target());
  return command.run(argc, argv);
}
