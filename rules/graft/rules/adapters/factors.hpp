#pragma once
// Combines all updates of one weight into a single product of two lazily computed matrices.

#include <graft/rules/adapters/placement.hpp>

namespace graft::rules::detail::adapters {

/// Throws on NaN or infinity, so that a broken adapter does not become a broken model.
inline List<float> finite_numbers(const Tensor& tensor, const std::string& what) {
  List<float> numbers(tensor.count());
  const Bytes bytes = converted(tensor, ElementType::Float32).read();
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), bytes.span.size());
  for (const float number : numbers) {
    if (!std::isfinite(number)) throw Error("{} holds {}", what, number);
  }
  return numbers;
}

inline std::string describe(const Update& update) {
  return fmt::format("the layer {:?} of {:?}", update.change->name, update.adapter->path);
}

/// One of the two matrices: `[size, rank]`, or its transpose with `rank_first`. `Side::Inputs` stacks the down factors.
/// `Side::Outputs` stacks the scaled up factors, each scattered to its layer's outputs within the weight.
class Factors {
 public:
  enum class Side : uint8_t { Inputs, Outputs };

  static Tensor of(const List<Update>& updates, Side side, int64_t size, bool rank_first) {
    List<Piece> pieces;
    int64_t rank = 0;
    for (const Update& update : updates) {
      if (update.change->rank() > 0)
        pieces.push_back(piece_of(update, side, std::exchange(rank, rank + update.change->rank())));
    }
    const auto fill = [=](size_t, size_t bytes, std::byte* out) {
      List<float> all(static_cast<size_t>(size * rank));
      for (const Piece& piece : pieces) piece.write(all.data(), rank_first ? 1 : rank, rank_first ? size : 1);
      std::memcpy(out, all.data(), bytes);
    };
    return Tensor::computed(ElementType::Float32, rank_first ? Ints{rank, size} : Ints{size, rank}, {}, 0, fill);
  }

 private:
  /// One update's factor. It owns its data, because the recipe outlives the adapters.
  struct Piece {
    Tensor tensor;
    std::string what;
    bool is_up;
    int64_t first_rank;
    int64_t rank;
    float scale;
    PackedSlice slice;

    void write(float* all, int64_t row_step, int64_t rank_step) const {
      const List<float> numbers = finite_numbers(tensor, what);
      const int64_t rows = std::ssize(numbers) / rank;
      for (int64_t row = 0; row < rows; ++row) {
        float* out = all + (is_up ? place_in(slice, row) : row) * row_step + first_rank * rank_step;
        for (int64_t k = 0; k < rank; ++k)
          out[k * rank_step] = scale * numbers.begin()[is_up ? row * rank + k : k * rows + row];
      }
    }
  };

  static Piece piece_of(const Update& update, Side side, int64_t first_rank) {
    const AdapterLayer& change = *update.change;
    const Layer& layer = *update.layer;
    if (side == Side::Outputs)
      return {change.up,  describe(update), true, first_rank, change.rank(), static_cast<float>(update.scale()),
              layer.slice};
    return {in_layout_of(layer, change.down), describe(update), false, first_rank, change.rank(), 1, {}};
  }
};

}  // namespace graft::rules::detail::adapters
