#pragma once

#include <graft/tensor/tensor.hpp>

namespace graft::rules {

/// What an adapter does to one layer: `weight + scale · up × down`. A tensor that is absent has no bytes.
struct AdapterLayer {
  /// The component of a pipeline, as `unet` or `text_encoder_2`; empty if the keys do not say.
  std::string part;
  /// The module path, separated by dots or, in kohya files, by underscores.
  std::string name;
  /// `[rank, inputs...]` and `[outputs, rank, 1...]`, in PyTorch's layout.
  Tensor down{};
  Tensor up{};
  /// `alpha / rank`, or `alpha / sqrt(rank)` for rsLoRA.
  double scale = 1;
  /// DoRA's magnitude vector: the target norm of each output row of the sum, or of each input column.
  Tensor magnitude{};
  bool magnitude_per_input = false;
  /// A full weight that replaces the model's before the product is added.
  Tensor weight{};
  /// A key of this module that is none of the others.
  std::string other_key{};
  /// `[outputs, inputs...]`, which is added times `scale`, as for LoHa and LoKr. A bias or a norm's weight is a layer
  /// of its own, with one input and a name that ends in `.bias` or `.weight`.
  Tensor difference{};

  int64_t rank() const { return down.has_bytes() ? down.shape()[0] : 0; }
};

struct Adapter {
  /// The file's path, for messages.
  std::string path;
  List<AdapterLayer> layers{};
  /// The user's multiplier for the whole adapter.
  double scale = 1;
  List<std::string> notes{};
};

}  // namespace graft::rules
