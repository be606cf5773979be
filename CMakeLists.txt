cmake_minimum_required(VERSION 3.25)
project(onnx-graft VERSION 0.1.0 LANGUAGES CXX)

option(GRAFT_BUILD_EXAMPLES "Build onnx-graft and the example rewriters" ${PROJECT_IS_TOP_LEVEL})
option(GRAFT_BUILD_TESTS "Build the tests, which need Catch2, ONNX Runtime and the examples" ${GRAFT_BUILD_EXAMPLES})

# CUDA is optional, and used where there is an nvcc. It must have the host compiler of everything else.
find_program(GRAFT_NVCC nvcc HINTS /usr/local/cuda/bin)
include(CMakeDependentOption)
cmake_dependent_option(GRAFT_CUDA "Build the runner's CUDA back end" ${PROJECT_IS_TOP_LEVEL} GRAFT_NVCC OFF)
if(GRAFT_CUDA)
  set(CMAKE_CUDA_COMPILER "${GRAFT_NVCC}" CACHE FILEPATH "")
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}" CACHE FILEPATH "")
  set(CMAKE_CUDA_ARCHITECTURES 75 CACHE STRING "With PTX, which the driver compiles for newer GPUs")
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
elseif(PROJECT_IS_TOP_LEVEL AND NOT GRAFT_NVCC)
  message(WARNING "There is no nvcc, so the CUDA back end is neither built nor tested")
endif()

find_package(Threads REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(range-v3 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

add_library(graft INTERFACE)
add_library(graft::graft ALIAS graft)
target_compile_features(graft INTERFACE cxx_std_20)
target_include_directories(graft INTERFACE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/rules")
target_link_libraries(graft INTERFACE fmt::fmt range-v3::range-v3 CLI11::CLI11 nlohmann_json::nlohmann_json
                                      ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf Eigen3::Eigen Threads::Threads)

# The library with this project's own flags, which its users do not get.
add_library(graft_strict INTERFACE)
target_link_libraries(graft_strict INTERFACE graft)
target_compile_options(graft_strict INTERFACE -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
target_link_options(graft_strict INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_subdirectory(src EXCLUDE_FROM_ALL)
if(GRAFT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(GRAFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
