#pragma once
// Integer products are computed in float64, which represents them exactly.

#include <graft/runner/operators/products.hpp>
#include <graft/runner/operators/windows.hpp>

namespace graft::detail::operators {

/// A scale or zero point, shaped to broadcast to `x`: per tensor, per entry of `axis`, or per block of it.
inline Array parameter_for(const Array& x, const Array& given, ElementType type, int64_t axis, int64_t block = 0) {
  if (!given) return filled(x.backend(), type, {}, 0);
  const Array parameter = cast(given, type);
  if (parameter.count() == 1) return parameter.reshaped({});
  if (block <= 0) return parameter.rank() == 1 ? along(parameter, x, axis) : parameter;
  Ints blocks = all_axes(static_cast<size_t>(x.dim(axis)));
  for (int64_t& index : blocks) index /= block;
  return take(parameter, axis, blocks);
}

inline Array without_zero_point(const Array& x, const Array& zero, int64_t axis) {
  return cast(x, ElementType::Float64) - parameter_for(x, zero, ElementType::Float64, axis);
}

inline Array saturated(const Array& steps, const Array& zero, ElementType type) {
  require(!is_float(type), "it does not give {}", name_of(type));
  const auto bound = [&](bool largest) { return cast(extreme(steps.backend(), type, largest), steps.type()); };
  return cast(clamp(apply(ScalarOp::Round, steps) + zero, bound(false), bound(true)), type);
}

inline Arrays quantize(Call& call, bool forward) {
  call.ignore({"saturate"});
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  const Array& zero_point = call.optional(2);
  const ElementType real = forward ? call.type("precision", call[1].type()) : working_type(call[1].type());
  const Array scale = parameter_for(call[0], call[1], real, axis, block);
  const Array zero = parameter_for(call[0], zero_point, working_type(real), axis, block);
  const Array x = cast(call[0], real);
  if (!forward) return {cast((x - zero) * scale, call.type("output_dtype", call[1].type()))};
  return {saturated(widened(x / scale), zero,
                    call.type("output_dtype", zero_point ? zero_point.type() : ElementType::UInt8))};
}

inline Arrays dynamic_quantize(Call& call) {
  const Array& x = call[0];
  const auto bound = [&](ScalarOp op) { return map(op, {reduce(op, x, all_axes(x.shape().size())).reshaped({}), 0}); };
  const Array low = bound(ScalarOp::Min);
  const Array span = bound(ScalarOp::Max) - low;
  const Array scale = where(equal(span, 0), 1, span / 255);
  const Array zero = apply(ScalarOp::Round, clamp(apply(ScalarOp::Neg, low) / scale, 0, 255));
  return {saturated(x / scale, zero, ElementType::UInt8), scale, cast(zero, ElementType::UInt8)};
}

/// Requantises the integer sums of a QLinear operator. The second operand may have a scale for each entry of `axis`.
inline Array requantized(const Array& sums, Call& call, int64_t axis) {
  const auto parameter = [&](size_t input, int64_t along_axis) {
    return parameter_for(sums, call[input], ElementType::Float32, along_axis);
  };
  const Array factor = parameter(1, -2) * parameter(4, axis) / parameter(6, -2);
  return saturated(cast(sums, ElementType::Float32) * factor, parameter(7, -2), call[7].type());
}

/// `[rows, count]` fields of `bits` bits, the low ones of each byte first.
inline Array unpacked(const Array& bytes, int64_t rows, int64_t count, int64_t bits) {
  require_type(bytes, ElementType::UInt8);
  Ints fields;
  for (int64_t byte = 0; byte < 256; ++byte) {
    for (int64_t shift = 0; shift < 8; shift += bits) fields.push_back((byte >> shift) & ((1 << bits) - 1));
  }
  const Array table = Array::of(bytes.backend(), ElementType::UInt8, {256, 8 / bits}, fields);
  const Array all = take(table, 0, bytes.values<int64_t>());
  return rows == 0 ? all.reshaped({0, count}) : slice(all.reshaped({rows, all.count() / rows}), 1, 0, count);
}

inline Arrays mat_mul_n_bits(Call& call) {
  call.ignore({"accuracy_level"});  // it only allows less precision
  const int64_t depth = call.integer("K");
  const int64_t width = call.integer("N");
  const int64_t block = call.integer("block_size");
  const int64_t bits = call.integer("bits", 4);
  require(count_of({depth, width, block}) > 0 && Ints{2, 4, 8}.contains(bits),
          "{} bits, or an empty weight, are not supported", bits);
  const Ints blocks{width, (depth + block - 1) / block, 1};
  const ElementType type = call[0].type();
  Array zero = call.optional(3) ? call[3] : filled(call.backend, type, blocks, 1 << (bits - 1));
  if (!is_float(zero.type())) zero = cast(unpacked(zero, width, blocks[1], bits), type);
  const Array steps =
      cast(unpacked(call[1], width, blocks[1] * block, bits), type).reshaped(with_size(blocks, 2, block));
  const Array weight = slice(as_matrix((steps - zero.reshaped(blocks)) * call[2].reshaped(blocks), 1), 1, 0, depth);
  const Array rows = matmul(as_matrix(call[0], -1), weight, false, true);
  return {biased(rows, call.optional(5)).reshaped(with_size(call[0].shape(), call[0].axis(-1), width))};
}

/// Gathers rows of a table that is block-quantised along its last axis. A uint8 table may pack sub-byte entries.
inline Arrays gather_block_quantized(Call& call) {
  const Array& table = call[0];
  require(table.rank() == 2 && table.axis(call.integer("gather_axis", 0)) == 0 &&
              table.axis(call.integer("quantize_axis", 1)) == 1,
          "only the rows of a matrix are supported");
  const int64_t bits = call.integer("bits", 4);
  const int64_t block = call.integer("block_size", 128);
  require(block > 0 && Ints{2, 4, 8}.contains(bits), "{} bits in blocks of {} are not supported", bits, block);
  const bool in_bytes = !is_packed(call.node->input(0)->type());
  const Ints rows = call[1].values<int64_t>();
  const int64_t width = table.dim(1) * (in_bytes ? 8 / bits : 1);
  const auto entries = [&](const Array& all, int64_t count) {
    return cast(in_bytes ? unpacked(take(all, 0, rows), std::ssize(rows), count, bits) : take(all, 0, rows),
                ElementType::Float32);
  };
  const Array steps = entries(table, width);
  const Array scales = take(call[2], 0, rows);
  const auto spread = [&](const Array& each_block) { return parameter_for(steps, each_block, steps.type(), 1, block); };
  const Array centered =
      call.optional(3) ? steps - spread(entries(call[3], scales.dim(1))) : steps - (in_bytes ? 1 << (bits - 1) : 0);
  return {cast(centered * spread(scales), scales.type()).reshaped(call[1].shape() + Ints{width})};
}

inline void add_quantized(KernelTable& all) {
  all["QuantizeLinear"] = [](Call& call) { return quantize(call, true); };
  all["DequantizeLinear"] = [](Call& call) { return quantize(call, false); };
  all["DynamicQuantizeLinear"] = dynamic_quantize;
  all["MatMulInteger"] = [](Call& call) {
    const Array sums =
        mat_mul(without_zero_point(call[0], call.optional(2), -2), without_zero_point(call[1], call.optional(3), -1));
    return Arrays{cast(sums, ElementType::Int32)};
  };
  all["ConvInteger"] = [](Call& call) {
    const Array sums = convolve(call, without_zero_point(call[0], call.optional(2), 1),
                                without_zero_point(call[1], call.optional(3), 0));
    return Arrays{cast(sums, ElementType::Int32)};
  };
  all["QLinearMatMul"] = [](Call& call) {
    const Array sums = mat_mul(without_zero_point(call[0], call[2], -2), without_zero_point(call[3], call[5], -1));
    return Arrays{requantized(sums, call, -1)};
  };
  all["QLinearConv"] = [](Call& call) {
    const Array sums = convolve(call, without_zero_point(call[0], call[2], 1), without_zero_point(call[3], call[5], 0));
    return Arrays{requantized(call.optional(8) ? biased(sums, cast(call[8], sums.type()), 1) : sums, call, 1)};
  };
  all["com.microsoft::GatherBlockQuantized"] = gather_block_quantized;
  all["com.microsoft::MatMulNBits"] = widening(mat_mul_n_bits);
}

}  // namespace graft::detail::operators
