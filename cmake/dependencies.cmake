# graft_need(PACKAGE) finds a package. A missing header-only one is fetched: from conda-forge if there is a conda
# client, which knows the user's mirrors, and otherwise from the upstream archive.

# The conda package, its include folder there and in the upstream archive, that archive's URL, and its SHA-256.
set(graft_source_fmt fmt=12.2.0 include include https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
    8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
set(graft_source_Eigen3 eigen=5.0.1 include/eigen3 . https://gitlab.com/libeigen/eigen/-/archive/5.0.1/eigen-5.0.1.tar.gz
    e9c326dc8c05cd1e044c71f30f1b2e34a6161a3b6ecf445d56b53ff1669e3dec)
set(graft_source_CLI11 cli11=2.7.2 include include https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
set(graft_source_nlohmann_json nlohmann_json=3.12.0 include include https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)
set(graft_source_range-v3 range-v3=0.12.0 include include https://github.com/ericniebler/range-v3/archive/refs/tags/0.12.0.tar.gz
    015adb2300a98edfceaf0725beec3337f542af4915cec4d0b89fa0886f4ba9cb)

function(graft_fetch package target conda_package conda_headers archive_headers url hash)
  string(MAKE_C_IDENTIFIER "${conda_package}" folder)
  set(prefix "${PROJECT_BINARY_DIR}/_deps/${folder}")
  set(headers "${prefix}/${conda_headers}")
  find_program(GRAFT_CONDA NAMES micromamba mamba conda)
  if(GRAFT_CONDA AND NOT EXISTS "${prefix}.done")
    message(STATUS "Fetching ${conda_package} with ${GRAFT_CONDA}")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(COMMAND "${GRAFT_CONDA}" create --yes --quiet --no-deps --prefix "${prefix}" --override-channels
                            -c conda-forge ${conda_package} RESULT_VARIABLE status OUTPUT_QUIET)
    if(status EQUAL 0)
      file(TOUCH "${prefix}.done")
    endif()
  endif()
  if(NOT EXISTS "${prefix}.done")
    include(FetchContent)
    # There is no such SOURCE_SUBDIR, so the package's own CMake code does not run.
    FetchContent_Declare(graft_${package} URL ${url} URL_HASH SHA256=${hash} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(graft_${package})
    FetchContent_GetProperties(graft_${package} SOURCE_DIR source)
    set(headers "${source}/${archive_headers}")
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE "${headers}")
  if(package STREQUAL fmt)
    target_compile_definitions(${target} INTERFACE FMT_HEADER_ONLY)
  endif()
endfunction()

macro(graft_need package)
  set(arguments ${graft_find_${package}})
  list(POP_FRONT arguments target)
  if(NOT TARGET ${target} AND GRAFT_FETCH AND DEFINED graft_source_${package})
    find_package(${package} ${arguments} QUIET)
    if(NOT TARGET ${target})
      graft_fetch(${package} ${target} ${graft_source_${package}})
    endif()
  elseif(NOT TARGET ${target})
    find_package(${package} ${arguments} REQUIRED)
  endif()
endmacro()
