#pragma once
// The rules of docs/cookbook.md. cookbook_test.cpp takes each through check_rule.

#include <graft/core.hpp>
#include <graft/passes/folded.hpp>

namespace cookbook {

using namespace graft;

struct LogSoftmax : Rewrite<"log-softmax", Op<"Log", Op<"Softmax", Var<"x">, AttrVar<"axis">>>,
                            Op<"LogSoftmax", Var<"x">, AttrVar<"axis">>> {};

struct TransposedGemm : Op<"Gemm", Any, Op<"Transpose", Var<"b">, Attr<"perm", 1, 0>>, Optional<>, AttrVar<"transB">> {
};

struct TransposeIntoGemm : Rule<"transpose-into-gemm", TransposedGemm> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const bool transposes = m.attribute<"transB">().as_int() != 0;
    return b.copy(m.root()->producer(), {{"B", m.value<"b">()}}, {{"transB", !transposes}});
  }
};

struct ZeroPad : Op<"Pad", Var<"x">, Any, Optional<Scalar<0>>, AttrVar<"pads", "extra">, Attr<"mode", "constant">> {};
struct PaddedConv : Op<"Conv", ZeroPad, Any, Optional<>, AttrVar<"pads">, Attr<"auto_pad", "NOTSET">> {};

struct PadIntoConv : Rule<"pad-into-conv", PaddedConv> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const Ints extra = m.attribute<"extra">().as_ints();  // the starts of all axes, then their ends
    const size_t rank = extra.size() / 2;
    Ints pads = m.attribute<"pads">().as_ints();
    for (size_t i = 0; i < extra.size(); ++i) {
      const size_t axis = i % rank;
      b.require(axis < 2 ? extra[i] == 0 : extra[i] >= 0, "it crops, or pads the batch or the channels");
      if (axis >= 2) pads.at(i / rank * (rank - 2) + axis - 2) += extra[i];
    }
    return b.copy(m.root()->producer(), {{"X", m.value<"x">()}}, {{"pads", pads}});
  }
};

template <Name name>
struct Moved : Op<"Transpose", Var<name>, AttrVar<"perm">> {};

struct SinkPastUnary : Rewrite<"sink-past-unary", Op<"@elementwise", Moved<"x">, As<"f">>,
                               Op<"Transpose", Like<"f", Var<"x">>, AttrVar<"perm">>> {};
struct SinkPastBinary : Rewrite<"sink-past-binary", Op<"Add|Sub|Mul|Div", Moved<"x">, Moved<"y">, As<"f">>,
                                Op<"Transpose", Like<"f", Var<"x">, Var<"y">>, AttrVar<"perm">>> {};

struct Piece
    : Local<"starts", Op<"Slice", Inner, Any, Any, Any, Optional<Scalar<1>>, AttrVar<"starts">, AttrVar<"axes">>> {};

struct SlicesAsSplit : Rule<"slices-as-split", Readers<Piece, Var<"x">>> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    const int64_t axis = m.attribute<"axes">().as_int();
    Shape sizes;
    Dim end = 0;
    for (const auto& piece : m.each<Piece>()) {
      b.require(end == piece.attribute<"starts">().as_int(), "a Slice does not start where the last one ends");
      end = end + sizes.push_back(piece.root()->dim(axis));
    }
    b.require(end == m.value<"x">()->dim(axis) && to_ints(sizes), "the Slices do not cover a fixed size");
    return b.op_with_outputs("Split", {m.value<"x">()}, sizes.size(),
                             {{"axis", axis}, {"split", to_ints(sizes).value_or(Ints{})}});
  }
};

struct Projection : Op<"MatMul", Inner, Each<"weights", Shaped<Const<>, "_ _">>> {};

struct JoinProjections : Rule<"join-projections", Readers<Projection, Var<"x">>> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    Ints widths;
    for (Value weight : m.values<"weights">()) widths.push_back(weight->constant()->shape()[1]);
    Value all = b.op("MatMul", {m.value<"x">(), b.op("Concat", m.values<"weights">(), {{"axis", 1}})});
    return b.op_with_outputs("Split", {all}, widths.size(), {{"axis", -1}, {"split", widths}});
  }
};

struct Term : Local<"x w K", Op<"MatMul", Shaped<Var<"x">, "B K">, Shaped<Const<"w">, "K N">>> {};
struct SumOfProducts : Repeat<Op<"Add", Inner, Term>, Term, 1, 511> {};

struct JoinTerms : Rule<"join-terms", SumOfProducts> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    return b.op("MatMul",
                {b.op("Concat", m.values<"x">(), {{"axis", 1}}), b.op("Concat", m.values<"w">(), {{"axis", 0}})});
  }
};

struct SplitAsSlices : Rule<"split-as-slices", Outputs<Op<"Split", Var<"x">, Optional<>, AttrVar<"axis">>>> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    const int64_t axis = m.attribute<"axis">().as_int();
    b.require(m.roots() == m.root()->producer()->outputs(), "an output is left out");
    Values slices;
    for (Dim start = 0; Value part : m.roots()) {
      Value from = b.sizes({std::exchange(start, start + part->dim(axis))});
      slices.push_back(b.op("Slice", {m.value<"x">(), from, b.sizes({start}), b.sizes({axis})}));
    }
    return slices;
  }
};

struct Norm
    : Op<"LayerNormalization", Var<"x">, Var<"gamma">, Optional<Var<"beta">>, Attr<"axis", -1>, AttrVar<"epsilon">> {};

struct LowerLayerNorm : Rule<"lower-layer-norm", Norm> {
  static constexpr Stage stage = Stage::Lower;

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto mean = [&](Value value) { return b.op("ReduceMean", {value}, {{"axes", {-1}}}); };
    Value x = b.cast(m.value<"x">(), common_float(m.root()->type(), ElementType::Float32));  // or squares overflow
    Value centered = b.op("Sub", {x, mean(x)});
    Value epsilon = b.scalar(x->type(), m.attribute<"epsilon">().as_float());
    Value deviation = b.op("Sqrt", {b.op("Add", {mean(b.op("Mul", {centered, centered})), epsilon})});
    Value scaled = b.op("Mul", {b.cast(b.op("Div", {centered, deviation}), m.root()->type()), m.value<"gamma">()});
    return m.maybe<"beta">() ? b.op("Add", {scaled, m.maybe<"beta">()}) : scaled;
  }
};

struct Dequantized : Op<"DequantizeLinear", Any, Const<>, Optional<Const<>>> {};
struct Quantized : Op<"QuantizeLinear", Var<"result", Op<"*", Dequantized, Rest<Either<Dequantized, Const<>>>>>,
                      Const<>, Optional<Const<>>> {};

struct GroupQuantized : Rule<"group-quantized", Quantized> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    b.require_unshared(m.value<"result">(), "the float result");
    return b.outline(fmt::format("npu::Quantized{}", m.node<"result">()->op_type()));
  }
};

struct Swish : Op<"Mul", Var<"x">, Op<"Sigmoid", Op<"Mul", Var<"x">, Var<"beta", Scalar<>>>>> {};

struct OutlineSwish : Rule<"outline-swish", Swish> {
  static Values rewrite(const Match<Pattern>& m, Builder& b) {
    return b.outline("npu::Swish", {m.value<"x">(), m.value<"beta">()});
  }
};

struct Dense : Op<"Relu", Op<"MatMul", Shaped<Var<"x">, "B S K">, Shaped<Const<"w">, "K N">>> {};

struct DenseOnNpu : Rule<"dense-on-npu", Dense> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    Value rows = b.reshape(m.value<"x">(), {m.dim<"B">() * m.dim<"S">(), m.dim<"K">()});
    Value result = b.op("npu::DenseRelu", {rows, m.value<"w">()});
    return b.reshape(b.declare(result, rows->type(), {rows->dim(0), m.dim<"N">()}), m.root()->shape());
  }
};

struct Skippable : Op<"Where", Shaped<Var<"enabled">, "">, Op<"Erf|Exp|Tanh", Var<"x">, As<"f">>, Var<"x">> {};

struct WhereAsIf : Rule<"where-as-if", Skippable> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    const auto computes = b.graph([&] { return Values{b.copy(m.node<"f">(), {m.value<"x">()})}; });
    const auto skips = b.graph([&] { return Values{m.value<"x">()}; });
    return b.op("If", {m.value<"enabled">()}, {{"then_branch", computes}, {"else_branch", skips}});
  }
};

struct QuantizedWeight : Op<"DequantizeLinear", Const<>, Rest<Const<>>> {};

struct DequantizeWeight : Rule<"dequantize-weight", QuantizedWeight> {
  static Value rewrite(const Match<Pattern>& m, Builder& b) { return folded(b.copy(m.root()->producer(), {}), b); }
};

}  // namespace cookbook
