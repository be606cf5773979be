#include <catch2/catch_test_macros.hpp>
#include <random>

#include <graft/ir/size_relations.hpp>

using namespace graft;

TEST_CASE("sizes are polynomials") {
  const Dim b = Dim::named("B");
  const Dim s = Dim::named("S");
  CHECK(b * 8 * s == s * (b * 4) * 2);
  CHECK((s + b) * (s - b) == s * s - b * b);
  CHECK(divide(b * s * 320, b * 8) == s * 40);
  CHECK(divide_exactly((s + 1) * (b + 1) * 4, s + 1) == b * 4 + 4);
  CHECK_FALSE(divide_exactly(s + 1, 2));
  CHECK(divide(s * 2 + 1, 2) == s);
  CHECK((divide(s - 1, 2) + 1).minimum() == 1);
}

TEST_CASE("the name of a size is never parsed") {
  CHECK(Dim::named("P + 1") != Dim::named("P") + 1);
  CHECK(Dim::named("2*B").text() != (Dim::named("B") * 2).text());
  CHECK(Dim::named("7") != 7);
  CHECK(Dim::unknown() != Dim::unknown());
}

TEST_CASE("a size that overflows becomes unknown") {
  CHECK_FALSE((Dim(INT64_MAX) + 1).is_constant());
  CHECK_FALSE((Dim(INT64_MAX) * 2).minimum());
  CHECK_FALSE(divide(INT64_MIN, -1).is_constant());
}

TEST_CASE("two overflows are never taken for the same size") {
  const Dim large = Dim::named("A") * INT64_MAX;
  CHECK(large + large != large + large);
  CHECK(large * 2 != large * 2);
}

TEST_CASE("broadcasting never assumes that a free size is not 1") {
  const Dim a = Dim::named("A");
  const Dim b = Dim::named("B");
  CHECK(broadcast(a, b) != a);
  CHECK(broadcast(a, broadcast(b, a)) == broadcast(a, b));
  CHECK(broadcast(a * 2, b) == a * 2);
  CHECK(broadcast(a, smaller(a, 77)) == a);
}

TEST_CASE("random expressions agree with integer arithmetic") {
  std::mt19937 random(2);
  const auto pick = [&](size_t count) { return static_cast<int64_t>(random() % count); };
  for (int trial = 0; trial < 400; ++trial) {
    std::vector<std::pair<Dim, int64_t>> pool{
        {Dim::named("A"), pick(7)}, {Dim::named("B"), pick(7)}, {2, 2}, {-3, -3}, {1, 1}};
    detail::SizeRelations values;
    for (size_t i = 0; i < 2; ++i) values.learn_equal(pool[i].first, pool[i].second);
    for (int step = 0; step < 5; ++step) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      std::vector<std::pair<Dim, int64_t>> results{{a + b, x + y},
                                                   {a - b, x - y},
                                                   {a * b, x * y},
                                                   {smaller(a, b), std::min(x, y)},
                                                   {larger(a, b), std::max(x, y)}};
      if (y != 0) results.emplace_back(divide(a, b), x / y);
      const auto& [dim, number] = pool.emplace_back(results[random() % results.size()]);
      INFO(dim.text());
      REQUIRE(values.resolve(dim).constant() == number);
      REQUIRE(dim.minimum().value_or(INT64_MIN) <= number);
    }
  }
}

TEST_CASE("an equality whose only pair of factors is itself does not recurse for ever") {
  const Dim batch = Dim::named("B");
  const Dim whole = larger(batch, 1) * smaller(batch, 1);
  detail::SizeRelations relations;
  relations.learn_equal(broadcast(batch, whole), whole);
  relations.learn_equal(batch, whole);
  CHECK(relations.resolve(batch) == batch);
}
