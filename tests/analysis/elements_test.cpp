#include <numeric>
#include <random>

#include <graft/analysis/elements.hpp>

#include "support/models.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("inequalities are called impossible only if no integers satisfy them") {
  std::mt19937 generator(5);
  const auto coefficient = [&] { return static_cast<int64_t>(generator() % 7) - 3; };
  const Shape variables{Dim::unknown(), Dim::unknown_integer(), Dim::unknown_integer()};
  int refuted = 0;
  for (int round = 0; round < 300; ++round) {
    List<Ints> rows;
    Shape system;
    while (rows.size() < 5) {
      const Ints& row = rows.push_back({coefficient(), coefficient(), coefficient(), coefficient()});
      system.push_back(variables[0] * row[0] + variables[1] * row[1] + variables[2] * row[2] + row[3]);
    }
    if (detail::Inequalities::can_hold(system)) continue;
    ++refuted;
    bool solved = false;
    for (int64_t point = 0; point < int64_t{8} * 15 * 15; ++point) {
      bool all = true;
      for (const Ints& row : rows)
        all = all && row[0] * (point % 8) + row[1] * (point / 8 % 15 - 7) + row[2] * (point / 120 - 7) + row[3] >= 0;
      solved = solved || all;
    }
    CHECK_FALSE(solved);
  }
  CHECK(refuted > 50);
}

TEST_CASE("a contradiction is followed through many variables, products among them") {
  const Dim size = Dim::named("N");
  Shape chain{size * size};
  Shape system;
  while (chain.size() <= 50) {
    const Dim earlier = chain.back();
    const Dim next = chain.push_back(Dim::unknown_integer());
    system.append({next - earlier - 1, Dim::unknown() - next});
  }
  CHECK(detail::Inequalities::can_hold(joined(system, {50 - chain.back()})));
  CHECK_FALSE(detail::Inequalities::can_hold(joined(system, {49 - chain.back()})));
}

TEST_CASE("every possible case is visited once") {
  Cases cases;
  const Dim size = Dim::named("N");
  List<std::string> visited;
  CHECK(cases.all([&] {
    const Dim index = cases.index_below(smaller(size, 4));
    const bool full = cases.not_negative(size - 4);
    visited.push_back(fmt::format("{:d}{:d}", full, cases.proves(2 - index)));
    return !cases.not_negative(index - 4);
  }));
  std::sort(visited.begin(), visited.end());
  CHECK(detail::comma_separated(visited) == "01, 10, 10");
  CHECK_FALSE(cases.all([&] { return cases.not_negative(cases.index_below(size) - 1); }));
}

TEST_CASE("an element is traced through random moves to where ONNX Runtime takes it from") {
  // Each keeps the rank at 3, and works on any sizes from 2 up.
  const std::array moves{
      "{1} = Transpose<perm = [2, 0, 1]>({0})",
      "{1} = Concat<axis = 1>({0}, {0})",
      "{1} = Tile({0}, repeats)",
      "{1} = Slice({0}, last, before, one, last)",
      "{1}c = Concat<axis = 2>({0}, {0}, {0}) {1} = Slice({1}c, one, far, two, two)",
      "{1}c = Concat<axis = 0>({0}, {0}) {1}a, {1} = Split({1}c)",
      "{1} = Gather<axis = 2>({0}, picks)",
      "{1}s = Shape({0}) {1}t = Gather({1}s, order) {1} = Reshape({0}, {1}t)",
      "{1}u = Unsqueeze({0}, two) {1}e = Expand({1}u, doubled) {1} = Reshape({1}e, merged)",
      "{1} = GatherND({0}, rows)",
      "{1}h = Slice({0}, last, far) {1} = ScatterND({0}, corner, {1}h)",
  };
  std::mt19937 generator(11);
  std::vector<double> offsets(24);
  std::iota(offsets.begin(), offsets.end(), 0);
  for (int round = 0; round < 60; ++round) {
    std::string body;
    for (int step = 0; step < 3; ++step)
      body += fmt::format(fmt::runtime(moves[generator() % moves.size()]), fmt::format("v{}", step),
                          fmt::format("v{}", step + 1)) +
              ' ';
    INFO(body);
    const std::string bytes = bytes_of(R"((float[2,3,4] v0) => (v3) <int64[1] one = {1}, int64[1] two = {2},
        int64[1] last = {-1}, int64[1] far = {99999999999}, int64[1] before = {-99999999999}, int64[3] repeats = {2, 1, 2},
        int64[3] picks = {1, -1, 0}, int64[3] order = {1, 2, 0}, int64[4] doubled = {1, 1, 2, 1}, int64[3] merged = {0, 0, -1},
        int64[2,1] rows = {1, 0}, int64[1,1] corner = {0}> {)" +
                                       body + "}");
    Model model = from_bytes(bytes);
    const Array actual = run_model(bytes, {.values = {{"v0", offsets}}})[0];
    for (int sample = 0; sample < 8; ++sample) {
      Shape index;
      for (const int64_t size : actual.shape)
        index.push_back(static_cast<int64_t>(generator() % static_cast<size_t>(size)));
      const Place place{value_named(model, "v3"), index};
      const double expected = actual.values.at(static_cast<size_t>(place.offset().constant().value_or(-1)));
      Elements elements;
      CHECK(elements.all([&] {
        const Place source = elements.at(place).place;
        return source.value->is_input() && source.offset() == static_cast<int64_t>(expected);
      }));
    }
  }
}

TEST_CASE("a uniform tensor has its number, however it is made") {
  const auto number_in = [](const std::string& body) {
    Model model = model_of(
        "(float[S] x, bool[S] c) => (y) <float two = {2}, float[3] twos = {2, 2, 2}> { s = Shape(x) z = "
        "ConstantOfShape(s) " +
        body + "}");
    return uniform_number(value_named(model, "y"));
  };
  CHECK(number_in("y = Add(z, two)") == 2);
  CHECK(number_in("y = Neg(twos)") == -2);
  CHECK(number_in("y = Where(c, two, two)") == 2);
  CHECK_FALSE(number_in("y = Where(c, z, two)"));
  CHECK_FALSE(number_in("y = Mul(x, z)"));  // x may be infinite
}

TEST_CASE("a system whose elimination explodes is given up as possible") {
  std::mt19937 generator(5);
  Shape variables;
  while (variables.size() < 12) variables.push_back(Dim::unknown_integer());
  Shape system(250, 1000);  // zeros satisfy it
  for (Dim& row : system) {
    for (const Dim& variable : variables) row = row + variable * (static_cast<int64_t>(generator() % 19) - 9);
  }
  CHECK(detail::Inequalities::can_hold(system));
}
