#pragma once
// Seeded inputs that are consistent: ids within their tables, and masks, positions and KV caches that agree.

#include <graft/runner/array.hpp>
#include <graft/runner/input_sizes.hpp>
#include <graft/runner/scenarios.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft::detail {

/// Sizes to try for a scenario, in turn, until the model runs. The first has distinct lengths, to expose swapped axes.
struct Attempt {
  int64_t tokens;
  int64_t length;
  int64_t height;
  int64_t width;
  bool positive = false;
};

inline constexpr auto attempts = std::to_array<Attempt>({
    {19, 11, 64, 128},
    {5, 5, 128, 128},
    {5, 5, 128, 128, true},  // for a model that takes roots or logarithms
    {16, 16, 224, 224},
    {64, 64, 256, 256},
    {3000, 3000, 512, 512},  // audio
});

class FeedMaker {
 public:
  FeedMaker(const Interface& interface, const List<NamedSize>& fixed, const Scenario& scenario, const Attempt& attempt,
            uint64_t seed)
      : interface_(&interface),
        scenario_(&scenario),
        positive_(attempt.positive),
        seed_(seed),
        sizes_(choose_sizes(interface, fixed, scenario, attempt)),
        past_(past_length(interface, sizes_)) {}

  /// With these very sizes.
  FeedMaker(const Interface& interface, const List<NamedSize>& fixed, const Scenario& scenario,
            const SizeChoice& choice, uint64_t seed)
      : interface_(&interface),
        scenario_(&scenario),
        positive_(false),
        seed_(seed),
        sizes_(interface, fixed, choice),
        past_(past_length(interface, sizes_)) {}

  /// Equal for two makers only if their feeds differ in nothing but random numbers.
  std::string signature() const {
    std::string text =
        fmt::format("{} {} {} {}", static_cast<int>(padded()), static_cast<int>(scenario_->mask_values),
                    scenario_->has_any_positions, interface_->first(Kind::Switch) ? scenario_->switches & 7U : 0);
    for (const InputRole& role : interface_->roles)
      text += role.input->tensor && scenario_->batch == 1 ? "changed" : shape_text(shape_of(role.input));
    for (const InputRole& role : interface_->roles) {
      if (role.kind == Kind::Data && is_float(role.input->type())) return text + std::to_string(scenario_->scale);
    }
    return text;
  }

  /// Whether an enlarged axis would otherwise have the same size as another, so that the change tests something.
  bool parts_equal_sizes() const {
    for (const InputRole& role : interface_->roles) {
      for (size_t axis = 0; axis < role.input->rank(); ++axis) {
        const auto& [input, resized] = scenario_->resized[0];
        if (is_open_axis(role.input, axis) && !scenario_->resized.contains({role.input, axis}) &&
            sizes_.of(role.input)[axis] == sizes_.of(input)[resized])
          return true;
      }
    }
    return false;
  }

  /// An input with a default is overridden only in a batch of one, and only if it is float: others are often shapes.
  NamedTensors make() const {
    constexpr int64_t most_elements = int64_t{1} << 28;
    NamedTensors feed;
    for (unsigned switches = scenario_->switches; const InputRole& role : interface_->roles) {
      const bool is_on = role.kind == Kind::Switch && (std::exchange(switches, switches >> 1U) & 1U) != 0;
      Value input = role.input;
      if (input->tensor && (scenario_->batch != 1 || !is_float(input->type()))) continue;
      const Ints shape = input->tensor ? input->tensor->shape() : shape_of(input);
      require(is_runnable(input->type()), "no {} can be made up for the input {:?}", name_of(input->type()),
              input->name);
      const int64_t count = count_of(shape);
      require(count <= most_elements, "the input {:?} would have {} elements", input->name, count);
      const kernels::Random random{nullptr, kernels::Random::mix(seed_) + feed.size(), false};
      const List<double> defaults = input->tensor ? input->tensor->values<double>() : List<double>{};
      std::string bytes(static_cast<size_t>(count) * bits_of(input->type()) / 8, '\0');
      for (int64_t i = 0; i < count; ++i) {
        const double value = input->tensor ? defaults.begin()[i] * (0.5 + random.uniform(i))
                             : is_on       ? 1
                                           : element(role, shape, i, random);
        store_number(input->type(), bytes.data(), static_cast<size_t>(i), value);
      }
      feed.push_back({input->name, Tensor::from_bytes(input->type(), shape, std::move(bytes))});
    }
    return feed;
  }

 private:
  using Kind = InputRole::Kind;

  Ints shape_of(Value input) const {
    Ints shape = sizes_.of(input);
    for (const auto& [resized, axis] : scenario_->resized) {
      if (resized == input && !sizes_.is_fixed(input, axis)) shape[axis] = scenario_->broadcasts ? 1 : shape[axis] + 1;
    }
    return shape;
  }

  static int64_t past_length(const Interface& interface, const InputSizes& sizes) {
    const InputRole* cache = interface.first(Kind::Past);
    return cache ? sizes.of(cache->input, cache->size) : 0;
  }

  static InputSizes choose_sizes(const Interface& interface, const List<NamedSize>& fixed, const Scenario& scenario,
                                 const Attempt& attempt) {
    using enum Scenario::Step;
    const int64_t prompt = interface.first(Kind::Past) ? std::min<int64_t>(attempt.tokens, 64) : attempt.tokens;
    const int64_t tokens = scenario.step == Prompt ? prompt : scenario.step == Chunk ? 3 : 1;
    SizeChoice choice{scenario.batch, tokens,         scenario.step == Prompt ? 0 : prompt + 1,
                      attempt.length, attempt.height, attempt.width};
    if (scenario.empty == Scenario::Empty::Rows) choice.batch = 0;
    if (scenario.empty == Scenario::Empty::Tokens) choice.tokens = 0;
    if (scenario.empty == Scenario::Empty::Lengths) choice.length = 0;
    InputSizes sizes(interface, fixed, choice);
    // Fixed sizes may have made it a chunked prefill, which some runtimes accept only with a batch of one.
    if (scenario.step == Chunk || past_length(interface, sizes) == 0 || !interface.tokens ||
        sizes.of(interface.tokens, 1) == 1)
      return sizes;
    choice.batch = 1;
    return {interface, fixed, choice};
  }

  Scenario::Padded padded() const {
    return scenario_->padded == Scenario::Padded::Right && past_ > 0 ? Scenario::Padded::No : scenario_->padded;
  }

  /// The last row is padded, usually by a third.
  bool is_real(int64_t row, int64_t rows, int64_t column, int64_t length) const {
    if (padded() == Scenario::Padded::Wholly) return row + 1 < rows;
    const int64_t padding = row + 1 == rows && length > 1 ? (length + 2) / 3 : 0;
    return padded() == Scenario::Padded::No ||
           (padded() == Scenario::Padded::Left ? column >= padding : column < length - padding);
  }

  int64_t position(const Ints& shape, int64_t index) const {
    const int64_t tokens = shape.back();
    const int64_t rows = shape.size() > 1 ? shape[shape.size() - 2] : 1;
    int64_t real = 0;
    for (int64_t column = 0; column <= past_ + index % tokens; ++column)
      real += is_real(index / tokens % rows, rows, column, past_ + tokens) ? 1 : 0;
    return std::max<int64_t>(real - 1, 0);
  }

  /// Each row has a 1 and a 0, so a query sees some key whichever of them masks. With `Padded::Wholly`, the first row
  /// has no 1 and the second no 0.
  bool is_set(const Ints& shape, int64_t index, const kernels::Random& random) const {
    if (shape.empty()) return true;
    if (padded() == Scenario::Padded::Wholly && index < 2 * shape.back()) return index >= shape.back();
    return index % shape.back() < 2 ? index % shape.back() == 0 : random.uniform(index) < 0.5;
  }

  double mask_element(ElementType type, bool is_one, int64_t column) const {
    using enum Scenario::MaskValues;
    const auto cycle = [&](const List<double>& values) { return values[static_cast<size_t>(column) % values.size()]; };
    const Scenario::MaskValues kind = type == ElementType::Bool ? Binary : scenario_->mask_values;
    if (kind == BelowOne && is_float(type)) return cycle({1, 0.5, 0.999, 1, 0, -1, 0.25});
    if (kind == BelowOne && name_of(type).starts_with("int")) return cycle({1, -1, -3, 1, 0});
    // Every query sees the first key. Without a 2 there, a later one could cancel a causal fill: see docs/limits.md.
    if (kind == AboveOne) return cycle({2, 1, 2, 0, 1});
    if (kind == Additive && is_float(type)) return is_one ? 0 : std::numeric_limits<float>::lowest();
    return is_one ? 1 : 0;
  }

  double element(const InputRole& role, const Ints& shape, int64_t i, const kernels::Random& random) const {
    const auto below = [&](int64_t bound) { return std::floor(random.uniform(i) * static_cast<double>(bound)); };
    const auto total = [&] {
      return static_cast<double>(past_ + (interface_->tokens ? sizes_.of(interface_->tokens, 1) : 1));
    };
    const ElementType type = role.input->type();
    switch (role.kind) {
      case Kind::Indices: return below(role.size);
      case Kind::Padding:
        return mask_element(type, is_real(i / shape[1], shape[0], i % shape[1], shape[1]), i % shape[1]);
      case Kind::Mask: return mask_element(type, is_set(shape, i, random), shape.empty() ? 0 : i % shape.back());
      case Kind::Positions:
        return scenario_->has_any_positions ? below(past_ + shape.back()) : static_cast<double>(position(shape, i));
      case Kind::LastSlots: return total() - 1;
      case Kind::TotalLength: return total();
      case Kind::Switch: return 0;
      default: break;
    }
    // A few scalars are a setting, such as a speed or a scale, and a value near 0 could make the model run forever.
    if (is_float(type) && shape.size() <= 1 && count_of(shape) <= 3) return 0.5 + random.uniform(i);
    if (is_float(type)) return scenario_->scale * (positive_ ? std::abs(random.gaussian(i)) + 0.1 : random.gaussian(i));
    if (type == ElementType::Bool || is_named_as_ids(role.input)) return below(2);
    return bits_of(type) == 8 ? below(128) : 1 + below(shape.size() > 1 ? 9 : 3);  // lists are often sizes
  }

  const Interface* interface_;
  const Scenario* scenario_;
  bool positive_;
  uint64_t seed_;
  InputSizes sizes_;
  int64_t past_;
};

}  // namespace graft::detail
