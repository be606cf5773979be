#pragma once
// LoRA adapters in files: reading, merging, switching and extracting them.

#include <graft/io/onnx_adapter.hpp>
#include <graft/rules/adapters/extract.hpp>
#include <graft/rules/adapters/load.hpp>
#include <graft/rules/adapters/report.hpp>
#include <graft/rules/adapters/slots.hpp>
