# A user's project. routes.py copies it out of the checkout, with examples/first_rewriter.cpp as its source.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
enable_testing()

if(ROUTE STREQUAL "package")
  find_package(graft 0.1 REQUIRED)
elseif(ROUTE STREQUAL "fetch")
  include(FetchContent)
  FetchContent_Declare(graft GIT_REPOSITORY "${GRAFT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(graft)
else()
  add_subdirectory(onnx-graft)
endif()

add_executable(my-rewriter first_rewriter.cpp)
target_link_libraries(my-rewriter PRIVATE graft::graft)
