#include <catch2/generators/catch_generators.hpp>

#include <graft/analysis/mask.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// The values up to and beyond the diagonal of `y`, which `body` makes from the indices `i` and `j` or the shape
/// `square`.
std::string triangle_in(const std::string& body) {
  Model model = model_of(R"((float[S] x, bool[S,S] given) => (y)
      <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1}, int64[2] both = {0, 1},
       int64[2] origin = {0, 0}, int64[2] below = {1, 0}, float shown = {0}, float hidden = {-9}, float[3,3] stored = {1, 0, 0, 1, 1, 0, 1, 1, 1}> {
      s = Shape(x) n = Squeeze(s) j = Range(zero, n, one) i = Unsqueeze(j, second) square = Concat<axis = 0>(s, s) )" +
                         body + "}");
  Value mask = value_named(model, "y");
  const auto triangle = triangle_of(mask, mask->dim(-2), mask->dim(-1));
  return triangle ? fmt::format("{} {}", triangle->up_to_diagonal, triangle->beyond_diagonal) : "other";
}

}  // namespace

TEST_CASE("a mask is known by what it computes") {
  const auto [body, expected] = GENERATE(table<std::string, std::string>({
      {"m = LessOrEqual(j, i) y = Where(m, shown, hidden)", "0 -9"},
      {"k = Add(i, one) m = Less(j, k) y = Where(m, shown, hidden)", "0 -9"},
      {"m = Greater(j, i) f = Cast<to = 1>(m) y = Mul(f, hidden)", "-0 -9"},
      {"m = Less(j, i) t = Transpose(m) u = Not(t) y = Unsqueeze(u, both)", "1 0"},
      {"c = ConstantOfShape<value = float[1] {-9}>(square) y = Trilu(c, one)", "0 -9"},
      {"y = Slice(stored, origin, square, both)", "1 0"},
      {"c = ConstantOfShape(square) y = Mul(c, shown)", "0 0"},
      {"m = Less(j, i) y = Where(m, shown, hidden)", "other"},
      {"m = LessOrEqual(i, j) y = Where(m, shown, hidden)", "other"},
      {"c = ConstantOfShape<value = float[1] {-9}>(square) y = Trilu(c)", "other"},
      {"y = Slice(stored, below, square, both)", "other"},
      {"m = LessOrEqual(j, i) y = And(m, given)", "other"},
      {"m = Equal(j, i) y = Not(m)", "other"},
  }));
  INFO(body);
  CHECK(triangle_in(body) == expected);
}
