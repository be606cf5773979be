#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include "support/runtime.hpp"

namespace graft::test {

/// On one thread of the CPU, without ONNX Runtime's own optimisations. From here on all `Ort` calls go to that release,
/// so no object of the other may be alive.
Ort::Session open_session(const std::string& bytes, Runtime runtime);

}  // namespace graft::test
