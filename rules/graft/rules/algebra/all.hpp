#pragma once

#include <graft/rules/algebra/assignments.hpp>
#include <graft/rules/algebra/broadcasts.hpp>
#include <graft/rules/algebra/clips.hpp>
#include <graft/rules/algebra/constants.hpp>
#include <graft/rules/algebra/movement.hpp>
#include <graft/rules/algebra/reductions.hpp>
#include <graft/rules/algebra/sequences.hpp>
#include <graft/rules/algebra/slices.hpp>

namespace graft::rules {

inline RuleSet algebra_rules() {
  return rule_set<SplitSequence, PickFromSequence, ConcatSequence, KeepDims, SumAsMean, DropExpand, DropWhere,
                  DropScatter, DropGather, ScattersAsConcat, DropZeroState, MergeClips, HardSigmoid, HardSwish,
                  MergeFactors, MergeTerms, DropZeroTerm, MergeConcats, MergeSlices, SlicesAsSplit>();
}

}  // namespace graft::rules
