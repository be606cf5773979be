#pragma once

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <graft/rules/diffusion/profile.hpp>

namespace graft::rules {

namespace detail::profile {

/// Formats as `a:1x4,b:2`. trtexec needs quotes around a name with a colon, escaped here for the shell. ONNX Runtime
/// has no syntax for a scalar and needs none, so scalars are omitted for it.
inline std::string shape_list(const List<InputProfile>& profiles, Ints InputProfile::* which, bool for_trtexec) {
  constexpr std::string_view plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:-";
  List<std::string> entries;
  for (const InputProfile& input : profiles) {
    if (input.name.find_first_not_of(plain) != std::string::npos)
      throw Error("the name {:?} cannot be written in that format; use --format json", input.name);
    const Ints& shape = input.*which;
    const char* quote = for_trtexec && input.name.find(':') != std::string::npos ? "\\'" : "";
    if (for_trtexec || !shape.empty())
      entries.push_back(fmt::format("{0}{1}{0}:{2}", quote, input.name,
                                    shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, "x"))));
  }
  return fmt::to_string(fmt::join(entries, ","));
}

}  // namespace detail::profile

/// One line to paste into a shell.
inline std::string trtexec_flags(const List<InputProfile>& profiles) {
  const auto list = [&](Ints InputProfile::* which) { return detail::profile::shape_list(profiles, which, true); };
  return fmt::format("--minShapes={} --optShapes={} --maxShapes={}\n", list(&InputProfile::min),
                     list(&InputProfile::opt), list(&InputProfile::max));
}

/// The options of ONNX Runtime's TensorRT provider, as a JSON object, which is a Python dict too.
inline std::string provider_options(const List<InputProfile>& profiles) {
  const auto list = [&](Ints InputProfile::* which) { return detail::profile::shape_list(profiles, which, false); };
  const nlohmann::ordered_json json{{"trt_profile_min_shapes", list(&InputProfile::min)},
                                    {"trt_profile_opt_shapes", list(&InputProfile::opt)},
                                    {"trt_profile_max_shapes", list(&InputProfile::max)}};
  return json.dump(2) + '\n';
}

/// An object with a line for each input: `"sample": {"min": [2, 4, 32, 32], "opt": ..., "max": ...}`.
inline std::string to_json(const List<InputProfile>& profiles) {
  using Json = nlohmann::ordered_json;
  List<std::string> lines;
  for (const InputProfile& input : profiles) {
    lines.push_back(fmt::format(R"(  {}: {{"min": [{}], "opt": [{}], "max": [{}]}})",
                                Json(input.name).dump(-1, ' ', true, Json::error_handler_t::replace),
                                fmt::join(input.min, ", "), fmt::join(input.opt, ", "), fmt::join(input.max, ", ")));
  }
  return fmt::format("{{\n{}\n}}\n", fmt::join(lines, ",\n"));
}

}  // namespace graft::rules
