#pragma once

#include <graft/tensor/tensor.hpp>

namespace graft::rules {

/// What an adapter does to one layer: `weight + scale · up × down`. A tensor that is absent has no bytes.
struct AdapterLayer {
  /// The component of a pipeline, as `unet` or `text_encoder_2`; empty if the keys do not say.
  std::string part;
  /// The module, with dots or, from kohya, underscores.
  std::string name;
  /// `[rank, inputs...]` and `[outputs, rank, 1...]`, as PyTorch has them.
  Tensor down{};
  Tensor up{};
  /// Alpha over the rank, or over its root.
  double scale = 1;
  /// DoRA's length for each output's row of the sum, or for each input's column.
  Tensor magnitude{};
  bool magnitude_per_input = false;
  /// A whole weight that takes the place of the model's first.
  Tensor weight{};
  /// A key of this module that is neither of those, such as a bias.
  std::string other_key{};

  int64_t rank() const { return down.has_bytes() ? down.shape()[0] : 0; }
};

struct Adapter {
  /// The file, for messages.
  std::string path;
  List<AdapterLayer> layers{};
  /// What the user multiplies it by.
  double scale = 1;
  List<std::string> notes{};
};

}  // namespace graft::rules
