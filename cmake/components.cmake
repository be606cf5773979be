# What each component needs: other components, and packages. The build and the installed package both use this.

# Adds its entries' dependencies to the list named `components_var`, and sets `packages_var` to the packages that they
# need. `problem_var` gets a message if a component is unknown.
function(graft_resolve_components components_var packages_var problem_var)
  set(known graft runner cuda text tool testing)
  set(graft_packages fmt Threads)
  set(cuda_uses runner)
  set(text_packages Protobuf ONNX)
  set(tool_uses runner)
  set(tool_packages CLI11 nlohmann_json range-v3)
  set(testing_uses runner text)
  set(testing_packages Catch2 range-v3)

  set(${problem_var} "" PARENT_SCOPE)
  set(wanted graft)
  foreach(component IN LISTS ${components_var})
    if(NOT component IN_LIST known)
      list(JOIN known ", " choices)
      set(${problem_var} "graft has no component \"${component}\"; choose from ${choices}" PARENT_SCOPE)
    endif()
    list(APPEND wanted ${${component}_uses} ${component})
  endforeach()
  list(REMOVE_DUPLICATES wanted)
  set(needed "")
  foreach(component IN LISTS wanted)
    list(APPEND needed ${${component}_packages})
  endforeach()
  set(${components_var} ${wanted} PARENT_SCOPE)
  set(${packages_var} ${needed} PARENT_SCOPE)
endfunction()

# Each package's target, then its find_package arguments. A target that the parent project already has is used as it is.
set(graft_find_Threads Threads::Threads)
set(graft_find_fmt fmt::fmt 10 CONFIG)
set(graft_find_Eigen3 Eigen3::Eigen 5 CONFIG)
set(graft_find_CLI11 CLI11::CLI11 2.7 CONFIG)
set(graft_find_nlohmann_json nlohmann_json::nlohmann_json 3.11 CONFIG)
set(graft_find_range-v3 range-v3::range-v3 0.12.0 CONFIG)  # its package accepts only the exact version
set(graft_find_Protobuf protobuf::libprotobuf CONFIG)
set(graft_find_ONNX ONNX::onnx CONFIG)
set(graft_find_Catch2 Catch2::Catch2 3 CONFIG)
