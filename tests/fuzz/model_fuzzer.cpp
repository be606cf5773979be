// The reader of models, and every pass and rule behind it. Bad input may only throw an Error, and what is written must
// load again.

#include <graft/graft.hpp>
#include <graft/rules/all.hpp>
#include <graft/tool/explain.hpp>

#include "fuzz/wire_mutator.hpp"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) try {
  if (seed % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string bytes = graft::test::WireMutator(seed).mutate({reinterpret_cast<const char*>(data), size});
  return bytes.copy(reinterpret_cast<char*>(data), most);
} catch (const graft::Error&) {
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace graft;
  static const RuleSet rules = rules::all();
  static const List<Target> targets = builtin_targets();
  std::string written;
  try {
    Model model = deserialize({reinterpret_cast<const char*>(data), size});
    OptimizeOptions options{targets[size % targets.size()]};
    if (size % 3 == 0) options.float16.emplace();
    if (size % 2 == 0) options.assumptions = {"right-padding"};
    if (size % 11 == 0) freeze_initializers(model);
    if (size % 7 == 0) summarize(explain(model, rules, {options.target}));
    optimize(model, rules, options);
    written = serialize(model);
  } catch (const Error&) {
    return 0;
  }
  deserialize(written);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
