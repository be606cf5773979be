# The command and the Python module. Their code is compiled once for both.

# Links a program or module so that it runs where only the C library is installed.
function(graft_link_alone target)
  target_compile_definitions(${target} PRIVATE FMT_HEADER_ONLY)
  if(MINGW)
    target_link_options(${target} PRIVATE -static)
  elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${target} PRIVATE -static-libstdc++)
  endif()
endfunction()

set(optimization $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O2>)  # -O3 is slow to compile
add_library(graft-command-line STATIC src/command.cpp)
target_link_libraries(graft-command-line PUBLIC graft::tool)
target_compile_definitions(graft-command-line PUBLIC GRAFT_COMPILED_COMMAND)
add_library(graft-shipped-rules OBJECT examples/onnx_graft.cpp)
target_link_libraries(graft-shipped-rules PUBLIC graft-command-line $<TARGET_NAME_IF_EXISTS:graft::cuda>)
foreach(target graft-command-line graft-shipped-rules)
  graft_link_alone(${target})
  target_compile_options(${target} PRIVATE ${optimization})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
endforeach()

add_executable(onnx-graft $<TARGET_OBJECTS:graft-shipped-rules>)
target_link_libraries(onnx-graft PRIVATE graft-command-line $<TARGET_NAME_IF_EXISTS:graft::cuda>)
graft_link_alone(onnx-graft)
include(cmake/allocator.cmake)
target_link_libraries(onnx-graft PRIVATE graft-allocator)

# The manifest makes arguments and paths UTF-8. The stack is as large as Linux's.
if(MINGW)
  enable_language(RC)
  file(CONFIGURE OUTPUT manifest.rc CONTENT "1 24 \"@PROJECT_SOURCE_DIR@/cmake/utf8.manifest\"\n" @ONLY)
  target_sources(onnx-graft PRIVATE "${PROJECT_BINARY_DIR}/manifest.rc")
  target_link_options(onnx-graft PRIVATE LINKER:--stack,8388608)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_sources(onnx-graft PRIVATE src/mingw_paths.cpp)
    target_link_options(onnx-graft PRIVATE LINKER:--wrap=mbrtowc)
  endif()
elseif(MSVC)
  target_sources(onnx-graft PRIVATE cmake/utf8.manifest)
  target_link_options(onnx-graft PRIVATE /STACK:8388608)
endif()

if(GRAFT_BUILD_PYTHON)
  find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(graft-python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS src/python_module.cpp)
  foreach(library nanobind-static nanobind-static-abi3)
    if(TARGET ${library} AND GRAFT_BUILD_TESTS)
      target_compile_options(${library} PRIVATE -w)  # its warnings are not ours
    endif()
  endforeach()
  target_compile_options(graft-python PRIVATE $<IF:$<BOOL:${GRAFT_BUILD_TESTS}>,-O0,${optimization}>)
  target_link_libraries(graft-python PRIVATE graft-shipped-rules)
  graft_link_alone(graft-python)
  target_link_options(graft-python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)  # others load a libstdc++ too
  set_target_properties(graft-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()
