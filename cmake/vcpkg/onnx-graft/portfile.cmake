# An overlay port, which builds the checkout that it lies in.
get_filename_component(SOURCE_PATH "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
vcpkg_check_linkage(ONLY_STATIC_LIBRARY)
vcpkg_check_features(OUT_FEATURE_OPTIONS options FEATURES tool GRAFT_BUILD_COMMAND)
if(NOT "tool" IN_LIST FEATURES)
  set(VCPKG_BUILD_TYPE release)  # it is only headers
endif()

vcpkg_cmake_configure(SOURCE_PATH "${SOURCE_PATH}" OPTIONS ${options} -DGRAFT_FETCH=OFF -DGRAFT_CUDA=OFF -DGRAFT_TCMALLOC=OFF
                      MAYBE_UNUSED_VARIABLES GRAFT_CUDA GRAFT_TCMALLOC)
vcpkg_cmake_install()
vcpkg_cmake_config_fixup(PACKAGE_NAME graft CONFIG_PATH lib/cmake/graft)

if("tool" IN_LIST FEATURES)
  vcpkg_copy_tools(TOOL_NAMES onnx-graft AUTO_CLEAN)
else()
  file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/lib")
endif()
file(REMOVE_RECURSE "${CURRENT_PACKAGES_DIR}/debug/include" "${CURRENT_PACKAGES_DIR}/debug/share"
     "${CURRENT_PACKAGES_DIR}/share/doc")
vcpkg_install_copyright(FILE_LIST "${SOURCE_PATH}/LICENSE" "${SOURCE_PATH}/NOTICE")
