// check_rule on the shipped rules, on rules that a user might write, and on rules that are wrong on purpose.

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <numbers>
#include <sstream>

#include <graft/rules/attention/pack_multi_head.hpp>
#include <graft/rules/norm/norms.hpp>
#include <graft/testing.hpp>

#include "support/mixtures.hpp"
#include "support/models.hpp"
#include "support/recurrences.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;
using namespace graft::testing;

namespace {

struct Silu : Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>> {};
struct FuseSilu : Rewrite<"silu", Silu, Op<"com.microsoft::QuickGelu", Var<"x">, Attr<"alpha", 1.0>>> {};

struct DropDoubleNeg : Rewrite<"double-neg", Op<"Neg", Op<"Neg", Var<"x">>>, Var<"x">> {};

struct ConvNorm : Op<"BatchNormalization", Var<"conv", Op<"Conv", Any, Const<"w">, Optional<Const<"bias">>>>,
                     Const<"gain">, Const<"shift">, Const<"mean">, Const<"variance">> {};

/// `epsilon` is the node's own, or else taken to be the default.
template <bool reads_epsilon>
struct FoldNorm : Rule<"fold-norm", ConvNorm> {
  static Value rewrite(const Match<ConvNorm>& m, Builder& b) {
    Value w = m.value<"w">();
    const double epsilon = reads_epsilon ? required_attribute(m.root()->producer(), "epsilon").as_float() : 1e-5;
    b.ignore_attributes(m.root()->producer());
    Value deviation = b.op("Sqrt", {b.op("Add", {m.value<"variance">(), b.scalar(w->type(), epsilon)})});
    Value factor = b.op("Div", {m.value<"gain">(), deviation});
    Value offset =
        m.maybe<"bias">() ? b.op("Sub", {m.maybe<"bias">(), m.value<"mean">()}) : b.op("Neg", {m.value<"mean">()});
    Value weight = b.op("Mul", {w, b.reshape(factor, joined({w->dim(0)}, Shape(w->rank() - 1, 1)))});
    Value bias = b.op("Add", {b.op("Mul", {offset, factor}), m.value<"shift">()});
    return b.op("Conv", {m.node<"conv">()->input(0), weight, bias}, m.node<"conv">()->attributes);
  }
};

struct TransposedGemm : Op<"Gemm", Var<"a">, Op<"Transpose", Var<"b">, Attr<"perm", 1, 0>>, Optional<Var<"c">>> {};

struct FoldTranspose : Rule<"fold-transpose", TransposedGemm> {
  static Value rewrite(const Match<TransposedGemm>& m, Builder& b) {
    Node gemm = m.root()->producer();
    Attributes attributes{{"transB", int_attribute(gemm, "transB", 0) == 0}};
    for (const char* name : {"transA", "alpha", "beta"}) attributes.push_back(required_attribute(gemm, name));
    return b.op("Gemm", {m.value<"a">(), m.value<"b">(), m.maybe<"c">()}, attributes);
  }
};

struct TwoProjections
    : Roots<Op<"MatMul", Var<"x">, Shaped<Const<"a">, "I A">>, Op<"MatMul", Var<"x">, Shaped<Const<"b">, "I B">>> {};

struct JoinProjections : Rule<"join-projections", TwoProjections> {
  static Values rewrite(const Match<TwoProjections>& m, Builder& b) {
    Value both = b.op("MatMul", {m.value<"x">(), b.op("Concat", {m.value<"a">(), m.value<"b">()}, {{"axis", 1}})});
    const Ints widths{m.tensor<"a">().shape()[1], m.tensor<"b">().shape()[1]};
    return b.op_with_outputs("Split", {both}, 2, {{"axis", -1}, {"split", widths}});
  }
};

struct AcrossTranspose : Path<Parent<"Relu", 0>, Parent<"Transpose", 0, "moved">, Parent<"Relu", 0>> {};

struct DropSecondRelu : Rule<"second-relu", AcrossTranspose> {
  static Value rewrite(const Match<AcrossTranspose>& m, Builder& /*b*/) { return m.value<"moved">(); }
};

enum class Mistake : uint8_t { None, DroppedScale, AnyAxis, SwappedKeysAndValues, SwappedHeadsAndSize };

struct Logits
    : Scaled<"scale", Op<"MatMul", View<Var<"q">, "B S (N H) -> B N S H">, View<Var<"k">, "B T (N H) -> B N H T">>> {};

template <class... Axis>
struct Heads : View<Op<"MatMul", Op<"Softmax", Logits, Opset<13>, Axis...>, View<Var<"v">, "B T (N H) -> B N T H">>,
                    "B N S H -> B S (N H)"> {};

template <Mistake mistake, class Pattern = std::conditional_t<mistake == Mistake::AnyAxis, Heads<Ignore<"axis">>,
                                                              Heads<Attr<"axis", -1>>>>
struct FuseAttention : Rule<"simple-attention", Pattern> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const Captures& found = m.captures();
    const auto heads = found.dim(mistake == Mistake::SwappedHeadsAndSize ? "H" : "N").constant();
    b.require(heads && found.factor("scale") > 0, "it needs a number of heads and a positive scale");
    for (const char* size : {"B", "S", "T", "H"}) b.require(!b.may_be_zero(found.dim(size)), "it may be empty");
    Values inputs{found.value("q"), found.value("k"), found.value("v")};
    if (mistake == Mistake::SwappedKeysAndValues) std::swap(inputs[1], inputs[2]);
    return b.op(
        "com.microsoft::MultiHeadAttention", inputs,
        {{"num_heads", heads.value_or(0)}, {"scale", mistake == Mistake::DroppedScale ? 1 : found.factor("scale")}});
  }
};

/// It emits the axis that is the default, and not the node's.
struct WrongAxis
    : Rewrite<"log-softmax", Op<"Log", Op<"Softmax", Var<"x">, Attr<"axis", 0>>>, Op<"LogSoftmax", Var<"x">>> {};

/// The driver refuses it, but for a square matrix.
struct DropTranspose : Rewrite<"transpose", Op<"Transpose", Var<"x">, Attr<"perm", 1, 0>>, Var<"x">> {};

/// Right for floats.
struct Regroup : Rewrite<"regroup", Op<"Div", Op<"Mul", Var<"x">, Const<"a">>, Const<"b">>,
                         Op<"Mul", Var<"x">, Op<"Div", Const<"a">, Const<"b">>>> {};

struct PlusNegated : Op<"Add", Any, Op<"Neg", Var<"y">>> {};

/// It forgets that Add matches in either order.
struct AssumesOrder : Rule<"subtract", PlusNegated> {
  static Value rewrite(const Match<PlusNegated>& m, Builder& b) {
    return b.op("Sub", {m.root()->producer()->input(0), m.value<"y">()});
  }
};

struct RowMean : Op<"ReduceMean", Var<"x">, Attr<"axes", 0>, Attr<"keepdims", 1>> {};

/// It takes a size that is only known at run time for 1.
struct AssumesStatic : Rule<"mean", RowMean> {
  static Value rewrite(const Match<RowMean>& m, Builder& b) {
    const auto rows = static_cast<double>(m.value<"x">()->dim(0).constant().value_or(1));
    return b.scale(b.op("ReduceSum", {m.value<"x">()}, {{"axes", Ints{0}}}), 1 / rows);
  }
};

/// Wrong on one target only.
struct WrongOnCuda : Rule<"cuda", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) {
    return b.op("com.microsoft::QuickGelu", {m.value<"x">()}, {{"alpha", b.target().name == "ort-cuda" ? 1.702 : 1.0}});
  }
};

bool is_root_of_two(Value value) { return value->scalar() == static_cast<float>(std::numbers::sqrt2); }
struct Outline : Op<"Div", Var<"x">, Where<Any, is_root_of_two>> {};
struct NeedsExample : Rewrite<"outline", Outline, Op<"Mul", Var<"x">, Scalar<std::numbers::sqrt2 / 2>>> {};

struct RoundsToHalf : Rule<"rounds", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) {
    Value half = b.cast(m.value<"x">(), ElementType::Float16);
    return b.cast(b.op("com.microsoft::QuickGelu", {half}, {{"alpha", 1.0}}), m.root()->type());
  }
};

struct AlwaysRefuses : Rule<"refuses", Silu> {
  static Value rewrite(const Match<Silu>& /*m*/, Builder& b) { b.refuse("not today"); }
};

struct Throws : Rule<"throws", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& /*b*/) { return m.roots().at(1); }
};

struct Endless : Rewrite<"endless", Op<"Neg", Var<"x">>, Op<"Neg", Var<"x">>> {};
struct Unrunnable : Rewrite<"unrunnable", Silu, Op<"mine::Silu", Var<"x">>> {};

/// Both sides are NaN for every input.
struct NoNumbers
    : Rewrite<"no-numbers", Op<"Sqrt", Op<"Neg", Op<"Exp", Var<"x">>>>, Op<"Log", Op<"Neg", Op<"Exp", Var<"x">>>>> {};

Model with_gelu(const std::string& body) {
  return model_of(
      R"((float[B,6] x) => (float[B,6] y) <float half = {0.5}, float one = {1}, float two = {2}, float three = {3},
      float root = {1.4142135}, float slope = {0.7978845608}, float cubic = {0.044715}> {)" +
      body + "}");
}

Model with_rotary(const std::string& body) {
  return model_of(R"((float[B,2,S,8] x, float[B,1,S,4] c, float[B,1,S,4] s) => (float[B,2,S,8] y)
      <int64[1] i0 = {0}, int64[1] i4 = {4}, int64[1] i8 = {8}, int64[1] last = {-1}, int64[4] lanes = {0, 0, 0, 8},
       int64[5] pairs = {0, 0, 0, 4, 2}, int64[8] twice = {0, 0, 1, 1, 2, 2, 3, 3},
       int64[4] low = {0, 1, 2, 3}, int64[4] high = {4, 5, 6, 7}> {)" +
                  body + "}");
}

/// Two heads over one of keys and values, with a cache.
Model decoder(const std::string& masked) {
  return model_of(R"((float[B,S,8] x, float[B,S,8] z, float[B,1,P,8] past_key, float[B,1,P,8] past_value,
      int64[B,T] attention_mask) => (y, key, value)
      <int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] second = {1}, int64[2] middle = {1, 2}, float scale = {0.3},
       float cap = {0.7}, float zero = {0}, float hidden = {-3.4028234e38}, float[2,8,8] w = random> {
      k = Unsqueeze(x, second) v = Unsqueeze(z, second) q = MatMul(k, w)
      key = Concat<axis = 2>(past_key, k) value = Concat<axis = 2>(past_value, v)
      sp = Shape(past_key) past = Gather(sp, i2) sk = Shape(key) total = Gather(sk, i2)
      column = Range(i0, total, i1) positions = Range(past, total, i1) row = Unsqueeze(positions, second)
      causal = LessOrEqual(column, row) flags = Cast<to = 9>(attention_mask) real = Unsqueeze(flags, middle)
      kt = Transpose<perm = [0, 1, 3, 2]>(key) scores = MatMul(q, kt) )" +
                  masked + " y = MatMul(p, value) }");
}

List<Example> diffusion_examples_for(std::string_view rule) {
  const auto tokens = [](int width, const std::string& body) {
    return model_of(
        fmt::format(R"((float[1,2,{0}] x, float[1,2,{0}] skip) => (y) <float[{0}] bias = random, int64[1] start = {{0}},
        int64[1] half = {{1280}}, int64[1] end = {{2560}}, int64[1] lanes = {{2}}> {{ s = Add(x, bias) {1} }})",
                    width, body));
  };
  const auto image = [](const std::string& body, int opset = 17) {
    return model_of(R"((float[2,8,3,4] x, float[2,3,4,8] last, float[2,3,4,8] skip, float[2,1,1,8] time) => (y)
        <int64[3] groups = {0, 2, -1}, int64[4] shape = {2, 8, 3, 4}, float[2] s = random, float[2] b = random,
         float[8,1,1] gamma = random, float[8,1,1] beta = random, float[8] gain = random, float[8] offset = random,
         float[4,8,2,2] w = random, float[4] twice = {1, 1, 2, 3}, int64[8] pads = {0, 0, 0, 1, 0, 0, 1, 2}> {)" +
                        body + "}",
                    opset);
  };
  const auto biased = [&](const std::string& inputs) {
    return tokens(8,
                  "t = Add(bias, skip) n = Neg(x) y = com.microsoft.MultiHeadAttention<num_heads = 2>(" + inputs + ")");
  };
  if (rule == "attention-bias") return {biased("s, t, n"), biased("n, x, t")};
  if (rule == "position-table") {
    return {model_of(
        R"((float[B,S] x) => (y) <float[5,4] table = random, int64[1,5] all = {0, 1, 2, 3, 4}, int64[1] zero = {0},
        int64[1] one = {1}> { n = Shape<start = 1>(x) p = Slice(all, zero, n, one) y = Gather(table, p) })")};
  }
  const std::string gate = " g = com.microsoft.Gelu(b) y = Mul(a, g)";
  if (rule == "bias-split-gelu")
    return {tokens(2560, "a, b = Split<axis = 2>(s)" + gate), tokens(5120, "a, b = Split<axis = -1>(s)" + gate),
            tokens(6144, "a, b = Split<axis = 2>(s) g = com.microsoft.Gelu(b) y = Mul(g, a)"),
            tokens(2560, "a = Slice(s, start, half, lanes) b = Slice(s, half, end, lanes)" + gate)};
  if (rule == "bias-add")
    return {tokens(320, "y = Add(s, skip)"), tokens(640, "y = Add(skip, s)"), tokens(1280, "y = Add(s, x)")};
  const std::string spelled = "g = Reshape(x, groups) i = InstanceNormalization(g, s, b) r = Reshape(i, shape) ";
  const std::string affine = spelled + "m = Mul(r, gamma) n = Add(m, beta) ";
  if (rule == "group-norm")
    return {image(affine + "t = Sigmoid(n) y = Mul(n, t)"),
            image(spelled + "y = com.microsoft.QuickGelu<alpha = 1.0>(r)"),
            image("y = GroupNormalization<num_groups = 2>(x, gain, offset)", 21)};
  if (rule == "lora-merge-conv") {
    const auto branch = [](const std::string& sum) {
      return model_of(
          R"((float[1,3,5,5] x, float[1,4,3,3] other) => (y) <float[4,3,3,3] w = random, float[4] b = random,
          float[2,3,3,3] down = random, float[4,2,1,1] up = random, float s = {0.5}> {
          h = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b) d = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, down)
          u = Conv(d, up) )" +
          sum + "}");
    };
    return {branch("t = Mul(u, s) y = Add(h, t)"), branch("t = Div(u, s) a = Add(other, h) y = Add(t, a)")};
  }
  const std::string first = "f = Transpose<perm = [0, 3, 1, 2]>(last) ";
  if (rule == "nhwc-conv")
    return {image(first + "y = Conv(f, w)"), image(first + "y = Conv(f, w, twice)"),
            image(first + "y = Resize(f, , twice)"), image(first + "y = Pad(f, pads)"),
            image(first + "y = Concat<axis = 1>(f, f)")};
  const std::string norm = " y = com.microsoft.GroupNorm<groups = 2, activation = 1>(a, gain, offset)";
  if (rule == "skip-group-norm") return {image("a = Add(last, skip)" + norm), image("a = Add(time, last)" + norm)};
  return {};
}

/// For the parts of a pattern that are outlines, which a predicate or the rule's body then looks into.
List<Example> examples_for(std::string_view rule) {
  if (rule == "experts")
    return {model_of(loop_experts()), model_of(dense_experts()), model_of(gathered_experts()),
            model_of(grouped_experts())};
  if (rule == "causal-conv") return {model_of(short_convolution)};
  if (rule == "tied-head") {
    return {model_of(R"((float[B,S,256] x) => (y, z) <float[256,256] table = random> {
        t = Transpose(table) y = MatMul(x, t) z = MatMul(x, table) })")};
  }
  if (rule == "delta-rule") return {model_of(delta_step)};
  if (rule == "scatters-as-concat") {
    return {
        model_of(R"((float[4,B] x, float[2,B] a, float[2,B] b) => (y) <int64[2,1] i = {1, 3}, int64[2,1] j = {0, 2}> {
        h = ScatterND(x, i, a) y = ScatterND(h, j, b) })"),
        model_of(R"((float[4,3] x, float[2,3] a, float[2,3] b) => (y) <int64[2,1] i = {0, 2}, int64[2,1] j = {1, 3}> {
        e = Exp(a) h = ScatterND(x, i, e) s = ScatterND(h, j, b) y = Tanh(s) })")};
  }
  if (rule == "drop-scatter") {
    return {model_of("(float[3,2] x, float[3,2] u) => (y) <int64[3,1] at = {0, 1, 2}> { y = ScatterND(x, at, u) }"),
            model_of(R"((float[2,3] x, float[2,3] u) => (y) <int64[2,1] at = {0, 1}> { a = Exp(u) b = Neg(x)
                s = ScatterND(b, at, a) t = Tanh(s) y = Add(t, a) })"),
            model_of(R"((float[3,1] x, float[3,1] u) => (y) <int64[3,1] at = {0, 0, 0}> { a = Exp(u)
                s = ScatterElements<axis = 1>(x, at, a) y = Tanh(s) })")};
  }
  if (rule == "drop-zero-term") {
    return {model_of(R"((float[B,2] x) => (y) <float zero = {0}, float[2] w = random> { m = Mul(x, w) a = Add(m, zero)
        s = Sub(a, w) y = Exp(s) })")};
  }
  if (rule == "drop-zero-state") {
    return {model_of(
        R"((float[S,1,3] x) => (y) <float[1,6,3] w = random, float[1,6,2] r = random, float[1,1,2] h = {0, 0}> {
        y = GRU<hidden_size = 2>(x, w, r, , , h) })")};
  }
  if (rule == "gelu") {
    return {
        with_gelu("u = Div(x, root) e = Erf(u) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)"),
        with_gelu("c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) u = Mul(slope, s) e = Tanh(u) g = Add(one, e) "
                  "h = Mul(half, x) y = Mul(h, g)"),
        with_gelu("u = Div(x, root) e = Erf(u) h = Div(e, two) g = Add(half, h) t = Mul(g, three) y = Mul(t, x)"),
        with_gelu("u = Div(x, root) e = Erf(u) e2 = Mul(e, two) e1 = Mul(e2, half) g = Add(e1, one) g1 = Mul(g, three) "
                  "g2 = Div(g1, two) x1 = Mul(x, slope) x2 = Mul(x1, two) p = Mul(x2, g2) q = Mul(p, half) y = Div(q, "
                  "three)")};
  }
  if (rule == "rotary") {
    const std::string products =
        " ac = Mul(a, c) bs = Mul(b, s) as = Mul(a, s) bc = Mul(b, c) u = Sub(ac, bs) v = Add(as, bc) ";
    return {with_rotary("cos = Concat<axis = -1>(c, c) sin = Concat<axis = -1>(s, s) a = Slice(x, i0, i4, last) "
                        "b = Slice(x, i4, i8, last) n = Neg(b) r = Concat<axis = -1>(n, a) xc = Mul(x, cos) rs = "
                        "Mul(r, sin) y = Add(xc, rs)"),
            with_rotary("cos = Gather<axis = 3>(c, twice) sin = Gather<axis = 3>(s, twice) p = Reshape(x, pairs) "
                        "a, b = Split<axis = -1>(p) n = Neg(b) t = Concat<axis = -1>(n, a) r = Reshape(t, lanes) "
                        "xc = Mul(cos, x) rs = Mul(sin, r) y = Add(rs, xc)"),
            with_rotary("a = Gather<axis = 3>(x, low) b = Gather<axis = 3>(x, high)" + products +
                        "y = Concat<axis = -1>(u, v)"),
            with_rotary("a, b = Split<axis = -1>(x)" + products + "y = Concat<axis = -1>(u, v)"),
            with_rotary(
                "p = Reshape(x, pairs) a5, b5 = Split<axis = -1>(p) a = Squeeze(a5, last) b = Squeeze(b5, last)" +
                products +
                "u5 = Unsqueeze(u, last) v5 = Unsqueeze(v, last) t = Concat<axis = -1>(u5, v5) y = Reshape(t, lanes)")};
  }
  if (rule == "gqa") {
    return {decoder("l = Mul(scores, scale) visible = And(causal, real) bias = Where(visible, zero, hidden) m = Add(l, "
                    "bias) p = Softmax(m)"),
            decoder("d = Div(scores, cap) h = Tanh(d) l = Mul(h, cap) m = Where(causal, l, hidden) raw = Softmax(m) "
                    "nan = IsNaN(raw) p = Where(nan, zero, raw)"),
            decoder("d = Sub(row, column) far = Greater(d, i1) ahead = Not(causal) out = Or(far, ahead) m = Where(out, "
                    "hidden, scores) "
                    "top = ReduceMax<axes = [-1]>(m) shifted = Sub(m, top) p = Softmax(shifted)")};
  }
  if (rule == "pack-gqa") {
    const auto cut = [](const std::string& parts) {
      return model_of(
          R"((float[1,3,32] x) => (y, key, value) <int64[3] sizes = {16, 8, 8}, int64[1] i0 = {0}, int64[1] i16 = {16},
          int64[1] i24 = {24}, int64[1] i32 = {32}, int64[1] lanes = {2}, int32[1] last = {2}, int32 total = {3}> {)" +
          parts +
          " y, key, value = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, k, v, , , last, "
          "total) }");
    };
    return {cut("q, k, v = Split<axis = 2>(x, sizes)"),
            cut("q = Slice(x, i0, i16, lanes) k = Slice(x, i16, i24, lanes) v = Slice(x, i24, i32, lanes)")};
  }
  if (rule != "cache-length") return diffusion_examples_for(rule);
  return {
      model_of(R"((float[B,S,16] q, float[B,S,8] k, float[B,S,8] v, float[B,1,P,8] past_key, float[B,1,P,8] past_value,
      int64[B,T] attention_mask) => (y, key, value) <int64 i1 = {1}, int64 i2 = {2}, int32 one = {1}, int64[1] second = {1}> {
      sm = Shape(attention_mask) columns = Gather(sm, i1) total = Cast<to = 6>(columns)
      real = Cast<to = 6>(attention_mask) lengths = ReduceSum<keepdims = 0>(real, second) last = Sub(lengths, one)
      o, key, value = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(q, k, v, past_key, past_value, last, total)
      sp = Shape(past_key) past = Gather(sp, i2) offset = Cast<to = 1>(past) y = Add(o, offset) })")};
}

/// The text of a check that must fail.
template <class R>
std::string failure_of(const CheckOptions& options = {}) {
  const RuleCheck check = check_rule<R>(options);
  CHECK_FALSE(check);
  return summarize(check);
}

}  // namespace

TEST_CASE("silu is exact") { CHECK(check_rule<FuseSilu>()); }

TEST_CASE("every shipped rule passes check_rule") {
  // `gqa` has the pattern of `attention`.
  const auto [name, generated, not_reached] = GENERATE(table<std::string_view, size_t, size_t>({
      {"lora-merge", 24, 3},
      {"layer-norm", 24, 0},
      {"rms-norm", 24, 0},
      {"gelu", 24, 0},
      {"rotary", 24, 3},
      {"gqa", 12, 15},
      {"attention", 24, 4},
      {"pack-qkv", 24, 2},
      {"pack-kv", 24, 2},
      {"pack-gqa", 24, 2},
      {"cache-length", 24, 1},
      {"skip-norm", 24, 0},
      {"sum-residual", 24, 0},
      {"bias-gelu", 24, 0},
      {"row-bias", 24, 0},
      {"tied-head", 0, 0},
      {"quick-gelu", 24, 0},
      {"bias-split-gelu", 24, 0},
      {"bias-add", 24, 0},
      {"group-norm", 24, 2},
      {"nhwc-conv", 24, 0},
      {"skip-group-norm", 24, 0},
      {"plain-attention", 24, 5},
      {"attention-bias", 24, 0},
      {"position-table", 24, 0},
      {"lora-merge-conv", 24, 0},
      {"split-sequence", 1, 1},
      {"pick-from-sequence", 1, 0},
      {"concat-sequence", 24, 0},
      {"keep-dims", 24, 2},
      {"sum-as-mean", 24, 1},
      {"drop-expand", 24, 0},
      {"drop-where", 24, 0},
      {"drop-scatter", 0, 0},
      {"drop-zero-state", 0, 2},
      {"merge-clips", 24, 0},
      {"hard-sigmoid", 24, 9},
      {"hard-swish", 24, 0},
      {"merge-factors", 24, 0},
      {"merge-terms", 24, 0},
      {"drop-zero-term", 0, 1},
      {"merge-concats", 24, 0},
      {"merge-slices", 24, 0},
      {"slices-as-split", 24, 0},
      {"fold-after", 24, 1},
      {"fold-before", 24, 1},
      {"fold-pad", 24, 2},
      {"gemm", 24, 0},
      {"cancel-transposes", 24, 0},
      {"softmax", 24, 0},
      {"drop-gather", 1, 0},
      {"scatters-as-concat", 0, 0},
      {"head-norm", 0, 0},
      {"experts", 0, 99},
      {"causal-conv", 0, 99},
      {"delta-rule", 0, 99},
  }));
  const RuleSet shipped = shipped_rules();
  REQUIRE(shipped.size() == 56);
  const AnyRule* rule = std::find_if(shipped.begin(), shipped.end(), [&](const AnyRule& r) { return r.name == name; });
  REQUIRE(rule != shipped.end());
  const bool moves_nan =  // see docs/limits.md
      List<std::string_view>{"attention", "plain-attention", "gqa", "experts", "causal-conv"}.contains(name);
  const bool fires_rarely = name == "gqa" || name == "cache-length";
  const RuleCheck check = check_rule(*rule, {.graphs = fires_rarely ? 36U : 24U,
                                             .examples = examples_for(name),
                                             .mutants_of_example = generated == 0 ? 24U : 8U,
                                             .non_finite = !moves_nan});
  INFO(check);
  CHECK(check.passed());
  CHECK(check.generated.compared >= generated);
  CHECK(check.mutants.compared >= 3);
  CHECK(check.not_reached.size() <= not_reached);
}

TEST_CASE("a user's rule is checked from its type alone") {
  const RuleSet own = rule_set<DropDoubleNeg, FoldNorm<true>, FoldTranspose, JoinProjections, DropSecondRelu,
                               FuseAttention<Mistake::None>>();
  const RuleCheck check = check_rule(own[GENERATE_REF(range(size_t{0}, own.size()))]);
  INFO(check);
  CHECK(check.passed());
  CHECK(check.generated.compared >= 24);
  CHECK(check.mutants.compared >= 24);
  CHECK(check.not_reached.empty());
}

TEST_CASE("rules that are wrong on purpose are caught, whatever the seed") {
  using enum Mistake;
  const RuleSet wrong = rule_set<FuseAttention<DroppedScale>, FuseAttention<AnyAxis>,
                                 FuseAttention<SwappedKeysAndValues>, FuseAttention<SwappedHeadsAndSize>, WrongAxis,
                                 DropTranspose, Regroup, AssumesOrder, AssumesStatic, WrongOnCuda, RoundsToHalf>();
  const size_t index = GENERATE_REF(range(size_t{0}, wrong.size()));
  const uint64_t seed = GENERATE(1U, 2U, 3U);
  const RuleCheck check = check_rule(wrong[index], {.seed = seed});
  INFO("rule " << index << ": " << check);
  CHECK_FALSE(check.passed());
  REQUIRE(check.failures.size() == 1);
  CHECK_THAT(check.failures[0].problem, ContainsSubstring("mismatch") || ContainsSubstring("the second model fails"));
}

TEST_CASE("a failure shows the seed, the target and both graphs") {
  const std::string text = failure_of<WrongOnCuda>({.seed = 7});
  CHECK_THAT(text, ContainsSubstring("cuda failed\non graph 0 of seed 7, target ort-cuda:\nmismatch"));
  CHECK_THAT(text, ContainsSubstring("original:\n") && ContainsSubstring("sigmoid1 = Sigmoid(x"));
  CHECK_THAT(text, ContainsSubstring("rewritten:\n") && ContainsSubstring("QuickGelu<alpha = 1.702>(x"));
  CHECK(Catch::Detail::stringify(check_rule<WrongOnCuda>({.seed = 7})) == text);
  CHECK(failure_of<WrongOnCuda>({.seed = 8}) != edited(text, "seed 7", "seed 8"));
  CHECK(check_rule<WrongOnCuda>({.targets = {find_target("ort-cpu")}}));
}

TEST_CASE("a rule that wrongly waives an attribute is exposed only by a mutant") {
  CHECK(check_rule<FoldNorm<false>>({.mutants = 0}));
  CHECK_THAT(failure_of<FoldNorm<false>>(),
             ContainsSubstring("a mutant of graph") && ContainsSubstring("in which epsilon of BatchNormalization"));
}

TEST_CASE("a rule does not pass unless a rewrite was compared") {
  const CheckOptions few{.graphs = 2};
  CHECK_THAT(failure_of<AlwaysRefuses>(few),
             ContainsSubstring("no rewrite was compared") && ContainsSubstring("refused: not today"));
  CHECK_THAT(failure_of<NoNumbers>(few), ContainsSubstring("no rewrite was compared") && ContainsSubstring("all NaN"));
  CHECK_THAT(failure_of<NeedsExample>(few), ContainsSubstring("does not meet the condition"));
  CHECK_THAT(failure_of<cleanup::DropSlice>(few),
             ContainsSubstring("not matched: ") && ContainsSubstring("all of its input"));
  CHECK_THAT(failure_of<rules::PackQkv>({.targets = {find_target("onnx")}}), ContainsSubstring("no target has"));
  CHECK_THAT(failure_of<Unrunnable>(few), ContainsSubstring("does not support the operator"));
  CHECK_THAT(failure_of<Throws>(few), ContainsSubstring("bug in the rule throws"));
  CHECK_THAT(failure_of<Endless>(few), ContainsSubstring("rewriting does not end"));
}

TEST_CASE("an example stands in for what chance cannot make, and must make the rule fire") {
  const Example example = model_of("(float[B,3] x) => (y) <float root = {1.4142135}> { y = Div(x, root) }");
  CHECK(check_rule<NeedsExample>({.examples = {example}}));

  const Example other = model_of("(float[B,3] x) => (y) { y = Div(x, x) }");
  CHECK_THAT(failure_of<NeedsExample>({.examples = {other}}),
             ContainsSubstring("it shows nothing; not matched: Div of \"y\""));
}

TEST_CASE("a difference that the original's own rounding explains is neither a pass nor a failure") {
  const auto norm_of = [](double second) {
    const Tensor x = Tensor::of(ElementType::Float16, {1, 2}, List<double>{1, second});
    Model model = model_of(R"((float16[1,2] x) => (y) { m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) s = Mul(c, c)
        v = ReduceMean<axes = [-1]>(s) d = Sqrt(v) y = Div(c, d) })");
    return check_rule<rules::LayerNorm>(
        {.graphs = 0, .examples = {{std::move(model), {.inputs = {{{"x", x}}}}}}, .mutants_of_example = 0});
  };
  CHECK(norm_of(2));
  CHECK_THAT(summarize(norm_of(1 + 0x3p-10)), ContainsSubstring("not compared: the original's own rounding"));
}

TEST_CASE("each operator that has a generator is generated as valid ONNX, which runs") {
  const Device device = open_device();
  for (const detail::GeneratorRow& row : detail::generator_rows) {
    std::istringstream ops{std::string(row.ops)};
    for (std::string op; ops >> op;) {
      using Equation = Op<"Einsum", Any, Any, Attr<"equation", "bij,bkj->bik">>;
      const detail::Term any_call{.kind = detail::Term::Kind::Op, .name = op, .parts = detail::parts_of<Rest<>>};
      size_t made = 0;
      for (uint64_t seed = 0; seed < 8; ++seed) {
        detail::Random random(seed);
        detail::Generated generated;
        Model& model = generated.model;
        try {
          generated = detail::generate(op == "Einsum" ? Equation::term : any_call, {}, {}, random);
        } catch (const Error&) {
          continue;
        }
        ++made;
        INFO(detail::graph_text(model));
        CHECK_NOTHROW(check_with_onnx(to_bytes(model)));
        detail::SymbolSizes sizes(model, generated.usual_sizes, detail::SymbolSizes::Kind::Distinct, random);
        CHECK_NOTHROW(Runner(model, device).run(detail::random_feed(model, sizes, random)));
      }
      INFO(op);
      CHECK(made >= 3);
    }
  }
}

TEST_CASE("the matcher for answers shows where they part") {
  const std::string text = "(float[B,3] x) => (y) { a = Neg(x) b = Neg(a) y = Exp(b) }";
  const Model original = model_of(text);
  Model model = copy_of(original);
  rewrite<DropDoubleNeg>(model);
  CHECK_THAT(model, AnswersLike(original));

  const AnswersLike matcher(original);
  CHECK_FALSE(matcher.match(model_of(edited(text, "Neg(a)", "Abs(a)"))));
  CHECK_THAT(matcher.toString(), ContainsSubstring("the first value that diverges is \"b\""));
  CHECK_THROWS_AS(matcher.match(model_of(edited(text, "Exp", "local.Unknown"))), Error);
}
