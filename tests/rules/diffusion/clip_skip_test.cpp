#include <catch2/generators/catch_generators.hpp>

#include <graft/rules/diffusion/clip_skip.hpp>

#include "support/optimized.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("clip skip gives the hidden states of transformers, for both exporters, fused or not") {
  const std::string exported = read_file(fixture(GENERATE("clip_layers", "clip_layers_dynamo")));
  const int64_t skip = GENERATE(0, 1);
  Model expected = from_bytes(exported);
  keep_outputs(expected, {{"y"}, {fmt::format("states_{}", 2 - skip)}});
  Model model = from_bytes(exported);
  keep_outputs(model, {{"y"}});
  if (GENERATE(false, true)) model = Optimized::from_bytes(to_bytes(model)).model;
  rules::add_hidden_states(model, 1 - skip);
  rules::add_hidden_states(model, skip);
  CHECK(model.graph().output_slots.back().name == "hidden_states");
  CHECK(difference(to_bytes(expected), Optimized::from_bytes(to_bytes(model)).bytes) <= float32_tolerance);
}

TEST_CASE("the hidden states take the type of the first output") {
  const Setting half{.tolerance = float16_tolerance, .float16 = Float16Options{.keep_io_types = true}};
  Model model = Optimized::from_bytes(read_file(fixture("clip_sdpa")), half).model;
  rules::add_hidden_states(model, 0);
  CHECK(ops_of(model.graph()).ends_with("Cast Cast"));
  CHECK(model.graph().output_slots.at(1).declared.type == ElementType::Float32);
}

TEST_CASE("clip skip refuses a layer that is not there") {
  const auto [name, skip, message] = GENERATE(table<std::string, int64_t, std::string>({
      {"clip_layers", 2, "has 3 layers, so the skip must be from 0 to 1"},
      {"clip_layers", -1, "from 0 to 1"},
      {"unet_sdpa", 0, "no text encoder"},
      {"vae_decoder", 0, "no text encoder"},
  }));
  Model model = from_bytes(read_file(fixture(name)));
  CHECK_THROWS_WITH(rules::add_hidden_states(model, skip), ContainsSubstring(message));
}
