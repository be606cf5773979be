#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include <graft/ir/walk.hpp>

using namespace graft;

TEST_CASE("a walk that looks ahead visits each node once, in either direction") {
  const size_t count = GENERATE(range(size_t{0}, size_t{40}));
  Graph graph;
  Value last = graph.add_input("x", {});
  for (size_t index = 0; index < count; ++index) {
    Values inputs(index % 7, last);
    if (index % 3 == 0) inputs.insert(inputs.begin(), nullptr);
    last = graph.add_node("Sum", inputs)->output();
  }

  List<Node> visited;
  for (Node node : detail::Walk(graph)) visited.push_back(node);
  CHECK(visited == graph.nodes());

  for (size_t index = count; index-- > 0;) CHECK(detail::Walk::take_last(visited)->position() == index);
  CHECK(visited.empty());
}
