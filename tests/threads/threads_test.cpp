// `./dev sanitize` also runs this file under ThreadSanitizer, so it needs nothing but the library.

#include <catch2/catch_test_macros.hpp>
#include <future>

#include <graft/graft.hpp>
#include <graft/rules/all.hpp>

using namespace graft;

TEST_CASE("two threads rewrite and save two models at once, even copies that share their weights") {
  const std::filesystem::path fixtures = GRAFT_SOURCE_DIR "/tests/fixtures";
  const std::filesystem::path output = std::filesystem::temp_directory_path() / fmt::format("graft-{}-", ::getpid());
  Model shared = load(fixtures / "unet_lora.onnx");
  const Tensor large = strided(Tensor::scalar(ElementType::Float32, 1), {4'000'000}, {0});
  shared.graph().add_output(shared.graph().add_constant(large), {"large", {}});
  const auto work = [&](const std::string& name) {
    Model unet = copy_of(shared);
    optimize(unet, rules::all(), OptimizeOptions{.target = find_target("ort-cuda"), .float16 = Float16Options{}});
    save(unet, output.string() + name);
    Model saved = load(output.string() + name);
    std::filesystem::remove(output.string() + name);
    Model decoder = load(fixtures / "llama.onnx");
    optimize(decoder, rules::all());
    return serialize(saved) + serialize(decoder);
  };
  auto first = std::async(std::launch::async, work, "first");
  auto second = std::async(std::launch::async, work, "second");
  const List<std::string> results{first.get(), second.get()};
  const bool agree = results == List<std::string>(2, work("alone"));
  CHECK(agree);
}
