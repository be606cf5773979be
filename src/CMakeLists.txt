# graft::runner: the header-only runner, compiled once and optimised, whatever the flags of the programs that use it.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(graft-runner STATIC operators.cpp cpu.cpp open_cuda.cpp)
add_library(graft::runner ALIAS graft-runner)
target_link_libraries(graft-runner PUBLIC graft PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> ${CMAKE_DL_LIBS})
target_compile_definitions(graft-runner PUBLIC GRAFT_COMPILED_RUNNER PRIVATE FMT_HEADER_ONLY)  # the command has no libfmt
set_target_properties(graft-runner PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(NOT MSVC)
  set_source_files_properties(cpu.cpp PROPERTIES COMPILE_OPTIONS -O3)
  set_source_files_properties(operators.cpp PROPERTIES COMPILE_OPTIONS -O1)  # it only plans the work
endif()

# On Windows, g++ does not align the stack for these.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT WIN32)
  foreach(set avx2 avx512f)
    add_library(graft-${set} OBJECT wide_product.cpp)
    target_link_libraries(graft-${set} PRIVATE graft Eigen3::Eigen)
    target_compile_options(graft-${set} PRIVATE -O2 -m${set} -mfma)
    target_compile_definitions(graft-${set} PRIVATE NDEBUG Eigen=Eigen_${set} GRAFT_PRODUCT=graft_product_${set})
    target_sources(graft-runner PRIVATE $<TARGET_OBJECTS:graft-${set}>)
  endforeach()
  target_compile_definitions(graft-runner PRIVATE GRAFT_WIDE_PRODUCTS)
endif()

if(cuda IN_LIST components)
  add_library(graft-cuda-module MODULE cuda.cu)
  target_compile_features(graft-cuda-module PRIVATE cxx_std_20)
  target_include_directories(graft-cuda-module PRIVATE . "${PROJECT_SOURCE_DIR}/include")
  target_compile_options(graft-cuda-module PRIVATE -std=c++20 --expt-relaxed-constexpr  # CMake 3.25.1 has no cuda_std_20
                         "$<$<BOOL:${GRAFT_BUILD_TESTS}>:--Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")
  target_link_libraries(graft-cuda-module PRIVATE CUDA::cublas)
  target_link_options(graft-cuda-module PRIVATE LINKER:--no-undefined -static-libstdc++)
  set_target_properties(graft-cuda-module PROPERTIES OUTPUT_NAME graft-cuda INSTALL_RPATH_USE_LINK_PATH ON
                                                     LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  target_compile_definitions(graft-runner PRIVATE "GRAFT_CUDA_MODULE=\"$<TARGET_FILE_NAME:graft-cuda-module>\"")

  # graft::cuda: the runner, with the module's folder on the program's run path.
  add_library(graft-cuda INTERFACE)
  add_library(graft::cuda ALIAS graft-cuda)
  add_dependencies(graft-cuda graft-cuda-module)
  target_link_libraries(graft-cuda INTERFACE graft::runner)
  target_link_directories(graft-cuda INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>"
                                               "$<INSTALL_INTERFACE:${CMAKE_INSTALL_LIBDIR}>")
endif()
