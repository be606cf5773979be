#include <catch2/generators/catch_generators.hpp>

#include <graft/cleanup/all.hpp>
#include <graft/language/parse.hpp>
#include <graft/rewrite/driver.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

std::string error_in(const std::string& text) try {
  parse_rules(text, "my.rules", cleanup::all());
  return "none";
} catch (const Error& error) {
  return error.what();
}

std::string repeated(const std::string& part, size_t times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

/// "fires", or why not.
std::string verdict_on(const std::string& condition) {
  Model model = model_of(R"((float[B,8,6] x) => (y) <float c = {0.1}, float[6] w = {3, -2, 1, 0, 1, 2}> {
      a = Mul(x, c) b = Add(a, w) y = Softmax<axis = 1>(b) })");
  const std::string pattern =
      R"(Softmax(Add(Mul(shaped(x, "N S D"), c: scalar()), const(w)), optional(o), axis=axis, ignore(axis)))";
  const Report report = rewrite(model, parse_rules(fmt::format("rule r: {} if {} => x", pattern, condition)));
  return report.fired.empty() ? report.refused.at(0).reason : "fires";
}

}  // namespace

TEST_CASE("a rule from text rewrites as its C++ twin would") {
  const auto [rule, body, result] = GENERATE(table<std::string, std::string, std::string>({
      {"Neg(Neg(x)) => x", "a = Neg(x) b = Neg(a) y = Exp(b)", "Exp"},
      {"Div(1, Sqrt(x)) => Reciprocal(Sqrt(x))", "c = Constant<value_float = 1.0>() s = Sqrt(x) y = Div(c, s)",
       "Sqrt Reciprocal"},
      {"Log(Softmax(x, axis=a)) => LogSoftmax(x, axis=a)", "s = Softmax<axis = 0>(x) y = Log(s)", "LogSoftmax"},
      {R"(Neg("Abs|Exp"(x, node(f))) => Mul(like(f, x), -1))", "a = Exp(x) y = Neg(a)", "Exp Mul"},
      {"Cast(x, to=float16) => Cast(Identity(Relu(x)), to=float16)", "y = Cast<to = 11>(x)", "Cast"},
      {"Sum(rest(each(xs))) => Mean(rest(each(xs)))", "y = Sum(x, x, x)", "Mean"},
      {"outputs(Split(Neg(x), node(s))) => like(s, x)", "n = Neg(x) a, b = Split(n) y = Add(a, b)", "Split Add"},
  }));
  Model model = model_of("(float[2,4] x) => (y) { " + body + " }");
  rewrite(model, parse_rules("rule r: " + rule));
  CHECK(ops_of(model.graph()) == result);
}

TEST_CASE("a condition holds only where it is proven") {
  for (const char* holds :
       {"type(x) == float32 and type(x) in [float16, float32]", "is_float(x) and not is_integer(x) and not is_const(x)",
        "rank(x) == 3 and dim(x, -1) == D and D == 6", "shape(x) == [N, 8, 2 * 3] and count(x) == N * 48",
        "count(x) % 16 == 0 and -S % 3 == 1 and S / 16 == 0.5", "value(c) == 0.1 and value(c) < 1 / 9",
        "min(w) == -2 and max(w) == 3 and abs(min(w)) == 2 and 3 in values(w)", "axis == 1 and not has(o)",
        "N > 100 or D == 6", "not (N > 100 and D == 7)", "N + 1 > N"}) {
    CAPTURE(holds);
    CHECK(verdict_on(holds) == "fires");
  }
  CHECK(verdict_on("rank(x) == 3 and D >\n  6") == "`D > 6` is false");
  for (const char* open : {"N == 1", "N != 1", "not N == 1", "N % 2 == 0", "dim(x, 3) == 1", "value(w) == 3",
                           "value(x) == 0", "rank(o) == 1", "D % 0 == 0", "0 / 0 != 1"}) {
    CAPTURE(open);
    CHECK_THAT(verdict_on(open), ContainsSubstring("is not known"));
  }
}

TEST_CASE("a mistake is told with its line, its column and the nearest name") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"# é\nrule r: Mul(x, Sigmiod(x)) => x",
       R"(my.rules:2:16: there is no operator "Sigmiod" (did you mean Sigmoid?))"},
      {"rule r: Softmax(x, axs=1) => x", R"(1:20: Softmax has no attribute "axs" (did you mean axis?))"},
      {R"(rule r: Softmax(x, axis="last") => x)", "1:20: the axis of Softmax is of the kind int"},
      {"rule r: Relu(x, y) => x", "1:9: Relu has another number of inputs"},
      {"rule r: relu(x) => x", "1:9: there is no relu (did you mean Relu?)"},
      {"rule r: Relu(unshard(x)) => x", "did you mean unshared?"},
      {"rule r: Relu(x) => QuickGelu(x)", "did you mean com.microsoft::QuickGelu?"},
      {"rule r: Relu(input)\r\n  => Abs(inptu)", R"(2:10: the pattern captures no "inptu" (did you mean input?))"},
      {"rule r: Relu(x) | Abs(y) => x", R"(1:29: not every match captures "x")"},
      {"rule r: Relu(x) => Abs(x | x)", "1:24: a replacement is made of"},
      {"let Act = Relu(x) rule r: Neg(Acct) => x", "1:31: no `let` defines Acct (did you mean Act?)"},
      {"let act = Relu(x)", "1:5: the name after `let` starts with a capital"},
      {"rule r: Relu(x) if type(x) == flaot32 => x",
       "1:31: there is no size, attribute or type flaot32 (did you mean float32?)"},
      {"rule r: Relu(x) if rnak(x) == 1 => x", "did you mean rank?"},
      {"rule r: Relu(x) if x > 0 => x", "1:20: x is a tensor"},
      {"rule r: Relu(x) if rank(x) => x", "1:20: expected a comparison, not a number"},
      {"rule r: Relu(x) if 1 < rank(x) < 3 => x", "expected a number, not a comparison"},
      {"rule r: Relu(x) if type(x) == 1 => x", "expected a type, not a number"},
      {"rule r: Cast(x, to=float) => x", R"(1:17: nothing uses the variable "float")"},
      {"rule r: Relu(x) -> x", R"(1:17: expected `=>`, not "->")"},
      {"rule r: Relu(x => x", "1:16: expected `,` or `)`"},
      {"rule r: x * 2 => x", "`*` belongs in a condition"},
      {"rule r(stage=lowr): Relu(x) => x", "did you mean lower?"},
      {"rule r: Relu(it) => 0", "`it` belongs in the step"},
      {"rule r: maybe(Relu(y), x) => x", "1:15: each alternative of a step must contain `it`"},
      {R"(rule r: Relu(shaped(x, "A +")) => x)", "1:24: malformed shape string"},
      {"rule r: Relu(outputs(Split(x))) => x", "must be outermost"},
      {"rule r: Concat(..., x) => x", "1:21: no input may follow the rest"},
      {R"(rule r: where(Relu(x), "all of its input") => x)", "is for another pattern"},
      {"rule r: Add(x, 1e) => x", R"("1e" is no 64-bit number)"},
      {"rule r: Pad(x, _, mode=“edge”) => x", R"(1:24: "“" belongs only in a comment or between straight quotes)"},
      {"rule r: Relu(x) => x\nrule r: Abs(x) => x", "2:1: there are two rules r"},
      {"rlue r: Relu(x) => x", "did you mean rule?"},
      {"rule r: Split(x, output(99999999999)) => x", "at most 4096"},
      {"# nothing", "it has no rule"},
      {"version 2", "1:9: this release reads version 1"},
      {std::string("\xFF\xFEr\0", 4), "it is UTF-16"},
  }));
  CHECK_THAT(error_in(text), ContainsSubstring(message));
}

TEST_CASE("a file from another system reads as a clean one") {
  const std::string clean = "# one\nrule r:\n  Neg(Neg(x))  # two\n  => x\n";
  const std::string other =
      GENERATE_COPY("\xEF\xBB\xBF" + clean, edited(clean, "\n", "\r\n"), edited(clean, "\n", "\r"),
                    edited(clean, " ", "\t"), edited(clean, " ", "\xC2\xA0"), edited(clean, "one", "\xE9"));
  CHECK(rules_text(parse_rules(other)) == rules_text(parse_rules(clean)));
}

TEST_CASE("a text past a limit gets an error at once") {
  CHECK_THAT(error_in(std::string(1 << 21, ' ')), ContainsSubstring("more than 1048576 bytes"));
  for (const char* opening : {"Neg(", "(", "[", "-", "not ", "x: ", "1 + "})
    CHECK_THAT(error_in("rule r: " + repeated(opening, 50'000)), ContainsSubstring("nested more than 100"));
  std::string doubling = "let P0 = x";
  std::string rules;
  for (int index = 0; index <= 1000; ++index) {
    doubling += fmt::format(" let P{1} = Add(P{0}, P{0})", index, index + 1);
    rules += fmt::format(" rule r{}: Neg(x) => x", index);
  }
  CHECK_THAT(error_in(doubling), ContainsSubstring("more than 20000 parts"));
  CHECK_THAT(error_in(rules), ContainsSubstring("more than 1000 rules"));
}
