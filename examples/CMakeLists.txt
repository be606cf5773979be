# Copy this folder, and it builds against an installed onnx-graft.
cmake_minimum_required(VERSION 3.25)
project(graft-examples LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(graft REQUIRED COMPONENTS tool testing)
  enable_testing()
endif()

add_executable(first-rewriter first_rewriter.cpp)
target_link_libraries(first-rewriter PRIVATE graft::graft)

add_executable(list-attention list_attention.cpp)
target_link_libraries(list-attention PRIVATE graft::graft)

add_executable(custom-operator custom_operator.cpp)
target_link_libraries(custom-operator PRIVATE graft::tool $<TARGET_NAME_IF_EXISTS:graft-command-line>)

add_executable(team-graft team_graft.cpp)
target_link_libraries(team-graft PRIVATE graft::tool $<TARGET_NAME_IF_EXISTS:graft-command-line>)

add_executable(pattern-test pattern_test.cpp)
target_link_libraries(pattern-test PRIVATE graft::testing Catch2::Catch2WithMain)
add_test(NAME "the example of a pattern test" COMMAND pattern-test)

add_executable(cookbook-test cookbook_test.cpp)
target_link_libraries(cookbook-test PRIVATE graft::testing Catch2::Catch2WithMain)
add_test(NAME "the cookbook's rules pass check_rule" COMMAND cookbook-test)
