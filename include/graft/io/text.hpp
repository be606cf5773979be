#pragma once

#include <onnx/defs/parser.h>

#include <graft/io/proto.hpp>

namespace graft {

/// Parses a model from ONNX's textual syntax, the handiest way to write a small graph in a test.
inline Model parse(const std::string& text) {
  onnx::ModelProto proto;
  if (const auto status = onnx::OnnxParser::Parse(proto, text.c_str()); !status.IsOK()) {
    throw Error("cannot parse the model: {}", status.ErrorMessage());
  }
  return from_proto(proto);
}

}  // namespace graft
