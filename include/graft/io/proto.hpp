#pragma once
// Conversion to and from an onnx::ModelProto. It goes through the serialised bytes, so it works with the application's
// own onnx and protobuf, whatever their version and namespace.

#include <graft/io/load.hpp>
#include <graft/io/save.hpp>

namespace graft {

template <class T>
concept ModelMessage = requires(T proto, std::string bytes) {
  proto.ir_version();
  proto.SerializeToString(&bytes);
  proto.ParseFromString(bytes);
};

/// External data is looked for in `data_folder`. Without one it is an error.
template <ModelMessage Proto>
Model from_proto(const Proto& proto, const std::filesystem::path& data_folder = {}) {
  std::string bytes;
  if (!proto.SerializeToString(&bytes)) throw Error("cannot load the model: protobuf takes no message over 2 GB");
  return deserialize(std::move(bytes), data_folder);
}

/// All weights are embedded. If it throws, `proto` is unchanged.
template <ModelMessage Proto>
void to_proto(Model& model, Proto& proto) {
  Proto result;
  if (!result.ParseFromString(serialize(model))) throw Error("protobuf cannot parse the model");
  proto = std::move(result);
}

}  // namespace graft
