#include <catch2/catch_test_macros.hpp>
#include <memory>
#include <random>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/iota.hpp>
#include <range/v3/view/istream.hpp>
#include <range/v3/view/transform.hpp>
#include <sstream>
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

TEST_CASE("ranges::to collects a sized, an unsized or a single-pass range into a List") {
  using graft::List;
  namespace views = ranges::views;
  const auto text = [](int number) { return std::string(20, '.') + std::to_string(number); };
  const auto is_odd = [](int number) { return number % 2 != 0; };
  CHECK((views::iota(1, 3) | views::transform(text) | ranges::to<List>()) == List<std::string>{text(1), text(2)});
  CHECK((views::iota(0, 6) | views::filter(is_odd) | ranges::to<List<int64_t>>()) == List<int64_t>{1, 3, 5});
  CHECK((views::iota(0, 1) | views::filter(is_odd) | ranges::to<List>()).empty());

  auto odd_texts = views::iota(0, 200) | views::filter(is_odd) | views::transform(text);
  const auto many = odd_texts | ranges::to<List>();
  CHECK(ranges::to_vector(many) == ranges::to_vector(odd_texts));

  std::istringstream stream("4 5 6");
  CHECK((ranges::istream<int>(stream) | ranges::to<List>()) == List<int>{4, 5, 6});
}

TEST_CASE("a List destroys the elements that it has collected when the next one throws") {
  const auto shared = std::make_shared<int>();
  const auto copy = [&](int index) { return index < 3 ? std::shared_ptr(shared) : throw std::runtime_error("no"); };
  CHECK_THROWS_AS(ranges::views::iota(0, 5) | ranges::views::transform(copy) | ranges::to<graft::List>(),
                  std::runtime_error);
  CHECK(shared.use_count() == 1);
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
