#include <catch2/catch_test_macros.hpp>
#include <random>
#include <string>
#include <vector>

#include <graft/support/small_list.hpp>

TEST_CASE("a List behaves as a std::vector under random edits") {
  std::mt19937 random(1);
  graft::List<std::string> list;
  std::vector<std::string> expected;
  for (int step = 0; step < 3000; ++step) {
    const std::string text(20 + random() % 5, static_cast<char>('a' + step % 26));  // too long to be stored inline
    const size_t place = random() % (list.size() + 1);
    const auto expected_place = expected.begin() + static_cast<std::ptrdiff_t>(place);
    const auto choice = random() % 7;
    if (choice < 2 || place == list.size()) {
      list.insert(list.begin() + place, text);
      expected.insert(expected_place, text);
    } else if (choice == 2) {
      list.push_back(list[place]);
      expected.push_back(expected[place]);
    } else if (choice == 3) {
      list.erase(list.begin() + place);
      expected.erase(expected_place);
    } else if (choice == 4) {
      list.resize(place + 2);
      expected.resize(place + 2);
    } else if (choice == 5 && list.size() < 500) {
      list.append(list);
      const std::vector<std::string> copy = expected;
      expected.insert(expected.end(), copy.begin(), copy.end());
    } else {
      REQUIRE(list.pop_back() == expected.back());
      expected.pop_back();
      list = graft::List<std::string>(list);
    }
    REQUIRE(std::vector(list.begin(), list.end()) == expected);
  }
  CHECK_THROWS_AS(list.at(list.size()), std::out_of_range);
}

TEST_CASE("a SmallList keeps its elements as it outgrows its storage, and its copies are their own") {
  using Texts = graft::detail::SmallList<std::string, 2>;
  Texts list;
  graft::List<std::string> expected;
  for (char letter = 'a'; letter < 'f'; ++letter) {
    list.push_back(expected.push_back(std::string(20, letter)));
    Texts copy = list;
    Texts assigned;
    assigned.resize(3);
    assigned = list;
    CHECK(assigned.list() == expected);
    CHECK(copy.list() == expected);
    copy[0] = assigned[0] = "other";
    CHECK(list.list() == expected);
  }
}
