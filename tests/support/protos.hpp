#pragma once

#include <onnx/onnx_pb.h>

#include "support/models.hpp"

namespace graft::test {

inline onnx::ModelProto proto_of(const std::string& bytes) {
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(bytes));
  return proto;
}

}  // namespace graft::test
