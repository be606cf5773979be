#pragma once

#include <graft/ir/dim_math.hpp>
#include <graft/ir/graph.hpp>
#include <graft/support/parse_integer.hpp>

namespace graft {

/// The size of the axes that the model's inputs declare by this name.
struct NamedSize {
  std::string name;
  int64_t size = 0;
};

/// The positive number that is the size's name. The dynamo exporter writes a size that it has specialised so.
inline std::optional<int64_t> numeral_of(const Dim& size) {
  const std::optional<int64_t> number = detail::parse_integer(name_of_size(size));
  return number > 0 ? number : std::nullopt;
}

namespace detail {

inline List<std::string> names_of_input_sizes(const Graph& graph) {
  List<std::string> names;
  for (Value input : graph.inputs()) {
    for (const Dim& size : input->declared.shape.value_or(Shape{})) {
      if (const std::string name = name_of_size(size); !name.empty() && !names.contains(name)) names.push_back(name);
    }
  }
  return names;
}

inline void check_named_sizes(const Graph& graph, const List<NamedSize>& sizes) {
  const List<std::string> names = names_of_input_sizes(graph);
  List<std::string> shown;
  for (const std::string& name : names) shown.push_back(Dim::named(name).text());
  for (const NamedSize& size : sizes) {
    if (!names.contains(size.name))
      throw Error("no input has a dimension {:?}; {}", size.name,
                  names.empty() ? "none has a name" : "choose from " + comma_separated(shown));
    if (size.size < 0 || size.size > INT32_MAX)
      throw Error("the dimension {:?} cannot have the size {}", size.name, size.size);
  }
}

}  // namespace detail

}  // namespace graft
