#include <graft/cleanup/all.hpp>
#include <graft/language/parse.hpp>

#include "cookbook.hpp"
#include "support/models.hpp"
#include "support/shipped_rules.hpp"

using namespace graft;
using namespace graft::test;

namespace {

RuleSet every_rule() {
  RuleSet rules = shipped_rules();
  rules.append(cleanup::all());
  return rules;
}

bool are_same(const detail::Term* a, const detail::Term* b) {
  detail::TermNumbers numbers;
  return numbers.of(*a) == numbers.of(*b);
}

/// Its pattern, as read back from the `let` that stands for a rule with a body.
AnyRule reread(const AnyRule& rule, const RuleSet& known) {
  AnyRule search = rule;
  search.name = "search";
  search.replacement = nullptr;
  const std::string text = rules_text({search}) + "rule search: SearchPattern";
  INFO(text);
  return detail::RuleReader(text, "printed", known).only_rule(false);
}

bool is_odd(Value value) { return value->rank() % 2 == 1; }

using OddNames =
    Op<"=my op", Var<"it">, Var<"Big", Either<Var<"if", Const<"float32">>, Either<Scalar<>, Scalar<-0.0>>>>, Absent,
       Attr<"mode", "a\"b\\\n\xFF">, AttrVar<"rule", "true">, Attr<"least", INT64_MIN>,
       Because<Attr<"alpha", 1e-30, HUGE_VAL>, "é">, Output<2>, Opset<7, 9>, Ignore<"a b">, As<"n">>;
using Chain = Path<Parent<"MatMul", 1, "m">, Parent<"Add|Mul">, Repeat<ReshapeStep, Where<Any, is_odd, "odd">, 2, 40>>;
using Siblings = Readers<Local<"w", Op<"MatMul", Inner, Const<"w">>>, SuchAs<Any, FloatCasts<Any>>, 3>;

template <class Pattern>
struct Search : Rule<"search", Pattern> {
  static Values rewrite(const Match<Pattern>& m, Builder& /*b*/) { return m.roots(); }
};

}  // namespace

TEST_CASE("every shipped declarative rule goes to text and back") {
  RuleSet shipped = every_rule();
  shipped.append(rule_set<cookbook::LogSoftmax, cookbook::SinkPastUnary, cookbook::SinkPastBinary>());
  const RuleSet parsed = parse_rules(rules_text(shipped), "printed", shipped);
  size_t count = 0;
  for (const AnyRule& rule : shipped) {
    if (!rule.replacement) continue;
    CAPTURE(rule.name);
    const AnyRule& twin = parsed.at(count++);
    CHECK((are_same(rule.pattern, twin.pattern) && are_same(rule.replacement, twin.replacement)));
    const auto settings = [](const AnyRule& r) {
      return std::tie(r.name, r.summary, r.needs, r.stage, r.follows, r.may_recompute, r.assumption, r.description,
                      r.fused_ops, r.is_essential, r.precedes_float16);
    };
    CHECK(settings(rule) == settings(twin));
  }
  CHECK((count == parsed.size() && count >= 17));
}

TEST_CASE("so does the pattern of every rule with a body") {
  const RuleSet shipped = every_rule();
  for (const AnyRule& rule : shipped) {
    CAPTURE(rule.name);
    CHECK(are_same(rule.pattern, reread(rule, shipped).pattern));
  }
}

TEST_CASE("names that the language reserves, and each kind of part, survive printing") {
  const RuleSet odd = rule_set<Search<OddNames>, Search<Chain>, Search<Siblings>>();
  for (const AnyRule& rule : odd) CHECK(are_same(rule.pattern, reread(rule, odd).pattern));
}

TEST_CASE("a rule from text prints as it was typed") {
  const std::string text =
      "version 1\n\nrule gelu-2(stage=lower, unchecked): Mul(x, Sigmoid(x)) if rank(x) > 1 => my.ops::Silu(x, "
      "gain=2.0)\n";
  CHECK(rules_text(parse_rules(text)) == text);
}
