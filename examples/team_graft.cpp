// A team's own onnx-graft: every subcommand, flag and rule, and one rule more.
#include <graft/rules/command.hpp>

#include "fold_batch_norm.hpp"

int main(int argc, char** argv) {
  graft::RuleSet rules = graft::rule_set<example::FoldBatchNorm>();
  rules.append(graft::rules::all());
  return graft::rules::command("team-graft", rules).run(argc, argv);
}
