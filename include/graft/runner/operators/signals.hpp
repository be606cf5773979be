#pragma once
// Fourier transforms, as products with the transform's matrix, and their windows.

#include <numbers>

#include <graft/runner/operators/shapes.hpp>

namespace graft::detail::operators {

/// The first `bins` frequencies of `[..., length, 1 or 2]`, as `[..., bins, 2]`.
inline Array fourier(const Array& x, int64_t bins, bool inverse = false) {
  constexpr int64_t longest = 8192;
  const int64_t length = x.dim(-2);
  require(x.dim(-1) == 1 || x.dim(-1) == 2, "the last axis is neither real nor complex");
  require(length > 0 && length <= longest, "a length of {} is not supported", length);
  const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  List<double> matrix;
  for (int64_t row = 0; row < length * x.dim(-1); ++row) {
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double angle = turn * static_cast<double>(row / x.dim(-1) * bin % length);
      const bool imaginary = row % x.dim(-1) == 1;
      matrix.append({imaginary ? -std::sin(angle) : std::cos(angle), imaginary ? std::cos(angle) : std::sin(angle)});
    }
  }
  const Array result = matmul(cast(as_matrix(x, -2), ElementType::Float64),
                              Array::of(x.backend(), ElementType::Float64, {length * x.dim(-1), bins * 2}, matrix));
  return cast(inverse ? result / static_cast<double>(length) : result, x.type())
      .reshaped(part_of(x.shape(), 0, x.axis(-2)) + Ints{bins, 2});
}

inline Arrays dft(Call& call) {
  const int64_t axis = call.integer("axis", -2);
  const bool inverse = call.flag("inverse");
  const bool onesided = call.flag("onesided");
  require(call[0].axis(axis) != call[0].axis(-1), "the last axis holds the complex parts");
  Array x = move_axis(call[0], axis, -2);
  const int64_t natural = inverse && onesided ? 2 * (x.dim(-2) - 1) : x.dim(-2);
  const int64_t length = count_of({call.optional(1) ? call[1].only<int64_t>() : natural});
  const int64_t half = length / 2 + 1;
  const auto fitted = [&](const Array& signal, int64_t size) {
    return pad_axis(signal, -2, 0, size - signal.dim(-2), "constant", filled(call.backend, x.type(), {}, 0));
  };
  if (!inverse || !onesided)
    return {move_axis(fourier(fitted(x, length), onesided ? half : length, inverse), -2, axis)};
  // The missing bins mirror the others, which therefore count twice in the real part.
  x = fitted(x, half);
  const Array bins = along(iota(call.backend, half), x, -2);
  x = where(equal(map(ScalarOp::Mod, {bins * 2, static_cast<double>(length)}), 0), x, x * 2);
  return {move_axis(slice(fourier(fitted(x, length), length, true), -1, 0, 1), -2, axis)};
}

inline Arrays stft(Call& call) {
  const Array signal = call[0].rank() == 2 ? unsqueeze(call[0], 2) : call[0];
  require_rank(signal, 3, "the signal");
  const Array& window = call.optional(2);
  const auto step = call[1].only<int64_t>();
  const int64_t length = call.optional(3) ? call[3].only<int64_t>() : window ? window.count() : signal.dim(1);
  require(step > 0 && length > 0 && length <= signal.dim(1), "the frames do not fit the signal");
  const int64_t parts = signal.dim(2);
  const Array frames = dense({signal, {signal.dim(1) * parts, std::min(step, signal.dim(1)) * parts, parts, 1}},
                             {signal.dim(0), (signal.dim(1) - length) / step + 1, length, parts});
  return {
      fourier(window ? frames * along(window, frames, 2) : frames, call.flag("onesided") ? length / 2 + 1 : length)};
}

/// `a - b · cos(t) + c · cos(2t)` over one period.
inline OperatorKernel cosine_window(double a, double b, double c) {
  return [=](Call& call) {
    const auto size = call[0].only<int64_t>();
    const double step = 2 * std::numbers::pi / static_cast<double>(call.flag("periodic") ? size : size - 1);
    const Array t = cast(iota(call.backend, size), ElementType::Float64) * step;
    const Array window = apply(ScalarOp::Cos, t * 2) * c - apply(ScalarOp::Cos, t) * b + a;
    return Arrays{cast(window, call.type("output_datatype", ElementType::Float32))};
  };
}

inline void add_signals(KernelTable& all) {
  all["DFT"] = widening(dft);
  all["STFT"] = widening(stft);
  all["HannWindow"] = cosine_window(0.5, 0.5, 0);
  all["HammingWindow"] = [](Call& call) {
    return cosine_window(call.real("alpha", 25.0 / 46), call.real("beta", 21.0 / 46), 0)(call);
  };
  all["BlackmanWindow"] = cosine_window(0.42, 0.5, 0.08);
}

}  // namespace graft::detail::operators
