#pragma once

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

namespace graft::test {

/// On one thread of the CPU, without ONNX Runtime's own optimisations.
Ort::Session open_session(const std::string& bytes);

}  // namespace graft::test
