#pragma once

#include <string>

#include <graft/ir/dim.hpp>
#include <graft/support/error.hpp>
#include <graft/support/nearest_name.hpp>
#include <graft/targets/release.hpp>
#include <graft/tensor/element_type.hpp>

namespace graft {

/// The fused operators that a runtime runs correctly. It is plain data: copy one and change its rows for your own.
struct Target {
  struct Form {
    /// An operator, or one way to call it, such as `MultiHeadAttention/packed-qkv`. A standard one ends in its opset.
    std::string name;
    List<ElementType> types;
    /// The size that the kernel is built for, such as that of a head, must be a multiple of the first, at most the
    /// second, and among the third unless that is empty.
    int64_t size_multiple = 1;
    int64_t largest_size = INT64_MAX;
    List<int64_t> sizes{};
    /// The first release of the runtime for which this row holds.
    Release since{};
  };

  /// A release that the table was checked against, and the newest models that it loads.
  struct Tested {
    Release release;
    int64_t opset = 0;
    int64_t ir_version = 0;
  };

  std::string name;
  List<Form> forms;
  /// A model's opset is raised up to this, when a rule needs a standard operator that it lacks.
  int64_t highest_opset = 0;
  /// It has no operators but the standard's, so the report names any others that the model came with.
  bool is_standard = false;
  /// For a runtime that has releases: its name, and those that were tested, the oldest first.
  std::string runtime{};
  List<Tested> tested{};
  /// The result must be right in this release and in all later ones.
  Release release{};

  bool runs(std::string_view form) const { return find(form, release) != nullptr; }
  bool runs(std::string_view form, ElementType type, const Dim& size = 0) const {
    return runs_in(release, form, type, size);
  }

  /// The oldest tested release from which on it runs the form so, given that it does.
  Release first_to_run(std::string_view form, ElementType type, const Dim& size = 0) const {
    for (const Tested& candidate : tested) {
      if (runs_in(candidate.release, form, type, size)) return std::min(candidate.release, release);
    }
    return release;
  }

 private:
  bool runs_in(const Release& version, std::string_view form, ElementType type, const Dim& size) const {
    const Form* row = find(form, version);
    if (!row || !row->types.contains(type)) return false;
    const auto known = size.constant();
    if (!known) return row->size_multiple == 1 && row->largest_size == INT64_MAX && row->sizes.empty();
    return *known % std::max<int64_t>(row->size_multiple, 1) == 0 && *known <= row->largest_size &&
           (*known == 0 || row->sizes.empty() || row->sizes.contains(*known));
  }

  /// A later row overrides an earlier one.
  const Form* find(std::string_view form, const Release& version) const {
    const Form* found = nullptr;
    for (const Form& row : forms) {
      if (row.name == form && row.since <= version) found = &row;
    }
    return found;
  }
};

namespace detail {

/// What all providers of ONNX Runtime run, then the provider's `own` rows, and those that are `newer` than 1.24.
inline Target ort_target(const char* name, const List<Target::Form>& own, const List<Target::Form>& newer) {
  using enum ElementType;
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  constexpr int64_t layer_norm_opset = 17;
  const List<Target::Tested> tested{{{1, 24}, 25, 13}, {{1, 32}, 28, 14}};
  Target target{name,
                {{"MultiHeadAttention", floats},
                 {"GroupQueryAttention", floats, 8},
                 {"GroupQueryAttention/rotary", all, 16},
                 {"GroupQueryAttention/packed-qkv", all},
                 {"RotaryEmbedding", floats},
                 {"LayerNormalization-17", floats},
                 {"SimplifiedLayerNormalization", floats},
                 {"SkipLayerNormalization", floats},
                 {"SkipLayerNormalization/bias", floats},
                 {"SkipSimplifiedLayerNormalization", floats},
                 {"Gelu", floats},
                 {"FastGelu", floats},
                 {"BiasGelu", floats},
                 {"QuickGelu", floats}},
                layer_norm_opset,
                false,
                "ONNX Runtime",
                tested,
                tested[0].release};
  target.forms.append(own);
  for (const Target::Form& form : newer) target.forms.push_back(form).since = tested.back().release;
  return target;
}

inline Target ort_cpu() {
  using enum ElementType;
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  return ort_target("ort-cpu",
                    {{"MultiHeadAttention/bias", floats},
                     {"MultiHeadAttention/folded", floats},
                     {"MultiHeadAttention/folded-past", floats},
                     {"GroupQueryAttention/outer-rotary", floats},
                     {"GroupQueryAttention/bias", floats},
                     {"GroupQueryAttention/softcap", floats},
                     {"GroupQueryAttention/uneven-rows", floats},
                     {"SkipSimplifiedLayerNormalization/bias", floats}},
                    {{"MultiHeadAttention/empty", floats},
                     {"GroupQueryAttention/chunks", floats},
                     {"Attention/zeros", all},
                     {"LayerNormalization-17", all},
                     {"SimplifiedLayerNormalization", all},
                     {"SkipLayerNormalization", all},
                     {"SkipSimplifiedLayerNormalization", all}});
}

inline Target ort_cuda() {
  using enum ElementType;
  const List<ElementType> single{Float32};
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> halves{Float16, BFloat16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  return ort_target("ort-cuda",
                    {{"MultiHeadAttention/folded", floats},
                     {"MultiHeadAttention/packed-qkv", floats},
                     {"MultiHeadAttention/packed-kv", floats},
                     {"GroupQueryAttention", halves, 8, 256},
                     {"GroupQueryAttention/softcap", halves},
                     {"GroupQueryAttention/uneven-rows", halves},
                     {"RotaryEmbedding", all},
                     {"LayerNormalization-17", all},
                     {"SimplifiedLayerNormalization", all},
                     {"SkipLayerNormalization", single},
                     {"SkipSimplifiedLayerNormalization", single},
                     {"SkipSimplifiedLayerNormalization/bias", floats},
                     {"Gelu", all},
                     {"FastGelu", all},
                     {"GroupNorm", floats, 2, 512},
                     {"SkipGroupNorm", floats},
                     {"NhwcConv", floats},
                     {"BiasSplitGelu", floats, 1, INT64_MAX, {2560, 5120, 6144, 10240, 12288}},
                     {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}},
                    {{"GroupQueryAttention/chunks", halves},
                     {"Attention/zeros", all},
                     {"SkipLayerNormalization", all},
                     {"SkipSimplifiedLayerNormalization", all},
                     {"BiasGelu", all}});
}

inline Target ort_webgpu() {
  using enum ElementType;
  const List<ElementType> single{Float32};
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  return ort_target("ort-webgpu",
                    {{"MultiHeadAttention", floats, 1, 256},
                     {"GroupQueryAttention", floats, 8, 256},
                     {"GroupQueryAttention/bias", floats},
                     {"GroupQueryAttention/outer-rotary", floats},
                     {"QuickGelu", single},
                     {"BiasSplitGelu", single, 1, INT64_MAX, {2560, 5120, 10240}},
                     {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}},
                    {{"GroupQueryAttention/uneven-rows", floats},
                     {"Attention/zeros", all},
                     {"SkipSimplifiedLayerNormalization/bias", floats},
                     {"QuickGelu", floats}});
}

}  // namespace detail

/// The first is the default. docs/targets.md says why a form is missing or limited.
inline List<Target> builtin_targets() {
  using enum ElementType;
  const List<ElementType> all{Float32, Float16, BFloat16};
  return {
      detail::ort_cpu(),
      detail::ort_cuda(),
      detail::ort_webgpu(),
      {"onnx",
       {{"Attention-23", all},
        {"RotaryEmbedding-23", all},
        {"LayerNormalization-17", all},
        {"RMSNormalization-23", all},
        {"Gelu-20", all}},
       23,
       true},
      {"tensorrt", {{"Attention/plain", all}, {"LayerNormalization-17", all}}, 17, true},
  };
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
