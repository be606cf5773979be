add_executable(onnx-graft onnx_graft.cpp)
target_link_libraries(onnx-graft PRIVATE graft_strict)
set_target_properties(onnx-graft PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS onnx-graft)

add_executable(first-rewriter first_rewriter.cpp)
target_link_libraries(first-rewriter PRIVATE graft_strict)
