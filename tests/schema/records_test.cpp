#include <range/v3/algorithm/any_of.hpp>

#include <graft/optimize/optimize.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/testing/check_rule.hpp>
#include <graft/tool/verified_optimize.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

List<Tensor> scaled_square(Node node, const List<Tensor>& inputs) {
  List<double> numbers = inputs[0].values<double>();
  for (double& number : numbers) number *= number * required_attribute(node, "gain").as_float();
  return {Tensor::of(inputs[0].type(), inputs[0].shape(), numbers)};
}

void register_square() {
  register_operator({.name = "local::Square",
                     .inputs = {"x"},
                     .outputs = {"y"},
                     .attributes = {{"gain", 1.0}},
                     .traits = Trait::Elementwise | Trait::Rounds,
                     .shape = infer_like_input,
                     .float16 = Float16Use::Computes,
                     .kernel = scaled_square});
}

struct FuseSquare : Rewrite<"square", Op<"Mul", Var<"x">, Var<"x">>, Op<"local::Square", Var<"x">>> {};
struct ForgetsGain : Rewrite<"unsquare", Op<"local::Square", Var<"x">, Ignore<"gain">>, Op<"Mul", Var<"x">, Var<"x">>> {
};

bool has_generator(const std::string& op) {
  return ranges::any_of(detail::generator_rows,
                        [&](const auto& row) { return detail::words_of(row.ops).contains(op); });
}

}  // namespace

TEST_CASE("every operator has each column, or the reason why not") {
  const Device device = open_device();
  size_t kernels = 0;
  for (const List<OperatorSchema>& versions : detail::operator_registry().entries()) {
    const OperatorSchema& schema = versions.back();
    if (schema.kernel) continue;  // a test's own
    INFO(schema.name);
    CHECK((schema.shape != nullptr) == schema.gaps.shape.empty());
    CHECK(device.runs(schema.name) == schema.gaps.kernel.empty());
    kernels += device.runs(schema.name) ? 1U : 0U;
    const auto is_data = std::mem_fn(&Parameter::has_data_type);
    const bool takes_floats = ranges::any_of(schema.inputs, is_data) || ranges::any_of(schema.outputs, is_data);
    CHECK((schema.float16 != Float16Use::None ? schema.gaps.float16.empty()
                                              : !takes_floats || !schema.gaps.float16.empty()));
    // What the runner lacks is neither folded nor generated.
    if (!schema.gaps.kernel.empty()) continue;
    if (!schema.is(Trait::Elementwise)) CHECK(has_generator(schema.name) == schema.gaps.generator.empty());
    if (schema.is(Trait::Random)) CHECK_FALSE(schema.gaps.folding.empty());
  }
  CHECK(kernels == detail::builtin_kernels().size());
  for (const detail::GeneratorRow& row : detail::generator_rows) {
    for (const std::string_view op : detail::words_of(row.ops)) CHECK(find_schema(op));
  }
}

TEST_CASE("inputs have names and roles, and attributes have types") {
  const OperatorSchema& gqa = *find_schema("com.microsoft::GroupQueryAttention");
  CHECK(gqa.inputs[7].name == "cos_cache");
  CHECK(gqa.inputs[3].role == Parameter::Role::Past);
  CHECK(gqa.attribute("softcap")->kind == Attribute::Kind::Float);
  CHECK(find_schema("Squeeze", 11)->attribute("axes")->kind == Attribute::Kind::IntList);
  CHECK(find_schema("Squeeze", 13)->attribute("axes")->input == 1);
  CHECK(find_schema("Attention", 23)->inputs.size() + 1 == find_schema("Attention", 24)->inputs.size());
}

TEST_CASE("a fused operator without an input that it needs passes through") {
  Model model = model_of("(float[2,4] x) => (float[2,4] y) { y = com.microsoft.BiasGelu(x) }");
  CHECK_FALSE(schema_of(model.graph().nodes()[0]));
}

TEST_CASE("an operator that is registered once is known everywhere") {
  register_square();
  const std::string text =
      "(float[B,3] x) => (y) { a = Mul(x, x) b = Mul(x, x) unread = local.Square(x) y = Add(a, b) }";
  Model model = model_of(text);
  const VerifiedReport result = verified_optimize(model, rule_set<FuseSquare>(), open_device());
  CHECK(result.verification.passed());
  CHECK(ops_of(model.graph()) == "Square Add");
  CHECK(first_node(model, "Square")->output()->shape() == model.graph().inputs()[0]->shape());

  convert_to_float16(model);
  CHECK(ops_of(model.graph()) == "Square Add");
  CHECK(first_node(model, "Square")->output()->type() == ElementType::Float16);

  CHECK(testing::check_rule<FuseSquare>({.graphs = 8}));
  CHECK_FALSE(testing::check_rule<ForgetsGain>());  // a mutant changes the attribute that the record names
}

TEST_CASE("a record needs a domain and an output") {
  CHECK_THROWS_WITH(register_operator({.name = "Relu", .outputs = {"y"}}), ContainsSubstring("needs a domain"));
  CHECK_THROWS_WITH(register_operator({.name = "local::Nothing"}), ContainsSubstring("has no output"));
}
