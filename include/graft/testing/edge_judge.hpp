#pragma once
// Compares a rewritten graph with its original on hostile numbers and sizes. The original may overflow or lose all
// precision there, and what it then gives is no answer that a rewrite has to keep.

#include <range/v3/algorithm/all_of.hpp>

#include <graft/match/mismatch.hpp>
#include <graft/testing/hostile_numbers.hpp>
#include <graft/testing/judge.hpp>

namespace graft::detail {

class EdgeJudge {
 public:
  EdgeJudge(const Model& original, const Model& rewritten, const Device& device, double tolerance)
      : original_(&original),
        rewritten_(&rewritten),
        device_(&device),
        expected_(interpreted(original, device, {})),
        actual_(interpreted(rewritten, device, {0, shared_streams(original, rewritten)})),
        is_exact_(all_nodes_are(original, moves_data) && all_nodes_are(rewritten, moves_data)),
        keeps_nan_(
            all_nodes_are(original, [](Node node) { return moves_data(node) || has_trait(node, Trait::Elementwise); })),
        tolerance_(is_exact_ ? 0 : tolerance) {}

  /// Neither graph computes anything but Casts, so no rounding may differ.
  bool is_exact() const { return is_exact_; }

  /// Empty if they agree, or the original does not run.
  std::string problem_on(const NamedTensors& feed, const Palette& palette) const {
    List<Tensor> expected;
    List<Tensor> actual;
    if (failure_of([&] { expected = expected_(feed); })) return {};
    if (const auto error = failure_of([&] { actual = actual_(feed); }))
      return fmt::format("the second model fails on {}: {}", palette.name, *error);
    for (size_t output = 0; output < expected.size(); ++output) {
      if (const std::string text = difference(expected[output], actual.at(output), output, feed, palette);
          !text.empty())
        return fmt::format("mismatch on {}: {:?} has {}", palette.name, original_->graph().output_slots[output].name,
                           text);
    }
    return {};
  }

 private:
  /// Rounding in intermediate values of about 1 is allowed for, however small the results are.
  static constexpr double least_scale = 0.25;

  static bool moves_data(Node node) { return schema_of(node) && schema_of(node)->float16 == Float16Use::MovesData; }
  static bool all_nodes_are(const Model& model, bool (*test)(Node)) {
    return ranges::all_of(reachable_nodes(model), test);
  }

  /// Infinite where just one is finite. NaN and an infinity count as the same failure, unless the graphs are exact.
  double distance(double a, double b) const {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
    if (std::isfinite(a) && std::isfinite(b)) return std::abs(a - b);
    return !is_exact_ && !std::isfinite(a) && !std::isfinite(b) && (std::isnan(a) || std::isnan(b)) ? 0 : HUGE_VAL;
  }

  std::string difference(const Tensor& expected, const Tensor& actual, size_t output, const NamedTensors& feed,
                         const Palette& palette) const {
    if (expected.type() != actual.type())
      return fmt::format("the type {} instead of {}", actual.type(), expected.type());
    if (expected.shape() != actual.shape())
      return fmt::format("shape {} instead of {}", actual.shape(), expected.shape());
    if (have_equal_bytes(expected, actual)) return {};
    const bool is_real = is_float(expected.type());
    if (!is_real && !keeps_nan_ && palette.kind == Palette::Kind::Nan) return {};  // as where ArgMax puts a NaN
    const List<double> wanted = expected.values<double>();
    const List<double> got = actual.values<double>();
    double scale = least_scale;
    for (const double number : wanted) scale = std::isfinite(number) ? std::max(scale, std::abs(number)) : scale;
    double allowed = is_real ? tolerance_ * scale : 0;
    std::optional<List<double>> noise;
    for (size_t index = 0; index < wanted.size(); ++index) {
      // How far a NaN spreads through a sum depends on the order of its terms.
      const bool is_answer =
          std::isfinite(wanted[index]) || is_exact_ || (keeps_nan_ && palette.kind != Palette::Kind::Scaled);
      if (is_real && (!is_answer || distance(wanted[index], got[index]) <= allowed)) continue;
      if (!noise) {
        noise = is_exact_ ? List<double>(wanted.size()) : noise_of(output, wanted, feed, palette);
        double largest = 0;
        for (const double moved : *noise) largest = std::isfinite(moved) ? std::max(largest, moved) : largest;
        if (!is_real)
          return largest > 0 || noise->contains(HUGE_VAL) ? "" : "a difference: " + compare(expected, actual).fault;
        allowed += 4 * largest;
      }
      if (std::isfinite((*noise)[index]) && distance(wanted[index], got[index]) > allowed) {
        const bool may_cancel = palette.kind == Palette::Kind::Constants && !keeps_nan_;
        if (may_cancel && agree_in_float64(output, index, feed, allowed)) continue;
        return fmt::format("{} instead of {} at element {}", number_text(got[index], actual.type()),
                           number_text(wanted[index], expected.type()), index);
      }
    }
    return {};
  }

  /// How far each element of the original moves in float64, or with other rounding. Infinite if anything overflows.
  List<double> noise_of(size_t output, const List<double>& wanted, const NamedTensors& feed,
                        const Palette& palette) const {
    List<double> noise(wanted.size());
    NamedTensors inputs = feed;
    const auto run = [&](const Model& model, const std::function<void(Value, Array&)>& observe) {
      failure_of([&] {
        const List<double> moved =
            interpreted(model, *device_, {}, observe)(in_precision_of(model.graph(), inputs))[output].values<double>();
        for (size_t index = 0; index < std::min(noise.size(), moved.size()); ++index)
          noise[index] = std::max(noise[index], distance(wanted[index], moved[index]));
      });
    };
    // The logits of a fused attention cannot be observed, so its inputs stand for them.
    const bool hides_logits = palette.kind == Palette::Kind::Scaled && !all_nodes_are(*original_, is_no_attention);
    bool overflows = hides_logits && ranges::any_of(feed, has_square_out_of_range, &NamedTensor::tensor);
    run(*original_, [&](Value value, Array& result) {
      if (palette.kind != Palette::Kind::Scaled || !is_float(result.type())) return;
      // Close to the limit, the order of a sum decides.
      const double limit =
          std::min(largest_finite(result.type()), value->producer()->is("MatMul") ? least_fill() : HUGE_VAL) / 2;
      overflows = overflows ||
                  !ranges::all_of(result.values<double>(), [&](double number) { return std::abs(number) < limit; });
    });
    if (overflows) return List<double>(wanted.size(), HUGE_VAL);
    run(widened(*original_), {});
    Random random(0);
    const bool is_real = is_float(original_->graph().outputs()[output]->type());
    for (uint64_t draw = 0; draw < rounding_draws; ++draw) {
      for (size_t index = 0; hides_logits && index < feed.size(); ++index)
        inputs[index].tensor = nudged(feed[index].tensor, random);
      run(*original_, [&](Value value, Array& result) {
        Node node = value->producer();
        const bool nudges = palette.kind == Palette::Kind::Scaled || (!is_real && has_trait(node, Trait::Rounds));
        result = nudges ? nudged(node, result, random) : rounded_otherwise(node, result, draw);
      });
    }
    return noise;
  }

  /// The magnitude of the mildest fill of an attention mask. It hides a key only beside smaller logits, as
  /// docs/limits.md states.
  double least_fill() const {
    constexpr double hiding = -1e9;
    double least = HUGE_VAL;
    const auto nodes = reachable_nodes(*original_);
    for (Node node : nodes) {
      for (Value input : node->is("Where") ? node->inputs() : Values{})
        least = input->scalar().value_or(0) <= hiding ? std::min(least, -input->scalar().value_or(0)) : least;
    }
    return ranges::all_of(nodes, [](Node node) { return !node->is("Softmax"); }) ? HUGE_VAL : least;
  }

  /// Each element moves by about one ULP. `rounded_otherwise` spares huge numbers, which may cancel, and whole ones,
  /// which a Cast may truncate either way.
  static Array nudged(Node node, const Array& result, Random& random) {
    if (!is_float(result.type()) || moves_data(node)) return result;
    return Array::of(result.backend(),
                     nudged(Tensor::of(result.type(), result.shape(), result.values<double>()), random));
  }
  static Tensor nudged(const Tensor& tensor, Random& random) {
    if (!is_float(tensor.type())) return tensor;
    List<double> numbers = tensor.values<double>();
    for (double& number : numbers) number *= 1 + std::ldexp(random.real(-1, 1), -fraction_bits(tensor.type()));
    return Tensor::of(tensor.type(), tensor.shape(), numbers);
  }

  static bool is_no_attention(Node node) { return !node->is("Attention"); }
  /// The standard computes Attention's logits in the type of its inputs.
  static bool has_square_out_of_range(const Tensor& tensor) {
    const auto is_large = [&](double number) { return number * number > largest_finite(tensor.type()) / 2; };
    return is_float(tensor.type()) && ranges::any_of(tensor.values<double>(), is_large);
  }

  /// Neighbouring numbers cancel in any spelling, so on those a difference must outlast a wider type.
  bool agree_in_float64(size_t output, size_t index, const NamedTensors& feed, double allowed) const {
    const auto element_of = [&](const Model& model) {
      const Model wide = widened(model);
      return interpreted(wide, *device_, {})(in_precision_of(wide.graph(), feed)).at(output).values<double>().at(index);
    };
    bool agree = false;
    failure_of([&] { agree = distance(element_of(*original_), element_of(*rewritten_)) <= allowed; });
    return agree;
  }

  const Model* original_;
  const Model* rewritten_;
  const Device* device_;
  Session expected_;
  Session actual_;
  bool is_exact_;
  bool keeps_nan_;
  double tolerance_;
};

}  // namespace graft::detail
