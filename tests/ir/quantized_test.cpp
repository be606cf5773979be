#include <catch2/generators/catch_generators.hpp>
#include <random>

#include <graft/ir/quantized.hpp>
#include <graft/ir/recipes.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Tensor gaussian(int64_t rows, int64_t columns) {
  std::mt19937 random(static_cast<unsigned>(rows));
  List<float> numbers(static_cast<size_t>(rows * columns));
  for (float& number : numbers) number = std::normal_distribution<float>()(random);
  return Tensor::of(ElementType::Float32, {rows, columns}, numbers);
}

/// `[outputs, inputs]`, by the definitions of MatMulNBits and DequantizeLinear.
List<double> restored(const WeightMatrix& matrix, int bits, QuantizedLayout layout) {
  const auto [codes, scales] = quantized(matrix, bits, layout);
  const std::string bytes(codes.read().text());
  const List<double> factors = scales.values<double>();
  const bool by_outputs = layout != QuantizedLayout::InputsFirst;
  List<double> numbers;
  for (int64_t n = 0; n < matrix.outputs(); ++n) {
    for (int64_t k = 0; k < matrix.inputs(); ++k) {
      const int64_t at = by_outputs ? n * matrix.blocks() * 32 + k : k * matrix.outputs() + n;
      const int byte = static_cast<unsigned char>(bytes.at(static_cast<size_t>(at * bits / 8)));
      const int field = bits == 8 ? byte : (byte >> (at % 2 * 4)) & 15;
      const int half = 1 << (bits - 1);
      const int step = layout == QuantizedLayout::Packed ? field - half : field < half ? field : field - 2 * half;
      const double scale = factors.begin()[by_outputs ? n * matrix.blocks() + k / 32 : k / 32 * matrix.outputs() + n];
      if (layout != QuantizedLayout::Packed && scale <= 0) FAIL("a scale is not positive");
      numbers.push_back(step * scale);
    }
  }
  return numbers;
}

double error_of(const List<double>& actual, const Tensor& expected, size_t step = 1) {
  const List<double> numbers = expected.values<double>();
  double change = 0;
  double whole = 0;
  for (size_t i = 0; i < numbers.size(); i += step) {
    change += (actual[i] - numbers[i]) * (actual[i] - numbers[i]);
    whole += numbers[i] * numbers[i];
  }
  return std::sqrt(change / whole);
}

}  // namespace

TEST_CASE("every layout restores the weight, to the error that is reported") {
  using enum QuantizedLayout;
  const QuantizedLayout layout = GENERATE(Packed, OutputsFirst, InputsFirst);
  const int bits = GENERATE(4, 8);
  const ElementType type = GENERATE(ElementType::Float32, ElementType::Float16);
  const Tensor weight = converted(gaussian(21, layout == Packed ? 110 : 128), type);
  const List<double> numbers = restored({weight, true}, bits, layout);
  CHECK(restored({transposed(weight), false}, bits, layout) == numbers);
  const double error = error_of(numbers, weight);
  CHECK(error < (bits == 4 ? 0.095 : 0.006));
  CHECK(std::abs(quantization_error({weight, true}, bits, layout).plain / error - 1) < 1e-3);
}

TEST_CASE("a quantised weight is the same read whole or in pieces") {
  const QuantizedLayout layout = GENERATE(QuantizedLayout::Packed, QuantizedLayout::InputsFirst);
  const auto [codes, scales] = quantized({gaussian(160, 96), GENERATE(false, true)}, 4, layout);
  for (const Tensor& tensor : {codes, scales}) {
    std::string pieces;
    for (size_t offset = 0; offset < tensor.byte_size(); offset += 700)
      pieces += tensor.read(offset, std::min<size_t>(700, tensor.byte_size() - offset)).text();
    CHECK(pieces == tensor.read().text());
  }
}

TEST_CASE("the search beats a scale from the peak alone, and favours important inputs") {
  const Tensor weight = gaussian(200, 32);
  List<double> by_peak = weight.values<double>();
  for (double* block = by_peak.begin(); block != by_peak.end(); block += 32) {
    const double scale = *std::max_element(block, block + 32, [](double a, double b) { return a * a < b * b; }) / -8;
    for (double& number : std::span(block, 32)) number = std::min(std::round(number / scale), 7.0) * scale;
  }
  const List<double> searched = restored({weight, true}, 4, QuantizedLayout::Packed);
  CHECK(error_of(searched, weight) < error_of(by_peak, weight));
  List<float> importance(32, 1);
  importance[0] = 1000;
  const List<double> favoured = restored({weight, true, importance}, 4, QuantizedLayout::Packed);
  CHECK(error_of(favoured, weight, 32) < error_of(searched, weight, 32) / 2);
}

TEST_CASE("vector instructions give the codes that plain arithmetic gives") {
  const List<float> numbers = gaussian(32, 8).values<float>();
  const List<float> importance(32, 1);
  detail::BlockTile first{4, GENERATE(false, true), ElementType::Float32, importance.data()};
  std::memcpy(&first.weights, numbers.data(), sizeof first.weights);
  detail::BlockTile second = first;
  detail::quantize(first);
  detail::quantize_by_lanes(second);
  CHECK(first.scales == second.scales);
  CHECK(first.codes == second.codes);
}

TEST_CASE("zeros stay zeros, and a weight that is not finite is an error") {
  List<double> numbers(64, GENERATE(0.0, 1e-40));
  const auto restore = [&] {
    return restored({Tensor::of(ElementType::Float32, {2, 32}, numbers), true}, 4, QuantizedLayout::OutputsFirst);
  };
  CHECK(restore() == List<double>(64, 0));
  numbers[40] = GENERATE(HUGE_VAL, -HUGE_VAL, std::nan(""));
  CHECK_THROWS_WITH(restore(), ContainsSubstring("NaN or infinite"));
}
