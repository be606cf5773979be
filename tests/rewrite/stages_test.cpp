#include <graft/core.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

template <Name name, Stage its_stage = Stage::AsListed, Name followed = "">
struct Placed : Rewrite<name, Op<"Relu", Var<"x">>, Op<"Abs", Var<"x">>> {
  static constexpr Stage stage = its_stage;
  static constexpr std::string_view follows = followed.view();
};

template <Name from, Name to>
struct Respell : Rewrite<from, Op<from, Var<"x">>, Op<to, Var<"x">>> {
  static constexpr Stage stage = Stage::Lower;
};

/// The groups, between bars.
template <class... Rules>
std::string order_of() {
  const RuleSet rules = rule_set<Rules...>();
  std::string text;
  for (const detail::RuleGroup& group : detail::groups_of(rules)) {
    if (!text.empty()) text += '|';
    for (const AnyRule* rule : group) text += rule->name;
  }
  return text;
}

}  // namespace

TEST_CASE("stages and `follows` decide the order, and not the list") {
  using enum Stage;
  CHECK(order_of<Placed<"a", Lower>, Placed<"b", Fuse>, Placed<"c", Clean>, Placed<"d", Fuse>>() == "c|bd|a");
  CHECK(order_of<Placed<"a", Fuse, "c b">, Placed<"b", Fuse, "c">, Placed<"c", Fuse>, Placed<"d", Pack>>() ==
        "c|b|a|d");
  CHECK(order_of<Placed<"a", Fuse, "skipped">, Placed<"b", Fuse>>() == "ab");

  Model model = model_of("(float[2] x) => (y) { y = Relu(x) }");
  CHECK(rewrite<Placed<"late", Pack>, Placed<"early", Weights>>(model).count("early") == 1);
}

TEST_CASE("a rule without a stage runs where it is listed") {
  using enum Stage;
  CHECK(order_of<Placed<"a">, Placed<"b">, Placed<"c", Weights>, Placed<"d", Fuse>, Placed<"e">>() == "a|b|c|d|e");
  CHECK(order_of<Placed<"a", Fuse>, Placed<"b">, Placed<"c", Fuse>, Placed<"d", Clean>>() == "d|a|b|c");
}

TEST_CASE("an order that cannot be kept is a Bug") {
  using enum Stage;
  CHECK_THROWS_WITH((order_of<Placed<"a", Fuse, "b">, Placed<"b", Fuse, "a">>()), ContainsSubstring("in a circle"));
  CHECK_THROWS_AS((order_of<Placed<"a", Fuse, "b">, Placed<"b", Pack>>()), Bug);
}

TEST_CASE("the rules of a stage share one worklist and one clean-up") {
  Model model = model_of("(float[2] x) => (y) { a = Relu(x) b = Exp(a) c = Sin(b) y = Abs(c) }");
  size_t clean_ups = 0;
  const Report report =
      rewrite<Respell<"Abs", "Neg">, Respell<"Relu", "Abs">, Respell<"Exp", "Log">, Respell<"Sin", "Cos">>(
          model, {.clean_up = [&](Model&) { ++clean_ups; }});
  CHECK(ops_of(model.graph()) == "Neg Log Cos Neg");
  CHECK(report.fired.size() == 5);
  CHECK(clean_ups == 2);  // before, and after
}
