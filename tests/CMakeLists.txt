find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(onnxruntime CONFIG REQUIRED)
include(Catch)
set(GRAFT_NEWEST_PACKAGES "${PROJECT_SOURCE_DIR}/build/python/newest" CACHE PATH
    "Where pip has put the newest onnx and onnxruntime, as ./dev test does")

add_library(all-components INTERFACE)
target_link_libraries(all-components INTERFACE graft::tool graft::testing $<TARGET_NAME_IF_EXISTS:graft::cuda> Eigen3::Eigen
                                               onnxruntime::onnxruntime ${CMAKE_DL_LIBS})
target_compile_definitions(all-components INTERFACE "GRAFT_NEWEST_PACKAGES=\"${GRAFT_NEWEST_PACKAGES}\"")

# The compiler and clang-tidy spend most of their time on the headers of a file, so they get several sources joined
# into one unit, each in a namespace.
function(join_sources name)
  foreach(source IN LISTS ARGN)
    file(STRINGS "${source}" includes REGEX "^#include ")
    list(APPEND headers ${includes})
    set(body "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
    if(NOT source MATCHES "/(support|src)/[^/]+$")
      cmake_path(GET source STEM stem)
      set(body "namespace in_${stem} {\n${body}}\n")
    endif()
    if(source MATCHES "_fuzzer.cpp$")  # a namespace does not keep C functions apart
      set(body "#define LLVMFuzzerTestOneInput ${stem}\n${body}#undef LLVMFuzzerTestOneInput\n")
    endif()
    string(APPEND bodies "${body}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  list(REMOVE_DUPLICATES headers)
  list(JOIN headers "\n" headers)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@headers@\n@bodies@" @ONLY)
endfunction()

# Each family of rules is compiled apart, so that a change to a rule recompiles only that family.
file(GLOB families CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/rules/graft/rules" "${PROJECT_SOURCE_DIR}/rules/graft/rules/*/all.hpp")
list(TRANSFORM families REPLACE "/all.hpp" "")
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
foreach(family IN LISTS families)
  file(CONFIGURE OUTPUT ${family}_rules.cpp @ONLY CONTENT "#include <graft/rules/@family@/all.hpp>
#include \"support/shipped_rules.hpp\"
graft::RuleSet graft::test::@family@_rules() { return rules::@family@_rules(); }\n")
  list(APPEND support "${CMAKE_CURRENT_BINARY_DIR}/${family}_rules.cpp")
endforeach()
add_library(test-support STATIC ${support})
target_include_directories(test-support PUBLIC . "${PROJECT_SOURCE_DIR}/examples")
target_link_libraries(test-support PUBLIC all-components Catch2::Catch2WithMain)
target_compile_definitions(test-support PUBLIC _GLIBCXX_ASSERTIONS "GRAFT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\""
                                               "GRAFT_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

# One program for each folder: test-rules-activation for rules/activation. The folder is also its tests' label in ctest.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *_test.cpp)
list(TRANSFORM folders REPLACE "/[^/]+$" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  string(REPLACE / - program "test-${folder}")
  file(GLOB sources ${folder}/*_test.cpp)
  join_sources(${program} ${sources})
  add_executable(${program} "${CMAKE_CURRENT_BINARY_DIR}/${program}.cpp")
  target_link_libraries(${program} PRIVATE test-support)
  catch_discover_tests(${program} PROPERTIES LABELS ${folder})
  foreach(source IN LISTS sources)
    file(STRINGS "${source}" calls REGEX "run_program")
    if(calls)
      add_dependencies(${program} onnx-graft)
    endif()
  endforeach()
endforeach()
add_dependencies(test-tool first-rewriter list-attention custom-operator team-graft)

# `./dev gpu` takes these to another machine, so they are linked as the command is.
add_executable(gpu-tests gpu/gpu_main.cpp)
add_executable(time-runner EXCLUDE_FROM_ALL benchmarks/time_runner.cpp)
foreach(target gpu-tests time-runner)
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE graft::runner $<TARGET_NAME_IF_EXISTS:graft::cuda>)
  graft_link_alone(${target})
endforeach()
target_compile_options(time-runner PRIVATE -O2)
if(TARGET graft::cuda)
  add_test(NAME "CUDA agrees with the CPU in every kernel" COMMAND gpu-tests cuda)
  set_tests_properties("CUDA agrees with the CPU in every kernel" PROPERTIES SKIP_RETURN_CODE 77)
endif()

add_executable(load-and-save io/load_and_save.cpp)
target_link_libraries(load-and-save PRIVATE graft)

add_executable(thread-tests EXCLUDE_FROM_ALL threads/threads_test.cpp)
target_link_libraries(thread-tests PRIVATE graft Catch2::Catch2WithMain)
target_compile_definitions(thread-tests PRIVATE "GRAFT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")

foreach(target model tensor adapter rules)
  add_executable(${target}-fuzzer EXCLUDE_FROM_ALL fuzz/${target}_fuzzer.cpp)
  target_include_directories(${target}-fuzzer PRIVATE .)
  target_link_libraries(${target}-fuzzer PRIVATE graft range-v3::range-v3 nlohmann_json::nlohmann_json)
  target_compile_definitions(${target}-fuzzer PRIVATE "GRAFT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
  target_compile_options(${target}-fuzzer PRIVATE -O1 -fsanitize=fuzzer $<$<STREQUAL:${target},model>:-fno-sanitize-coverage=trace-cmp>)
  target_link_options(${target}-fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(one-rule benchmarks/one_rule.cpp)
target_compile_definitions(one-rule PRIVATE WITH_LOAD_AND_SAVE)
target_link_libraries(one-rule PRIVATE graft)

add_executable(time-graph EXCLUDE_FROM_ALL benchmarks/time_graph.cpp)
target_link_libraries(time-graph PRIVATE graft::runner graft-allocator)
graft_link_alone(time-graph)
target_compile_options(time-graph PRIVATE -O2)

add_test(NAME "folders depend on each other as the architecture page says"
         COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/layers.py")
add_test(NAME "the operator tables are what the packages say"
         COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${GRAFT_NEWEST_PACKAGES}" "${Python_EXECUTABLE}" -B
                 "${CMAKE_CURRENT_SOURCE_DIR}/schema/generate_schema.py" --check)
add_test(NAME "headers include what they construct"
         COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/includes.py")
add_test(NAME "the API reference has every public declaration"
         COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/reference.py")
add_test(NAME "the command handles files as on every platform"
         COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/portable/command_test.py" $<TARGET_FILE:onnx-graft>)
if(TARGET graft-python)
  add_test(NAME "the Python module"
           COMMAND "${CMAKE_COMMAND}" -E env "PYTHONPATH=${GRAFT_NEWEST_PACKAGES}" "${Python_EXECUTABLE}" -B
                   "${CMAKE_CURRENT_SOURCE_DIR}/python/run_tests.py" $<TARGET_FILE:graft-python>)
endif()

add_test(NAME "the runner compiles from its headers alone"
         COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only "-I$<JOIN:$<TARGET_PROPERTY:graft-runner,INCLUDE_DIRECTORIES>,;-I>"
                 "${CMAKE_CURRENT_SOURCE_DIR}/benchmarks/time_runner.cpp"
         COMMAND_EXPAND_LISTS)

# The file compiles as it is. With each of its cases switched on, it must fail with the message beside that case.
set(mistakes "${CMAKE_CURRENT_SOURCE_DIR}/pattern/must_not_compile.cpp")
add_library(no-mistake OBJECT "${mistakes}")
target_link_libraries(no-mistake PRIVATE graft)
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

# clang-tidy reads the programs and the library's own sources too. The first unit has the files that need protobuf.
function(add_lint_unit name)
  join_sources(${name} ${ARGN})
  add_library(${name} OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
  target_include_directories(${name} PRIVATE . "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/examples")
  target_link_libraries(${name} PRIVATE all-components)
  target_compile_definitions(${name} PRIVATE WITH_LOAD_AND_SAVE GRAFT_SOURCE_DIR="" GRAFT_BINARY_DIR=""
                                             GRAFT_PRODUCT=graft_product_avx2 GRAFT_CUDA_MODULE="")
endfunction()

file(GLOB_RECURSE light CONFIGURE_DEPENDS *.cpp "${PROJECT_SOURCE_DIR}/examples/*.cpp" "${PROJECT_SOURCE_DIR}/src/*.cpp")
set(heavy ${light})
set(heavy_files "/(support|io|differential|src)/[^/]+$|/docs/")
list(FILTER heavy INCLUDE REGEX "${heavy_files}")
list(FILTER light EXCLUDE REGEX "${heavy_files}")
add_lint_unit(lint_unit_heavy ${heavy})
add_lint_unit(lint_unit_light ${light})
target_include_directories(lint_unit_heavy SYSTEM PRIVATE "${NB_DIR}/include" ${Python_INCLUDE_DIRS})
