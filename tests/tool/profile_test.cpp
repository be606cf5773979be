#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

Outcome profile(const std::string& bytes, const List<std::string>& flags) {
  const TemporaryFolder folder;
  write_file(folder / "model.onnx", bytes);
  List<std::string> arguments{"profile", folder / "model.onnx"};
  arguments.append(flags);
  return run_program("onnx-graft", arguments);
}

std::string unet() { return read_file(fixture("unet_sdpa")); }

/// SDXL's extra inputs, a stack of ControlNet images, and a residual from a ControlNet at half the size.
std::string controlled() {
  return bytes_of(
      R"((float[B,C,H,W] x, float t, float[B] steps, float[B,T,D] context, float[B,E] pooled, float[B,6] ids,
      float[2,B,3,P,Q] images, float[2] scales, float[B,8,R,S] residual) => (y, k, c)
      <float[8,4,1,1] w = random, float[8,3,1,1] v = random, float[12,8] u = random, int64 first = {0}> {
      h = Conv<strides = [2, 2]>(x, w) y = Add(h, residual) k = MatMul(context, u) i = Gather(images, first) c = Conv(i, v) })");
}

}  // namespace

TEST_CASE("a UNet's profile has latents and a doubled batch, in each format") {
  const List<std::string> call{"--batch", "2", "--height", "512", "--width", "768"};
  CHECK(
      profile(unet(), call).out ==
      "--minShapes=sample:2x4x32x32,timestep:1,context:2x77x12 --optShapes=sample:4x4x64x96,timestep:1,context:4x77x12 "
      "--maxShapes=sample:32x4x128x128,timestep:1,context:32x77x12\n");
  CHECK(nlohmann::json::parse(profile(unet(), {"--format", "ort", "--static-batch", "--max-size", "768"})
                                  .out)["trt_profile_max_shapes"] == "sample:2x4x96x96,timestep:1,context:2x77x12");
  CHECK(nlohmann::json::parse(
            profile(unet(), {"--json", "--static-shape", "--no-guidance", "--max-batch", "4"}).out)["sample"]
            .dump() == R"({"max":[4,4,64,64],"min":[1,4,64,64],"opt":[1,4,64,64]})");
}

TEST_CASE("text encoders and VAEs keep their batch, and an encoder takes pixels") {
  const auto [bytes, usual] = GENERATE(table<std::string, std::string>({
      {read_file(fixture("clip_sdpa")), "input_ids:3x77"},
      {read_file(fixture("vae_decoder")), "latent:3x4x64x64"},
      {bytes_of("(float[B,C,H,W] x) => (y) <float[8,3,1,1] w = random> { y = Conv(x, w) }"), "x:3x3x512x512"},
  }));
  CHECK_THAT(profile(bytes, {"--batch", "3"}).out, ContainsSubstring("--optShapes=" + usual + " "));
}

TEST_CASE("a profile knows the inputs of SDXL and ControlNet, and asks for what it cannot know") {
  CHECK_THAT(profile(controlled(), {}).err,
             ContainsSubstring(R"(axis 1 of the input "pooled" is not known; give --dim E=N)"));
  CHECK_THAT(profile(controlled(), {"--dim", "E=24", "--width", "256"}).out,
             ContainsSubstring("--optShapes=x:2x4x64x32,t:scalar,steps:2,context:2x77x12,pooled:2x24,ids:2x6,"
                               "images:2x2x3x512x256,scales:2,residual:2x8x32x16 "));
  CHECK_THAT(profile(controlled(), {"--dim", "E=24", "--format", "ort"}).out, !ContainsSubstring(",t:"));
}

TEST_CASE("a size that is out of range, no multiple of 8 or impossible is an error") {
  const auto [flags, message] = GENERATE(table<List<std::string>, std::string>({
      {{"--batch", "17"}, "the batch 17 is out of the range 1 to 16"},
      {{"--batch", "0"}, "out of the range"},
      {{"--width", "1032", "--static-shape"}, "the width 1032 is out of the range 256 to 1024"},
      {{"--height", "516"}, "516 is not a multiple of 8"},
      {{"--min-size", "250"}, "250 is not a multiple of 8"},
      {{"--min-batch", "4", "--max-batch", "2"}, "no range"},
      {{"--height", "520"}, "for a batch of 1 at 520 by 512 pixels, the model cannot run"},
      {{"--format", "xml"}, "xml"},
  }));
  const Outcome outcome = profile(unet(), flags);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, ContainsSubstring(message));
}

TEST_CASE("sizes that a model has fixed stay, and a call that needs others is an error") {
  const std::string fixed = bytes_of("(float[1,4,64,64] x) => (y) { y = Relu(x) }");
  CHECK(profile(fixed, {}).out == "--minShapes=x:1x4x64x64 --optShapes=x:1x4x64x64 --maxShapes=x:1x4x64x64\n");
  CHECK_THAT(profile(fixed, {"--height", "768"}).err,
             ContainsSubstring("has a fixed height of 64, and this call needs 96"));
}

TEST_CASE("an input's name cannot break out of a profile") {
  const auto named = [](const std::string& name) {
    Model model = model_of("(int64[B,T] x) => (y) { y = Neg(x) }");
    model.graph().edit(model.graph().inputs()[0]).name = name;
    return to_bytes(model);
  };
  CHECK_THAT(profile(named("x:0"), {}).out, ContainsSubstring(R"(--optShapes=\'x:0\':1x77)"));
  CHECK_THAT(profile(named("a;b"), {}).err, ContainsSubstring("use --format json"));
  CHECK(nlohmann::json::parse(profile(named("a\"\n"), {"--json"}).out).contains("a\"\n"));
}
