#include <catch2/generators/catch_generators.hpp>

#include <graft/schema/attributes.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* repeat = "{0}5 = Unsqueeze(c{0}, third) {0}e = Expand({0}5, twice) {0}r = Reshape({0}e, heads)";

std::string for_both(const char* steps) {
  return fmt::format(fmt::runtime(steps), "k") + ' ' + fmt::format(fmt::runtime(steps), "v");
}

/// A decoder's attention: four heads of 16 over two of keys and values, with a cache. Each test changes one thing.
std::string block() {
  return R"((float[B,S,8] x, int64[B,T] attention_mask, int64[B,S] position_ids, float[B,2,P,16] pk, float[B,2,P,16] pv)
    => (float[B,S,64] y, float[B,2,?,16] ck, float[B,2,?,16] cv)
    <float[8,64] wq = random, float[8,32] wk = random, float[8,32] wv = random, int64[4] split = {0, 0, -1, 16},
     int64[3] merge = {0, 0, 64}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] heads = {0, 4, -1, 16}, int64[1] second = {1},
     int64[1] third = {2}, int64[2] middle = {1, 2}, int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64 i3 = {3},
     float scale = {0.2}, float zero = {0}, float hidden = {-3.4028234e38}> {
    xq = MatMul(x, wq) xk = MatMul(x, wk) xv = MatMul(x, wv)
    q4 = Reshape(xq, split) q = Transpose<perm = [0, 2, 1, 3]>(q4)
    k4 = Reshape(xk, split) k = Transpose<perm = [0, 2, 1, 3]>(k4) ck = Concat<axis = 2>(pk, k)
    v4 = Reshape(xv, split) v = Transpose<perm = [0, 2, 1, 3]>(v4) cv = Concat<axis = 2>(pv, v) )" +
         for_both(repeat) + R"(
    sp = Shape(pk) past = Gather(sp, i2) sk = Shape(ck) total = Gather(sk, i2)
    column = Range(i0, total, i1) positions = Range(past, total, i1) row = Unsqueeze(positions, second)
    causal = LessOrEqual(column, row) flags = Cast<to = 9>(attention_mask) real = Unsqueeze(flags, middle)
    visible = And(causal, real) bias = Where(visible, zero, hidden)
    kt = Transpose<perm = [0, 1, 3, 2]>(kr) scores = MatMul(q, kt) logits = Mul(scores, scale) masked = Add(logits, bias)
    p = Softmax<axis = -1>(masked) o = MatMul(p, vr) t = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(t, merge) })";
}

std::string with(const std::string& from, const std::string& to, const std::string& text = block()) {
  return edited(text, from, to);
}
std::string with_constants(const std::string& constants, const std::string& text) {
  return edited(text, "float zero =", constants + ", float zero =");
}
std::string without_padding(const std::string& text = block()) {
  return with("And(causal, real)", "Identity(causal)", text);
}

/// Q and K are turned by `tables`, which make `cos` and `sin` of shape `[B,S,8]`.
std::string with_rotary(const std::string& tables, const std::string& text = block()) {
  std::string turned = with("q = Transpose", "q0 = Transpose", with("k = Transpose", "k0 = Transpose", text));
  turned = with("q4 = Reshape(xq, split)", "q4 = Reshape(xq, split) " + tables, turned);
  turned =
      with("ck = Concat", "q = RotaryEmbedding(q0, cos, sin) k = RotaryEmbedding(k0, cos, sin) ck = Concat", turned);
  return with_constants("float[8] frequencies = random, float[24,8] stored = random, float[24,8] more = random",
                        turned);
}

constexpr const char* computed_tables =
    "f = Cast<to = 1>(position_ids) f3 = Unsqueeze(f, third) a = Mul(f3, frequencies) cos = Cos(a) sin = Sin(a)";

Setting exact() { return {.opset = 23, .feeds = all_steps()}; }
Setting assuming() { return {.opset = 23, .feeds = right_padded_steps(), .assume = {"right-padding"}}; }

/// What is exact in the newest release, where the pasts have the batch size of the tokens.
Setting on_newest() {
  Setting setting{.target = "ort-cpu@1.32", .opset = 23, .feeds = all_steps(), .assume = {"equal-names"}};
  for (Feed& feed : setting.feeds) feed.runtimes = {Runtime::Newest};
  return setting;
}

/// Such as `4/2 window bias`, or the operator that stands in for it.
std::string form_of(Optimized& result) {
  if (count_ops(result.model, "GroupQueryAttention") == 0) {
    return count_ops(result.model, "Softmax") > 0     ? "unfused"
           : count_ops(result.model, "Attention") > 0 ? "standard"
                                                      : "multi-head";
  }
  Node node = first_node(result.model, "GroupQueryAttention");
  std::string form = fmt::format("{}/{}", int_attribute(node, "num_heads", 0), int_attribute(node, "kv_num_heads", 0));
  if (const int64_t window = int_attribute(node, "local_window_size", -1); window != -1)
    form += fmt::format(" window {}", window);
  if (node->find_attribute("softcap")) form += " cap";
  if (node->input(7)) form += " rotary";
  if (!node->input(1)) form += " packed";
  return node->input(10) ? form + " bias" : form;
}

std::string form_of(const std::string& text, const Setting& setting) {
  Optimized result = Optimized::from_text(text, setting);
  UNSCOPED_INFO(result.reasons() << result.notes());
  return form_of(result);
}

/// With right padding. The default result must be fused and exact too.
std::string form_of(const std::string& text) {
  CHECK(form_of(text, exact()) != "unfused");
  return form_of(text, assuming());
}

}  // namespace

TEST_CASE("a layer that reads an earlier one's cache becomes GroupQueryAttention only in the newest release") {
  const std::string text = with("y = Reshape(t, merge)", R"(h = Reshape(t, merge) h4 = Reshape(h, split)
      q2 = Transpose<perm = [0, 2, 1, 3]>(h4) scores2 = MatMul(q2, kt) logits2 = Mul(scores2, scale)
      masked2 = Add(logits2, bias) p2 = Softmax<axis = -1>(masked2) o2 = MatMul(p2, vr)
      t2 = Transpose<perm = [0, 2, 1, 3]>(o2) y = Reshape(t2, merge))");
  for (const Setting& setting : {exact(), assuming()}) {
    const Optimized result = Optimized::from_text(text, setting);
    CHECK_THAT(result.reasons() + result.notes(), ContainsSubstring("it reads another layer's cache"));
  }
  Setting newest = assuming();
  newest.target = "ort-cpu@1.32";
  for (Feed& feed : newest.feeds) feed.runtimes = {Runtime::Newest};
  CHECK(Optimized::from_text(text, newest).report.count("gqa") == 2);
}

TEST_CASE("by default a decoder is exact at every position, and its cache is not repeated") {
  Optimized result = Optimized::from_text(block(), exact());
  CHECK(form_of(result) == "multi-head");
  CHECK(int_attribute(first_node(result.model, "MultiHeadAttention"), "num_heads", 0) == 2);
  CHECK((result.model.assumptions.empty() && !result.model.padding_unspecified));
  CHECK_THAT(result.notes(), ContainsSubstring("--assume right-padding allows it"));
}

TEST_CASE("on WebGPU a single token stays a single query") {
  Optimized result = Optimized::from_text(block(), {.target = "ort-webgpu", .feeds = all_steps()});
  CHECK(int_attribute(first_node(result.model, "MultiHeadAttention"), "num_heads", 0) == 4);
}

TEST_CASE("by default a decoder takes any mask, and inputs that broadcast") {
  const std::string target = GENERATE("ort-cpu", "ort-cuda", "onnx");
  const auto [type, flags] = GENERATE(table<std::string, std::string>({
      {"int64", "flags = Cast<to = 9>(attention_mask)"},
      {"int64", "flags = GreaterOrEqual(attention_mask, i0)"},
      {"float", "one = Constant<value_float = 1.0>() flags = GreaterOrEqual(attention_mask, one)"},
  }));
  const std::string text = with("int64[B,T]", type + "[B,P]", with("flags = Cast<to = 9>(attention_mask)", flags));
  const auto step = [](std::vector<int64_t> mask) {
    return Feed{{{"B", 2}, {"S", 2}, {"P", 3}},
                {{"attention_mask", {0, -1, 0.5, 7, 1, -100, 1}}},
                false,
                {{"attention_mask", std::move(mask)}}};
  };
  CHECK(form_of(text, {.target = target, .feeds = {step({2, 5}), step({1, 5}), step({2, 1})}}) != "unfused");
}

TEST_CASE("an empty past of one row gives the original's answer or an error") {
  const Feed feed{{{"B", 2}, {"S", 3}, {"T", 3}}, {}, false, {{"pk", {1, 2, 0, 16}}, {"pv", {1, 2, 0, 16}}}};
  const Optimized result = Optimized::from_text(block(), {.feeds = {}});
  double error = 0;
  try {
    error = difference(bytes_of(block()), result.bytes, feed);
  } catch (const std::exception&) {
    CHECK_NOTHROW(run_model(bytes_of(block()), feed));  // though the standard forbids such a Concat
  }
  CHECK(error <= float32_tolerance);
}

TEST_CASE("the operator is used by default where it is exact, and the report names the release") {
  Optimized result = Optimized::from_text(without_padding(), on_newest());
  CHECK(form_of(result) == "4/2 packed");
  CHECK(result.report.needs == "ONNX Runtime 1.32 or later");
  CHECK_FALSE(result.model.padding_unspecified);
  CHECK(form_of(without_padding(), exact()) == "multi-head");
  CHECK(form_of(block(), on_newest()) == "multi-head");
  const std::string infinite = with("-3.4028234e38", "-inf");
  CHECK(form_of(infinite, on_newest()) == "multi-head");
  CHECK(form_of(with("p = Softmax<axis = -1>(masked)",
                     "raw = Softmax(masked) nan = IsNaN(raw) p = Where(nan, zero, raw)", infinite),
                on_newest()) == "4/2 packed bias");
}

TEST_CASE("a rotation is kept from ONNX Runtime's CUDA optimizer, which would move it inside with other positions") {
  Setting setting = assuming();
  setting.target = "ort-cuda";
  setting.tolerance = 2e-2;
  setting.float16 = Float16Options{.keep_io_types = true};
  const std::string tables = "later = Add(position_ids, i2) " + edited(computed_tables, "position_ids", "later");
  Optimized result = Optimized::from_text(with_rotary(tables), setting);
  REQUIRE(form_of(result) == "4/2");
  CHECK(first_node(result.model, "GroupQueryAttention")->input(2)->producer()->is("Max"));
}

TEST_CASE("the operator is not used where the shapes allow no call that it runs") {
  const auto [batch, tokens, past, form] = GENERATE(table<int, int, int, std::string>({
      {2, 3, 2, "multi-head"},
      {1, 3, 2, "4/2 packed"},
      {2, 1, 2, "4/2 packed"},
      {2, 3, 0, "4/2 packed"},
  }));
  std::string text = with("[B,S,", fmt::format("[{},{},", batch, tokens), without_padding());
  text = with("[B,2,", fmt::format("[{},2,", batch), with(",P,", fmt::format(",{},", past), text));
  Optimized result = Optimized::from_text(text);
  CHECK(form_of(result) == form);
  CHECK((result.notes().find("every call is a chunked prefill") != std::string::npos) == (form == "multi-head"));
}

TEST_CASE("a mask that is longer than the keys is cut, and one of a single column broadcasts") {
  const std::string text = with("flags = Cast<to = 9>(attention_mask)",
                                "first = Constant<value_ints = [0]>() end = Unsqueeze(total, first) "
                                "cut = Slice(attention_mask, first, end, second) flags = Cast<to = 9>(cut)");
  const Feed longer{{{"B", 1}, {"S", 2}, {"P", 2}, {"T", 6}}, {{"attention_mask", {1, 0, 1, 1, 0, 0}}}};
  const Optimized result = Optimized::from_text(text, {.feeds = {longer, {{{"B", 1}, {"S", 2}, {"P", 2}, {"T", 1}}}}});
  CHECK(result.report.count("attention") == 1);
}

TEST_CASE("repeated heads are found however they are copied") {
  const auto [steps, form] = GENERATE(table<const char*, std::string>({
      {"{0}5 = Unsqueeze(c{0}, third) {0}e = Tile({0}5, twice) {0}r = Reshape({0}e, heads)", "4/2"},
      {"{0}i = Constant<value_ints = [0, 0, 1, 1]>() {0}r = Gather<axis = 1>(c{0}, {0}i)", "4/2"},
      {"{0}a, {0}b = Split<axis = 1, num_outputs = 2>(c{0}) {0}r = Concat<axis = 1>({0}a, {0}a, {0}b, {0}b)", "4/2"},
      {"{0}5 = Unsqueeze(c{0}, third) {0}e = Concat<axis = 2>({0}5, {0}5) {0}r = Reshape({0}e, heads)", "4/2"},
      // These pair the heads in other orders.
      {"{0}r = Concat<axis = 1>(c{0}, c{0})", "multi-head"},
      {"{0}i = Constant<value_ints = [1, 1, 0, 0]>() {0}r = Gather<axis = 1>(c{0}, {0}i)", "multi-head"},
      {"{0}i = Constant<value_ints = [0, 0, 0, 1]>() {0}r = Gather<axis = 1>(c{0}, {0}i)", "multi-head"},
  }));
  INFO(steps);
  CHECK_THAT(form_of(with(for_both(repeat), for_both(steps))), Catch::Matchers::StartsWith(form));
}

TEST_CASE("heads may be grouped by broadcasting, all share one key, or be as many as the keys") {
  std::string text = with(for_both(repeat), "kr = Unsqueeze(ck, third) vr = Unsqueeze(cv, third)");
  text = with("[0, 1, 3, 2]>(kr) scores = MatMul(q, kt)",
              "[0, 1, 2, 4, 3]>(kr) q5 = Reshape(q, groups) scores = MatMul(q5, kt)", text);
  text = with("masked = Add(logits, bias)", "b5 = Unsqueeze(bias, second) masked = Add(logits, b5)", text);
  text = with("o = MatMul(p, vr)", "o5 = MatMul(p, vr) o = Reshape(o5, heads)", text);
  CHECK(form_of(with_constants("int64[5] groups = {0, 2, 2, -1, 16}", text)) == "4/2 packed");

  const std::string unrepeated = with(for_both(repeat), "kr = Identity(ck) vr = Identity(cv)");
  CHECK(form_of(with("[8,32]", "[8,16]", with("[B,2,", "[B,1,", unrepeated))) == "4/1 packed");
  const std::string equal = with("[8,32]", "[8,64]", with("[B,2,", "[B,4,", unrepeated));
  CHECK(form_of(equal) == "4/4 packed");
  Optimized result = Optimized::from_text(equal, with_plain_sizes(exact()));
  CHECK(first_node(result.model, "MultiHeadAttention")->input(6));
}

TEST_CASE("what the operator cannot express of a mask is carried over, and a mask that is not causal keeps it out") {
  const auto [from, to, form] = GENERATE(table<std::string, std::string, std::string>({
      {"And(causal, real)", "Identity(causal)", "4/2 packed"},
      {"causal = LessOrEqual(column, row)",
       "d = Sub(row, column) near = Less(d, i3) old = GreaterOrEqual(d, i0) causal = And(near, old)",
       "4/2 window 3 packed"},
      {"causal = LessOrEqual(column, row)",  // a window that also keeps the first key
       "d = Sub(row, column) n = Less(d, i2) sink = Equal(column, i0) near = Or(n, sink) old = GreaterOrEqual(d, i0) "
       "causal = And(near, old)",
       "4/2 packed bias"},
      {"masked = Add(logits, bias)",
       "c = Cast<to = 1>(column) slope = Mul(c, scale) l = Add(logits, slope) masked = Add(l, bias)",
       "4/2 packed bias"},
      {"masked = Add(logits, bias)", "masked = Where(visible, logits, hidden)", "4/2 packed"},
      {"-3.4028234e38", "-1e9", "4/2 packed"},
      {"-3.4028234e38", "-20", "multi-head"},
      {"Range(past, total, i1)", "Identity(from_zero)", "multi-head"},
      {"LessOrEqual(column, row)", "Less(column, row)", "multi-head"},
      {"causal = LessOrEqual(column, row)", "next = Add(row, i1) causal = LessOrEqual(column, next)", "multi-head"},
      {"causal = LessOrEqual(column, row)",
       "c = LessOrEqual(column, row) prefix = Less(column, i3) causal = Or(c, prefix)", "multi-head"},
      {"And(causal, real)", "Identity(real)", "multi-head"},
  }));
  INFO(to);
  const std::string text =
      with("positions =", "n1 = Sub(total, past) from_zero = Range(i0, n1, i1) positions =", with(from, to));
  CHECK(form_of(text) == form);
}

TEST_CASE("a NaN guard is kept only beside a bias that can hide a whole row") {
  const std::string guarded =
      with("p = Softmax<axis = -1>(masked)", "raw = Softmax(masked) nan = IsNaN(raw) p = Where(nan, zero, raw)",
           with("-3.4028234e38", "-inf"));
  CHECK(Optimized::from_text(guarded, assuming()).ops().ends_with("GroupQueryAttention"));
  CHECK(Optimized::from_text(guarded, exact()).ops().ends_with("Where"));
  CHECK(Optimized::from_text(with("LessOrEqual", "Less", guarded), exact()).ops().ends_with("Where"));
}

TEST_CASE("token ids make a mask only where every other id is shown") {
  const Feed ids{{{"B", 1}, {"S", 5}, {"P", 0}, {"T", 5}}, {{"attention_mask", {7, 1, 2, 0, 3}}}};
  const std::string flags =
      GENERATE("flags = Cast<to = 9>(attention_mask)", "pad = Equal(attention_mask, i1) flags = Not(pad)",
               "flags = Greater(attention_mask, i2)",
               "a = Cast<to = 9>(attention_mask) two = Equal(attention_mask, i2) b = Not(two) flags = And(a, b)");
  CHECK(form_of(with("flags = Cast<to = 9>(attention_mask)", flags), {.feeds = {ids}}) != "unfused");
}

TEST_CASE("a soft cap needs a target whose operator has one") {
  const std::string capped =
      with("logits = Mul(scores, scale)", "s = Mul(scores, scale) d = Div(s, cap) h = Tanh(d) logits = Mul(h, cap)",
           with_constants("float cap = {0.7}", block()));
  CHECK(form_of(capped, assuming()) == "4/2 cap packed");
  Setting setting = exact();
  setting.target = GENERATE("ort-cpu", "ort-cuda", "ort-webgpu", "onnx");
  Optimized result = Optimized::from_text(capped, setting);
  CHECK(form_of(result) == "unfused");
  CHECK_THAT(result.reasons(), ContainsSubstring("a soft cap and a mask"));
  CHECK_THAT(Optimized::from_text(with("s = Mul(scores, scale)", "s = Add(scores, bias)", capped), exact()).reasons(),
             ContainsSubstring("comes before the soft cap"));
}

TEST_CASE("each target gets the best operator that is right there") {
  const auto [target, by_default, with_right_padding, note] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"ort-cuda", "multi-head", "multi-head", "it takes no float32 (--fp16 converts the model)"},
          {"ort-webgpu", "multi-head", "4/2 packed", "must have no padding"},
          {"onnx", "standard", "standard", "to 23"},
      }));
  CHECK(form_of(block(), {.target = target, .opset = 13, .feeds = all_steps()}) == by_default);
  Optimized result = Optimized::from_text(
      block(), {.target = target, .opset = 13, .feeds = right_padded_steps(), .assume = {"right-padding"}});
  CHECK(form_of(result) == with_right_padding);
  CHECK_THAT(result.notes(), ContainsSubstring(note));
}

TEST_CASE("lengths stand for the mask only on request, and only where no one else reads the cache") {
  Optimized result = Optimized::from_text(block(), assuming());
  CHECK(form_of(result) == "4/2 packed");
  CHECK(result.model.assumptions == List<std::string>{"right-padding"});

  Optimized shared = Optimized::from_text(
      with("=> (", "=> (float[B,2,?,16] other, ", with("y = Reshape", "other = Neg(ck) y = Reshape")), assuming());
  CHECK(form_of(shared) == "4/2 packed bias");
  CHECK_THAT(shared.notes(), ContainsSubstring("cannot be one buffer"));

  Setting on_webgpu = assuming();
  on_webgpu.target = "ort-webgpu";  // whose rotary goes wrong in a row that is shorter than the prompt
  Optimized even = Optimized::from_text(block(), on_webgpu);
  CHECK(count_ops(even.model, "ReduceSum") == 0);
  CHECK_THAT(even.notes(), ContainsSubstring("must have no padding"));
}

TEST_CASE("rotary moves inside where a token's position is its place in the cache") {
  const std::string tables =
      GENERATE(computed_tables, "cos = Gather(stored, position_ids) sin = Gather(more, position_ids)",
               "f = Cast<to = 1>(position_ids) g = Div(f, scale) f3 = Unsqueeze(g, third) a = Mul(frequencies, f3) "
               "c = Cos(a) cos = Mul(c, scale) sin = Sin(a)");
  CHECK(form_of(with_rotary(tables)) == "4/2 rotary packed");
  const std::string counted =
      "z = Mul(position_ids, i0) s1 = Shape(x) n = Gather(s1, i1) s2 = Shape(pv) m = Gather(s2, i2) "
      "e = Add(m, n) r = Range(m, e, i1) counted = Add(z, r) ";
  CHECK(form_of(with_rotary(counted + edited(tables, "position_ids", "counted"))) == "4/2 rotary packed");
  CHECK(form_of(with_rotary("later = Add(position_ids, i2) " + edited(tables, "position_ids", "later")), assuming()) ==
        "4/2");
}

TEST_CASE("rotary stays outside where its tables depend on more than the position") {
  const std::string stretched = edited(computed_tables, "a = Mul(f3, frequencies)",
                                       "top = ReduceMax(f) w = Mul(frequencies, top) a = Mul(f3, w)");
  CHECK(form_of(with_rotary(stretched), assuming()) == "4/2");
  CHECK(form_of(with("(k0, cos, sin)", "(k0, sin, cos)", with_rotary(computed_tables)), assuming()) == "4/2");
}

TEST_CASE("projections of any kind leave attention free to fuse") {
  const auto [to, constants, form] = GENERATE(table<std::string, std::string, std::string>({
      {"m = MatMul(x, wk) xk = Add(m, bk)", "float[32] bk = random", "4/2 packed"},
      {"s = Shape<end = 2>(x) f = Flatten<axis = 2>(x) g = Gemm(f, wk, bk) n = Concat<axis = 0>(s, width) xk = "
       "Reshape(g, n)",
       "float[32] bk = random, int64[1] width = {32}", "4/2"},
      {"m = MatMul(x, wk) d = MatMul(x, down) u = MatMul(d, up) live = ReduceMax<keepdims = 0>(x) l = Mul(u, live) xk "
       "= Add(m, l)",
       "float[8,2] down = random, float[2,32] up = random", "4/2 packed"},
      {"n = QuantizeLinear(wk, scale, origin) w = DequantizeLinear(n, scale, origin) xk = MatMul(x, w)",
       "int8 origin = {0}", "4/2"},
      {"n = QuantizeLinear(raw, step) xk = com.microsoft.MatMulNBits<K = 8, N = 32, block_size = 16, bits = 4>(x, n, "
       "scales)",
       "float[32,1,8] raw = random, float step = {0.01}, float[32] scales = random", "4/2"},
  }));
  CHECK(form_of(with_constants(constants, with("xk = MatMul(x, wk)", to))) == form);
}

TEST_CASE("a model's own packed projection is passed on only in the operator's order") {
  const auto cut = [](const std::string& parts) {
    return with("xq = MatMul(x, wq) xk = MatMul(x, wk) xv = MatMul(x, wv)",
                "all = MatMul(x, w) " + parts + " = Split<axis = 2>(all, sizes)",
                with_constants("float[8,128] w = random, int64[3] sizes = {64, 32, 32}", block()));
  };
  CHECK(form_of(cut("xq, xk, xv")) == "4/2 packed");
  CHECK(form_of(cut("xq, xv, xk")) == "4/2");
}

TEST_CASE("what keeps the operator out is named") {
  const auto [text, reason] = GENERATE(table<std::string, std::string>({
      {with("64}", "16}", with(",64]", ",16]", with("32]", "8]", with("16]", "4]", with("16}", "4}"))))),
       "heads of size 4"},
      {with("Concat<axis = 2>(pv, v)", "Concat<axis = 2>(v, pv)"), "not provably a past"},
  }));
  Optimized result =
      Optimized::from_text(text, {.feeds = {decoder_step({{1, 1, 1, 1}}, 2)}, .assume = {"right-padding"}});
  CHECK(form_of(result) == "multi-head");
  CHECK_THAT(result.notes(), ContainsSubstring(reason));
}

TEST_CASE("a model for the first prompt gets its present from the operator") {
  std::string text = with("Concat<axis = 2>(pv, v)", "Identity(v)", with("Concat<axis = 2>(pk, k)", "Identity(k)"));
  text = with("past = Gather(sp, i2)", "past = Identity(i0)", text);
  CHECK(form_of(text, {.feeds = {decoder_step({{0, 1, 1, 1}, {1, 1, 1, 0}}, 0)}}) == "multi-head");
  Optimized result =
      Optimized::from_text(text, {.feeds = {right_padded_steps()[0]}, .assume = {"right-padding", "equal-names"}});
  CHECK(form_of(result) == "4/2 packed");
  CHECK(count_ops(result.model, "Transpose") == 0);
}

TEST_CASE("the standard's Attention is read, where its editions agree") {
  const auto standard = [](const std::string& call) {
    const std::string text = block();
    return text.substr(0, text.find("ck = Concat")) +
           "v4 = Reshape(xv, split) v = Transpose<perm = [0, 2, 1, 3]>(v4) " +
           "sx = Shape<start = 1, end = 2>(x) rows = Concat<axis = 0>(sx, second) flags = Cast<to = "
           "9>(attention_mask) " +
           "r = Unsqueeze(flags, middle) real = Expand(r, rows) " + call + "}";
  };
  const std::string merge = " t = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(t, merge)";
  const auto [call, form] = GENERATE_REF(table<std::string, std::string>({
      {"o, ck, cv = Attention<is_causal = 1>(q, k, v, , pk, pv)" + merge, "4/2 packed"},
      {"y, ck, cv = Attention<is_causal = 1, scale = 0.3, q_num_heads = 4, kv_num_heads = 2>(xq, xk, xv, real, pk, pv)",
       "4/2 packed"},
      {"o, ck, cv = Attention(q, k, v, real, pk, pv)" + merge, "multi-head"},
      {"o, ck, cv = Attention<is_causal = 1, softcap = 2.0>(q, k, v, , pk, pv)" + merge, "standard"},
      {"ck = Concat<axis = 2>(pk, k) cv = Concat<axis = 2>(pv, v) o = Attention<is_causal = 1>(q, ck, cv)" + merge,
       "standard"},
  }));
  CHECK(form_of(standard(call)) == form);
  Setting setting = exact();
  setting.target = "onnx";
  CHECK(Optimized::from_text(standard(call), setting).report.fired.empty());
}

TEST_CASE("sinks go into GroupQueryAttention, or become one more key") {
  std::string text =
      with("p = Softmax<axis = -1>(masked)", R"(size = Shape<end = 3>(masked) one = Concat<axis = 0>(size, second)
      sunk = Expand(sinks, one) all = Concat<axis = -1>(masked, sunk) wide = Softmax<axis = -1>(all)
      p = Slice(wide, start, end, end))");
  text = with_constants("float[4,1,1] sinks = random, int64[1] start = {0}, int64[1] end = {-1}", text);
  CHECK(form_of(text, on_newest()) == "4/2 packed bias");
  CHECK(form_of(text, assuming()) == "4/2 packed");
  CHECK(form_of(text, exact()) == "multi-head");
  Setting standard = exact();
  standard.target = "onnx";
  CHECK(form_of(text, standard) == "standard");
  const std::string shifted = with("start = {0}", "start = {1}, int64[1] far = {1000}", text);
  CHECK(form_of(with("start, end, end)", "start, far, end)", shifted), exact()) == "unfused");
}

TEST_CASE("a layer that reads another's cache gets no keys of its own") {
  const std::string text =
      with("y = Reshape(t, merge)", R"(q2 = Tanh(o) scores2 = MatMul(q2, kt) masked2 = Add(scores2, bias)
      p2 = Softmax<axis = -1>(masked2) o2 = MatMul(p2, vr) t2 = Transpose<perm = [0, 2, 1, 3]>(o2) y = Reshape(t2, merge))");
  Setting setting = assuming();
  CHECK(Optimized::from_text(text, setting).report.count("gqa") == 1);
  setting.target = "ort-cpu@1.32";
  for (Feed& feed : setting.feeds) feed.runtimes = {Runtime::Newest};
  const Optimized result = Optimized::from_text(text, setting);
  CHECK(result.report.count("gqa") == 2);
  for (const Feed& feed : setting.feeds) CHECK(runner_error(result.bytes, result.bytes, feed) <= float32_tolerance);
}

TEST_CASE("a chunked mask shows each query its own key") {
  const std::string text =
      with("visible = And(causal, real)", R"(own = Div(row, i3) other = Div(column, i3) same = Equal(own, other)
      near = And(causal, same) visible = And(near, real))");
  CHECK(form_of(text) == "4/2 packed bias");
}
