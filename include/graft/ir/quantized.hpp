#pragma once
// Recipes that quantise a matrix in blocks of 32 inputs, each with its own scale.

#include <numeric>

#include <graft/tensor/block_search.hpp>
#include <graft/tensor/tensor.hpp>

namespace graft {

/// How many weights share a scale.
inline constexpr int64_t quantized_block = detail::BlockTile::depth;

/// A layer's float weight, as it is stored.
struct WeightMatrix {
  Tensor stored;
  /// Whether it is `[outputs, inputs]`, and not `[inputs, outputs]`.
  bool is_outputs_first = false;
  /// The mean square of each input, up to a factor; empty if that is not known.
  List<float> importance{};

  int64_t outputs() const { return stored.shape().at(is_outputs_first ? 0 : 1); }
  int64_t inputs() const { return stored.shape().at(is_outputs_first ? 1 : 0); }
  int64_t blocks() const { return (inputs() + quantized_block - 1) / quantized_block; }
};

enum class QuantizedLayout : uint8_t {
  /// As MatMulNBits takes it: uint8 `[outputs, blocks, bytes]`, with scales `[outputs, blocks]` of either sign.
  Packed,
  /// As DequantizeLinear takes it: int4 or int8 `[outputs, inputs]`, with positive scales. The blocks must be whole.
  OutputsFirst,
  /// The transpose of that.
  InputsFirst,
};

struct QuantizedMatrix {
  Tensor codes;
  /// In the type of the weight.
  Tensor scales;
};

/// The norm of the change over that of the weight.
struct QuantizationError {
  double plain = 0;
  /// With each weight counted as in the search for its scale.
  double weighted = 0;
};

namespace detail {

class BlockScanner {
 public:
  struct Span {
    size_t first;
    size_t count;
  };
  /// A quantised tile, the outputs in its first lanes, and its block.
  using Use = std::function<void(const BlockTile&, Span outputs, size_t block)>;

  BlockScanner(WeightMatrix matrix, int bits, QuantizedLayout layout)
      : matrix_(std::move(matrix)), bits_(bits), layout_(layout) {
    if (bits != 4 && bits != 8) throw Error("weights are quantised to 4 or 8 bits, not {}", bits);
    if (matrix_.stored.rank() != 2 || !is_float(type()) || matrix_.stored.count() == 0)
      throw Error("only a float matrix can be quantised");
    if (layout != QuantizedLayout::Packed && matrix_.inputs() % quantized_block != 0)
      throw Error("{} inputs do not fill blocks of {}", matrix_.inputs(), quantized_block);
    normalize_importance();
  }

  size_t outputs() const { return static_cast<size_t>(matrix_.outputs()); }
  size_t blocks() const { return static_cast<size_t>(matrix_.blocks()); }
  ElementType type() const { return matrix_.stored.type(); }

  /// It reads the stored rows in slabs, as many as a tile needs, and takes every `step`-th slab.
  void scan(Span outputs, Span blocks, size_t step, const Use& use) const {
    const bool by_outputs = matrix_.is_outputs_first;
    const size_t slab = by_outputs ? BlockTile::lanes : BlockTile::depth;
    const auto stored_rows = static_cast<size_t>(matrix_.stored.shape()[0]);
    const size_t row_bytes = matrix_.stored.byte_size() / stored_rows;
    const Span rows = by_outputs ? outputs : inputs_of(blocks);
    const Span columns = by_outputs ? inputs_of(blocks) : outputs;
    const size_t chunk = step > 1 ? slab : (matrix_.stored.piece_size() / row_bytes / slab + 1) * slab;
    // The padding stays 0, and keeps the rows of a tile in different sets of the cache.
    const size_t stride = (columns.count / BlockTile::depth + 1) * BlockTile::depth + 2 * BlockTile::lanes;
    List<float> floats(slab * stride);
    BlockTile tile{bits_, layout_ == QuantizedLayout::Packed, type()};
    for (size_t start = 0; start < rows.count; start += chunk * step) {
      const size_t length = std::min(chunk, rows.count - start);
      const Bytes bytes = matrix_.stored.read((rows.first + start) * row_bytes, length * row_bytes);
      for (size_t top = 0; top < length; top += slab) {
        const Span own{rows.first + start + top, std::min(slab, length - top)};
        std::fill(floats.begin() + own.count * stride, floats.end(), 0.0F);
        for (size_t row = 0; row < own.count; ++row) {
          load_floats(type(), bytes.data() + (top + row) * row_bytes + columns.first * bits_of(type()) / 8,
                      columns.count, &floats[row * stride]);
        }
        by_outputs ? along_inputs(floats.data(), stride, own, blocks, tile, use)
                   : along_outputs(floats.data(), stride, outputs, own.first / BlockTile::depth, tile, use);
      }
    }
  }

 private:
  void normalize_importance() {
    constexpr float least = 1e-6F;
    List<float>& importance = matrix_.importance;
    float largest = 0;
    for (const float entry : importance) largest = std::max(largest, std::isfinite(entry) ? entry : HUGE_VALF);
    const bool is_usable = std::ssize(importance) == matrix_.inputs() && largest > 0 && std::isfinite(largest);
    importance.resize(blocks() * BlockTile::depth);
    for (float& entry : importance) entry = is_usable ? std::max(entry / largest, least) : 1;
  }

  Span inputs_of(Span blocks) const {
    const size_t first = blocks.first * BlockTile::depth;
    return {first, std::min(blocks.count * BlockTile::depth, static_cast<size_t>(matrix_.inputs()) - first)};
  }

  void along_inputs(const float* floats, size_t stride, Span outputs, Span blocks, BlockTile& tile,
                    const Use& use) const {
    for (size_t block = blocks.first; block < blocks.first + blocks.count; ++block, floats += BlockTile::depth) {
      for (size_t k = 0; k < BlockTile::depth; ++k) {
        for (size_t lane = 0; lane < BlockTile::lanes; ++lane) tile.weights[k][lane] = floats[lane * stride + k];
      }
      tile.importance = &matrix_.importance[block * BlockTile::depth];
      quantize(tile);
      use(tile, outputs, block);
    }
  }

  void along_outputs(const float* floats, size_t stride, Span outputs, size_t block, BlockTile& tile,
                     const Use& use) const {
    tile.importance = &matrix_.importance[block * BlockTile::depth];
    for (size_t done = 0; done < outputs.count; done += BlockTile::lanes) {
      for (size_t k = 0; k < BlockTile::depth; ++k)
        std::memcpy(&tile.weights[k], floats + k * stride + done, sizeof tile.weights[k]);
      quantize(tile);
      use(tile, {outputs.first + done, std::min(BlockTile::lanes, outputs.count - done)}, block);
    }
  }

  WeightMatrix matrix_;
  int bits_;
  QuantizedLayout layout_;
};

/// Stores `count` lanes of a tile, whose codes are `step` elements apart, in zeroed bytes. The low half comes first.
inline void store_codes(const BlockTile& tile, size_t count, bool is_signed, size_t first, size_t lane_step,
                        size_t step, std::byte* out) {
  const int32_t flip = is_signed ? tile.zero() : 0;
  for (size_t lane = 0; lane < count; ++lane, first += lane_step) {
    const auto code = [&](size_t k) { return tile.codes[k][lane] ^ flip; };
    if (tile.bits == 8) {
      for (size_t k = 0; k < BlockTile::depth; ++k) out[first + k * step] = static_cast<std::byte>(code(k));
    } else if (step == 1) {
      for (size_t k = 0; k < BlockTile::depth; k += 2)
        out[(first + k) / 2] = static_cast<std::byte>(code(k) | code(k + 1) << 4);
    } else {
      for (size_t k = 0, at = first; k < BlockTile::depth; ++k, at += step)
        out[at / 2] |= static_cast<std::byte>(code(k) << (at % 2 * 4));
    }
  }
}

}  // namespace detail

/// Both results search the scales again as they are read, so neither is ever held whole.
inline QuantizedMatrix quantized(const WeightMatrix& matrix, int bits, QuantizedLayout layout) {
  using detail::BlockTile;
  using Span = detail::BlockScanner::Span;
  const auto scanner = std::make_shared<const detail::BlockScanner>(matrix, bits, layout);
  const bool by_outputs = layout != QuantizedLayout::InputsFirst;
  const bool is_packed = layout == QuantizedLayout::Packed;
  // Both results have a row for each output or each block.
  const size_t row = by_outputs ? scanner->blocks() : scanner->outputs();
  const auto result = [&](ElementType type, const Ints& shape, size_t block_bytes, auto store) {
    const auto recipe = [=](size_t offset, size_t size, std::byte* out) {
      const Span rows{offset / (row * block_bytes), size / (row * block_bytes)};
      scanner->scan(by_outputs ? rows : Span{0, row}, by_outputs ? Span{0, row} : rows, 1,
                    [&](const BlockTile& tile, Span outputs, size_t block) {
                      store(tile, outputs.count, (by_outputs ? outputs.first : block) - rows.first,
                            by_outputs ? block : outputs.first, out);
                    });
    };
    constexpr size_t transposed_blocks = size_t{1} << 20U;  // each such piece scans the whole weight
    const Tensor tensor = Tensor::computed(type, shape, {matrix.stored}, row * block_bytes, recipe);
    return matrix.is_outputs_first == by_outputs
               ? tensor
               : tensor.best_read_by((transposed_blocks / row + 1) * row * block_bytes);
  };
  const auto codes = [=](const BlockTile& tile, size_t count, size_t own_row, size_t column, std::byte* out) {
    const size_t first = own_row * row * BlockTile::depth + (by_outputs ? column * BlockTile::depth : column);
    store_codes(tile, count, !is_packed, first, by_outputs ? row * BlockTile::depth : 1, by_outputs ? 1 : row, out);
  };
  const size_t width = bits_of(scanner->type()) / 8;
  const auto scales = [=](const BlockTile& tile, size_t count, size_t own_row, size_t column, std::byte* out) {
    for (size_t lane = 0, at = own_row * row + column; lane < count; ++lane, at += by_outputs ? row : 1)
      detail::store_floats(tile.scale_type, &tile.scales[lane], 1, out + at * width);
  };
  const auto ordered = [&](int64_t inputs) {
    return by_outputs ? Ints{matrix.outputs(), inputs} : Ints{inputs, matrix.outputs()};
  };
  const int64_t bytes = quantized_block * bits / 8;
  const ElementType signed_type = bits == 4 ? ElementType::Int4 : ElementType::Int8;
  return {result(is_packed ? ElementType::UInt8 : signed_type,
                 is_packed ? Ints{matrix.outputs(), matrix.blocks(), bytes} : ordered(matrix.inputs()),
                 static_cast<size_t>(bytes), codes),
          result(scanner->type(), ordered(matrix.blocks()), width, scales)};
}

/// Of a matrix with over two million weights, it measures about that many, spread evenly.
inline QuantizationError quantization_error(const WeightMatrix& matrix, int bits, QuantizedLayout layout) {
  using detail::BlockTile;
  constexpr size_t sample = size_t{1} << 21U;
  const detail::BlockScanner scanner(matrix, bits, layout);
  std::array<double, 4> sums{};  // the change and the weight: plain, then weighted
  scanner.scan({0, scanner.outputs()}, {0, scanner.blocks()}, (matrix.stored.count() - 1) / sample + 1,
               [&](const BlockTile& tile, auto /*outputs*/, size_t /*block*/) {
                 std::array<std::array<float, BlockTile::lanes>, 4> own{};
                 const int32_t zero = tile.zero();
                 for (size_t k = 0; k < BlockTile::depth; ++k) {
                   for (size_t lane = 0; lane < BlockTile::lanes; ++lane) {
                     const float weight = tile.weights[k][lane];
                     const float change = static_cast<float>(tile.codes[k][lane] - zero) * tile.scales[lane] - weight;
                     const float emphasis = tile.importance[k] * (std::abs(weight) + 2 * std::abs(tile.scales[lane]));
                     own[0][lane] += change * change;
                     own[1][lane] += weight * weight;
                     own[2][lane] += emphasis * change * change;
                     own[3][lane] += emphasis * weight * weight;
                   }
                 }
                 for (size_t i = 0; i < sums.size(); ++i)
                   sums[i] += std::accumulate(own[i].begin(), own[i].end(), 0.0F);
               });
  const auto ratio = [](double change, double weight) { return weight > 0 ? std::sqrt(change / weight) : 0; };
  return {ratio(sums[0], sums[1]), ratio(sums[2], sums[3])};
}

}  // namespace graft
