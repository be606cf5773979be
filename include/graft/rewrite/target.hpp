#pragma once

#include <string>

#include <graft/ir/dim.hpp>
#include <graft/ir/element_type.hpp>
#include <graft/ir/error.hpp>
#include <graft/ir/nearest_name.hpp>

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
  };

  std::string name;
  List<Form> forms;
  /// A model's opset is raised up to this, when a rule needs a standard operator that it lacks.
  int64_t highest_opset = 0;
  /// It has no operators but the standard's, so the report names any others that the model came with.
  bool is_standard = false;

  bool runs(std::string_view form) const { return find(form) != nullptr; }
  bool runs(std::string_view form, ElementType type, const Dim& size = 0) const {
    const Form* row = find(form);
    if (!row || !row->types.contains(type)) return false;
    const auto known = size.constant();
    if (!known) return row->size_multiple == 1 && row->largest_size == INT64_MAX && row->sizes.empty();
    return *known % std::max<int64_t>(row->size_multiple, 1) == 0 && *known <= row->largest_size &&
           (*known == 0 || row->sizes.empty() || row->sizes.contains(*known));
  }

 private:
  /// A later row overrides an earlier one.
  const Form* find(std::string_view form) const {
    const Form* found = nullptr;
    for (const Form& row : forms) {
      if (row.name == form) found = &row;
    }
    return found;
  }
};

/// The first is the default. docs/targets.md says why a form is missing or limited.
inline List<Target> builtin_targets() {
  using enum ElementType;
  const List<ElementType> single{Float32};
  const List<ElementType> floats{Float32, Float16};
  const List<ElementType> halves{Float16, BFloat16};
  const List<ElementType> all{Float32, Float16, BFloat16};
  const auto ort = [&](const char* name, const List<Target::Form>& own) {
    constexpr int64_t layer_norm_opset = 17;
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
                  layer_norm_opset};
    target.forms.append(own);
    return target;
  };
  return {
      ort("ort-cpu", {{"MultiHeadAttention/bias", floats},
                      {"GroupQueryAttention/bias", floats},
                      {"GroupQueryAttention/softcap", floats},
                      {"GroupQueryAttention/uneven-rows", floats},
                      {"SkipSimplifiedLayerNormalization/bias", floats}}),
      ort("ort-cuda", {{"MultiHeadAttention/packed-qkv", floats},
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
                       {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}}),
      ort("ort-webgpu", {{"MultiHeadAttention", floats, 1, 256},
                         {"GroupQueryAttention", floats, 8, 256},
                         {"GroupQueryAttention/bias", floats},
                         {"QuickGelu", single},
                         {"BiasSplitGelu", single, 1, INT64_MAX, {2560, 5120, 10240}},
                         {"BiasAdd", floats, 1, INT64_MAX, {320, 640, 1280}}}),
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

inline Target find_target(std::string_view name, const List<Target>& targets = builtin_targets()) {
  List<std::string> names;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  throw_unknown("target", name, names);
}

}  // namespace graft
