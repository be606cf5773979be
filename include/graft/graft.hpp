#pragma once
// Everything but the command line and the text parser. A file that only defines rules needs just <graft/core.hpp>.

#include <graft/core.hpp>
#include <graft/io.hpp>
#include <graft/io/model_folder.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/optimize/in_memory.hpp>
#include <graft/optimize/optimize.hpp>
#include <graft/passes/fix_dimensions.hpp>
#include <graft/passes/folded.hpp>
#include <graft/passes/freeze_initializers.hpp>
#include <graft/passes/input_shapes.hpp>
#include <graft/passes/keep_inputs.hpp>
#include <graft/passes/keep_outputs.hpp>
#include <graft/passes/last_logits.hpp>
#include <graft/tool/summary.hpp>
