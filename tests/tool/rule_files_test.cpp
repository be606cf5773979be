#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

class RulesFolder : public TemporaryFolder {
 public:
  RulesFolder() {
    write_file(*this / "m.onnx",
               bytes_of("(float[B,4] x) => (float[B,4] y) { s = Sigmoid(x) m = Mul(x, s) a = Neg(m) y = Neg(a) }"));
  }

  Outcome run(const std::string& rules, List<std::string> words) const {
    write_file(*this / "my.rules", rules);
    words.append({"--rules-file", *this / "my.rules"});
    return run_program("onnx-graft", words);
  }
  Outcome optimize(const std::string& rules, const std::string& target = "ort-cpu") const {
    return run(rules, {"optimize", *this / "m.onnx", "-o", *this / "out.onnx", "--target", target});
  }
};

}  // namespace

TEST_CASE("a rule from a file runs before the shipped ones, and is explained and listed") {
  const RulesFolder folder;
  const std::string rule =
      "rule silu: Mul(x, Sigmoid(x)) if type(x) == float32 => com.microsoft::QuickGelu(x, alpha=1)";
  CHECK_THAT(folder.optimize(rule).out, ContainsSubstring("silu: fired 1") && !ContainsSubstring("quick-gelu"));
  CHECK_THAT(folder.optimize(rule, "onnx").out, ContainsSubstring("target onnx has no com.microsoft::QuickGelu"));
  CHECK_THAT(folder.run(rule, {"rules"}).out, ContainsSubstring("rule silu: Mul(x, Sigmoid(x)) if type(x)"));
  CHECK_THAT(folder.run("rule n: Neg(Neg(x)) if rank(x) == 1 => x", {"explain", folder / "m.onnx", "--rule", "n"}).out,
             ContainsSubstring("`rank(x) == 1` is false"));
}

TEST_CASE("a wrong rule shows its counterexample, and nothing is written") {
  const RulesFolder folder;
  const Outcome outcome = folder.optimize("rule relu6: Clip(x, 0, 6) => Relu(x)");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, ContainsSubstring("the rule relu6 failed") && ContainsSubstring("instead of 6") &&
                              ContainsSubstring("original:") && ContainsSubstring("with:"));
  CHECK(folder.optimize("rule typo: Nge(x) => x").status == 2);
  CHECK(folder.listing() == "m.onnx my.rules");
}

TEST_CASE("the check reaches the sizes, constants and opset that a rule asks for") {
  const RulesFolder folder;
  CHECK(folder.optimize("rule wide: Relu(x) if dim(x, -1) == 768 => Max(x, 0)").status == 0);
  CHECK(folder.optimize("rule swish: Mul(x, Sigmoid(x)) => Swish(x)").status == 0);
  CHECK_THAT(folder.optimize("rule rare: Add(x, c: scalar()) if value(c) in [0, 1234.5] => x").err,
             ContainsSubstring("mismatch"));
  CHECK_THAT(folder.optimize(R"(rule huge: Relu(shaped(x, "99999 99999")) => Max(x, 0))").err,
             ContainsSubstring("more than 4194304 elements"));
}

TEST_CASE("a rule that cannot be checked must say so") {
  const RulesFolder folder;
  CHECK(folder.optimize("rule own: Neg(Neg(x)) => my.npu::Twice(x)").status == 1);
  CHECK_THAT(folder.optimize("rule own(unchecked): Neg(Neg(x)) => my.npu::Twice(x)").out,
             ContainsSubstring("own: fired 1") && ContainsSubstring("marked as unchecked"));
}

TEST_CASE("what `rules` prints is a rules file") {
  const RulesFolder folder;
  const std::string printed = run_program("onnx-graft", {"rules"}).out;
  CHECK(folder.run(printed, {"rules"}).out == printed);
  CHECK_THAT(folder.optimize("rule gemm: Neg(Neg(x)) => x").err, ContainsSubstring("there is another rule gemm"));
}

TEST_CASE("each rules file of the docs passes its check") {
  const RulesFolder folder;
  const std::string docs = read_file(GRAFT_SOURCE_DIR "/README.md") +
                           read_file(GRAFT_SOURCE_DIR "/docs/rule-files.md") +
                           read_file(GRAFT_SOURCE_DIR "/docs/explain.md");
  const std::string opening = "```rules\n";
  REQUIRE_THAT(docs, ContainsSubstring(opening));
  for (size_t at = docs.find(opening); at != std::string::npos; at = docs.find(opening, at)) {
    at += opening.size();
    CHECK(folder.run(docs.substr(at, docs.find("```", at) - at), {"rules"}).err.empty());
  }
}
