// A command that fuses a Llama's SwiGLU into an operator of your own. Its record serves inference, --fp16 and --verify:
//
//   custom-operator optimize llama.onnx -o out.onnx --verify
#include <cmath>

#include <graft/core.hpp>
#include <graft/tool/command_line.hpp>

using namespace graft;

struct GatedSilu : Op<"Mul", Op<"Mul", Var<"gate">, Op<"Sigmoid", Var<"gate">>>, Var<"up">> {};

struct FuseSwiGlu : Rule<"swiglu", GatedSilu> {
  static constexpr std::string_view summary = "Fuses silu(gate) * up into example::SwiGlu";

  static Value rewrite(const Match<GatedSilu>& m, Builder& b) {
    Value gate = m.value<"gate">();
    Value up = m.value<"up">();
    b.require(gate->shape() == up->shape(), "the kernel does not broadcast");
    return b.op("example::SwiGlu", {{"gate", gate}, {"up", up}});
  }
};

// Written from the operator's definition, so that it checks the rule.
List<Tensor> swi_glu(Node node, const List<Tensor>& inputs) {
  if (inputs[0].shape() != inputs[1].shape()) throw Error("{} takes two inputs of one shape", node->describe());
  const List<double> gate = inputs[0].values<double>();
  List<double> result = inputs[1].values<double>();
  for (size_t i = 0; i < result.size(); ++i) result[i] *= gate[i] / (1 + std::exp(-gate[i]));
  return {Tensor::of(inputs[0].type(), inputs[0].shape(), result)};
}

int main(int argc, char** argv) {
  register_operator({.name = "example::SwiGlu",
                     .inputs = {"gate", "up"},
                     .outputs = {"result"},
                     .traits = Trait::Elementwise | Trait::Rounds,
                     .shape = infer_like_input,
                     .float16 = Float16Use::Computes,
                     .kernel = swi_glu});
  return Command{"custom-operator", rule_set<FuseSwiGlu>()}.run(argc, argv);
}
