// What compile_time.py compiles: a file that defines one rule and runs it, with or without load and save.
#include <graft/core.hpp>
#include <graft/ir/recipes.hpp>
#ifdef WITH_LOAD_AND_SAVE
#include <graft/io.hpp>
#endif

using namespace graft;

struct LoraBranch : Op<"Add", Op<"MatMul", Var<"x">, Const<"w">>,
                       Scaled<"alpha", Op<"MatMul", Op<"MatMul", Var<"x">, Const<"down">>, Const<"up">>>> {};

struct MergeLora : Rule<"lora-merge", LoraBranch> {
  static Value rewrite(const Match<LoraBranch>& m, Builder& b) {
    const Tensor merged = plus_low_rank(m.tensor<"w">(), m.tensor<"down">(), m.tensor<"up">(), m.factor<"alpha">());
    return b.op("MatMul", {m.value<"x">(), b.constant(merged)});
  }
};

Report merge_adapters(Model& model) { return rewrite<MergeLora>(model); }

#ifdef WITH_LOAD_AND_SAVE
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  Model model = load(argv[1]);
  merge_adapters(model);
  save(model, argv[2]);
}
#endif
