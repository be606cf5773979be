#include <catch2/generators/catch_generators.hpp>
#include <range/v3/algorithm/equal.hpp>

#include <graft/optimize/optimize.hpp>
#include <graft/rules/all.hpp>
#include <graft/testing/random.hpp>

#include "support/models.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

RuleSet shuffled(RuleSet rules, uint64_t seed) {
  detail::Random random(seed);
  for (size_t count = rules.size(); count > 1; --count)
    std::swap(rules[count - 1], rules[static_cast<size_t>(random.between(0, static_cast<int64_t>(count) - 1))]);
  return rules;
}

/// It turns every pair of rules round.
RuleSet reversed(RuleSet rules) {
  std::reverse(rules.begin(), rules.end());
  return rules;
}

std::string optimized(const std::string& name, const RuleSet& rules, const OptimizeOptions& options) {
  Model model = from_bytes(read_file(fixture(name)));
  optimize(model, rules, options);
  return to_bytes(model);
}

}  // namespace

TEST_CASE("the order of the rules within their stages does not change a byte") {
  const std::string name = GENERATE("bert", "llama_lora", "qwen3_dynamo", "llama_opset23", "unet_lora", "vae_decoder");
  const std::string target = GENERATE("ort-cpu", "ort-cuda", "onnx");
  CAPTURE(name, target);
  OptimizeOptions options{find_target(target), {"right-padding", "equal-names"}};
  const std::string expected = optimized(name, shipped_rules(), options);
  options.cleanup = reversed(cleanup::all());
  CHECK((optimized(name, reversed(shipped_rules()), options) == expected));
  const uint64_t seed = name.size() * 16 + target.size();
  options.cleanup = shuffled(cleanup::all(), seed);
  CHECK((optimized(name, shuffled(shipped_rules(), seed), options) == expected));
}

TEST_CASE("without their stages, the order would matter") {
  RuleSet rules = reversed(shipped_rules());
  for (AnyRule& rule : rules) {
    CHECK(rule.stage != Stage::AsListed);
    for (const std::string_view followed : detail::words_of(rule.follows))
      CHECK_NOTHROW(select_rules(rules, {std::string(followed)}, {}));
  }
  for (AnyRule& rule : rules) std::tie(rule.stage, rule.follows) = std::tuple(Stage::AsListed, "");
  const OptimizeOptions options{.assumptions = {"right-padding"}};
  CHECK((optimized("llama", rules, options) != optimized("llama", shipped_rules(), options)));
}

TEST_CASE("the families that are compiled apart are all the shipped rules") {
  CHECK(ranges::equal(shipped_rules(), rules::all(), {}, &AnyRule::name, &AnyRule::name));
}
