// Rewrites x * sigmoid(x), the SiLU in every block of a UNet, as one QuickGelu.
#include <graft/core.hpp>
#include <graft/io.hpp>
#include <graft/tool/summary.hpp>

using namespace graft;

// A name used twice is the same value, and Mul matches in either order.
struct Silu : Op<"Mul", Var<"x">, Op<"Sigmoid", Var<"x">>> {};

struct FuseSilu : Rule<"fuse-silu", Silu> {
  static Value rewrite(const Match<Silu>& m, Builder& b) {
    Value x = m.value<"x">();
    b.require(x->type() == ElementType::Float32, "the input is {}, not float32", name_of(x->type()));
    return b.op("com.microsoft::QuickGelu", {x}, {{"alpha", 1.0}});
  }
};

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: first-rewriter IN.onnx OUT.onnx");
  Model model = load(argv[1]);
  const Report report = rewrite<FuseSilu>(model);
  save(model, argv[2]);
  fmt::print("{}", summarize(report));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
