#pragma once
// The numbers that break rewrites.

#include <graft/testing/feeds.hpp>

namespace graft::detail {

struct Palette {
  enum class Kind : uint8_t {
    /// The inputs stay as they are.
    Ordinary,
    Zeros,
    /// A few whole numbers, so that operands are often equal.
    Ties,
    Halves,
    /// The graphs' own scalars and attributes, their negatives, and the numbers next to them.
    Constants,
    /// Within a factor of two of `magnitude`.
    Scaled,
    Nan,
    Infinities,
  };

  std::string_view name;
  Kind kind = Kind::Ordinary;
  /// For a type with float32's range, for float16, and for integers. A square of the first does not overflow.
  double magnitude = 1;
  double half_magnitude = 1;
  double integer_magnitude = 1;

  bool is_finite() const { return kind != Kind::Nan && kind != Kind::Infinities; }
};

inline constexpr auto hostile_palettes = std::to_array<Palette>({
    {"ties", Palette::Kind::Ties},
    {"numbers around 100", Palette::Kind::Scaled, 120, 15, 120},
    {"the graph's constants and their neighbours", Palette::Kind::Constants},
    {"NaN", Palette::Kind::Nan},
    {"tiny numbers", Palette::Kind::Scaled, 1e-12, 1e-4, 1},
    {"halves", Palette::Kind::Halves},
    {"large numbers", Palette::Kind::Scaled, 1e5, 300, 5e4},
    {"infinities", Palette::Kind::Infinities},
    {"zeros", Palette::Kind::Zeros},
    {"small numbers", Palette::Kind::Scaled, 2e-3, 1e-2, 2},
    {"huge numbers", Palette::Kind::Scaled, 1e17, 1e4, 4e18},
    {"numbers around 10", Palette::Kind::Scaled, 10, 5, 20},
    {"numbers around a billion", Palette::Kind::Scaled, 1e9, 2e3, 1e9},
});

/// float64 counts as float32, whose tolerance it has.
inline int fraction_bits(ElementType type) {
  return type == ElementType::BFloat16 ? 7 : type == ElementType::Float16 ? 10 : 23;
}

/// The scalars and float attributes of a model, less a mask's fill value.
inline void collect_numbers(const Model& model, List<double>& numbers) {
  constexpr double largest = 1e4;
  const auto add = [&](double number) {
    if (std::abs(number) < largest && !numbers.contains(number)) numbers.push_back(number);
  };
  for (Node node : model.graph().nodes()) {
    for (Value input : node->inputs()) add(input ? input->scalar().value_or(0) : 0);
    for (const Attribute& attribute : node->attributes) {
      for (const float number : attribute.floats) add(number);
    }
  }
}

class HostileNumbers {
 public:
  HostileNumbers(const Model& original, const Model& rewritten, Random& random) : random_(&random) {
    collect_numbers(original, constants_);
    collect_numbers(rewritten, constants_);
    for (Node node : original.graph().nodes())
      may_overflow_ =
          may_overflow_ || (has_trait(node, Trait::Rounds) && node->output() && is_integer(node->output()->type()));
  }

  /// The feed with other numbers in all of its inputs, or in one. Integers change only `with_integers`.
  NamedTensors applied(const Palette& palette, NamedTensors feed, bool with_integers) {
    const size_t only = random_->chance(0.3) && !feed.empty() ? random_->below(feed.size()) : SIZE_MAX;
    const bool is_large = palette.kind == Palette::Kind::Scaled || palette.kind == Palette::Kind::Infinities;
    with_integers = with_integers && !(is_large && may_overflow_);
    const auto negative = random_->pick<double>({0.5, 0.5, 0.5, 0, 1});
    for (size_t index = 0; index < feed.size(); ++index) {
      Tensor& tensor = feed[index].tensor;
      const ElementType type = tensor.type();
      if ((only != SIZE_MAX && only != index) || !(is_float(type) || (with_integers && is_integer(type)))) continue;
      List<double> numbers = tensor.values<double>();
      for (double& number : numbers) number = draw(palette, type, number, random_->chance(negative) ? -1 : 1);
      tensor =
          is_float(type) ? Tensor::of(type, tensor.shape(), numbers) : whole_numbers(type, tensor.shape(), numbers);
    }
    return feed;
  }

 private:
  double draw(const Palette& palette, ElementType type, double ordinary, double sign) {
    using enum Palette::Kind;
    switch (palette.kind) {
      case Ordinary: break;
      case Zeros: return random_->chance(0.8) ? sign * 0.0 : ordinary;
      case Ties: return static_cast<double>(random_->between(-1, 2));
      case Halves: return static_cast<double>(random_->between(-3, 2)) + 0.5;
      case Constants: return neighbour(type, random_->pick(constants_) * (random_->chance(0.25) ? -1 : 1));
      case Scaled:
        return sign * around(type == ElementType::Float16 ? palette.half_magnitude
                             : is_float(type)             ? palette.magnitude
                                                          : palette.integer_magnitude);
      case Nan: return is_float(type) && random_->chance(0.2) ? NAN : ordinary;
      case Infinities: return random_->chance(0.2) ? sign * HUGE_VAL : ordinary;
    }
    return ordinary;
  }

  /// It has few digits. Two that are almost equal by chance would cancel, and then any spelling gives noise.
  double around(double magnitude) {
    const double unit = std::ldexp(1.0, std::ilogb(magnitude) - 4);
    return std::round(random_->real(0.5, 2) * magnitude / unit) * unit;
  }

  double neighbour(ElementType type, double number) {
    const auto steps = static_cast<double>(random_->pick<int>({-1, 0, 0, 1}));
    if (!is_float(type)) return number + steps;
    return rounded_to(type, number) + steps * std::ldexp(1.0, std::max(std::ilogb(number), -10) - fraction_bits(type));
  }

  /// Clamped to the type. The last bit is random, so that a large one is no float's value.
  Tensor whole_numbers(ElementType type, const Ints& shape, const List<double>& numbers) {
    const bool is_signed = rounded_to(type, -1) < 0;
    const int64_t most = INT64_MAX >> (64 - bits_of(type) - (is_signed ? 0 : 1));
    Ints integers;
    for (const double number : numbers) {
      const double bounded = std::clamp(is_signed ? number : std::abs(number), -9e18, 9e18);
      const int64_t odd = std::abs(bounded) > 100 ? random_->between(0, 1) : 0;
      integers.push_back(std::clamp(static_cast<int64_t>(bounded) + odd, -most - 1, most));
    }
    return Tensor::of(type, shape, integers);
  }

  Random* random_;
  List<double> constants_{0};
  bool may_overflow_ = false;  // an integer overflow is no answer that a rewrite has to keep
};

}  // namespace graft::detail
