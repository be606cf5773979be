#pragma once

#include <graft/tensor/tensor.hpp>

namespace graft {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The inputs of one run, in any order. One that has a default may be omitted.
using NamedTensors = List<NamedTensor>;

namespace detail {

inline const Tensor* find_tensor(const NamedTensors& feed, std::string_view name) {
  for (const NamedTensor& entry : feed) {
    if (entry.name == name) return &entry.tensor;
  }
  return nullptr;
}

}  // namespace detail

}  // namespace graft
