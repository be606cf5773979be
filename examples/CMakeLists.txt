add_executable(onnx-graft onnx_graft.cpp)
target_link_libraries(onnx-graft PRIVATE graft_strict graft::runner)
target_compile_options(onnx-graft PRIVATE $<$<CONFIG:Release>:-O2>)  # -O3 is slow to compile
set_target_properties(onnx-graft PROPERTIES INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS onnx-graft)
if(GRAFT_CUDA)
  install(TARGETS graft-cuda LIBRARY DESTINATION lib)
endif()

add_executable(first-rewriter first_rewriter.cpp)
target_link_libraries(first-rewriter PRIVATE graft_strict)
target_compile_options(first-rewriter PRIVATE -O0)
