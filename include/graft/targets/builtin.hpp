#pragma once

#include <graft/support/nearest_name.hpp>
#include <graft/targets/onnx.hpp>
#include <graft/targets/ort_cpu.hpp>
#include <graft/targets/ort_cuda.hpp>
#include <graft/targets/ort_webgpu.hpp>
#include <graft/targets/tensorrt.hpp>

namespace graft {

/// The first is the default. docs/targets.md says why a form is missing or limited.
inline List<Target> builtin_targets() {
  return {detail::ort_cpu(), detail::ort_cuda(), detail::ort_webgpu(), detail::standard_onnx(), detail::tensorrt()};
}

/// `ort-cpu` is right in every tested release, and `ort-cpu@1.32` from that one on.
inline Target find_target(std::string_view name, const List<Target>& targets = builtin_targets()) {
  const size_t sign = name.find('@');
  List<std::string> names;
  for (Target target : targets) {
    if (target.name == name) return target;
    if (names.push_back(target.name) != name.substr(0, sign)) continue;
    if (target.tested.empty()) throw Error("the target {} has no releases, so it takes no @", target.name);
    const auto release = Release::parse(name.substr(sign + 1));
    if (!release || *release < target.release) {
      throw Error("the release in {:?} must be {} or later, written as in {}@{}", name, target.release.text(),
                  target.name, target.tested.back().release.text());
    }
    target.name += '@' + release->text();
    target.release = *release;
    return target;
  }
  throw_unknown("target", name.substr(0, sign), names);
}

}  // namespace graft
