#include <graft/graft.hpp>
#include <graft/rules/all.hpp>

#include "support/models.hpp"
#include "support/protos.hpp"
#include "support/runtime.hpp"

using namespace graft;
using namespace graft::test;

namespace {

struct DropNegations : Rewrite<"negations", Op<"Neg", Op<"Neg", Var<"x">>>, Var<"x">> {};

Report fuse_for_cuda(onnx::ModelProto& proto) { return optimize(proto, rules::all(), find_target("ort-cuda")); }

}  // namespace

TEST_CASE("a host's ModelProto is rewritten in one call") {
  const std::string original = read_file(fixture("clip_sdpa"));
  onnx::ModelProto proto = proto_of(original);
  CHECK(fuse_for_cuda(proto).count("attention") == 2);
  CHECK(proto.graph().node_size() < proto_of(original).graph().node_size() / 4);
  CHECK(error_of_rewrite(original, proto.SerializeAsString(), {}) <= float32_tolerance);

  proto = proto_of(bytes_of("(float[2] x) => (float[2] y) { a = Neg(x) b = Neg(a) y = Exp(b) }"));
  CHECK(rewrite<DropNegations>(proto).fired.size() == 1);
  CHECK(proto.graph().node_size() == 1);
}

TEST_CASE("a ModelProto with external data needs its folder, and is otherwise left as it was") {
  const TemporaryFolder folder;
  Model model = load(fixture("clip_sdpa"));
  save(model, folder / "model.onnx", {.external_data = true});
  onnx::ModelProto proto = proto_of(read_file(folder / "model.onnx"));
  const std::string before = proto.SerializeAsString();
  CHECK_THROWS_WITH(optimize(proto, rules::all()), ContainsSubstring("has external data"));
  CHECK(proto.SerializeAsString() == before);

  Model read = from_proto(proto, folder / ".");
  CHECK_THROWS_WITH(save(read, folder / "model.onnx.data"), ContainsSubstring("it holds the weights"));
  to_proto(read, proto);
  CHECK(difference(read_file(fixture("clip_sdpa")), proto.SerializeAsString()) == 0);
}
