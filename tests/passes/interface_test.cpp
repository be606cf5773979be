// The passes that change what a model declares: its outputs, its sizes and its inner shapes.

#include <catch2/generators/catch_generators.hpp>

#include <graft/passes/fix_dimensions.hpp>
#include <graft/passes/keep_outputs.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

const char* const forked = R"((float[B,4] x, float[B,4] other) => (y, float[B,4] z) <float[4,6] w = random> {
    [layer] h = MatMul(x, w) r = Relu(h) y = Neg(r) u = local.Unknown(other) z = Abs(u) })";

/// As the saved file declares them.
std::string outputs_of(Model& model) {
  std::string text;
  const std::string bytes = to_bytes(model);
  check_with_onnx(bytes);
  const Model saved = from_bytes(bytes);
  for (const Graph::OutputSlot& slot : saved.graph().output_slots)
    text += fmt::format("{} {}{};", slot.name, name_of(slot.declared.type),
                        to_string(slot.declared.shape.value_or(Shape{})));
  return text;
}

}  // namespace

TEST_CASE("outputs are chosen, renamed and exposed, and the rest is pruned") {
  Model model = model_of(forked);
  keep_outputs(model, {{"h", "y"}, {"r"}, {"r", "again"}});
  CHECK(outputs_of(model) == "y float32[B,6];r float32[B,6];again float32[B,6];");
  CHECK(ops_of(model.graph()) == "MatMul Relu");
  CHECK(model.graph().inputs().size() == 2);
  const std::string expected = edited(edited(forked, "(y, float[B,4] z)", "(h, r, again)"),
                                      "u = local.Unknown(other) z = Abs(u)", "again = Identity(r)");
  CHECK(difference(bytes_of(expected), to_bytes(model)) == 0);

  model = model_of(forked);
  keep_outputs(model, {{"z", "y"}, {"y", "z"}, {"w"}, {"x"}});
  CHECK(outputs_of(model) == "y float32[B,4];z float32[B,6];w float32[4,6];x float32[B,4];");
}

TEST_CASE("a choice of outputs that cannot be is refused, and changes nothing") {
  const auto [kept, message] = GENERATE(table<List<KeptOutput>, std::string>({
      {{{"nope"}}, R"(there is no value "nope"; the outputs are "y", "z")"},
      {{{"layer"}}, R"("layer" is a node; its result is "h")"},
      {{{"y"}, {"h", "y"}}, R"(two outputs would be named "y")"},
      {{{"h", "x"}}, R"(cannot be named "x": an input is)"},
      {{{"u"}}, R"(the type of "u" is unknown)"},
      {List<KeptOutput>{}, "needs an output"},
  }));
  Model model = model_of(forked);
  const std::string before = to_bytes(model);
  CHECK_THROWS_WITH(keep_outputs(model, kept), ContainsSubstring(message));
  CHECK(to_bytes(model) == before);
}

TEST_CASE("a fixed dimension folds the sizes that follow from it, and reaches the outputs") {
  const std::string original = read_file(fixture("vae_decoder"));
  Model model = from_bytes(original);
  fix_dimensions(model, {{"H", 9}, {"H", 4}, {"W", 6}});
  CHECK(to_string(model.graph().inputs()[0]->declared.shape.value_or(Shape{})) == "[B,4,4,6]");
  CHECK_THAT(outputs_of(model), ContainsSubstring(",3,4,6];"));
  CHECK(difference(original, to_bytes(model), {{{"H", 4}, {"W", 6}}}) <= float32_tolerance);
  fix_dimensions(model, {{"B", 1}});
  CHECK(outputs_of(model) == "y float32[1,3,4,6];");
  CHECK(count_ops(model, "Shape") == 0);
}

TEST_CASE("a dimension that the model lacks, or cannot run with, is refused") {
  const auto [size, message] = GENERATE(table<NamedSize, std::string>({
      {{"S", 7}, R"(no input has a dimension "S"; choose from B, T)"},
      {{"T", -1}, "cannot have the size -1"},
      {{"T", 78}, "cannot run with these sizes: at Add"},
  }));
  Model model = from_bytes(read_file(fixture("clip_eager")));
  CHECK_THROWS_WITH(fix_dimensions(model, {size}), ContainsSubstring(message));
}

TEST_CASE("an optimized model declares its inferred shapes, under names that promise nothing false") {
  const std::string text = R"((float[B,S,4] x, float[N] other) => (y, z) <int64[2] s = {-1, 4}, float[rows,4] r> {
      r = Reshape(x, s) c = Concat<axis = 0>(other, other) n = NonZero(c) y = Relu(r) z = Neg(n) })";
  Optimized result = Optimized::from_text(text);
  const auto declared = [&](const char* name) {
    return value_named(result.model, name)->declared.shape.value_or(Shape{});
  };
  CHECK(declared("r") == Shape{Dim::named("B*S"), 4});
  CHECK(declared("c") == Shape{Dim::named("2*N")});
  CHECK(name_of_size(declared("n").at(1)).empty());

  Model model = model_of(text);
  model.graph().add_input("unrelated", {ElementType::Float32, Shape{Dim::named("B*S")}});
  declare_shapes(model);
  CHECK(name_of_size(value_named(model, "r")->declared.shape.value_or(Shape{}).at(0)).empty());
}
