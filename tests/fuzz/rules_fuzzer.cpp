// The parser of rules files. What it accepts must print, read back to the same text, and be safe to match.

#include <graft/cleanup/all.hpp>
#include <graft/io/load.hpp>
#include <graft/ir/copy.hpp>
#include <graft/language/parse.hpp>
#include <graft/rewrite/driver.hpp>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace graft;
  static const RuleSet known = cleanup::all();
  static const Model sample = load(GRAFT_SOURCE_DIR "/tests/gpu/attention.onnx");
  RuleSet rules = parse_rules({reinterpret_cast<const char*>(data), size}, "fuzzed", known);
  const std::string text = rules_text(rules);
  try {
    if (rules_text(parse_rules(text, "printed", known)) != text) throw Bug("it reads back otherwise: {}", text);
  } catch (const Error& error) {
    throw Bug("it does not read back: {}\n{}", error.what(), text);
  }
  for (AnyRule& rule : rules) rule.follows = {};  // a circle of those is a Bug
  Model model = copy_of(sample);
  size_t rewrites = 0;
  const auto stop_soon = [&](const Proposal& /*proposal*/) { detail::require(++rewrites < 20, "it goes on and on"); };
  rewrite(model, rules, {.check = stop_soon, .continues_after_bugs = true});
  return 0;
} catch (const graft::Error&) {
  return 0;
}
