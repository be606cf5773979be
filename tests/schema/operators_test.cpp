#include <graft/schema/attributes.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

TEST_CASE("an attribute is read as written, from its input, or from its opset's default") {
  const std::string softmax = "(float[2,3,4] x) => (y) { y = Softmax(x) }";
  CHECK(required_attribute(model_of(softmax, 11).graph().nodes()[0], "axis").as_int() == 1);
  CHECK(required_attribute(model_of(softmax, 13).graph().nodes()[0], "axis").as_int() == -1);

  Model model =
      model_of("(float[2,1] x, int64[1] a) => (y, z) <int64[1] c = {1}> { y = Squeeze(x, c) z = Unsqueeze(x, a) }");
  CHECK(required_attribute(first_node(model, "Squeeze"), "axes").as_ints() == Ints{1});
  CHECK(required_attribute(first_node(model, "Unsqueeze"), "axes").kind == Attribute::Kind::Opaque);
  CHECK_FALSE(attribute(first_node(model, "Squeeze"), "nonsense"));
}
