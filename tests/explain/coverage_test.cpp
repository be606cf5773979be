// Groups, their sequences, and the patterns that are suggested for them.

#include "support/explained.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string coverage_in(const Model& model, bool whole = false) {
  const std::string text = summarize(explain(model, shipped_rules()), whole);
  return text.substr(text.find("coverage"));
}

/// Gives the nodes, in their order, these paths of `module:Class`.
Model with_modules(const std::string& text, const List<List<std::string>>& paths, bool dynamo) {
  Model model = model_of(text);
  for (size_t index = 0; Node node : model.graph().nodes()) {
    std::string name = "/";
    std::string scope;
    std::string scopes = "[''";
    std::string classes = "['models.Net'";
    for (const std::string& step : paths.at(index++)) {
      const std::string module = step.substr(0, step.find(':'));
      name += module + '/';
      scope += (scope.empty() ? "" : ".") + module;
      scopes += fmt::format(", '{}'", scope);
      classes += fmt::format(", 'torch.nn.{}'", step.substr(module.size() + 1));
    }
    detail::MessageWriter metadata;
    detail::add_entry(metadata, detail::field::Node::metadata_props, detail::dynamo_scopes_key, scopes + ", 'node']");
    detail::add_entry(metadata, detail::field::Node::metadata_props, detail::dynamo_classes_key,
                      classes + ", 'aten.op']");
    NodeData& data = model.graph().edit(node);
    data.name = (dynamo ? "node_" : name) + node->output()->name;
    if (dynamo) data.passthrough += metadata.bytes();
  }
  return from_bytes(to_bytes(model));
}

Model two_layers(bool dynamo) {
  return with_modules(R"((float[3,8] x) => (y) <float[8,8] w = random, float[8,2] a = random, float[2,8] b = random> {
      base = MatMul(x, w) down = MatMul(x, a) up = MatMul(down, b) sum = Add(base, up)
      e0 = Exp(sum) t0 = Tanh(e0) same = Identity(t0) e1 = Exp(same) t1 = Tanh(e1) y = Relu(t1) })",
                      {{"proj:Lora", "base:Linear"},
                       {"proj:Lora", "down:Linear"},
                       {"proj:Lora", "up:Linear"},
                       {"proj:Lora"},
                       {"layers.0:Layer", "act:Act"},
                       {"layers.0:Layer", "act:Act"},
                       {"drop:Dropout"},
                       {"layers.1:Layer", "act:Act"},
                       {"layers.1:Layer", "act:Act"},
                       {"head:ReLU"}},
                      dynamo);
}

std::string suggestion(const Model& model, const std::string& scope) {
  const std::string source = suggest_pattern(model, shipped_rules(), scope);
  return source.substr(source.find("//"));
}

// What `optimize` leaves of "m".
struct MPart1 : Op<"Split", Op<"Exp", Var<"x">>, Attr<"axis", 1>, As<"node">> {};
struct MPart2 : Var<"shared", Op<"Sub", MPart1, Op<"Split", Rest<>, Output<1>, As<"node">>>> {};
struct MPart3 : Op<"Cos", MPart2> {};
struct MPart4 : Op<"Sin", Var<"shared">> {};
struct MPattern : Roots<MPart3, MPart4> {};

}  // namespace

TEST_CASE("nodes are grouped by module, and a rule merges the groups that it spans") {
  CHECK(coverage_in(two_layers(true)) == R"(coverage: no rule matched 5 nodes, in 3 of 4 groups by module
    4   2x  Act   Exp Tanh  layers.*.act
    1   1x  ReLU  Relu      head
)");
  CHECK(coverage_in(two_layers(false)) == R"(coverage: no rule matched 5 nodes, in 3 of 4 groups by module
    4   2x  Exp Tanh  layers.*.act
    1   1x  Relu      head
)");
  const Model model = two_layers(true);
  const Group merged = explain(model, shipped_rules()).coverage.groups.at(0);
  CHECK(merged.scope == "proj");
  CHECK(merged.module_class == "Lora");
  CHECK(merged.rules == List<std::string>{"lora-merge"});
  CHECK(merged.operators.empty());
}

TEST_CASE("without modules, layers and what lies between them are groups") {
  const Model model =
      model_of(R"((float[1,3,8] x) => (y) <float[8,8] v = random, float[8,8] w = random, float[8] b = random> {
      m0 = MatMul(x, v) h0 = Add(m0, b) e = Exp(h0) s = Sin(h0) act = Div(e, s) m1 = MatMul(act, w) h1 = Add(m1, b)
      g = Sigmoid(h1) y = Mul(h1, g) })");
  CHECK(coverage_in(model) == R"(coverage: no rule matched 7 nodes, in 3 of 4 groups by structure
    4   2x  MatMul Add   h0 (+1)
    3   1x  Exp Sin Div  act
)");
}

TEST_CASE("what a rule leaves of its group is listed, and the whole text cuts nothing") {
  CHECK(coverage_in(named_model(plain_attention, "/attn/")) ==
        R"(coverage: no rule matched 3 nodes, in 1 of 1 group by module
    3   1x  MatMul MatMul MatMul  attn
)");
  CHECK_THAT(coverage_in(named_model(edited(plain_attention, "Softmax", "Hardmax"), "/attn/"), true),
             ContainsSubstring("Transpose MatMul Div Add Hardmax MatMul Transpose Reshape  attn"));
}

TEST_CASE("a suggestion is exact where the layers agree") {
  const Model model = with_modules(
      R"((float[3,8] x) => (y) <float two = {2}, float three = {3}, float half = {0.5}> {
      a0 = Pow(x, two) b0 = LeakyRelu<alpha = 0.25>(a0) c0 = Mul(b0, half) d0 = Softmax(c0)
      a1 = Pow(d0, three) b1 = LeakyRelu(a1) c1 = Mul(b1, half) y = Softmax(c1) })",
      {{"f.0:Odd"}, {"f.0:Odd"}, {"f.0:Odd"}, {"f.0:Odd"}, {"f.1:Odd"}, {"f.1:Odd"}, {"f.1:Odd"}, {"f.1:Odd"}}, true);
  CHECK(suggestion(model, "f.*") == R"(// What `optimize` leaves of "f.0", and of 1 group like it.
// The attribute "alpha" of "LeakyRelu" is left to the rule.
struct OddPart1 : Op<"LeakyRelu", Op<"Pow", Var<"x">, Const<"w">>> {};
struct OddPattern : Op<"Softmax", Op<"Mul", OddPart1, Scalar<0.5>>, Attr<"axis", -1>> {};
)");
  CHECK(suggestion(model, "node_b0") == suggestion(model, "f.0"));
  CHECK_THAT(suggestion(model, "f"), ContainsSubstring(R"(Attr<"alpha", 0.25>)") && ContainsSubstring("Scalar<3.0>"));
  CHECK_THROWS_WITH(suggestion(model, "g"), ContainsSubstring(R"(there is no group "g")"));
  CHECK_THROWS_WITH(suggestion(two_layers(true), "proj"), R"(nothing is left in "proj" after lora-merge)");
}

TEST_CASE("a suggestion with shared values and several outputs compiles and matches") {
  Model model = named_model(
      R"((float[4,8] x) => (y, z) { e = Exp(x) a, b = Split<axis = 1>(e) s = Sub(a, b) y = Cos(s) z = Sin(s) })",
      "/m/");
  const std::string source = suggestion(model, "m");
  CHECK_THAT(without_spaces(read_file(GRAFT_SOURCE_DIR "/tests/explain/coverage_test.cpp")),
             ContainsSubstring(without_spaces(source)));
  optimize(model, shipped_rules());
  REQUIRE(find_all<MPattern>(model).size() == 1);
  CHECK(find_all<MPattern>(model)[0].nodes().size() == 5);
}

TEST_CASE("a model's own text stays text in a suggestion") {
  Model model = model_of("(float[2] x) => (y) { y = local.Odd<mode = \"a\">(x) }");
  NodeData& node = model.graph().edit(first_node(model, "Odd"));
  node.op = "local::\"\n1";
  node.provenance.scope = "1\n*/";
  CHECK(suggestion(model, "1\n*/") == R"(// What `optimize` leaves of "1\n*/".
struct GroupPattern : Op<"local::\042\0121", Var<"x">, Attr<"mode", "a">> {};
)");
}
