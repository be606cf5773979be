# The target graft-allocator gives a program tcmalloc, where its static library is at hand. Fusing frees most nodes, and
# glibc's malloc then scatters small objects over their holes, which slows a graph that is larger than the cache.
add_library(graft-allocator INTERFACE)

string(TOUPPER "${CMAKE_BUILD_TYPE}" configuration)
set(flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${configuration}}")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT flags MATCHES "-fsanitize")  # a sanitizer must see every allocation
  find_library(GRAFT_TCMALLOC_LIBRARY libtcmalloc_minimal.a)
  cmake_dependent_option(GRAFT_TCMALLOC "Link onnx-graft with tcmalloc" ON GRAFT_TCMALLOC_LIBRARY OFF)
  if(GRAFT_TCMALLOC)
    target_link_libraries(graft-allocator INTERFACE "${GRAFT_TCMALLOC_LIBRARY}")
  endif()
endif()
