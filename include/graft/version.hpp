#pragma once

#include <string_view>

namespace graft {

/// CMake and the wheel read it from this line.
inline constexpr std::string_view library_version = "0.1.0";

}  // namespace graft
