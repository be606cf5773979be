// The matcher against a definition of matching that has no search in it: for one assignment of values to all names,
// a pattern plainly holds or does not. Trying every assignment gives every solution.

#include <deque>
#include <random>
#include <set>

#include <graft/match/find.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;
using detail::Term;

namespace {

constexpr std::array<std::string_view, 2> names{"x", "y"};
using Assignment = std::array<Value, names.size()>;

struct Operator {
  std::string_view name;
  size_t arity;
};
constexpr std::array<Operator, 4> operators{{{"Relu", 1}, {"Add", 2}, {"Sub", 2}, {"Sum", 3}}};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::string graph() {
    std::string text = "(float[2] v0) => (v7) <float[2] v1 = {1, 2}> {";
    for (size_t index = 2; index < 8; ++index) {
      const Operator& op = operators[pick(operators.size())];
      text += fmt::format(" v{} = {}(", index, op.name);
      for (size_t input = 0; input < op.arity; ++input) {
        text += fmt::format("{}v{}", input > 0 ? ", " : "", index - 1 - pick(std::min<size_t>(index, 3)));
      }
      text += ")";
    }
    return text + "}";
  }

  const Term* pattern(int depth) {
    using enum Term::Kind;
    switch (depth == 0 ? pick(4) : 3 + pick(8)) {
      case 0: return make({Any});
      case 1: return make({pick(3) == 0 ? Const : Any});
      case 2:
      case 3: return make({Var, names[pick(names.size())]}, {depth > 0 ? pattern(depth - 1) : make({Any})});
      case 4:
      case 5: return make({Either}, {pattern(depth - 1), pattern(depth - 1)});
      case 6:
        return make({.kind = Repeat, .low = static_cast<int64_t>(pick(2)), .high = 2},
                    {operation(1, true), pattern(depth - 1)});
      case 7:
        return make(
            {.kind = Parent, .name = operators[pick(operators.size())].name, .low = static_cast<int64_t>(pick(3)) - 1},
            {pattern(depth - 1)});
      default: return operation(depth, false);
    }
  }

 private:
  size_t pick(size_t count) { return random_() % count; }

  const Term* operation(int depth, bool is_step) {
    const Operator& op = operators[pick(operators.size())];
    std::vector<const Term*> parts;
    while (parts.size() < op.arity) parts.push_back(pattern(depth - 1));
    if (is_step) {
      parts[pick(op.arity)] = make({Term::Kind::Inner});
    } else if (op.arity == 3) {
      parts = {parts[0], make({Term::Kind::Rest}, {parts[1]})};
    }
    return make({Term::Kind::Op, op.name}, parts);
  }

  const Term* make(Term term, const std::vector<const Term*>& parts = {}) {
    term.parts = parts_.emplace_back(parts);
    return &terms_.emplace_back(term);
  }

  std::mt19937 random_;
  std::deque<Term> terms_;
  std::deque<std::vector<const Term*>> parts_;
};

struct Oracle {
  Assignment assignment;
  using Test = std::function<bool(Value)>;

  bool inputs_hold(const Term& op, const Values& inputs, const Test& inner) const {
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Term* part = op.parts[std::min(index, op.parts.size() - 1)];
      if (!holds(part->kind == Term::Kind::Rest ? *part->parts[0] : *part, inputs[index], inner)) return false;
    }
    return true;
  }

  bool holds_times(const Term& repeat, int64_t times, Value value) const {
    if (times == 0) return holds(*repeat.parts[1], value);
    return holds(*repeat.parts[0], value, [&](Value next) { return holds_times(repeat, times - 1, next); });
  }

  bool holds(const Term& term, Value value, const Test& inner = {}) const {
    using enum Term::Kind;
    Node node = value->producer();
    bool any = false;
    switch (term.kind) {
      case Const: return value->name == "v1";
      case Inner: return inner(value);
      case Var: return assignment[term.name == names[0] ? 0 : 1] == value && holds(*term.parts[0], value);
      case Either: return holds(*term.parts[0], value) || holds(*term.parts[1], value);
      case Repeat:
        for (int64_t times = term.low; times <= term.high; ++times) any = any || holds_times(term, times, value);
        return any;
      case Parent:
        for (size_t index = 0; node && node->is(term.name) && index < node->inputs().size(); ++index) {
          any = any || ((term.low < 0 || std::cmp_equal(term.low, index)) && holds(*term.parts[0], node->input(index)));
        }
        return any;
      case Op:
        if (!node || !node->is(term.name)) return false;
        return inputs_hold(term, node->inputs(), inner) ||
               (node->is("Add") && inputs_hold(term, {node->input(1), node->input(0)}, inner));
      default: return true;
    }
  }
};

/// A match leaves the names of alternatives that it did not take free.
std::set<Assignment> solutions_by_matcher(const Term& pattern, Value root, const Values& values) {
  std::set<Assignment> solutions;
  detail::Matcher::run(pattern, root, [&](const Captures& captures) {
    const auto choices = [&](std::string_view name) {
      return captures.value(name) ? Values{captures.value(name)} : values;
    };
    for (Value x : choices(names[0])) {
      for (Value y : choices(names[1])) solutions.insert({x, y});
    }
    return false;
  });
  return solutions;
}

}  // namespace

TEST_CASE("the matcher finds exactly the solutions that brute force finds") {
  size_t constrained = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    Generator generator(seed);
    const std::string text = generator.graph();
    Model model = model_of(text);
    Values values;
    for (int index = 0; index < 8; ++index) values.push_back(value_named(model, fmt::format("v{}", index)));
    for (int trial = 0; trial < 12; ++trial) {
      const Term& pattern = *generator.pattern(3);
      for (Value root : values) {
        std::set<Assignment> expected;
        for (Value x : values) {
          for (Value y : values) {
            if (Oracle{{x, y}}.holds(pattern, root)) expected.insert({x, y});
          }
        }
        INFO("seed " << seed << ", trial " << trial << ", at " << root->name << " in " << text);
        REQUIRE(solutions_by_matcher(pattern, root, values) == expected);
        if (!expected.empty() && root->producer()) REQUIRE(detail::RootIndex(pattern).admits(root->producer()));
        constrained += !expected.empty() && expected.size() < values.size() * values.size() ? 1U : 0U;
      }
    }
  }
  CHECK(constrained > 1000);  // the patterns are not all trivial
}
