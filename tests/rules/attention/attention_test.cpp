#include <catch2/generators/catch_generators.hpp>

#include <graft/optimize/optimize.hpp>
#include <graft/rules/attention/read_attention.hpp>
#include <graft/schema/attributes.hpp>

#include "support/optimized.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// Attention with two heads of four. Each test changes one thing in it.
constexpr const char* block = R"((float[B,S,8] xq, float[B,T,8] xk, float[B,T,8] xv) => (float[B,S,8] y)
    <int64[4] split = {0, 0, 2, 4}, int64[3] merge = {0, 0, 8}, float scale = {0.4}, float zero = {0}, float hidden = {-inf},
     int64 i0 = {0}, int64 i1 = {1}, int64[1] second = {1}> {
    q4 = Reshape(xq, split) q = Transpose<perm = [0, 2, 1, 3]>(q4)
    k4 = Reshape(xk, split) k = Transpose<perm = [0, 2, 3, 1]>(k4)
    v4 = Reshape(xv, split) v = Transpose<perm = [0, 2, 1, 3]>(v4)
    scores = MatMul(q, k) logits = Mul(scores, scale) p = Softmax<axis = -1>(logits) o = MatMul(p, v)
    t = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(t, merge) })";

constexpr const char* softmax = "p = Softmax<axis = -1>(logits)";
constexpr const char* guard = " nan = IsNaN(raw) p = Where(nan, zero, raw)";

Setting two_feeds() { return {.feeds = {{{{"B", 2}, {"S", 3}, {"T", 5}}}, {{{"B", 1}, {"S", 1}, {"T", 4}}}}}; }

Optimized fused_with(const std::string& text, const Setting& setting) {
  Optimized result = Optimized::from_text(text, setting);
  INFO(text << result.reasons());
  CHECK(count_ops(result.model, "Softmax") == 0);
  REQUIRE(count_ops(result.model, "MultiHeadAttention") > 0);
  return result;
}

/// It must fuse by default. The result is the shorter one that the assumptions about sizes allow.
Optimized fused(const std::string& text, const Setting& setting = two_feeds()) {
  fused_with(text, setting);
  return fused_with(text, with_plain_sizes(setting));
}

/// The reasons that were given, if any.
std::string unfused(const std::string& text, const Setting& setting = two_feeds()) {
  Optimized result = Optimized::from_text(text, setting);
  CHECK(count_ops(result.model, "MultiHeadAttention") == 0);
  return result.reasons();
}

Node attention_of(Optimized& result) { return first_node(result.model, "MultiHeadAttention"); }
bool is_causal(Optimized& result) { return int_attribute(attention_of(result), "unidirectional", 0) == 1; }

/// `steps` turn `logits` into `masked`.
std::string with_mask(const std::string& input, const std::string& steps, const std::string& text = block) {
  const std::string masked = edited(text, softmax, steps + " p = Softmax<axis = -1>(masked)");
  return input.empty() ? masked : edited(masked, "8] xv)", "8] xv, " + input + ")");
}

std::string with_guard(const std::string& text) {
  return edited(edited(text, "p = Softmax", "raw = Softmax"), " o = MatMul", guard + std::string(" o = MatMul"));
}

/// `visible` compares the row and column indices.
std::string with_triangle(const std::string& comparison,
                          const std::string& use = "bias = Where(visible, zero, hidden) masked = Add(logits, bias)") {
  return with_mask("",
                   "sq = Shape(xq) n = Gather(sq, i1) r = Range(i0, n, i1) row = Unsqueeze(r, second) "
                   "sk = Shape(xk) m = Gather(sk, i1) column = Range(i0, m, i1) visible = " +
                       comparison + " " + use);
}

std::string self_sized(const std::string& text) { return edited(text, "[B,T,8]", "[B,S,8]"); }

}  // namespace

TEST_CASE("attention becomes one node, with the model's heads and scale") {
  Setting setting = two_feeds();
  setting.opset = GENERATE(9, 12, 17, 21);
  Optimized result = fused(block, setting);
  CHECK(result.ops() == "MultiHeadAttention");
  CHECK(required_attribute(attention_of(result), "num_heads").as_int() == 2);
  CHECK(required_attribute(attention_of(result), "scale").as_float() == 0.4F);
}

TEST_CASE("each spelling of attention leaves nothing behind") {
  const auto [from, to] = GENERATE(table<std::string, std::string>({
      {"logits = Mul(scores, scale)", "logits = Div(scores, scale)"},
      {"logits = Mul(scores, scale)", "logits = Identity(scores)"},
      {"scores = MatMul(q, k)", "qs = Mul(q, scale) ks = Mul(scale, k) scores = MatMul(qs, ks)"},
      {"q4 = Reshape(xq, split)", "early = Mul(xq, scale) q4 = Reshape(early, split)"},
      {"k = Transpose<perm = [0, 2, 3, 1]>(k4)", "ks = Div(k4, scale) k = Transpose<perm = [0, 2, 3, 1]>(ks)"},
      {"scores = MatMul(q, k)", R"(scores = Einsum<equation = "bsnh,btnh->bnst">(q4, k4))"},
      {"axis = -1", "axis = 3"},
      {softmax, "top = ReduceMax<axes = [3]>(logits) shifted = Sub(logits, top) p = Softmax(shifted)"},
      {"o = MatMul(p, v)", R"(o = Einsum<equation = "btnh,bnst->bnsh">(k4, p))"},
      {softmax, "s = Shape(logits) z = ConstantOfShape(s) zz = Mul(z, zero) sum = Add(logits, zz) p = Softmax(sum)"},
      {softmax, std::string("raw = Softmax(logits)") + guard},
      {softmax, "wide = Cast<to = 11>(logits) raw = Softmax(wide) p = Cast<to = 1>(raw)"},
  }));
  CHECK(fused(edited(block, from, to)).ops() == "MultiHeadAttention");
}

TEST_CASE("heads that are folded into the batch are found") {
  std::string text = edited(block, "scores = MatMul(q, k)",
                            R"(qs = Shape<start = 2>(q) ks = Shape<start = 2>(k) vs = Shape<start = 2>(v)
      sq = Shape<end = 1>(xq) sk = Shape<end = 1>(xk) bq = Add(sq, sq) bk = Add(sk, sk)
      q3s = Concat<axis = 0>(bq, qs) k3s = Concat<axis = 0>(bk, ks) v3s = Concat<axis = 0>(bk, vs)
      q3 = Reshape(q, q3s) k3 = Reshape(k, k3s) v3 = Reshape(v, v3s) scores = MatMul(q3, k3))");
  text = edited(text, "o = MatMul(p, v)", "o3 = MatMul(p, v3) os = Shape(q) o = Reshape(o3, os)");
  Setting setting = two_feeds();
  SECTION("with one batch size") {}
  SECTION("when only the product shows that the batch sizes are equal") {
    text = edited(text, "[B,T,8]", "[C,T,8]");
    setting.feeds = {{}};
  }
  Optimized result = fused(text, setting);
  CHECK(result.ops() == "MultiHeadAttention");
  CHECK(required_attribute(attention_of(result), "num_heads").as_int() == 2);
}

TEST_CASE("operands of any batch layout fuse") {
  const auto [q, kv, y] = GENERATE(table<std::string, std::string, std::string>({
      {"B,2,S,4", "B,2,T,4", "?,?,?,?"},
      {"B,S,4", "B,T,4", "?,?,?"},
      {"B,N,S,4", "B,N,T,4", "?,?,?,?"},
      {"B,2,S,4", "B,1,T,4", "?,?,?,?"},
      {"B,2,S,4", "1,2,T,4", "?,?,?,?"},
      {"1,2,S,4", "B,2,T,4", "?,?,?,?"},
      {"B,3,2,S,4", "B,3,1,T,4", "?,?,?,?,?"},
  }));
  fused(fmt::format(R"((float[{0}] q, float[{1}] k, float[{1}] v) => (float[{2}] y) {{
      s = Einsum<equation = "...id,...jd->...ij">(q, k) p = Softmax(s) y = MatMul(p, v) }})",
                    q, kv, y));
}

TEST_CASE("attention fuses with every size open") {
  const std::string text = R"((float[B,N,S,H] q, float[B,N,H,T] k, float[B,N,T,H] v) => (float[?,?,?,?] y) {
      s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v) })";
  fused_with(text, {.assume = {"non-empty"}});
  CHECK_THAT(Optimized::from_text(text).reasons(), ContainsSubstring("its heads may have a size of 0"));
}

TEST_CASE("keys that are held head by head are not transposed, and heads beyond a target's limit are refused") {
  const std::string text = R"((float[B,2,S,4] q, float[B,2,T,4] k, float[B,2,T,4] v) => (float[B,2,S,4] y) {
      t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v) })";
  Optimized result = fused(text);
  CHECK(attention_of(result)->input(1)->is_input());
  CHECK_THAT(unfused(edited(text, ",4]", ",512]"), {.target = "ort-webgpu"}),
             ContainsSubstring("for heads of size 512"));
}

TEST_CASE("the standard's operator gets no grouped keys in float16 without a past, which ONNX Runtime misreads") {
  const std::string text = R"((float16[B,4,S,8] q, float16[B,1,T,8] k, float16[B,1,T,8] v) => (float16[B,4,S,8] y) {
      kt = Transpose<perm = [0, 1, 3, 2]>(k) logits = MatMul(q, kt) p = Softmax<axis = -1>(logits) y = MatMul(p, v) })";
  for (const auto& [type, heads] : {std::pair{"float16[", 4}, {"float[", 1}}) {
    Optimized result =
        Optimized::from_text(edited(text, "float16[", type), {.target = "onnx", .tolerance = float16_tolerance});
    Node node = first_node(result.model, "Attention");
    CHECK((node->input(1)->rank() == 4 ? node->input(1)->dim(1) : int_attribute(node, "kv_num_heads", 0)) == heads);
  }
}

TEST_CASE("the standard's operator takes a bias, a causal mask and a lone soft cap") {
  const std::string text =
      GENERATE(std::string(block), with_mask("float[B,2,1,T] bias", "masked = Add(logits, bias)"),
               self_sized(with_triangle("LessOrEqual(column, row)")), with_triangle("LessOrEqual(column, row)"),
               with_mask("", "h = Tanh(logits) masked = Div(h, scale)"));
  Setting setting = two_feeds();
  setting.target = "onnx";
  CHECK(Optimized::from_text(text, setting).report.count("attention") == 1);
  CHECK(Optimized::from_text(text, with_plain_sizes(setting)).ops().ends_with("Attention"));
}

TEST_CASE("attention with channels first is fused") {
  fused(R"((float[B,8,S] q, float[B,8,T] k, float[B,6,T] v) => (float[B,6,S] y) {
      t = Transpose<perm = [0, 2, 1]>(q) s = MatMul(t, k) p = Softmax(s) f = Transpose<perm = [0, 2, 1]>(p) y = MatMul(v, f) })");
}

TEST_CASE("an additive bias is carried over, whatever it broadcasts over") {
  const std::string shape = GENERATE("B,2,S,T", "B,1,1,T", "S,T", "T", "2,1,T", "1,1,S,1");
  const std::string steps = GENERATE("masked = Add(bias, logits)", "masked = Sub(logits, bias)",
                                     "a = Add(logits, bias) b = Mul(a, scale) masked = Add(b, bias)");
  Optimized result = fused(with_mask("float[" + shape + "] bias", steps));
  CHECK(attention_of(result)->input(5));
}

TEST_CASE("a mask with sizes of other names may broadcast either way, and keeps no product alive") {
  Optimized result =
      fused_with(with_mask("float[M,1,1,T] bias", "masked = Add(logits, bias) s = Shape(masked) size = Abs(s)",
                           edited(block, "float[B,S,8] y", "float[?,S,8] y, int64[4] size")),
                 {.feeds = {{{{"B", 1}, {"M", 2}}}, {{{"B", 2}, {"M", 1}}}, {}}});
  CHECK(count_ops(result.model, "MatMul") == 0);
}

TEST_CASE("Where masks become a bias only where that is the same") {
  const std::string text = with_mask("bool[B,1,1,T] keep", GENERATE("masked = Where(keep, logits, hidden)",
                                                                    "n = Not(keep) masked = Where(n, hidden, logits)"));
  const Setting some_hidden{.feeds = {{.values = {{"keep", {1, 0, 1}}}}}};
  fused(text, some_hidden);
  const Feed row_hidden{.values = {{"keep", {1, 0, 1, 0, 0, 0}}}};
  for (const char* fill : {"{-3.4028234e38}", "{-1e9}"}) fused(edited(text, "{-inf}", fill), {.feeds = {row_hidden}});
  const std::string half =
      edited(edited(edited(text, "float[", "float16["), "float scale = {0.4}", "float16 scale = {13926}"),
             "float hidden = {-inf}", "float16 hidden = {64511}");  // the lowest
  fused(half, {.tolerance = float16_tolerance, .feeds = {row_hidden}});
  CHECK_THAT(unfused(edited(text, "{-inf}", "{-5}"), some_hidden), ContainsSubstring("puts -5 in place of a logit"));
}

TEST_CASE("a row that two Wheres hide attends to the higher fill") {
  const std::string text = with_mask("bool[T] first, bool[T] second_mask",
                                     "low = Constant<value_float = -2e9>() high = Constant<value_float = -1e9>() "
                                     "inner = Where(first, high, logits) masked = Where(second_mask, low, inner)");
  const Feed all_hidden{{{"T", 4}}, {{"first", {1, 1, 0, 0}}, {"second_mask", {0, 0, 1, 1}}}};
  CHECK(fused(text, {.feeds = {all_hidden}}).notes().empty());
  CHECK(fused(edited(text, "Where(second_mask, low, inner)", "Add(inner, scale)"),
              {.feeds = {{.values = {{"first", {1}}}}}})
            .notes()
            .empty());
}

TEST_CASE("a NaN guard still gives zeros for a query that sees no key") {
  fused(with_guard(with_mask("float[B,1,S,T] bias", "masked = Add(logits, bias)")),
        {.feeds = {{.values = {{"bias", {0, -HUGE_VAL, 0, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL}}}}}});
}

TEST_CASE("a causal mask becomes the flag, and its near misses a bias") {
  Optimized causal = fused(with_guard(self_sized(with_triangle("LessOrEqual(column, row)"))));
  CHECK(causal.ops() == "MultiHeadAttention");
  CHECK(is_causal(causal));
  Optimized selected =
      fused(self_sized(with_triangle("Greater(column, row)", "masked = Where(visible, hidden, logits)")));
  CHECK(is_causal(selected));

  for (const std::string& text : {
           with_triangle("LessOrEqual(column, row)"),                                        // more keys than queries
           self_sized(with_triangle("GreaterOrEqual(column, row)")),                         // the other triangle
           with_guard(self_sized(with_triangle("Less(column, row)"))),                       // without the diagonal
           edited(self_sized(with_triangle("LessOrEqual(column, row)")), "{-inf}", "{-2}"),  // it only dampens
       }) {
    Optimized result = fused(text);
    CHECK_FALSE(is_causal(result));
  }
}

TEST_CASE("float16 stays float16, but logits that were upcast stay float32") {
  const std::string half =
      edited(edited(block, "float[", "float16["), "float scale = {0.4}", "float16 scale = {13926}");
  Setting setting = two_feeds();
  setting.tolerance = float16_tolerance;
  CHECK(fused(half, setting).ops() == "MultiHeadAttention");
  const std::string upcast = edited(edited(half, "scores = MatMul(q, k) logits = Mul(scores, scale)",
                                           "a = Cast<to = 1>(q) b = Cast<to = 1>(k) logits = MatMul(a, b)"),
                                    softmax, "raw = Softmax(logits) p = Cast<to = 10>(raw)");
  CHECK(fused(upcast, setting).ops() == "Cast Cast Cast MultiHeadAttention Cast");
}

TEST_CASE("what only looks like attention stays") {
  unfused(edited(block, "axis = -1", "axis = 2"));
  unfused(edited(block, "Softmax<axis = -1>", "Softmax"), {.opset = 12});
  unfused(edited(block, "Softmax", "LogSoftmax"));
  unfused(edited(block, "logits = Mul(scores, scale)", "logits = Div(scale, scores)"));
  unfused(edited(block, "logits = Mul(scores, scale)", "logits = Tanh(scores)"));
  unfused(edited(with_guard(block), "Where(nan, zero, raw)", "Where(nan, scale, raw)"));
  unfused(edited(block, "o = MatMul(p, v)", "h = Mul(p, p) o = MatMul(h, v)"));
  unfused(R"((float[B,S,4] x) => (float[B,S,4] y) <float[4,6] a = random, float[6,4] b = random> {
      h = MatMul(x, a) p = Softmax(h) y = MatMul(p, b) })");
  // A Transpose of one axis has no last two to swap.
  const Model vector = model_of(R"((float[1,1,3] q, float[1,3,4] k, float[2,5,4] v) => (y) <int64[1] flat = {4}> {
      s = MatMul(q, k) p = Softmax(s) r = Reshape(p, flat) t = Transpose(r) y = MatMul(v, t) })");
  CHECK(find_all<rules::detail::attention::Spelled>(vector).empty());
}

TEST_CASE("attention that cannot be fused exactly says why") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {edited(block, "8] y)", "8] y, float[B,2,S,T] p)"), R"(the probabilities ("p") must be kept as a graph output)"},
      {edited(edited(block, "8] y)", "8] y, float[B,2,S,T] e)"), softmax, std::string("e = Exp(scores) ") + softmax),
       "the logits"},
      {edited(block, "k4 = Reshape(xk, split) k = Transpose<perm = [0, 2, 3, 1]>(k4)",
              "lanes = Constant<value_ints = [0, 0, 4, 2]>() k4 = Reshape(xk, lanes) k = Transpose<perm = [0, 3, 2, "
              "1]>(k4)"),
       "K is split into heads in another order than Q"},
      {edited(block, softmax, "top = ReduceMax<axes = [2]>(logits) shifted = Sub(logits, top) p = Softmax(shifted)"),
       "must be kept for ReduceMax"},
      {edited(block, "{0.4}", "{0}"), "the scale is 0"},
      {edited(block, "{0.4}", "{-1}"), "the scale is -1"},
      {edited(block, "float scale = {0.4}", "float[2,1,1] scale = {1, 2}"), "not one constant number"},
      {edited(block, "8] xv)", "8] xv, float scale)"), "not one constant number"},
      {edited(block, softmax, "raw = Softmax(logits) h = Cast<to = 10>(raw) p = Cast<to = 1>(h)"), "rounds to float16"},
      {edited(block, softmax,
              "flat = Flatten<axis = 2>(logits) raw = Softmax(flat) s = Shape(logits) p = Reshape(raw, s)"),
       "does more than regroup"},
      {edited(block, "float", "double"), "target ort-cpu has no MultiHeadAttention for float64"},
  }));
  CHECK_THAT(unfused(text), ContainsSubstring(reason));
}

TEST_CASE("attention fuses in branches, loops, scans and functions") {
  const std::string core =
      "t{0} = Transpose<perm = [0, 1, 3, 2]>({1}) s{0} = MatMul({1}, t{0}) p{0} = Softmax(s{0}) {0} = MatMul(p{0}, "
      "{1})";
  const auto attend = [&](const char* to, const char* from) { return fmt::format(fmt::runtime(core), to, from); };
  const std::string text = R"((float[B,2,S,4] x, float[B,2,T,4] z, float[2,B,2,S,4] rows, bool c)
      => (float[B,2,S,4] a, float[B,2,S,4] b, float[2,B,2,S,4] d, float[B,2,S,4] e, float[B,2,T,4] f) <int64 n = {2}> {
      a = If(c) <then_branch = g1() => (float[B,2,S,4] r1) {)" +
                           attend("r1", "x") + R"(}, else_branch = g2() => (float[B,2,S,4] r2) { r2 = Neg(x) }>
      b = Loop(n, , x) <body = g3(int64 i, bool go, float[B,2,S,4] v) => (bool on, float[B,2,S,4] r3) { on = Identity(go) )" +
                           attend("r3", "v") + R"(}>
      d = Scan<num_scan_inputs = 1, body = g4(float[B,2,S,4] row) => (float[B,2,S,4] r4) {)" +
                           attend("r4", "row") + R"(}>(rows)
      e = local.Attend(x) f = local.Attend(z) }
      <domain: "local", opset_import: ["": 17]> Attend(w) => (r5) {)" +
                           attend("r5", "w") + "}";
  CHECK(fused(text, {.feeds = {{{{"T", 5}}, {{"c", {1}}}}}}).report.count("attention") == 4);
}

TEST_CASE("logits are not their own bias") {
  const std::string twice = GENERATE("masked = Sub(logits, logits)", "masked = Add(logits, scores)");
  CHECK_THAT(unfused(with_mask("", twice)), ContainsSubstring("their own bias"));
}

TEST_CASE("attention takes every size that MatMul takes") {
  const std::string target = GENERATE("ort-cpu", "ort-cuda", "onnx");
  std::string text = GENERATE(std::string(block), with_mask("float[M,1,R,K] bias", "masked = Add(logits, bias)"),
                              with_triangle("LessOrEqual(column, row)"));
  text = edited(edited(edited(text, "[B,T,8] xk", "[C,T,8] xk"), "[B,T,8] xv", "[D,T,8] xv"), "[B,S,8] y", "[?,?,8] y");
  const std::vector<Feed> feeds{
      {{{"B", 0}, {"C", 0}, {"D", 0}, {"M", 1}}},
      {{{"S", 0}, {"R", 0}}},
      {{{"T", 0}, {"K", 0}}},
      {{{"C", 1}, {"D", 1}, {"K", 1}}},
      {{{"B", 1}, {"M", 1}, {"R", 1}}},
      {{{"S", 1}, {"T", 5}, {"K", 5}, {"D", 1}}},
  };
  CHECK(Optimized::from_text(text, {.target = target, .feeds = feeds}).report.count("attention") == 1);
}

TEST_CASE("a query that sees no key keeps its answer in the standard's Attention") {
  const std::string fill = GENERATE("{-3.4028234e38}", "{-1e9}", "{-inf}");
  const std::string steps =
      GENERATE("masked = Where(keep, logits, hidden)", "bias = Where(keep, zero, hidden) masked = Add(logits, bias)");
  const std::string text = edited(with_mask("bool[B,1,S,T] keep", steps), "{-inf}", fill);
  const Setting setting{.target = "onnx", .feeds = {{.values = {{"keep", {0, 0, 0, 0, 1, 1}}}}}};
  for (const std::string& spelled : {text, with_guard(text)})
    CHECK(Optimized::from_text(spelled, setting).report.count("attention") == 1);
}

TEST_CASE("a standard Attention that may see no key stays, unless the target names a release") {
  const std::string text = R"((float[1,2,3,4] q, float[1,2,3,4] k, float[1,2,3,4] v, bool[1,1,3,3] sees)
      => (float[1,2,3,4] y) { y = Attention(q, k, v, sees) })";
  Feed blind{.values = {{"sees", {0, 0, 0, 0, 1, 1}}}};
  const Optimized kept = Optimized::from_text(text, {.opset = 23, .feeds = {blind}});
  CHECK(kept.ops() == "Attention");
  CHECK_THAT(kept.report.kept.at(0).reason, ContainsSubstring("ort-cpu@1.32"));
  blind.runtimes = {Runtime::Newest};
  CHECK(fused_with(text, {.target = "ort-cpu@1.32", .opset = 23, .feeds = {blind}}).report.needs ==
        "ONNX Runtime 1.32 or later");
}

TEST_CASE("a standard Attention keeps its window") {
  const std::string original =
      bytes_of(R"((float[1,2,6,16] q, float[1,2,6,16] k, float[1,2,6,16] v) => (float[1,2,6,16] y) {
      y = Attention<is_causal = 1, left_window_size = 1>(q, k, v) })",
               25);
  Model model = from_bytes(original);
  CHECK(optimize(model, shipped_rules()).fired.empty());
  CHECK(difference(original, to_bytes(model), {.runtimes = {Runtime::Newest}}) == 0);
}

TEST_CASE("a cache whose values are narrower than its keys is fused") {
  fused(R"((float[B,2,S,24] q, float[B,2,S,24] k, float[B,2,S,16] v, float[B,2,P,24] pk, float[B,2,P,16] pv)
      => (float[B,2,S,16] y, float[B,2,?,24] ck, float[B,2,?,16] cv) { ck = Concat<axis = 2>(pk, k) cv = Concat<axis = 2>(pv, v)
      kt = Transpose<perm = [0, 1, 3, 2]>(ck) s = MatMul(q, kt) p = Softmax(s) y = MatMul(p, cv) })");
}

TEST_CASE("the standard's Attention loads in a function, where no shape is declared") {
  const Optimized result =
      Optimized::from_text(R"((float[B,S,8] x, float[C,T,8] z) => (float[?,?,8] y) <float[8,8] w = random> {
      h = local.Attend(x, z) y = MatMul(h, w) }
      <domain: "local", opset_import: ["": 17]> Attend(x, z) => (y) { split = Constant<value_ints = [0, -1, 2, 4]>()
      rows = Shape<end = 1>(x) rest = Constant<value_ints = [-1, 2, 4]>() sizes = Concat<axis = 0>(rows, rest)
      q = Reshape(x, split) k = Reshape(z, sizes) s = Einsum<equation = "bsnh,btnh->bnst">(q, k) p = Softmax(s)
      o = Einsum<equation = "bnst,btnh->bsnh">(p, k) merge = Constant<value_ints = [0, 0, 8]>() y = Reshape(o, merge) })",
                           {.target = "onnx", .assume = {"non-empty"}});
  CHECK(result.report.count("attention") == 1);
}

TEST_CASE("on the CPU, cross attention stays as it is where fusing would copy its cache") {
  const std::string text = R"((float[B,S,8] x, float[B,2,T,4] k, float[B,2,T,4] v) => (float[B,2,S,4] y)
      <float[8,8] w = random, int64[4] heads = {0, 0, 2, 4}> { p = MatMul(x, w) r = Reshape(p, heads)
      q = Transpose<perm = [0, 2, 1, 3]>(r) t = Transpose<perm = [0, 1, 3, 2]>(k) l = MatMul(q, t) s = Softmax(l) y = MatMul(s, v) })";
  CHECK_THAT(Optimized::from_text(text).reasons(), ContainsSubstring("each step would copy the keys"));
  CHECK(Optimized::from_text(text, with_plain_sizes()).report.count("attention") == 1);
  CHECK(Optimized::from_text(text, {.target = "ort-webgpu"}).report.count("attention") == 1);
}
