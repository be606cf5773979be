// Lists the attention blocks of a model, with their heads and scale, and writes nothing.
#include <graft/core.hpp>
#include <graft/io.hpp>
#include <graft/passes/canonicalize.hpp>

using namespace graft;

// View stands for whatever Reshapes and Transposes the exporter wrote.
struct Queries : Scaled<"q_scale", View<Var<"q">, "B S (N H) -> B N S H">> {};
struct Keys : Scaled<"k_scale", View<Var<"k">, "B T (N H) -> B N H T">> {};
struct Logits : Maybe<Op<"Add", Inner, Var<"mask">>, Scaled<"scale", Op<"MatMul", Queries, Keys>>> {};
struct Attention : Op<"Softmax", Logits, Attr<"axis", -1>> {};

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: list-attention MODEL.onnx");
  Model model = load(argv[1]);
  assume_equal_names(model);  // the queries and the context have one batch size
  canonicalize(model);        // in memory; it folds computed scales into constants
  for (const auto& m : find_all<Attention>(model)) {
    const double scale = m.factor<"q_scale">() * m.factor<"k_scale">() * m.factor<"scale">();
    fmt::print("{:?}: {} heads of {}, scale {:.3g}{}\n", m.root()->producer()->provenance.scope, m.dim<"N">().text(),
               m.dim<"H">().text(), scale, m.maybe<"mask">() ? ", masked" : "");
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
