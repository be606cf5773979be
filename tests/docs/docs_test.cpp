// The code that the docs show. The last test checks that each of their C++ blocks stands here, in an example or in
// a test of graft/io or graft/testing.

#include <graft/graft.hpp>
#include <graft/io/text.hpp>
#include <graft/language/parse.hpp>
#include <graft/rules/adapters.hpp>
#include <graft/rules/all.hpp>
#include <graft/rules/diffusion/clip_skip.hpp>
#include <graft/rules/quantize/quantize.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/testing/rule_matchers.hpp>
#include <graft/tool/catalogue.hpp>
#include <graft/tool/explain.hpp>
#include <graft/tool/verified_optimize.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;
using namespace graft::testing;

namespace {

std::string merge_style(Model& model, const std::filesystem::path& file) {
  return rules::summarize(rules::merge_adapters(model, {rules::load_adapter(file, 0.8)}));
}

Report shrink(Model& model) {
  optimize(model, rules::all());
  return rules::quantize_weights(model, {.bits = 8});
}

Report prepare_text_encoder(Model& model) {
  rules::add_hidden_states(model, 0);                // --clip-skip 0
  keep_outputs(model, {{"hidden_states", "text"}});  // --keep-outputs hidden_states=text
  fix_dimensions(model, {{"T", 77}});                // --dim T=77
  return optimize(model, rules::all(), {.target = find_target("ort-cuda"), .float16 = Float16Options{}});
}

// A sequence of operators, from a root towards the inputs. Each index is the input to follow next.
struct ValuePath : Path<Parent<"MatMul", 1>, Parent<"Transpose", 0>, Parent<"Reshape", 0>, Parent<"MatMul", 0>> {};

// A DAG. A name used twice is the same value; a letter used twice is the same size.
struct Queries : View<Var<"q">, "B S (N H) -> B N S H"> {};
struct Keys : View<Var<"k">, "B T (N H) -> B N H T"> {};
struct Probabilities : Op<"Softmax", Scaled<"scale", Op<"MatMul", Queries, Keys>>, Attr<"axis", -1>> {};

std::string describe_attention(const Model& model) {
  std::string text;
  for (const auto& m : find_all<Probabilities>(model)) {
    text += fmt::format("{} heads, scale {}\n", m.dim<"N">().text(), m.factor<"scale">());
  }
  return text;
}

struct MaybeBiased : Maybe<Op<"Add", Inner, Const<"bias">>, Op<"MatMul", Var<"x">, Const<"w">>> {};

struct DropDoubleNeg : Rewrite<"double-neg", Op<"Neg", Op<"Neg", Var<"x">>>, Var<"x">> {};

struct SqrtAsPow : Rewrite<"sqrt-as-pow", Op<"Sqrt", Var<"x">>, Op<"Pow", Var<"x">, Scalar<0.5>>> {
  static constexpr Stage stage = Stage::Lower;
};

struct TwoLayers : Op<"MatMul", Op<"MatMul", Var<"x">, Shaped<Const<"a">, "I K">>, Shaped<Const<"b">, "K O">> {};

struct JoinLayers : Rule<"join-layers", TwoLayers> {
  static constexpr std::string_view summary = "Makes two linear layers one, where that is smaller";

  static Value rewrite(const Match<TwoLayers>& m, Builder& b) {
    const Dim saved = m.dim<"K">() * (m.dim<"I">() + m.dim<"O">()) - m.dim<"I">() * m.dim<"O">();
    b.require(saved.at_least(0), "the joined weight would be larger");
    return b.op("MatMul", {m.value<"x">(), b.op("MatMul", {m.value<"a">(), m.value<"b">()})});
  }
};

void optimize_file(const std::string& in, const std::string& out) {
  RuleSet rule_list = rule_set<DropDoubleNeg, JoinLayers>();
  rule_list.append(rules::all());
  Model model = load(in);
  const Report report = optimize(model, rule_list, find_target("ort-cuda"));
  save(model, out);
  fmt::print("{}", summarize(report));
}

// For CUDA with enable_skip_layer_norm_strict_mode, under which float16 skip norms are safe.
Target strict_cuda() {
  Target target = find_target("ort-cuda");
  target.name = "ort-cuda-strict";
  target.forms.push_back({"SkipLayerNormalization", {ElementType::Float32, ElementType::Float16}});
  return target;
}

List<Tensor> run_once(const Model& model, const Tensor& x) {
  Device device = open_device("cpu");
  device.define("local::Twice",
                [](Node, const List<Tensor>& inputs) { return List{concatenated({inputs[0], inputs[0]}, 0)}; });
  return Runner(model, device).run({{"x", x}});
}

bool optimize_if_exact(Model& model) {
  const auto [report, verification] = verified_optimize(model, rules::all(), open_device());
  if (!verification.passed()) fmt::print(stderr, "{}", summarize(verification));
  return verification.passed();  // if not, the model is as it was
}

std::string first_reason(const Model& model) {
  const Explanation explanation = explain(model, rules::all(), {.target = find_target("ort-cuda")});
  return explanation.findings.empty() ? "" : explanation.findings[0].faults[0].text();
}

// What `optimize` leaves of "model.down_blocks.0.resnets.0.norm1", and of 16 groups like it.
struct Norm1Part1
    : Op<"InstanceNormalization", Op<"Reshape", Var<"x">, Any>, Const<"w">, Const<"w2">, Attr<"epsilon", 1e-05>> {};
struct Norm1Part2 : Op<"Mul", Op<"Reshape", Norm1Part1, Any>, Const<"w3">> {};
struct Norm1Pattern : Op<"Add", Norm1Part2, Const<"w4">> {};

}  // namespace

TEST_CASE("the docs' suggested pattern is what explain prints, and matches") {
  Model model = load(fixture("unet_lora_dynamo"));
  const std::string source = suggest_pattern(model, rules::all(), "model.down_blocks.*.resnets.*.norm1");
  const std::string preamble = "#include <graft/core.hpp>\n\nusing namespace graft;\n\n";
  REQUIRE(source.starts_with(preamble));
  CHECK_THAT(without_spaces(read_file(GRAFT_SOURCE_DIR "/tests/docs/docs_test.cpp")),
             ContainsSubstring(without_spaces(source.substr(preamble.size()))));
  const std::string text =
      suggest_pattern(model, rules::all(), "model.down_blocks.*.resnets.*.norm1", {}, Notation::Text);
  CHECK_THAT(read_file(GRAFT_SOURCE_DIR "/docs/explain.md"), ContainsSubstring(text));
  const RuleSet parsed = parse_rules(text + "rule norm: Norm1Pattern => x");
  detail::TermNumbers numbers;
  CHECK(numbers.of(*parsed[0].pattern) == numbers.of(Norm1Pattern::term));
  optimize(model, rules::all());
  CHECK(find_all<Norm1Pattern>(model).size() == 17);
}

TEST_CASE("the docs' first reason is found") {
  CHECK(first_reason(load(fixture("clip_eager"))).empty());
  CHECK_THAT(first_reason(load(fixture("llama"))), ContainsSubstring("it takes no float32"));
}

TEST_CASE("the docs' catalogue is the one that the rules give") {
  INFO("paste in the output of `onnx-graft rules --markdown`");
  RuleSet listed = rules::all();
  listed.append(cleanup::all());
  CHECK_THAT(read_file(GRAFT_SOURCE_DIR "/docs/catalogue.md"), ContainsSubstring(catalogue_markdown(listed)));
}

TEST_CASE("double-neg fires") {
  const Model model = parse(R"(<ir_version: 10, opset_import: ["": 17]>
      g (float[2] x) => (float[2] y) { a = Neg(x) b = Neg(a) y = Exp(b) })");
  CHECK_THAT(model, Fires<DropDoubleNeg>(1));
  CHECK_THAT(model, !HasPattern<Probabilities>());
}

TEST_CASE("the docs' patterns match a real UNet") {
  Model model = load(fixture("unet_lora_dynamo"));
  optimize(model, rule_set<rules::MergeLora>());
  CHECK(find_all<ValuePath>(model).size() == 4);
  CHECK(find_all<MaybeBiased>(model).size() > 16);
  CHECK(describe_attention(
            model_of(R"((float[B,S,8] x) => (y) <int64[4] s = {0, 0, 2, 4}, float two = {2}> { h = Reshape(x, s)
      q = Transpose<perm = [0, 2, 1, 3]>(h) k = Transpose<perm = [0, 2, 3, 1]>(h) m = MatMul(q, k) d = Div(m, two) y = Softmax(d) })")) ==
        "2 heads, scale 0.5\n");
}

TEST_CASE("the docs' rules keep the answers") {
  const TemporaryFolder folder;
  const std::string original =
      bytes_of(R"((float[B,4] x) => (float[B,4] y) <float[4,9] a = random, float[9,4] b = random> {
      h = MatMul(x, a) y = MatMul(h, b) })");
  write_file(folder / "in.onnx", original);
  optimize_file(folder / "in.onnx", folder / "out.onnx");
  CHECK(ops_of(load(folder / "out.onnx").graph()) == "MatMul");
  CHECK(difference(original, read_file(folder / "out.onnx")) <= float32_tolerance);
}

TEST_CASE("the docs' late rule does not keep an earlier stage from its norm") {
  RuleSet rule_list = rule_set<SqrtAsPow>();
  rule_list.append(rules::all());
  Model model =
      model_of(R"((float[B,4] x) => (y) { s = Mul(x, x) m = ReduceMean<axes = [-1]>(s) r = Sqrt(m) n = Div(x, r)
      y = Sqrt(n) })");
  optimize(model, rule_list);
  CHECK(ops_of(model.graph()) == "SimplifiedLayerNormalization Pow");
}

TEST_CASE("the docs' target gets the form that it adds") {
  Model model = model_of("(float16[B,6] a, float16[6] g) => (y) { s = Add(a, a) y = LayerNormalization(s, g) }");
  CHECK(optimize(model, rules::all(), find_target("ort-cuda")).fired.empty());
  CHECK(optimize(model, rules::all(), strict_cuda()).count("skip-norm") == 1);
}

TEST_CASE("the docs' models are run and verified") {
  const Model twice = model_of("(int64[1] x) => (int64[2] y) { y = local.Twice(x) }");
  CHECK(run_once(twice, Tensor::of(Ints{7}))[0].values<int64_t>() == Ints{7, 7});
  Model model = from_bytes(read_file(fixture("bert")));
  CHECK(optimize_if_exact(model));
  CHECK(count_ops(model, "Softmax") == 0);
}

TEST_CASE("the docs' text encoder is prepared") {
  Model model = from_bytes(read_file(fixture("clip_sdpa")));
  CHECK(prepare_text_encoder(model).count("attention") == 1);
  CHECK(model.graph().output_slots.size() == 1);
  CHECK(model.graph().outputs()[0]->shape() == Shape{Dim::named("B"), 77, 24});
}

TEST_CASE("the docs' model is quantised") {
  Model model = model_of("(float[B,32] x) => (float[B,32] y) <float[32,32] w = random> { y = MatMul(x, w) }");
  CHECK(shrink(model).quantized.at(0).error < 0.01);
  CHECK(ops_of(model.graph()) == "MatMulNBits");
}

TEST_CASE("the docs' adapter is merged") {
  Model model = load(fixture("adapters/clip"));
  CHECK_THAT(merge_style(model, GRAFT_SOURCE_DIR "/tests/fixtures/adapters/clip_patterns"),
             ContainsSubstring("10 of 10"));
}

TEST_CASE("each C++ block of the docs is compiled") {
  const std::filesystem::path root = GRAFT_SOURCE_DIR;
  std::string compiled = read_file(root / "tests/docs/docs_test.cpp");
  for (const char* folder : {"examples", "tests/io", "tests/testing"}) {
    for (const auto& source : std::filesystem::directory_iterator(root / folder)) compiled += read_file(source);
  }
  compiled = without_spaces(compiled);
  std::string docs = read_file(root / "README.md");
  for (const auto& page : std::filesystem::directory_iterator(root / "docs")) docs += read_file(page);

  const std::string opening = "```cpp\n";
  size_t blocks = 0;
  for (size_t at = docs.find(opening); at != std::string::npos; at = docs.find(opening, at), ++blocks) {
    at += opening.size();
    const std::string block = docs.substr(at, docs.find("```", at) - at);
    INFO(block);
    const bool is_compiled = compiled.find(without_spaces(block)) != std::string::npos;
    CHECK(is_compiled);
  }
  CHECK(blocks >= 5);
}
