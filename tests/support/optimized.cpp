#include "support/optimized.hpp"

#include <graft/rules/all.hpp>
#include <graft/tool/optimize.hpp>

namespace graft::test {

Optimized Optimized::from_text(const std::string& text, const Setting& setting) {
  INFO(text);
  return from_bytes(bytes_of(text, setting.opset), setting);
}

Optimized Optimized::from_bytes(const std::string& original, const Setting& setting) {
  const auto run = [&](const std::string& input) {
    Model model = test::from_bytes(input);
    Report report = optimize(model, setting.with_rules ? rules::all() : RuleSet{}, find_target(setting.target));
    const std::string bytes = to_bytes(model);
    return Optimized{test::from_bytes(bytes), std::move(report), bytes};
  };
  Optimized result = run(original);
  INFO("became " << result.ops());
  CHECK_NOTHROW(check_with_onnx(result.bytes));
  for (const Feed& feed : setting.feeds) CHECK(difference(original, result.bytes, feed) <= setting.tolerance);
  const bool is_deterministic = run(original).bytes == result.bytes;
  CHECK(is_deterministic);
  const bool is_final = run(result.bytes).bytes == result.bytes;
  CHECK(is_final);
  return result;
}

std::string Optimized::reasons() const {
  std::string text;
  for (const Report::Event& event : report.refused) text += event.reason + '\n';
  return text;
}

}  // namespace graft::test
