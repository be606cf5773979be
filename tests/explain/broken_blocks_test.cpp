// Breaks one thing at a time in the attention blocks of real exports, and asks the command what is wrong.

#include <nlohmann/json.hpp>

#include <graft/passes/dead_code.hpp>
#include <graft/testing/mutants.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

struct Block {
  Model model;
  std::string scope;
  Feed feed;
};

/// The model up to the end of the module that has its first Softmax.
Block first_block(const std::string& name) {
  Block block{from_bytes(read_file(fixture(name))), {}, {{{"B", 2}, {"H", 4}, {"W", 4}, {"T", 5}}}};
  Graph& graph = block.model.graph();
  for (Value input : graph.inputs()) {
    if (input->name.starts_with("past")) block.feed = decoder_step({{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}}, 2);
  }
  block.scope = first_node(block.model, "Softmax")->provenance.scope;
  Node last = nullptr;
  for (Node node : graph.nodes()) last = node->provenance.scope == block.scope ? node : last;
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    if (graph.outputs()[index]->producer()->position() <= last->position()) continue;
    graph.set_input(graph.exit(), index, last->output());
    graph.output_slots[index].declaration.clear();
  }
  for (Node node : graph.nodes()) {
    for (Value output : node->outputs()) graph.edit(output).declaration.clear();
  }
  remove_dead_code(block.model);
  return block;
}

List<std::string> other_operators(Node node) {
  if (node->is("Softmax")) return {"LogSoftmax", "Hardmax", "Sigmoid", "Relu"};
  if (node->is("IsNaN")) return {"IsInf"};
  if (node->inputs().size() == 1) return {"Relu", "Neg"};
  return node->inputs().size() == 2 ? List<std::string>{"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow"}
                                    : List<std::string>{};
}

struct Break {
  size_t block;
  size_t node;
  /// One of these: another operator, an attribute to change, or else the input whose constant changes.
  std::string op{};
  std::string attribute{};
  size_t input = 0;
};

/// Of the nodes that compute on activations. Whatever is broken in those that compute sizes, the model no longer runs.
void add_breaks(const Block& block, size_t index, List<Break>& breaks) {
  for (size_t place = 0; Node node : block.model.graph().nodes()) {
    if (node->provenance.scope == block.scope && !node->is("Constant") && !node->output()->facts.elements) {
      const bool has_sizes = node->input(1) && node->input(1)->facts.elements;
      for (const std::string& op : other_operators(node)) {
        if (!node->is(op) && !has_sizes) breaks.push_back({index, place, op});
      }
      for (const std::string& name : detail::mutable_attributes(node)) breaks.push_back({index, place, {}, name});
      for (size_t input = 0; input < node->inputs().size(); ++input) {
        if (node->input(input) && node->input(input)->constant()) breaks.push_back({index, place, {}, {}, input});
      }
    }
    ++place;
  }
}

/// Returns the node's name.
std::string apply_break(const Break& change, Graph& graph, detail::Random& random) {
  Node node = graph.nodes().at(change.node);
  if (!change.op.empty()) {
    graph.edit(node).op = change.op;
    if (!change.op.ends_with("max")) graph.edit(node).attributes = {};
  } else if (!change.attribute.empty()) {
    detail::change_attribute(graph, node, change.attribute, random);
  } else {
    detail::change_constant(graph, node, change.input, random);
  }
  return node->name;
}

bool runs(const std::string& bytes, const Feed& feed) try {
  return !run_model(bytes, feed).empty();
} catch (const std::exception&) {
  return false;
}

bool fuses(const TemporaryFolder& folder) {
  const std::string summary = run_program("onnx-graft", {"optimize", folder / "broken.onnx", "-o", folder / "out.onnx",
                                                         "--assume", "right-padding,equal-names"})
                                  .out;
  std::filesystem::remove(folder / "out.onnx");
  return summary.find("attention: fired") != std::string::npos || summary.find("gqa: fired") != std::string::npos;
}

}  // namespace

TEST_CASE("where one break stops a fusion, the first reason names the broken node in 95 of 100 cases") {
  List<Block> blocks;
  List<Break> breaks;
  for (const char* name : {"bert", "clip_eager", "clip_sdpa", "gemma2_dynamo", "gpt2", "llama", "qwen3_dynamo", "t5",
                           "unet_bmm", "unet_lora_dynamo", "unet_sdpa", "vae_decoder"}) {
    blocks.push_back(first_block(name));
    INFO(name);
    REQUIRE(runs(to_bytes(blocks.back().model), blocks.back().feed));
    add_breaks(blocks.back(), blocks.size() - 1, breaks);
  }
  const TemporaryFolder folder;
  detail::Random random(5);
  size_t stopped = 0;
  size_t named = 0;
  std::string wrong;
  for (const Break& change : random.shuffled(breaks)) {
    Model model = copy_of(blocks[change.block].model);
    const std::string name = apply_break(change, model.graph(), random);
    const std::string bytes = to_bytes(model);
    write_file(folder / "broken.onnx", bytes);
    if (fuses(folder) || !runs(bytes, blocks[change.block].feed)) continue;
    const Outcome outcome = run_program(
        "onnx-graft", {"explain", folder / "broken.onnx", "--json", "--assume", "right-padding,equal-names"});
    REQUIRE(outcome.status == 0);
    const auto explanation = nlohmann::json::parse(outcome.out);
    const auto& findings = explanation["findings"];
    const bool right = !findings.empty() && findings[0]["faults"][0]["node"]["name"] == name;
    named += right ? 1 : 0;
    if (!right)
      wrong += fmt::format("{} {}{}: {}\n", name, change.op, change.attribute,
                           findings.empty() ? "nothing" : findings[0]["text"].dump());
    if (++stopped == 100) break;
  }
  INFO(named << " of " << stopped << " named; the others:\n" << wrong);
  CHECK(stopped == 100);
  CHECK(named >= 95);
}
