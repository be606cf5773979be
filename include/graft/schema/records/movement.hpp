#pragma once
// The records of the standard's operators that move, select or create elements, and of control flow.

#include <graft/schema/fold_guards.hpp>
#include <graft/schema/records/record.hpp>
#include <graft/schema/shapes/elementwise.hpp>
#include <graft/schema/shapes/layers.hpp>

namespace graft::detail::records {

inline void add_movement() {
  using enum Trait;
  using Half = Float16Use;
  const Trait moves = FoldsAnyValue | TakesIntegers;
  standard("Identity", {.traits = moves | Elementwise, .shape = infer_identity, .float16 = Half::MovesData});
  standard("Reshape", {.traits = moves, .shape = infer_reshape, .float16 = Half::MovesData});
  standard("Flatten", {.traits = moves, .shape = infer_flatten, .float16 = Half::MovesData});
  standard("Squeeze",
           {.traits = moves, .shape = infer_squeeze, .float16 = Half::MovesData, .can_fold = has_no_empty_axes});
  standard("Unsqueeze", {.traits = moves, .shape = infer_unsqueeze, .float16 = Half::MovesData});
  standard("Transpose", {.traits = moves, .shape = infer_transpose, .float16 = Half::MovesData});
  standard("Expand", {.traits = moves, .shape = infer_expand, .float16 = Half::MovesData});
  standard("Tile", {.traits = moves, .shape = infer_tile, .float16 = Half::MovesData});
  standard("Concat", {.traits = moves, .shape = infer_concat, .float16 = Half::MovesData});
  standard("Split", {.traits = moves, .shape = infer_split, .float16 = Half::MovesData});
  standard("Slice", {.traits = moves, .shape = infer_slice, .float16 = Half::MovesData, .can_fold = is_usual_slice});
  standard("Gather", {.traits = moves, .shape = infer_gather, .float16 = Half::MovesData});
  standard("Pad", {.traits = FoldsAnyValue, .shape = infer_pad, .float16 = Half::Computes});

  const OperatorSchema::Gaps by_example{.generator = needs_example};
  standard("GatherElements",
           {.traits = FoldsAnyValue, .shape = infer_gather_elements, .float16 = Half::MovesData, .gaps = by_example});
  standard("GatherND",
           {.traits = FoldsAnyValue, .shape = infer_gather_nd, .float16 = Half::MovesData, .gaps = by_example});
  standard("Trilu ReverseSequence",
           {.traits = FoldsAnyValue, .shape = infer_like_input, .float16 = Half::MovesData, .gaps = by_example});
  standard("DepthToSpace SpaceToDepth",
           {.traits = FoldsAnyValue, .shape = infer_depth_to_space, .float16 = Half::MovesData, .gaps = by_example});
  standard("Compress", {.shape = infer_compress, .float16 = Half::MovesData, .gaps = by_example});
  standard("Scatter ScatterElements ScatterND",
           {.shape = infer_scatter, .float16 = Half::Computes, .gaps = by_example});
  standard("TensorScatter", {.shape = infer_like_input, .gaps = {.float16 = rare, .generator = needs_example}});
  standard("CenterCropPad Col2Im", {.gaps = {.shape = rare, .float16 = rare, .generator = rare}});
  standard("Unique", {.gaps = {.shape = rare, .float16 = discontinuous, .kernel = rare}});
}

inline void add_creation() {
  using enum Trait;
  using Half = Float16Use;
  const auto coordinates = Parameter::Role::Coordinates;
  standard("Constant", {.gaps = {.shape = "its output has its tensor",
                                 .float16 = "it becomes an initializer first",
                                 .generator = "patterns say Const"}});
  standard("ConstantOfShape", {.traits = FoldsAnyValue,
                               .shape = infer_constant_of_shape,
                               .float16 = Half::MovesData,
                               .gaps = {.generator = needs_example}});
  standard("Shape", {.traits = FoldsAnyValue, .shape = infer_shape, .gaps = {.float16 = "it takes any type as it is"}});
  standard("Size", {.traits = FoldsAnyValue, .shape = infer_size, .gaps = {.float16 = "it takes any type as it is"}});
  standard("Range", {.shape = infer_range,
                     .can_fold = is_unambiguous_range,
                     .gaps = {.float16 = needs_precision, .generator = needs_example}});
  standard("NonZero", {.traits = FoldsAnyValue,
                       .shape = infer_non_zero,
                       .gaps = {.float16 = discontinuous, .generator = needs_example}});
  standard("OneHot", {.inputs = {{"indices", coordinates}, {"depth", coordinates}},
                      .shape = infer_one_hot,
                      .gaps = {.float16 = rare, .generator = needs_example}});
  standard("EyeLike", {.shape = infer_typed_like_input, .gaps = {.float16 = rare, .generator = rare}});
  standard("BlackmanWindow HammingWindow HannWindow",
           {.shape = infer_window, .gaps = {.float16 = needs_precision, .generator = rare}});

  const OperatorSchema::Gaps random{.float16 = random_result, .folding = random_result, .generator = random_result};
  standard("RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
           {.traits = Random, .shape = infer_typed_like_input, .gaps = random});
  standard("Dropout", {.traits = Random, .shape = infer_dropout, .gaps = random});
  standard("Bernoulli",
           {.traits = Random, .shape = infer_typed_like_input, .gaps = {.float16 = random_result, .kernel = rare}});
  standard("Multinomial", {.traits = Random, .gaps = {.shape = rare, .float16 = random_result, .kernel = rare}});
}

inline void add_control() {
  constexpr std::string_view nested = "it follows its nested graphs";
  standard("If Loop Scan",
           {.gaps = {.shape = nested, .float16 = nested, .folding = nested, .generator = needs_example}});
  standard(
      "SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SplitToSequence "
      "ConcatFromSequence",
      {.gaps = {.shape = not_tensors, .float16 = not_tensors, .folding = not_tensors, .generator = not_tensors}});
  standard(
      "SequenceMap Optional OptionalGetElement OptionalHasElement RegexFullMatch StringConcat StringNormalizer "
      "StringSplit TfIdfVectorizer",
      {.gaps = {.shape = not_tensors, .float16 = not_tensors, .kernel = not_tensors}});
  standard("ImageDecoder",
           {.gaps = {.shape = "its sizes are in the encoded image", .kernel = "it needs image codecs"}});
}

}  // namespace graft::detail::records
