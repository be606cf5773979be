#pragma once

#include <onnx/defs/parser.h>

#include <graft/io/proto.hpp>

namespace graft {

/// A model from ONNX's text form, the handiest way to write a small graph in a test.
inline Model parse(const std::string& text) {
  onnx::ModelProto proto;
  if (const auto status = onnx::OnnxParser::Parse(proto, text.c_str()); !status.IsOK()) {
    throw Error("cannot parse the model: {}", status.ErrorMessage());
  }
  return from_proto(proto);
}

}  // namespace graft
