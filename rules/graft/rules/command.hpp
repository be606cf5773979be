#pragma once

#include <graft/rules/adapters/extension.hpp>
#include <graft/rules/all.hpp>
#include <graft/rules/diffusion/extension.hpp>
#include <graft/rules/opset/extension.hpp>
#include <graft/rules/quantize/extension.hpp>
#include <graft/tool/command_line.hpp>
#include <graft/tool/decoder_flags.hpp>

namespace graft::rules {

/// The whole command line of `onnx-graft`, under another name or with other rules.
inline Command command(std::string name, RuleSet rules = all()) {
  Command result{std::move(name), std::move(rules)};
  result.extensions.push_back([] { return std::make_unique<Diffusion>(); });
  result.extensions.push_back([] { return std::make_unique<Lora>(); });
  result.extensions.push_back([] { return std::make_unique<OpsetFlag>(); });
  result.extensions.push_back([] { return std::make_unique<QuantizeFlag>(); });
  result.extensions.push_back([] { return std::make_unique<DecoderFlags>(); });
  return result;
}

}  // namespace graft::rules
