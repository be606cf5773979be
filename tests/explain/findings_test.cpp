// The words and the order of refusals and near misses.

#include <catch2/generators/catch_generators.hpp>

#include "support/explained.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* nothing = "no refusal and no near miss\n";

std::string with_edit(const std::string& text, const std::string& from, const std::string& to) {
  return findings_in(named_model(edited(text, from, to)));
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

bool reads_a_matrix(Value result) { return result->producer()->input(1)->rank() == 2; }

struct Activated : Op<"Relu", Where<Op<"Mul", Op<"Exp", Any>, Any>, reads_a_matrix, "a product with a matrix">> {};
struct DropActivated : Rule<"activated", Activated> {
  static Value rewrite(const Match<Activated>& m, Builder& /*b*/) { return m.root()->producer()->input(0); }
};

}  // namespace

TEST_CASE("an explanation is one screen: what fired, the cause, and what is left") {
  const Model model = named_model(edited(plain_attention, "axis = -1", "axis = 2"), "/attn/");
  CHECK(summarize(explain(model, shipped_rules())) == R"(ort-cpu: 16 -> 16 nodes; fired: none

 1. Softmax "/attn/p": axis is 2, attention needs the last axis, 3; over the queries, or any axis but the keys, it is not attention
    attention matched 4 of 5 nodes in attn

coverage: no rule matched 16 nodes, in 1 of 1 group by module
   16   1x  MatMul Reshape Transpose ...10 more... MatMul Transpose Reshape  attn
)");
  const Finding finding = explain(model, shipped_rules()).findings.at(0);
  CHECK(finding.kind == Finding::Kind::NearMiss);
  CHECK(finding.faults.at(0).node == model.graph().nodes().at(12));
  CHECK(finding.faults.at(0).expected == List<std::string>{"the last axis, 3"});
  CHECK(model.count_nodes() == 16);
}

TEST_CASE("a broken attention block is told in the user's terms") {
  const auto [from, to, reason] = GENERATE(table<std::string, std::string, std::string>({
      {"Softmax", "LogSoftmax", R"(LogSoftmax "p": the operator is LogSoftmax, attention needs Softmax)"},
      {"o = MatMul", "o = Max", R"(Max "o": the operator is Max, attention needs MatMul)"},
      {"scores = MatMul", "scores = Mul", R"(Mul "scores": the operator is Mul, attention needs MatMul)"},
      {"o = MatMul(p, v)", "kept = Mul(p, mask) o = MatMul(kept, v)",
       R"(Mul "kept": the operator before MatMul "o" is Mul, attention needs Cast, Reshape, Squeeze, Unsqueeze, Flatten, Where, Softmax or Slice)"},
      {"o = MatMul(p, v)", "whole = Cast<to = 7>(p) back = Cast<to = 1>(whole) o = MatMul(back, v)",
       R"(Cast "whole": its result is int64[broadcast[B,B'2],2,broadcast[S,S'2],S], attention needs a Cast between float types)"},
      {"p = Softmax<axis = -1>(logits)", "gate = Sigmoid(logits) p = Mul(logits, gate)",
       R"(Mul "p": quick-gelu makes it a QuickGelu: the operator is com.microsoft::QuickGelu, attention needs Softmax)"},
      {"=> (y)", "=> (y, p)", R"(Softmax "p": the probabilities ("p") must be kept as a graph output)"},
      {"two = {2}", "two = {-2}", R"(Div "scaled": the scale is -0.5, and must be positive)"},
      {"Div(scores, two)", "Div(scores, mask)", R"(Div "scaled": it reads "mask", which is not one constant number)"},
      {"k1 = Reshape(k0, split) k = Transpose<perm = [0, 2, 3, 1]>",
       "lanes = Constant<value_ints = [0, 0, 4, 2]>() k1 = Reshape(k0, lanes) k = Transpose<perm = [0, 3, 2, 1]>",
       R"(Reshape "k1": K is split into heads in another order than Q: as (size, heads), not (heads, size))"},
      {"v = Transpose<perm = [0, 2, 1, 3]>(v1)", "odd = local.Odd(v1) v = Neg(odd)",
       R"(Odd "odd": no shape is known or declared for its result, and attention needs shapes)"},
      {"k = Transpose<perm = [0, 2, 3, 1]>", "k = Transpose<perm = [0, 3, 2, 1]>",
       R"(MatMul "scores": [B,2,S,4] from Transpose "q" and [B,4,2,S] from Transpose "k" do not fit)"},
  }));
  CHECK(first_line(with_edit(plain_attention, from, to)) == " 1. " + reason);
}

TEST_CASE("a place with two faults has both") {
  CHECK(with_edit(plain_layer_norm, "keepdims = 1", "keepdims = 0") ==
        R"( 1. ReduceMean "mean": keepdims is 0, layer-norm needs 1; without that axis, the mean broadcasts along rows
and ReduceMean "variance": keepdims is 0, layer-norm needs 1; without that axis, the mean broadcasts along rows
    layer-norm matched 7 of 9 nodes
)");
  const std::string both = with_edit(plain_attention, "p = Softmax<axis = -1>(logits)",
                                     "more = Relu(logits) all = Softmax(more) p = Sqrt(all)");
  CHECK_THAT(both, ContainsSubstring(R"(Relu "more": the operator before Softmax "all" is Relu)") &&
                       ContainsSubstring(R"(Sqrt "p": the operator before MatMul "o" is Sqrt)"));
}

TEST_CASE("a miss is told even where a smaller rule took a part of its place") {
  CHECK_THAT(with_edit(plain_layer_norm, "mean = ReduceMean", "mean = ReduceMax"),
             ContainsSubstring(R"( 1. ReduceMax "mean": the operator is ReduceMax, layer-norm needs ReduceMean)") &&
                 ContainsSubstring("rms-norm fired there instead"));
}

TEST_CASE("a place that is refused at each of its optional steps is one finding") {
  CHECK(with_edit(plain_layer_norm, "1e-5", "-0.5") ==
        " 1. Add \"y\": epsilon is -0.5\n    layer-norm matched and refused\n"
        " 2. Mul \"g\": epsilon is -0.5\n    rms-norm matched and refused\n");
}

TEST_CASE("a place that is refused before and after another rule respells its root is one finding") {
  const Model model =
      named_model(R"((float[B,6,4,4] x) => (y) <int64[3] groups = {0, 2, -1}, int64[5] image = {0, 6, 4, 2, 2},
      float[2] s = random, float[2] b = random> { g = Reshape(x, groups) i = InstanceNormalization(g, s, b)
      n = Reshape(i, image) t = Sigmoid(n) y = Mul(n, t) })");
  CHECK(findings_in(model, {.target = find_target("ort-cuda")}) ==
        " 1. InstanceNormalization \"i\": its result has 5 axes, not 3 or 4\n    group-norm matched and refused\n");
}

TEST_CASE("the other rules name the node at fault too") {
  CHECK(first_line(with_edit(plain_layer_norm, "two = {2}", "two = {3}")) ==
        R"( 1. Pow "squares": input 1 is the constant 3, layer-norm needs 2)");
  const std::string gelu = R"((float[4] x) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
      a = Div(x, root) e = Erf(a) s = Add(e, one) m = Mul(x, s) y = Mul(m, half) })";
  CHECK(first_line(with_edit(gelu, "1.4142135", "1.41")) ==
        R"( 1. Erf "e": its argument is 0.7092199 x, gelu needs 0.7071068 x)");
  CHECK(first_line(with_edit(gelu, "one = {1}", "one = {2}")) == R"( 1. Add "s": it adds 2, gelu needs 1)");
  const std::string lora =
      R"((float[3,8] x) => (y) <float[8,8] w = random, float[8,2] a = random, float[2,8] b = random> {
      base = MatMul(x, w) down = MatMul(x, a) up = MatMul(down, b) y = Add(base, up) })";
  CHECK(with_edit(lora, "(float[3,8] x)", "(float[3,8] x, float[8,2] a)") ==
        R"( 1. MatMul "down": "a" is an initializer and also a graph input, so the caller can change it
    lora-merge matched and refused
)");
  CHECK(first_line(with_edit(lora, "base = MatMul", "base = com.microsoft.FusedMatMul")) ==
        R"( 1. FusedMatMul "base": the operator is com.microsoft::FusedMatMul, lora-merge needs MatMul or Gemm)");
}

TEST_CASE("nodes are named as the file has them, whatever the clean-up made of them") {
  const std::string einsum =
      edited(plain_attention, "scores = MatMul(q, k)", R"(scores = Einsum<equation = "bnsh,bnht->bnst">(q, k))");
  CHECK(first_line(with_edit(einsum, "=> (y)", "=> (y, scores)")) ==
        R"( 1. Einsum "scores": the logits ("scores") must be kept as a graph output)");
  CHECK(with_edit(plain_attention, "scaled = Div(scores, two)",
                  "plus = Abs(two) minus = Neg(plus) scaled = Div(scores, minus)") ==
        R"( 1. Neg "minus": it computes input 1 of Div "scaled", so that the scale is -0.5, and must be positive
    it stands for these too: Abs "plus"
    attention matched and refused
)");
  CHECK_THAT(findings_in(model_of(edited(plain_attention, "Softmax", "Hardmax"))),
             ContainsSubstring(R"(Hardmax of "p")"));
}

TEST_CASE("misses are found in branches and functions") {
  const std::string block = "s = MatMul(x, x) p = Softmax<axis = 1>(s) r = MatMul(p, x)";
  const std::string branch = "(float[2,3,3] x, bool c) => (y) { y = If(c) <then_branch = t () => (r) { " + block +
                             " }, else_branch = e () => (n) { n = Neg(x) }> }";
  const std::string function = R"((float[2,3,3] z) => (y) { y = local.F(z) }
      <domain: "local", opset_import: ["": 17]> F(x) => (r) { )" +
                               block + " }";
  for (const std::string& text : {branch, function})
    CHECK_THAT(findings_in(named_model(text)),
               ContainsSubstring(R"( 1. Softmax "p": axis is 1, attention needs the last axis, 2)"));
}

TEST_CASE("what merely starts like a pattern is no near miss") {
  const std::string weights = "<float[4,4] a = random, float[4,4] b = random, float[4,4] c = random>";
  const std::string body =
      GENERATE("l = MatMul(x, a) y = Softmax(l)", "l = MatMul(x, a) p = Softmax(l) y = MatMul(p, b)",
               "l = MatMul(x, a) s = Sigmoid(l) y = Mul(x, s)", "l = Mul(x, a) r = Mul(x, b) y = Add(l, r)",
               "h = MatMul(x, a) u = MatMul(h, b) r = Relu(x) t = Tanh(r) w = MatMul(t, c) y = Add(u, w)");
  CHECK(findings_in(model_of("(float[2,4,4] x) => (y) " + weights + "{" + body + "}")) == nothing);
}

TEST_CASE("attention over plain matrices is a near miss") {
  CHECK(
      first_line(findings_in(named_model(
          "(float[4,4] q, float[4,4] k, float[4,4] v) => (y) { s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) }"))) ==
      R"( 1. MatMul "s": input 0 is float32[4,4] from the graph input "q", attention needs a batch of matrices, of rank 3 or more)");
}

TEST_CASE("the exports that fuse have nothing to explain") {
  const std::string name = GENERATE("bert", "clip_sdpa", "gpt2", "llama_lora", "gemma2_dynamo", "t5", "vae_decoder");
  CHECK_THAT(run_program("onnx-graft", {"explain", fixture(name), "--assume", "right-padding,equal-names"}).out,
             ContainsSubstring(nothing));
}

TEST_CASE("a refusal comes with the flags that lift it, and repeated layers come once") {
  const Model model = from_bytes(read_file(fixture("llama_fp16")));
  CHECK(
      findings_in(model, {.target = find_target("ort-cuda"), .rule = "gqa"}) ==
      R"( 1. Add "/model/model/layers.0/self_attn/Add_2": GroupQueryAttention is not exact for every padding mask; --assume right-padding allows it
    gqa matched and refused at 2 places in model.model.layers.*.self_attn; attention fired there instead
    it fires with --assume right-padding
)");
  const Explanation both =
      explain(model, shipped_rules(), {.target = find_target("ort-cuda"), .targets = {find_target("ort-cuda")}});
  REQUIRE(both.findings.size() == 2);
  CHECK(both.findings[0].rule == "skip-norm");
  CHECK(both.findings[0].lifted_by.empty());
  CHECK(both.findings[1].lifted_by == List<std::string>{"--assume right-padding"});
}

TEST_CASE("a refusal of what may broadcast names the assumption that lifts it") {
  const Model model =
      named_model("(float[B,6] a, float[B,6] b, float[6] g) => (y) { s = Add(a, b) y = LayerNormalization(s, g) }");
  CHECK(explain(model, shipped_rules(), {.target = find_target("ort-cuda")}).findings.at(0).lifted_by ==
        List<std::string>{"--assume equal-names"});
}

TEST_CASE("a refusal is not tried again on targets that lack the rule") {
  RuleSet both = rule_set<DropActivated, DropActivated>();
  List<std::string> seen;
  both[0].name = "witness";
  both[0].rewrite = [&](const Captures&, Builder& b) -> Values {
    if (!seen.contains(b.target().name)) seen.push_back(b.target().name);
    Builder::decline();
  };
  both[1].needs = "GroupQueryAttention";
  both[1].rewrite = [](const Captures&, Builder&) -> Values { throw Error("never"); };
  const Model model = named_model("(float[2,2] x) => (y) { e = Exp(x) m = Mul(e, x) y = Relu(m) }");
  CHECK(explain(model, both).findings.size() == 1);
  CHECK(detail::comma_separated(seen) == "ort-cpu, ort-cuda, ort-webgpu");
}

TEST_CASE("unfused attention comes before the other findings") {
  const std::string text = edited(edited(plain_attention, "q0 = MatMul(x, wq)",
                                         "q2 = MatMul(x, wq) d = MatMul(x, wk) u = MatMul(d, live) q0 = Add(q2, u)"),
                                  "float[B,S,8] x,", "float[B,S,8] x, float[8,8] live,");
  const Model model = named_model(edited(text, "Softmax", "Hardmax"));
  const Explanation explanation = explain(model, shipped_rules());
  REQUIRE(explanation.findings.size() == 2);
  CHECK(explanation.findings[0].rule == "attention");
  CHECK(explanation.findings[1].rule == "lora-merge");
  REQUIRE(explanation.report.unfused.size() == 1);
  CHECK(explanation.report.unfused[0].at_fault == List<std::string>{"p"});
}

TEST_CASE("a question about one rule or node always has an answer") {
  const Model fused = named_model(plain_attention);
  CHECK(findings_in(fused, {.rule = "gelu"}) == "nothing in the model comes near the pattern of gelu\n");
  CHECK(findings_in(fused, {.rule = "pack-qkv"}) ==
        "pack-qkv is not tried: ort-cpu has no MultiHeadAttention/packed-qkv; it is with --target ort-cuda\n");
  CHECK(findings_in(fused, {.rule = "gqa"}) == "attention has the same pattern as gqa, and fired 1 time\n");
  CHECK(findings_in(fused, {.node = "p"}) == "Softmax \"p\" is part of the rewrite by attention at MatMul \"o\"\n");
  CHECK(findings_in(fused, {.node = "q1"}) == "Reshape \"q1\" goes with a rewrite beside it\n");
  CHECK(findings_in(fused, {.node = "q0"}) == "MatMul \"q0\" stays, and no pattern comes near it\n");
  CHECK_THROWS_WITH(findings_in(fused, {.node = "z"}), R"(no node has the name or the output "z")");
  CHECK_THROWS_WITH(findings_in(fused, {.rule = "z"}), ContainsSubstring(R"(there is no rule "z")"));

  const Model broken = named_model(edited(plain_attention, "Softmax", "Hardmax"), "/attn/");
  for (const ExplainOptions& options : {ExplainOptions{.rule = "gqa"}, {.node = "scaled"}, {.node = "/attn/q1"}})
    CHECK_THAT(findings_in(broken, options), ContainsSubstring(R"( 1. Hardmax "/attn/p": the operator is Hardmax)"));

  const Model gated = named_model("(float[4] x, float[4] z) => (y) { s = Sigmoid(z) y = Mul(x, s) }");
  CHECK(
      findings_in(gated, {.rule = "quick-gelu"}) ==
      R"( 1. Sigmoid "s": input 0 is the graph input "z", quick-gelu needs the graph input "x" (the same x as elsewhere)
    quick-gelu stopped after 2 nodes
)");
}

TEST_CASE("a user's rule is explained, and its predicate is not asked about what its pattern did not match") {
  const auto explained = [](const std::string& body) {
    return first_line(findings_in(named_model("(float[4] x) => (y) { e = Exp(x) " + body + " y = Relu(m) }"), {},
                                  rule_set<DropActivated>()));
  };
  CHECK(explained("m = Neg(e)") == R"( 1. Neg "m": the operator is Neg, activated needs Mul)");
  CHECK(explained("m = Mul(e, x)") ==
        R"( 1. Mul "m": its result is float32[4], activated needs a product with a matrix)");
}

TEST_CASE("data movement and arithmetic on indices come near no pattern") {
  const std::string text = GENERATE(
      "(float[2,4] x) => (y) { a, b = Split<axis = 1>(x) c = Relu(b) y = Concat<axis = 1>(a, b, c) }",
      R"((int64[2,4,2] x) => (y) <int64 two = {2}> { a, b = Split<axis = 2>(x) n = Neg(b) m = Mul(n, two) y = Add(a, m) })",
      R"((float[2,3,4] q, float[2,4,3] k, float[2,3,4] v, float[2,3,3] decay) => (y) {
          s = MatMul(q, k) p = Mul(s, decay) y = MatMul(p, v) })");
  CHECK(findings_in(named_model(text)) == "no refusal and no near miss\n");
}

TEST_CASE("a size that was lost is traced to the node that lost it") {
  const std::string findings = findings_in(named_model(R"((float[2,4] x, float[2,4] z, int64[1] end) => (y)
      <int64[1] start = {0}, float[4] gamma = random> { cut = Slice(z, start, end) e = Exp(cut) t = Tanh(x)
      w = Unsqueeze(e, start) kt = Transpose<perm = [0, 2, 1]>(w) s = MatMul(kt, w) p = Softmax(s) y = MatMul(p, kt) })"),
                                           {.target = find_target("ort-webgpu"), .assumptions = {"non-empty"}});
  CHECK_THAT(findings, ContainsSubstring(R"( 1. Slice "cut": a size of its result, ?, is known only at run time)") &&
                           !ContainsSubstring("?0"));
}

TEST_CASE("a narrowed explanation does not say that nothing fired") {
  CHECK(summarize(explain(named_model(plain_attention), shipped_rules(), {.rule = "gelu"}))
            .find("by 1 rewrite in all; of the kind asked about: none") != std::string::npos);
}
