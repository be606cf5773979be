#pragma once
// <windows.h>, without the macros that take common names.

#ifdef _WIN32

#pragma push_macro("NOMINMAX")
#pragma push_macro("NOGDI")
#pragma push_macro("WIN32_LEAN_AND_MEAN")
#undef NOMINMAX
#undef NOGDI
#undef WIN32_LEAN_AND_MEAN
#define NOMINMAX
#define NOGDI
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#pragma pop_macro("WIN32_LEAN_AND_MEAN")
#pragma pop_macro("NOGDI")
#pragma pop_macro("NOMINMAX")

#endif
