// Sizes come from operators: neither the names of axes nor declared shapes are believed, and 0 keeps its meaning.

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>
#include <graft/passes/keep_outputs.hpp>
#include <graft/passes/raise_opset.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

namespace {

constexpr const char* layer_norm =
    R"( m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) q = Mul(c, c) v = ReduceMean<axes = [-1]>(q)
    epsilon = Constant<value = float {1e-5}>() e = Add(v, epsilon) d = Sqrt(e) normed = Div(c, d) })";

}  // namespace

TEST_CASE("axes of one name may differ in size") {
  const auto [text, feed] = GENERATE(table<std::string, Feed>({
      {R"((float[None,None,8] x) => (float[B,S,8] y) <int64 zero = {0}, int64 one = {1}, float[16,8] table = random> {
          size = Shape(x) length = Gather(size, one) places = Range(zero, length, one) rows = Gather(table, places) y = Add(x, rows) })",
       {.shapes = {{"x", {1, 6, 8}}}}},
      {R"((float[B,S,8] source, float[B,S,8] target) => (float[B,8] y) <int64[1] along = {1}> {
          length = Shape<start = 1, end = 2>(target) count = Cast<to = 1>(length) sum = ReduceSum<keepdims = 0>(target, along)
          mean = Div(sum, count) peak = ReduceMax<axes = [1], keepdims = 0>(source) y = Add(mean, peak) })",
       {.shapes = {{"source", {3, 7, 8}}}}},
  }));
  CHECK(Optimized::from_text(text, {.feeds = {feed}}).model.assumptions.empty());
}

TEST_CASE("a declared size is not believed") {
  const std::string text = R"((float[5,B,4] x) => (float[?,?] y)
      <float[1,16,4] w = random, float[1,16,4] r = random, int64[1] open = {-1}, float[5,1,1,4] states> {
      states = LSTM<hidden_size = 4>(x, w, r) rows = Transpose<perm = [2, 0, 1, 3]>(states)
      count = Shape<end = 1>(rows) size = Concat<axis = 0>(count, open) y = Reshape(rows, size) })";
  CHECK(run_model(Optimized::from_text(text).bytes)[0].shape == std::vector<int64_t>{3, 20});
}

TEST_CASE("a pool that is wider than its input has one cell") {
  Optimized result = Optimized::from_text(R"((float[1,4,6,6] x) => (float[1,4,?,?] y) {
      pooled = AveragePool<kernel_shape = [7, 7], strides = [7, 7]>(x) size = Shape<start = 2>(pooled)
      cells = ReduceProd(size) count = Cast<to = 1>(cells) y = Div(pooled, count) })");
  CHECK(run_model(result.bytes)[0].values.size() == 4);
}

TEST_CASE("a Reshape keeps a size of 0") {
  Optimized result = Optimized::from_text(R"((float[B,N,8] x) => (float[?,?,4] y) <int64[2] rest = {-1, 4}> {
      count = Shape<end = 1>(x) size = Concat<axis = 0>(count, rest) y = Reshape<allowzero = 1>(x, size) })",
                                          {.feeds = {{}, {.sizes = {{"B", 0}}, .runtimes = {Runtime::Newest}}}});
  CHECK(first_node(result.model, "Reshape")->find_attribute("allowzero"));
}

TEST_CASE("an old Softmax still takes an empty tensor when the opset is raised") {
  const std::string head =
      "(float[B,C,N] scores, float[B,8] x) => (float[B,C,N] p, float[B,8] normed) { p = Softmax<axis = 1>(scores)";
  CHECK(
      Optimized::from_text(head + layer_norm, {.opset = 11, .feeds = {{}, {{{"N", 0}}}}}).report.count("layer-norm") ==
      1);
}

TEST_CASE("the opset is not raised past an operator that would then not load") {
  const std::string head = "(float[3,8] x) => (float[3,8] z, float[3,8] y) <float[8] g = random> {";
  const std::string rms = R"( q = Mul(x, x) v = ReduceMean<axes = [-1]>(q) epsilon = Constant<value_float = 1e-6>()
      e = Add(v, epsilon) d = Sqrt(e) n = Div(x, d) y = Mul(n, g) })";
  CHECK(Optimized::from_text(head + "z = RandomNormalLike<seed = 1.0>(x)" + rms, {.target = "onnx"})
            .model.graph()
            .opset() == 17);

  Model old = model_of(
      "(float[1,2,4,4] image, float[3,8] x) => (z, normed) { z = ImageScaler<scale = 2.0, bias = [0.0, 1.0]>(image)" +
          std::string(layer_norm),
      8);
  CHECK_THROWS_WITH(raise_opset(old, 17), ContainsSubstring("ImageScaler"));
}

TEST_CASE("the sizes of a Split into many parts stay out of the data file") {
  constexpr size_t parts = 130;
  std::string names = "p0";
  for (size_t part = 1; part < parts; ++part) names += fmt::format(", p{}", part);
  const std::string original =
      bytes_of(fmt::format("(float[N,{0}] x) => (float[N,1] y) <int64[{0}] sizes = {{{1}}}> {{ {2} = Split<axis = "
                           "1>(x, sizes) y = Add(p0, p129) }}",
                           parts, detail::comma_separated(List<std::string>(parts, "1")), names));
  Model model = from_bytes(original);
  const TemporaryFolder folder;
  save(model, folder / "out.onnx", {.external_data = true});
  CHECK(difference(original, read_file(folder / "out.onnx")) == 0);
}

TEST_CASE("a value after a recurrent layer has a type, and so can become an output") {
  Model model = model_of(
      R"((float[T,N,4] x) => (float[T,N,6] y) <float[1,24,4] w = random, float[1,24,6] r = random, int64[1] axis = {1}> {
      states = LSTM<hidden_size = 6>(x, w, r) features = Squeeze(states, axis) y = Neg(features) })");
  keep_outputs(model, {{"features", "kept"}});
  CHECK(run_model(to_bytes(model))[0].shape == std::vector<int64_t>{3, 3, 6});
}

TEST_CASE("after the clean-up alone, ONNX Runtime shares no buffer between axes of one name") {
  Optimized result = Optimized::from_text(
      "(float[B,4] x, float[B,4] z) => (float[?,4] y) { a = Identity(x) b = Neg(a) c = Add(b, z) y = Neg(c) }");
  CHECK(run_model(result.bytes, {.shapes = {{"x", {1, 4}}}})[0].shape == std::vector<int64_t>{3, 4});
}

TEST_CASE("a computed 0 copies its input's size where one empty axis makes two") {
  Optimized result =
      Optimized::from_text(R"((float[B,4] x) => (float[?,?,4] y) <int64[1] one = {1}, int64[1] second = {1}> {
      rows = Shape<end = 1>(x) times = Concat<axis = 0>(one, rows, one) u = Unsqueeze(x, second) t = Tile(u, times)
      w = Concat<axis = 1>(t, t) flat = Flatten<axis = 2>(w) size = Shape(w) y = Reshape(flat, size) })",
                           {.feeds = {{}, {{{"B", 0}}}}});
  CHECK(run_model(result.bytes, {{{"B", 0}}})[0].shape == std::vector<int64_t>{0, 4, 4});
}

TEST_CASE("a -1 beside a 0 under allowzero does not prove that the input has elements") {
  Optimized::from_text(R"((float[B,S,8] x, float[B,2,P,4] past) => (y)
      <int64[2] rest = {-1, 4}, int64[1] one = {1}, int64[1] four = {4}> {
      rows = Shape<end = 2>(x) split = Concat<axis = 0>(rows, rest) v = Reshape<allowzero = 1>(x, split)
      t = Transpose<perm = [0, 2, 1, 3]>(v) all = Concat<axis = 2>(past, t) batch = Shape<end = 1>(past)
      length = Shape<start = 2, end = 3>(all) twice = Add(length, length)
      joined = Concat<axis = 0>(batch, one, twice, four) y = Reshape<allowzero = 1>(all, joined) })",
                       {.feeds = {{.sizes = {{"B", 0}}, .runtimes = {Runtime::Newest}}}});
}
