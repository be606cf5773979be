#pragma once
// LoHa and LoKr: the change of a weight that their factors stand for. It is computed a few rows at a time.

#include <graft/ir/recipes.hpp>
#include <map>

namespace graft::rules::detail::adapters {

/// The factors of one layer, by the last word of their keys, such as `lokr_w1`.
class LycorisFactors {
 public:
  void add(const std::string& name, const Tensor& tensor) {
    if (tensor.rank() < 2 || tensor.count() == 0) throw Error("its {} is no matrix", name);
    const int64_t rows = tensor.shape()[0];
    const Tensor matrix =
        converted(tensor, ElementType::Float32).reshaped({rows, static_cast<int64_t>(tensor.count()) / rows});
    if (!factors_.try_emplace(name, matrix).second) throw Error("it has two {}; is it two adapters in one file?", name);
  }

  bool empty() const { return factors_.empty(); }

  /// That of the factorised matrices; 0 if both of LoKr's are stored whole.
  int64_t rank() const {
    for (const char* name : {"hada_w1_b", "lokr_w2_b", "lokr_w1_b"}) {
      if (factors_.contains(name)) return factors_.at(name).shape()[0];
    }
    return 0;
  }

  /// `[outputs, all inputs]`, before scaling.
  Tensor difference() const {
    const bool is_loha = factors_.begin()->first.starts_with("hada");
    size_t used = 0;
    const Tensor first = matrix(is_loha ? "hada_w1" : "lokr_w1", used);
    const Tensor second = matrix(is_loha ? "hada_w2" : "lokr_w2", used);
    if (used != factors_.size() || (is_loha && first.shape() != second.shape()))
      throw Error("its factors do not fit each other");
    return is_loha ? hadamard(first, second) : kronecker(first, second);
  }

 private:
  /// It is stored whole, or as the product of `_a` and `_b`.
  Tensor matrix(const std::string& name, size_t& used) const {
    used += factors_.contains(name) ? 1U : 2U;
    if (factors_.contains(name)) return factors_.at(name);
    if (!factors_.contains(name + "_a") || !factors_.contains(name + "_b"))
      throw Error("it lacks a factor of {}", name);
    const Tensor& left = factors_.at(name + "_a");
    const Tensor& right = factors_.at(name + "_b");
    const Tensor zeros = strided(Tensor::scalar(ElementType::Float32, 0), {left.shape()[0], right.shape()[1]}, {0, 0});
    return plus_low_rank(zeros, left, right, 1);
  }

  static List<float> floats(const Tensor& tensor, size_t first, size_t count) {
    List<float> numbers(count);
    std::memcpy(numbers.data(), tensor.read(first * sizeof(float), count * sizeof(float)).data(),
                count * sizeof(float));
    return numbers;
  }

  static Tensor hadamard(const Tensor& first, const Tensor& second) {
    const auto recipe = [=](size_t offset, size_t size, std::byte* out) {
      List<float> numbers = floats(first, offset / sizeof(float), size / sizeof(float));
      const List<float> factors = floats(second, offset / sizeof(float), numbers.size());
      std::transform(numbers.begin(), numbers.end(), factors.begin(), numbers.begin(), std::multiplies());
      std::memcpy(out, numbers.data(), size);
    };
    return Tensor::computed(ElementType::Float32, first.shape(), {first, second}, sizeof(float), recipe);
  }

  static Tensor kronecker(const Tensor& outer, const Tensor& inner) {
    const auto height = static_cast<size_t>(inner.shape()[0]);
    const auto width = static_cast<size_t>(inner.shape()[1]);
    const auto blocks = static_cast<size_t>(outer.shape()[1]);
    const size_t row_bytes = blocks * width * sizeof(float);
    const auto recipe = [=](size_t offset, size_t size, std::byte* out) {
      const List<float> scales = floats(outer, 0, outer.count());
      List<float> scaled(width);
      for (size_t row = offset / row_bytes, end = row + size / row_bytes; row < end;) {
        const size_t rows = std::min(end - row, height - row % height);
        const List<float> block = floats(inner, row % height * width, rows * width);
        for (const float* own = block.begin(); own != block.end(); own += width, ++row) {
          for (size_t column = 0; column < blocks; ++column, out += width * sizeof(float)) {
            const float scale = scales[row / height * blocks + column];
            std::transform(own, own + width, scaled.begin(), [=](float number) { return scale * number; });
            std::memcpy(out, scaled.data(), width * sizeof(float));
          }
        }
      }
    };
    const Ints shape{outer.shape()[0] * inner.shape()[0], outer.shape()[1] * inner.shape()[1]};
    return Tensor::computed(ElementType::Float32, shape, {}, row_bytes, recipe, {outer, inner});
  }

  std::map<std::string, Tensor> factors_;
};

}  // namespace graft::rules::detail::adapters
