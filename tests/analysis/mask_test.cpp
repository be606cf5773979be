#include <catch2/generators/catch_generators.hpp>
#include <random>

#include <graft/analysis/mask.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// `body` makes the bool `m` from `j`, a key's index; `i`, a query's position; and `real`, the padding input.
std::string mask_model(const std::string& body) {
  return R"((float[B,S] x, float[P] past, int64[B,T] attention_mask, bool[B,1,1,1] given) => (y)
      <int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64 i3 = {3}, int64[1] first = {0}, int64[1] second = {1}, int64[2] middle = {1, 2},
       int64[2] ones = {1, 1}, int64[2] both = {0, 1}, float shown = {0}, float hidden = {-1e30},
       bool[4,4] stored = {1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1}> {
      sx = Shape(x) s = Gather(sx, i1) p = Size(past) t = Add(p, s) j = Range(i0, t, i1) at = Range(p, t, i1) i = Unsqueeze(at, second)
      s1 = Unsqueeze(s, first) t1 = Unsqueeze(t, first) p1 = Unsqueeze(p, first) plane = Concat<axis = 0>(s1, t1)
      flags = Cast<to = 9>(attention_mask) real = Unsqueeze(flags, middle) )" +
         body +
         R"( b1 = Gather(sx, first) whole = Concat<axis = 0>(b1, second, plane) all = Expand(m, whole) y = Where(all, shown, hidden) })";
}

Shape mask_logits() { return {Dim::named("B"), 1, Dim::named("S"), Dim::named("S") + Dim::named("P")}; }

MaskMeaning meaning_in(Model& model) { return mask_meaning(value_named(model, "y"), mask_logits(), -1e9); }

std::string describe(const MaskMeaning& meaning) {
  const std::array rests{"", " padding", " other"};
  return fmt::format("{}{}{}", meaning.causal ? "causal" : "full",
                     meaning.window > 0 ? fmt::format(" {}", meaning.window) : "",
                     rests.at(static_cast<size_t>(meaning.rest)));
}

/// Defines `name` as a random formula.
std::string random_condition(const std::string& name, int depth, std::mt19937& generator) {
  const auto pick = [&](const auto& options) { return options[generator() % options.size()]; };
  if (depth == 0) {
    const std::array leaves{"{0}s = {1}(i, {2}) {0} = {3}(j, {0}s) ",
                            "{0}s = Sub(i, j) {0} = {3}({0}s, {2}) ",
                            "{0} = {3}(j, {2}) ",
                            "{0} = LessOrEqual(j, i) ",
                            "{0} = LessOrEqual(j, i) ",
                            "{0} = Identity(real) ",
                            "{0}c = ConstantOfShape<value = bool[1] {{1}}>(plane) {0}k = {1}(p, {2}) {0} = Trilu<upper "
                            "= {4}>({0}c, {0}k) "};
    const char* leaf = pick(leaves);
    const char* shift = pick(std::array{"Add", "Sub"});
    const char* number = pick(std::array{"i0", "i1", "i2", "i3"});
    const char* comparison = pick(std::array{"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"});
    return fmt::format(fmt::runtime(leaf), name, shift, number, comparison, generator() % 2);
  }
  std::string text = random_condition(name + "a", depth - 1, generator);
  text += random_condition(name + "b", depth - 1, generator);
  return text + fmt::format("{0} = {1}({0}a, {0}b) ", name, pick(std::array{"And", "And", "And", "Or", "Xor"}));
}

/// Whether the mask that ONNX Runtime computes has every property that `meaning` claims.
bool agrees(const MaskMeaning& meaning, const std::string& bytes, const Feed& feed) {
  const int64_t past = feed.sizes.at("P");
  const int64_t total = feed.sizes.at("T");
  const Array mask = run_model(bytes, {feed.sizes, feed.values})[0];
  bool holds = true;
  for (int64_t offset = 0; const double bias : mask.values) {
    const int64_t key = offset % total;
    const int64_t distance = past + offset / total % (total - past) - key;
    const double real =
        feed.values.at("attention_mask")[static_cast<size_t>(offset / total / (total - past) * total + key)];
    const bool outside = (meaning.causal && distance < 0) || (meaning.window > 0 && distance >= meaning.window);
    const bool shown = !outside && (meaning.rest == MaskMeaning::Rest::Nothing || real != 0);
    holds = holds && ((bias == 0) == shown || (!outside && meaning.rest == MaskMeaning::Rest::Other));
    ++offset;
  }
  return holds;
}

}  // namespace

TEST_CASE("a mask is known by what it computes") {
  const auto [body, expected] = GENERATE(table<std::string, std::string>({
      {"m = LessOrEqual(j, i)", "causal"},
      {"k = Add(i, i1) c = Less(j, k) m = And(real, c)", "causal padding"},
      {"c = ConstantOfShape<value = bool[1] {1}>(plane) m = Trilu<upper = 0>(c, p)", "causal"},
      {"c = ConstantOfShape<value = bool[1] {1}>(plane) m = Trilu<upper = 0>(c)", "causal other"},
      {"d = Sub(i, j) a = Less(d, i3) b = GreaterOrEqual(d, i0) c = And(a, b) m = And(c, real)", "causal 3 padding"},
      {"rows = Gather(stored, at) m = Gather<axis = 1>(rows, j)", "causal 2"},
      {"r = Range(i0, s, i1) u = Unsqueeze(r, second) new = LessOrEqual(r, u) sp = Concat<axis = 0>(s1, p1) "
       "old = ConstantOfShape<value = bool[1] {1}>(sp) m = Concat<axis = 1>(old, new)",
       "causal"},
      {"b = Gather(sx, i0) sm = Shape(flags) w = Gather(sm, i1) rows = Range(i0, b, i1) starts = Mul(rows, w) u = "
       "Unsqueeze(starts, second) "
       "index = Add(u, j) rest = Neg(second) flat = Reshape(flags, rest) g = Gather(flat, index) m = Unsqueeze(g, "
       "middle)",
       "full padding"},
      {"m = Identity(real)", "full padding"},
      {"m = Not(real)", "full other"},
      {"m = Equal(j, j)", "full"},
      {"m = Less(j, i)", "causal other"},
      {"c = LessOrEqual(j, i) m = And(c, given)", "causal other"},
      {"c = LessOrEqual(j, i) m = Or(c, given)", "full other"},
      // Beyond 2,048, float16 takes neighbouring positions for equal.
      {"a = Cast<to = 10>(j) b = Cast<to = 10>(i) m = LessOrEqual(a, b)", "full other"},
      {"a = Cast<to = 2>(j) b = Cast<to = 2>(i) m = LessOrEqual(a, b)", "full other"},
  }));
  INFO(body);
  Model model = model_of(mask_model(body));
  CHECK(describe(meaning_in(model)) == expected);
}

TEST_CASE("what is claimed of a random mask holds when it is computed") {
  std::mt19937 generator(3);
  const std::vector<Feed> steps = all_steps();
  int understood = 0;
  for (int round = 0; round < 150; ++round) {
    const std::string body = random_condition("m", 1 + round % 2, generator);
    const std::string bytes = bytes_of(mask_model(body));
    Model model = from_bytes(bytes);
    const MaskMeaning meaning = meaning_in(model);
    INFO(body << describe(meaning));
    understood += meaning.rest == MaskMeaning::Rest::Other ? 0 : 1;
    for (const size_t step : {1U, 4U, 5U}) CHECK(agrees(meaning, bytes, steps[step]));
  }
  CHECK(understood > 20);
}

TEST_CASE("the cases of a mask are gone through only where its meaning depends on them") {
  const auto [first, last, expected, most_cases] = GENERATE(table<std::string, std::string, std::string, size_t>({
      {"real", "m = Identity(u10)", "full other", 32},   // the search for a padding input ends once it is found
      {"given", "m = Identity(u10)", "full other", 32},  // or does not begin
      // Only the search for a window runs to the limit of 256.
      {"given", "own = Equal(j, i) c = LessOrEqual(j, i) o = Or(u10, own) m = And(c, o)", "causal other", 256 + 32},
  }));
  INFO(first << ' ' << last);
  std::string body = fmt::format("number = Cast<to = 1>(given) u0 = Identity({}) ", first);
  for (int flag = 1; flag <= 10; ++flag)  // each doubles the cases
    body += fmt::format("f{0} = IsNaN(number) u{0} = Xor(u{1}, f{0}) ", flag, flag - 1);
  Model model = model_of(mask_model(body + last));
  detail::MaskReader reader(value_named(model, "y"), mask_logits(), -1e9);
  CHECK(describe(reader.run()) == expected);
  CHECK(reader.cases_examined() < most_cases);
}

TEST_CASE("a matrix that stands where a scalar belongs is no padding input") {
  const std::string body =
      GENERATE("k = Range(attention_mask, t, i1) m = LessOrEqual(k, i)",
               "k = Range(i0, t, attention_mask) m = LessOrEqual(k, i)",
               "c = ConstantOfShape<value = bool[1] {1}>(plane) m = Trilu<upper = 0>(c, attention_mask)");
  Model model = model_of(mask_model(body));
  CHECK(describe(meaning_in(model)) == "full other");
}

TEST_CASE("a query that is no padding must provably see its own key") {
  const auto may_hide = [](const std::string& body) {
    Model model = model_of(mask_model("c = LessOrEqual(j, i) own = Equal(j, i) " + body));
    return may_hide_all(value_named(model, "y"), mask_logits(), -1e9);
  };
  CHECK_FALSE(may_hide("m = And(c, real)"));
  CHECK_FALSE(may_hide("o = Or(given, own) r = And(o, real) m = And(c, r)"));
  CHECK(may_hide("m = And(c, given)"));
  CHECK(may_hide("m = Less(j, i)"));
  CHECK_FALSE(may_hide_all(nullptr, mask_logits(), -1e9));
}
