#include <catch2/generators/catch_generators.hpp>

#include <graft/core.hpp>
#include <graft/tool/verified_optimize.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string verdict(const std::string& first, const std::string& second, const VerifyOptions& options = {}) {
  const Verification verification = verify(model_of(first), model_of(second), cpu(), options);
  const std::string text = summarize(verification);
  CHECK(verification.passed() == !text.ends_with("not verified\n"));
  return text;
}

auto passes() { return ContainsSubstring("verified the model"); }

Tensor floats(const List<double>& values) { return Tensor::of(ElementType::Float32, {std::ssize(values)}, values); }

List<detail::Sample> samples_of(const Model& model, const VerifyOptions& options = {},
                                const List<std::string>& assumptions = {}) {
  List<detail::Sample> samples;
  detail::Reference(model.graph(), detail::open_session(model, cpu(), {}), options, {assumptions},
                    [&](const detail::Sample& sample) { samples.push_back(sample); })
      .visit_ordinary();
  return samples;
}

const Tensor& input_of(const detail::Sample& sample, const char* name) {
  return *detail::find_tensor(sample.feed, name);
}

struct Silu : Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>> {};

template <int hundredths>
struct FuseSilu : Rule<"fuse-silu", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) {
    return b.op("com.microsoft::QuickGelu", {m.value<"x">()}, {{"alpha", hundredths / 100.0}});
  }
};

struct RoundSilu : Rule<"round-silu", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) {
    return b.cast(b.op("com.microsoft::QuickGelu", {b.cast(m.value<"x">(), ElementType::Float16)}, {{"alpha", 1.0}}),
                  m.root()->type());
  }
};

struct BreakSilu : Rule<"break-silu", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) { return b.op("local::Silu", {m.value<"x">()}); }
};

template <class R>
std::string checked(const std::string& text) {
  Model model = model_of(text);
  const std::string before = to_bytes(model);
  const Verification verification = verified_optimize(model, rule_set<R>(), cpu()).verification;
  const bool is_changed = to_bytes(model) != before;
  CHECK(is_changed == verification.passed());
  return summarize(verification);
}

const char* const chain = "(float[N,4] x) => (float[N,4] y) { a = Relu(x) b = Sin(a) c = Neg(b) y = Exp(c) }";

}  // namespace

TEST_CASE("a difference is relative, and hides behind nothing") {
  CHECK(compare(floats({3, 4}), floats({3, 4.5})).error == 0.1);
  CHECK(compare(floats({NAN, HUGE_VAL, 1}), floats({NAN, HUGE_VAL, 1})).error == 0);
  CHECK(compare(floats({1, 2}), floats({1, NAN})).fault == "element 1 is nan instead of 2");
  CHECK(compare(floats({HUGE_VAL}), floats({3e38})).error == HUGE_VAL);
  CHECK(compare(floats({HUGE_VAL}), floats({-HUGE_VAL})).error == HUGE_VAL);
  CHECK(compare(floats({1}), floats({1, 1})).fault == "shape [2] instead of [1]");
  CHECK(compare(floats({1}), Tensor::of(Ints{1})).fault == "int64 instead of float32");
  CHECK(compare(Tensor::of(Ints{INT64_MAX}), Tensor::of(Ints{INT64_MAX - 1})).error == HUGE_VAL);
  CHECK(compare(floats({-3e38, 1}), floats({-3e38, 2})).error == 1);
  List<double> many(1'000'000, 1);
  const Tensor ones = floats(many);
  many[7] = 1.05;
  CHECK(compare(ones, floats(many)).error > 1e-3);
  const Difference skipping = compare(floats({1, 2}), floats({1, NAN}), {0, 1});
  CHECK((skipping.error == 0 && skipping.skipped == 1 && skipping.compared == 1));
}

TEST_CASE("verify gives each output's error, and the first value that diverges") {
  CHECK(verdict(chain, chain) ==
        "\"y\": error 0.0e+00\nverified the model to 1e-04: a batch, one row, small numbers, no rows\n");
  const std::string text = verdict(chain, edited(chain, "Sin", "Tanh"));
  CHECK_THAT(text, ContainsSubstring(R"(mismatch on a batch: "y" has error)"));
  CHECK_THAT(text, ContainsSubstring(R"(the first value that diverges is "b", from Tanh of "b")"));
  CHECK_THAT(verdict(chain, edited(chain, "Sin", "Tanh"), {.tolerance = 0.5}), passes());
  CHECK_THAT(verdict(chain, edited(chain, "Exp", "Log")), ContainsSubstring(" instead of ") && !passes());
}

TEST_CASE("a comparison that cannot be made is never a pass") {
  CHECK_THAT(verdict(chain, edited(chain, " y", " z")), ContainsSubstring(R"(the second model has no output "y")"));
  CHECK_THAT(verdict(chain, edited(chain, "Neg(b)", "MatMul(b, b)")),
             ContainsSubstring("the second model fails on a batch: MatMul"));
  CHECK_THROWS_WITH(verdict(chain, chain, {.sizes = {{"N", 0}}}), ContainsSubstring("no output has an element"));
  CHECK_THROWS_WITH(verdict(chain, edited(chain, "Neg", "local.Neg")),
                    ContainsSubstring(R"(does not support the operator "local::Neg")"));
  const std::string all_nan = "(float[4] x) => (float[4] y) { e = Exp(x) n = Neg(e) y = Sqrt(n) }";
  CHECK_THROWS_WITH(verdict(all_nan, all_nan),
                    ContainsSubstring("give --dim or --inputs") && ContainsSubstring("all NaN"));
  CHECK_THROWS_WITH(verdict(chain, chain, {.inputs = {{{"x", floats({1})}}}}),
                    ContainsSubstring("the original does not run on the given inputs"));
  CHECK_THROWS_WITH(verdict(chain, chain, {.sizes = {{"M", 1}}}), R"(no input has a dimension "M"; choose from N)");
}

TEST_CASE("the tolerance follows the least precise type, and inputs are converted to it") {
  CHECK_THAT(verdict(chain, edited(chain, "float[", "float16[")), ContainsSubstring("verified the model to 2e-02"));
  const std::string doubles = edited(chain, "float[", "double[");
  CHECK_THAT(verdict(doubles, doubles), ContainsSubstring("to 1e-06"));
}

TEST_CASE("corresponding random nodes share a seed, whatever their order or names") {
  const std::string noisy =
      "(float[9] x) => (float[9] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }";
  CHECK_THAT(verdict(noisy, edited(noisy, "a = RandomNormalLike(x) b =", "b = RandomNormalLike(x) a =")), passes());
  CHECK_THAT(verdict(noisy, edited(edited(noisy, " a =", " c ="), "(a,", "(c,")), passes());
  CHECK_THAT(verdict(noisy, edited(noisy, "Sub(a, b)", "Sub(a, a)")), !passes());
}

TEST_CASE("made-up inputs for a decoder agree with each other") {
  Model model = from_bytes(read_file(fixture("llama")));
  if (GENERATE(false, true)) {  // roles then follow from the graph alone
    for (size_t index = 0; Value input : model.graph().inputs())
      model.graph().edit(input).name = fmt::format("in{}", index++);
  }
  const List<detail::Sample> samples = samples_of(model);
  REQUIRE(samples.size() == 6);
  size_t padded = 0;
  for (const detail::Sample& sample : samples) {
    CAPTURE(sample.name);
    const auto [ids, mask, positions, past] =
        std::tie(sample.feed[0].tensor, sample.feed[1].tensor, sample.feed[2].tensor, sample.feed[3].tensor);
    const int64_t total = mask.shape()[1];
    CHECK(total == past.shape()[2] + ids.shape()[1]);
    CHECK(ids.values<int64_t>() != Ints(ids.count(), ids.values<int64_t>()[0]));
    const Ints last_row = mask.values<int64_t>(mask.count() - static_cast<size_t>(total), static_cast<size_t>(total));
    CHECK(positions.values<int64_t>().back() == std::count(last_row.begin(), last_row.end(), 1) - 1);
    padded += last_row.contains(0) ? 1U : 0U;
  }
  CHECK(padded == 3);
  CHECK(samples_of(model, {}, {"right-padding"}).size() == 4);
}

TEST_CASE("made-up inputs take the sizes that are asked for, or that the model needs") {
  const Model llama = from_bytes(read_file(fixture("llama")));
  const detail::Sample chunk = samples_of(llama, {.sizes = {{"P", 4}, {"S", 6}}})[0];
  CHECK(input_of(chunk, "attention_mask").shape() == Ints{1, 10});

  const Model picture =
      model_of(R"((float[B,C,H,W] x) => (float[] y) <float[1,3,32,32] w = random, float[1,1,7,7] place = random> {
      same = Cast<to = 1>(x) patches = Conv<strides = [32,32]>(same, w) y = Add(patches, place) })");
  CHECK(input_of(samples_of(picture)[0], "x").shape() == Ints{2, 3, 224, 224});
  const Model unnamed =
      model_of(R"((int64[A,S] ids, int64[B,R] position_ids, float speed) => (float[] y) <float[99,2] w = random> {
      a = Gather(w, ids) b = Gather(w, position_ids) c = Add(a, b) y = Div(c, speed) })");
  const detail::Sample tokens = samples_of(unnamed)[0];
  CHECK(input_of(tokens, "position_ids").shape() == Ints{2, 19});
  CHECK(input_of(tokens, "speed").only_value() >= 0.5);
  const Model rooted = model_of("(float[2,40] x) => (float[] y) { r = Sqrt(x) y = ReduceSum(r) }");
  CHECK(std::isfinite(samples_of(rooted)[0].expected[0].values<double>()[0]));
  CHECK(input_of(samples_of(picture, {.seed = 1})[0], "x").fingerprint() !=
        input_of(samples_of(picture)[0], "x").fingerprint());
}

TEST_CASE("a matrix of integers is not taken for a mask") {
  const std::string square = "(int64[3,4] x) => (int64[3,4] y) { y = Mul(x, x) }";
  CHECK_THAT(verdict(square, edited(square, "Mul(x, x)", "Abs(x)")), !passes());
}

TEST_CASE("both values of a switch are tried, and other values than an input's default") {
  const std::string branches = R"((float[3] x, bool c) => (float[3] y) {
      y = If<then_branch = t () => (float[3] p) { p = Sin(x) }, else_branch = e () => (float[3] q) { q = Cos(x) }>(c) })";
  for (const char* op : {"Sin", "Cos"}) CHECK_THAT(verdict(branches, edited(branches, op, "Neg")), !passes());
  const std::string scaled =
      "(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1,2}, float[2] same = {1,2}> { y = Mul(x, w) }";
  CHECK_THAT(verdict(scaled, edited(scaled, "(x, w)", "(x, same)")), !passes());
}

TEST_CASE("padded positions are skipped and counted only where a rule left them unspecified under an assumption") {
  const std::string bytes = read_file(fixture("llama"));
  const Model original = from_bytes(bytes);
  Optimized fused = Optimized::from_bytes(bytes, {.feeds = {}, .assume = {"right-padding"}});
  const Verification verification = verify(original, fused.model, cpu());
  CHECK(verification.passed());
  const Tensor logits = samples_of(original)[0].expected[0];
  CHECK(std::cmp_equal(verification.outputs[0].difference.skipped, 7 * logits.shape()[2]));
  CHECK_THAT(summarize(verification), ContainsSubstring("padded elements skipped"));

  fused.model.assumptions = {};
  CHECK_THAT(summarize(verify(original, fused.model, cpu())), ContainsSubstring("mismatch on padded on the right"));
  fused.model.assumptions = {"right-padding"};
  fused.model.padding_unspecified = false;
  CHECK_THAT(summarize(verify(original, fused.model, cpu())), ContainsSubstring("mismatch on padded on the right"));
}

TEST_CASE("each rewrite is checked where it is, and a wrong one is named") {
  const std::string silu = "s = Sigmoid(p) q = Mul(p, s)";
  const std::string text = GENERATE_REF(
      "(float[N,4] p) => (float[N,4] q) {" + silu + "}",
      // The whole model would not show it.
      "(float[4] p) => (float[4] y) <float far = {1000000}> {" + silu + " y = Add(q, far) }",
      "(float[4] p, bool c) => (float[4] y) { y = If<then_branch = t () => (float[4] q) {" + silu +
          "}, else_branch = e () => (float[4] r) { r = Neg(p) }>(c) }",
      "(float[4] x) => (float[4] y) <int64 n = {3}, bool go = {1}> { y = Loop<body = l (int64 i, bool c, float[4] p) "
      "=> (bool d, float[4] q) { d = Identity(c) " +
          silu + "}>(n, go, x) }",
      R"((float[4] x) => (float[4] y) { a = local.f(x) y = local.f(a) } <domain: "local", opset_import: ["" : 17]> f (p) => (q) {)" +
          silu + "}");
  INFO(text);
  CHECK_THAT(checked<FuseSilu<100>>(text), ContainsSubstring("verified each of 1 rewrites, and the model"));
  CHECK_THAT(checked<FuseSilu<101>>(text), ContainsSubstring(R"(rule fuse-silu at Mul of "q" changes "q" on )"));
  CHECK_THAT(checked<RoundSilu>(text),
             ContainsSubstring("rule round-silu at") && ContainsSubstring("the tolerance is 1e-04"));
  CHECK_THAT(checked<BreakSilu>(text),
             ContainsSubstring("the result of rule break-silu at") && ContainsSubstring("not supported"));
}

TEST_CASE("a rewrite that no input reaches is not verified") {
  CHECK_THAT(
      checked<FuseSilu<100>>(
          R"((float[4] p) => (float[4] y) <float far = {1000}> { top = ReduceMax<keepdims = 0>(p) c = Greater(top, far)
      y = If<then_branch = t () => (float[4] q) { s = Sigmoid(p) q = Mul(p, s) }, else_branch = e () => (float[4] r) { r = Neg(p) }>(c) })"),
      ContainsSubstring("no input reaches the rewrite of rule fuse-silu"));
}

TEST_CASE("made-up inputs break a rewrite that is right only for everyday calls") {
  const std::string pair = "(float[B,S,2] a, float[B,S,2] b) => (y)";
  const std::string masked = "(float[B,S,2] x, float[B,S] mask) => (y) <float one = {1}, float zero = {0}>";
  const auto [original, rewritten, run] = GENERATE_REF(table<std::string, std::string, std::string>({
      {pair + "{ y = Shape(b) }", pair + "{ y = Shape(a) }", "a size of 1 on axis 0"},
      {pair + "{ s = Shape(a) t = Shape(b) y = Max(s, t) }", pair + "{ z = Add(a, b) y = Shape(z) }", "a larger size"},
      {masked + "{ y = Less(mask, one) }", masked + "{ y = Equal(mask, zero) }", "mask values below 1"},
      {masked + "{ y = Min(mask, one) }", masked + "{ y = Identity(mask) }", "mask values above 1"},
      {masked + "{ y = ReduceMax<axes = [1]>(mask) }", masked + "{ m = ReduceMax<axes = [1]>(mask) y = Max(m, one) }",
       "a row that sees no key"},
      {pair + "<int64[2] s = {-1, 2}> { y = Reshape(a, s) }",
       pair + "<int64[2] s = {-1, 2}, int64[2] t = {0, -1}> { f = Reshape(a, t) y = Reshape(f, s) }", "no rows"},
      {"(int64[B,S] position_ids) => (int64[] y) { y = Identity(position_ids) }",
       "(int64[B,S] position_ids) => (int64[] y) <int64 one = {1}> { z = Sub(position_ids, position_ids) u = Add(z, "
       "one) "
       "y = CumSum<exclusive = 1>(u, one) }",
       "positions in any order"},
  }));
  CHECK_THAT(verdict(original, rewritten), ContainsSubstring(" on " + run) && !passes());
  CHECK_THAT(verdict(original, original), passes());
}

TEST_CASE("an assumption excludes its own inputs, and no others") {
  const Model original = model_of("(float[B,2] a, float[B,2] b) => (int64[] y) { y = Shape(b) }");
  Model rewritten = model_of("(float[B,2] a, float[B,2] b) => (int64[] y) { y = Shape(a) }");
  const auto [assumption, is_enough] =
      GENERATE(table<std::string, bool>({{"equal-names", true}, {"non-empty", false}, {"a user's own", true}}));
  rewritten.assumptions = {assumption};
  const Verification verification = verify(original, rewritten, cpu());
  CHECK(verification.passed() == is_enough);
  CHECK(verification.runs.contains("no rows") == (assumption == "equal-names"));
  CHECK(verification.left_out.empty() == (assumption != "a user's own"));
}

TEST_CASE("a decoder gets a chunk of several rows, which GroupQueryAttention may refuse only under its assumption") {
  const std::string bytes = read_file(fixture("llama"));
  const Model original = from_bytes(bytes);
  CHECK(
      verify(original, Optimized::from_bytes(bytes, {.feeds = {}}).model, cpu()).runs.contains("a chunk of two rows"));
  const Optimized fused = Optimized::from_bytes(bytes, {.feeds = {}, .assume = {"right-padding"}});
  CHECK_THAT(summarize(verify(original, fused.model, cpu())),
             passes() && ContainsSubstring("left out a chunk of two rows, which the second model refuses"));
}

TEST_CASE("an error is judged against the original's own rounding") {
  const std::string wave = R"((float[2,500] x) => (float[] y) <float a = {3.3}, float b = {7001.7}> {
      p = Mul(x, a) phase = Mul(p, b) y = Sin(phase) })";
  const std::string reordered = edited(edited(wave, "(x, a)", "(x, b)"), "(p, b)", "(p, a)");
  CHECK_THAT(verdict(wave, reordered), passes() && ContainsSubstring("rounding alone moves the original by"));
  CHECK_THAT(verdict(wave, reordered, {.tolerance = 1e-4}), !passes());
  CHECK_THAT(verdict(wave, edited(wave, "7001.7", "7001.8")), !passes());
  const std::string chaos = edited(wave, "7001.7", "1.7e8");
  CHECK_THROWS_WITH(verdict(chaos, edited(chaos, "3.3", "3.3000002")),  // the next float
                    ContainsSubstring("nothing could be compared") && ContainsSubstring("rounding alone"));
}

TEST_CASE("exact numbers and choices are not taken for rounding") {
  const std::string steps = R"((float[2,9] x) => (float[] y) <float two = {2}> {
      e = Exp(x) top = ReduceMax<axes = [1]>(e) is_top = Equal(e, top) c = Cast<to = 1>(is_top) d = Mul(c, two) y = Floor(d) })";
  CHECK_THAT(verdict(steps, edited(steps, "{2}", "{1.5}")), !passes());
}

TEST_CASE("a rewrite that only rounds otherwise passes its own check") {
  struct Sum : Op<"Sub", Op<"Add", Var<"x">, Var<"far">>, Var<"far">> {};
  struct Cancel : Rewrite<"cancel", Sum, Var<"x">> {};
  const std::string text =
      "(float[99] x) => (float[99] y) <float far = {30000}> { a = Add(x, far) b = Sub(a, far) y = Neg(b) }";
  CHECK_THAT(checked<Cancel>(text), ContainsSubstring("verified each of 1 rewrites, and the model"));
}

TEST_CASE("the models run once for each sample, whatever the number of rules") {
  struct Negated : Op<"Neg", Op<"Neg", Var<"x">>> {};
  struct DropNegs : Rewrite<"drop-negs", Negated, Var<"x">> {};
  Device device = open_device();
  size_t calls = 0;
  device.define("local::Count", [&](Node, const List<Tensor>& inputs) {
    ++calls;
    return inputs;
  });
  Model model = model_of(R"((float[4] x) => (float[4] y) {
      c = local.Count(x) p = Cast<to = 1>(c) s = Sigmoid(p) q = Mul(p, s) n = Neg(q) m = Neg(n) y = Exp(m) })");
  const Verification verification = verified_optimize(model, rule_set<FuseSilu<100>, DropNegs>(), device).verification;
  CHECK(verification.rewrites == 2);
  CHECK(calls == 2 * verification.runs.size());  // the original and the result
}

TEST_CASE("running out of memory is no verdict") {
  Device device = open_device();
  device.define("local::Huge", [](Node, const List<Tensor>&) -> List<Tensor> { throw std::bad_alloc(); });
  const Model fits = model_of(chain);
  const Model huge = model_of(edited(chain, "Neg", "local.Huge"));
  CHECK_THROWS_AS(verify(fits, huge, device), OutOfMemory);
  CHECK_THROWS_AS(verify(huge, fits, device), OutOfMemory);
}

TEST_CASE("the summary has the worst output, and the others in one line") {
  const std::string three = "(float[9] x) => (float[9] a, float[9] b, float[9] c) { a = Neg(x) b = Sin(x) c = Abs(x) }";
  const std::string text = verdict(three, edited(three, "Sin", "Tanh"));
  CHECK(text.starts_with("\"b\": error"));
  CHECK_THAT(text, ContainsSubstring("\n2 other outputs, at worst \"a\": error 0.0e+00\n"));
}

TEST_CASE("a size that is named by a number gets that, and a recurrent state is no cache") {
  const Model model = model_of(R"((int64[B,S] input_ids, float[B,6,4] past_state, float[B,"3",P,2] past_key,
      int64[B,T] attention_mask) => (y) <float[9] table = random> { y = Gather(table, input_ids) })");
  const detail::Sample prompt = samples_of(model)[0];
  CHECK(input_of(prompt, "past_key").shape() == Ints{2, 3, 0, 2});
  CHECK(input_of(prompt, "attention_mask").shape() == input_of(prompt, "input_ids").shape());
}
