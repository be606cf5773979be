#include "support/optimized.hpp"

#include <graft/optimize/optimize.hpp>

#include "support/shipped_rules.hpp"

namespace graft::test {

namespace {

std::string lines_of(const List<Report::Event>& events) {
  std::string text;
  for (const Report::Event& event : events) text += event.reason + '\n';
  return text;
}

}  // namespace

Optimized Optimized::from_text(const std::string& text, const Setting& setting) {
  INFO(text);
  return from_bytes(bytes_of(text, setting.opset), setting);
}

Optimized Optimized::from_bytes(const std::string& original, const Setting& setting) {
  const auto run = [&](const std::string& input, const std::optional<Float16Options>& float16) {
    Model model = test::from_bytes(input);
    const RuleSet chosen = setting.with_rules ? select_rules(shipped_rules(), {}, setting.skip) : RuleSet{};
    Report report = optimize(model, chosen, OptimizeOptions{find_target(setting.target), setting.assume, float16});
    const std::string bytes = to_bytes(model);
    return Optimized{test::from_bytes(bytes), std::move(report), bytes};
  };
  Optimized result = run(original, setting.float16);
  INFO("became " << result.ops());
  CHECK_NOTHROW(check_with_onnx(result.bytes));
  for (size_t feed = 0; feed < setting.feeds.size(); ++feed) {
    CAPTURE(feed);
    CHECK(error_of_rewrite(original, result.bytes, setting.feeds[feed]) <= setting.tolerance);
  }
  const bool is_deterministic = run(original, setting.float16).bytes == result.bytes;
  CHECK(is_deterministic);
  const bool is_final = run(result.bytes, {}).bytes == result.bytes;
  CHECK(is_final);
  return result;
}

std::string Optimized::reasons() const { return lines_of(report.refused); }
std::string Optimized::notes() const { return lines_of(report.notes); }

}  // namespace graft::test
