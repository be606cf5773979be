#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <graft/ir/recipes.hpp>
#include <graft/schema/attributes.hpp>
#include <graft/testing/random.hpp>

using namespace graft;

namespace {

Tensor counting(const Ints& shape, ElementType type = ElementType::Float32) {
  List<double> values;
  while (values.size() < count_elements(shape)) values.push_back(static_cast<double>(values.size() % 64));
  return Tensor::of(type, shape, values);
}

}  // namespace

TEST_CASE("every float16 survives conversion, and ties round to even") {
  size_t wrong = 0;
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const auto next = static_cast<uint16_t>(bits + 1);
    const float value = detail::from_float16(bits);
    const float middle = (value + detail::from_float16(next)) / 2;
    const bool right = detail::to_float16(value) == bits && detail::to_float16(-value) == (bits | 0x8000U) &&
                       detail::to_float16(middle) == (bits % 2 == 0 ? bits : next) &&
                       detail::to_float16(std::nextafter(middle, INFINITY)) == next;
    wrong += right ? 0U : 1U;
  }
  CHECK(wrong == 0);
  CHECK(detail::from_float16(0x3C00) == 1);
  CHECK(detail::from_float16(1) == 0x1p-24F);
  CHECK(detail::rounded_to(ElementType::Float16, 65519) == 65504);
  CHECK(std::isinf(detail::rounded_to(ElementType::Float16, 65520)));
  CHECK(std::isnan(detail::rounded_to(ElementType::Float16, NAN)));
  CHECK(detail::rounded_to(ElementType::BFloat16, 257) == 256);
}

TEST_CASE("recipes compute what they say") {
  CHECK(transposed(counting({2, 3})).values<int64_t>() == Ints{0, 3, 1, 4, 2, 5});
  CHECK(concatenated({counting({2, 1}), counting({2, 2})}, 1).values<int64_t>() == Ints{0, 0, 1, 1, 2, 3});
  CHECK(plus_low_rank(counting({2, 2}), counting({2, 1}), counting({1, 2}), 10).values<int64_t>() == Ints{0, 1, 2, 13});
  CHECK_THROWS_AS(plus_low_rank(counting({2, 2}), counting({2, 1}), counting({1, 1}), 1), Error);
  CHECK_THROWS_AS(concatenated({counting({2, 1}), counting({3, 1})}, 1), Error);
}

TEST_CASE("any part of a transpose, slice or broadcast has the elements that its strides name") {
  detail::Random random(1);
  const Ints numbers = all_axes(4096);
  for (int round = 0; round < 300; ++round) {
    const auto type = random.pick<ElementType>({ElementType::Int16, ElementType::Float32, ElementType::Int64});
    Ints shape;
    Ints strides;
    for (int64_t axis = random.between(0, 4); axis > 0; --axis) {
      shape.push_back(random.between(1, 9));
      strides.push_back(random.pick<int64_t>({0, 1, -1, 2, 9, -9, 18, 40, 63}));
    }
    const Tensor view = strided(Tensor::of(type, {4096}, numbers), shape, strides, 2048);
    const size_t first = random.below(view.count());
    Ints expected;
    for (size_t place = first, end = first + 1 + random.below(view.count() - first); place < end; ++place) {
      int64_t& source = expected.push_back(2048);
      for (size_t axis = 0; axis < shape.size(); ++axis)
        source += static_cast<int64_t>(place) / strides_of(shape)[axis] % shape[axis] * strides[axis];
    }
    REQUIRE(view.values<int64_t>(first, expected.size()) == expected);
  }
}

TEST_CASE("a large transpose or concatenation reads its input a stretch at a time") {
  constexpr int64_t side = 8192;
  size_t longest = 0;
  const auto fill = [&](size_t offset, size_t size, std::byte* out) {
    longest = std::max(longest, size);
    for (size_t i = (side - offset % side) % side; i < size; i += side)
      out[i] = static_cast<std::byte>((offset + i) / side % 251);
  };
  const Tensor weight = Tensor::computed(ElementType::UInt8, {side, side}, {}, 1, fill);
  const Tensor moved = converted(transposed(weight), ElementType::Int16);
  CHECK(moved.piece_size() < moved.byte_size() / 2);
  CHECK(moved.values<int64_t>(0, side).back() == (side - 1) % 251);
  CHECK(concatenated({weight, weight}, 0).values<int64_t>((side + 3) * side, 1) == Ints{3});
  CHECK(longest <= 2 * weight.piece_size());
}

TEST_CASE("a low-rank product is summed in float32 and rounded once") {
  const auto halves = [](const Ints& shape, const List<double>& values) {
    return Tensor::of(ElementType::Float16, shape, values);
  };
  // In float16, 2048 + 1 + 1 stays 2048.
  CHECK(plus_low_rank(halves({1, 1}, {0}), halves({1, 3}, {2048, 1, 1}), halves({3, 1}, {1, 1, 1}), 1).only_value() ==
        2050);
  CHECK_THROWS_AS(plus_low_rank(halves({1, 1}, {60000}), halves({1, 1}, {100}), halves({1, 1}, {100}), 1), Error);
}

TEST_CASE("a recipe reads only the rows that are asked for, and only then") {
  const Tensor data = counting({100, 64});
  size_t bytes_read = 0;
  const Tensor watched = Tensor::stored(data.type(), data.shape(), data.byte_size(), [&](size_t offset, size_t size) {
    bytes_read += size;
    return data.read(offset, size);
  });
  const Tensor packed = concatenated({plus_low_rank(watched, counting({100, 2}), counting({2, 64}), 0.5), data}, 1);
  CHECK(bytes_read == 0);
  const List<float> part = packed.values<float>(130, 5);
  CHECK(bytes_read == 64 * sizeof(float));
  const List<float> whole = packed.values<float>();
  CHECK(part == List<float>(whole.begin() + 130, whole.begin() + 135));
}

TEST_CASE("a low-rank sum is the same in whole blocks and at their edges") {
  const Tensor sum = plus_low_rank(counting({19, 21}), counting({19, 3}), transposed(counting({21, 3})), 2);
  Ints expected;
  for (int64_t row = 0; row < 19; ++row) {
    for (int64_t column = 0; column < 21; ++column) {
      int64_t& entry = expected.push_back((21 * row + column) % 64);
      for (int64_t k = 0; k < 3; ++k) entry += 2 * (3 * row + k) * (3 * column + k);
    }
  }
  CHECK(sum.values<int64_t>() == expected);
  const Tensor halves = converted(counting({64, 16}), ElementType::Float16);
  CHECK_THROWS_WITH(plus_low_rank(halves, counting({64, 1}), counting({1, 16}), 100).read(),
                    Catch::Matchers::ContainsSubstring("overflows float16"));
  CHECK(plus_low_rank(counting({64, 64}), transposed(counting({8, 64})), counting({8, 64}), 1).granule() == 256);
}

TEST_CASE("a recipe that doubles its work at each step is stored before that matters") {
  Tensor tensor = counting({32, 32});
  const Tensor zeros = strided(Tensor::scalar(ElementType::Float32, 0), {32, 32}, {0, 0});
  for (int step = 0; step < 60; ++step) tensor = plus_low_rank(tensor, tensor, zeros, 1);
  CHECK(tensor.values<float>() == counting({32, 32}).values<float>());
}
