#pragma once

#include <string>

#include <graft/ir/element_type.hpp>
#include <graft/ir/error.hpp>
#include <graft/ir/list.hpp>

namespace graft {

/// What a runtime can run beyond the standard operators. It is plain data: copy one and add rows for your own.
struct Target {
  struct Form {
    /// An operator, or one way to call it, such as `MultiHeadAttention/packed-qkv`.
    std::string name;
    List<ElementType> types;
  };

  std::string name;
  List<Form> forms;

  bool runs(std::string_view form) const { return find(form) != nullptr; }
  bool runs(std::string_view form, ElementType type) const { return runs(form) && find(form)->types.contains(type); }

 private:
  const Form* find(std::string_view form) const {
    for (const Form& row : forms) {
      if (row.name == form) return &row;
    }
    return nullptr;
  }
};

/// The first is the default.
inline List<Target> builtin_targets() {
  const List<ElementType> floats{ElementType::Float32, ElementType::Float16};
  return {
      {"ort-cpu", {{"MultiHeadAttention", floats}}},
      {"ort-cuda",
       {{"MultiHeadAttention", floats},
        {"MultiHeadAttention/packed-qkv", floats},
        {"MultiHeadAttention/packed-kv", floats}}},
  };
}

inline Target find_target(std::string_view name, const List<Target>& targets = builtin_targets()) {
  List<std::string> names;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    names.push_back(target.name);
  }
  throw Error("there is no target {:?}; choose from {}", name, detail::comma_separated(names));
}

}  // namespace graft
