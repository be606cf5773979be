find_package(Catch2 3 CONFIG REQUIRED)
find_package(onnxruntime CONFIG REQUIRED)
include(Catch)

# Compiling is most of the time that the tests take, so they are not optimised.
add_compile_options(-O0)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(graft-tests ${test_sources})
target_include_directories(graft-tests PRIVATE .)
target_link_libraries(graft-tests PRIVATE graft_strict graft::runner Catch2::Catch2WithMain onnxruntime::onnxruntime)
target_compile_definitions(graft-tests PRIVATE _GLIBCXX_ASSERTIONS "GRAFT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
                                               "GRAFT_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
add_dependencies(graft-tests onnx-graft first-rewriter generate-schema)
catch_discover_tests(graft-tests)

add_executable(generate-schema schema/generate_schema.cpp)
target_link_libraries(generate-schema PRIVATE graft_strict)

add_executable(one-rule benchmarks/one_rule.cpp)
target_compile_definitions(one-rule PRIVATE WITH_LOAD_AND_SAVE)
target_link_libraries(one-rule PRIVATE graft_strict)

# The file compiles as it is. With each of its cases switched on, it must fail with the message beside that case.
set(mistakes "${CMAKE_CURRENT_SOURCE_DIR}/pattern/must_not_compile.cpp")
add_library(no-mistake OBJECT "${mistakes}")
target_link_libraries(no-mistake PRIVATE graft_strict)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${mistakes}")
file(STRINGS "${mistakes}" cases REGEX "^#ifdef [A-Z_]+ +// ")
foreach(case IN LISTS cases)
  string(REGEX MATCH "^#ifdef ([A-Z_]+) +// (.+)$" matched "${case}")
  add_test(NAME "must not compile: ${CMAKE_MATCH_1}"
           COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only -D${CMAKE_MATCH_1}
                   "-I$<JOIN:$<TARGET_PROPERTY:no-mistake,INCLUDE_DIRECTORIES>,;-I>" "${mistakes}"
           COMMAND_EXPAND_LISTS)
  set_tests_properties("must not compile: ${CMAKE_MATCH_1}" PROPERTIES
                       PASS_REGULAR_EXPRESSION "error: static assertion failed[^\n]*graft: ${CMAKE_MATCH_2}")
endforeach()

# clang-tidy spends half a minute on the headers of every file, so it reads the sources as two, each in a namespace.
function(add_lint_unit name)
  foreach(source IN LISTS ARGN)
    file(STRINGS "${source}" includes REGEX "^#include ")
    list(APPEND headers ${includes})
    set(body "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    if(NOT source MATCHES "/support/[^/]+$")
      cmake_path(GET source STEM stem)
      set(body "namespace in_${stem} {\n${body}}\n")
    endif()
    string(APPEND bodies "${body}")
  endforeach()
  list(REMOVE_DUPLICATES headers)
  list(JOIN headers "\n" headers)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@headers@\n@bodies@" @ONLY)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE graft_strict graft::runner Catch2::Catch2 onnxruntime::onnxruntime)
  target_compile_definitions(${name} PRIVATE WITH_LOAD_AND_SAVE GRAFT_SOURCE_DIR="" GRAFT_BINARY_DIR="")
endfunction()

# The first has the files that need protobuf.
file(GLOB_RECURSE light CONFIGURE_DEPENDS *.cpp "${PROJECT_SOURCE_DIR}/examples/*.cpp")
set(heavy ${light})
set(heavy_files "/(support|io|schema)/[^/]+$|/docs_test")
list(FILTER heavy INCLUDE REGEX "${heavy_files}")
list(FILTER light EXCLUDE REGEX "${heavy_files}")
add_lint_unit(lint_unit_heavy ${heavy})
add_lint_unit(lint_unit_light ${light})
