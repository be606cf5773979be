#include <catch2/generators/catch_generators.hpp>
#include <nlohmann/json.hpp>
#include <sstream>

#include <graft/version.hpp>

#include "support/models.hpp"

using namespace graft;
using namespace graft::test;

namespace {

List<std::string> words_of(const std::string& line) {
  List<std::string> words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

Outcome run_line(const std::string& line) { return run_program("onnx-graft", words_of(line)); }

}  // namespace

TEST_CASE("the version is printed") {
  const Outcome outcome = run_line("--version");
  CHECK(outcome.status == 0);
  CHECK(outcome.out == fmt::format("onnx-graft {}\n", library_version));
}

TEST_CASE("a misspelt name gets the nearest one, and a strange name gets none") {
  const auto [line, message] = GENERATE(table<std::string, std::string>({
      {"optimize a -o b --rules atention", R"(no rule "atention" (did you mean attention?); choose from )"},
      {"optimize a -o b --skip Layer_Norm", "(did you mean layer-norm?)"},
      {"optimize a -o b --require gaq=2", "(did you mean gqa?)"},
      {"explain a --rule lora", "(did you mean lora-merge?)"},
      {"explain a --target cuda", R"(no target "cuda" (did you mean ort-cuda?))"},
      {"explain a --target tensort", "(did you mean tensorrt?)"},
      {"explain a --target tpu", R"(no target "tpu"; choose from)"},
      {"explain a --assume right_padding", "(did you mean right-padding?)"},
      {"optimise a -o b", R"(no subcommand "optimise" (did you mean optimize?))"},
      {"lora marge a", "(did you mean merge?)"},
      {"optimize a --outptu=b", R"(no flag "--outptu" (did you mean --output?))"},
      {"optimize a -o b --fast", R"(no flag "--fast"; --help lists them)"},
  }));
  const Outcome outcome = run_line(line);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
}

TEST_CASE("each help has examples, which fail only for want of their files") {
  const std::string command = GENERATE("", "optimize", "explain", "run", "verify", "profile", "rules", "lora",
                                       "lora merge", "lora slots", "lora pack", "lora extract");
  const std::string help = run_line(command + " --help").out;
  const std::string heading = "Examples:\n";
  REQUIRE_THAT(help, ContainsSubstring(heading + "  onnx-graft " + command));
  std::istringstream lines(help.substr(help.find(heading) + heading.size()));
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    const Outcome outcome = run_line(edited(line, "onnx-graft", ""));
    INFO(line << ": " << outcome.err);
    CHECK((outcome.status == 0 || outcome.err.find("No such file") != std::string::npos));
  }
}

TEST_CASE("a verification is told in JSON too") {
  const TemporaryFolder folder;
  write_file(folder / "a.onnx", bytes_of("(float[9] x) => (float[9] y) { y = Abs(x) }"));
  write_file(folder / "b.onnx", bytes_of("(float[9] x) => (float[9] y) { y = Sqrt(x) }"));
  const Outcome outcome = run_program("onnx-graft", {"verify", folder / "a.onnx", folder / "b.onnx", "--json"});
  CHECK(outcome.status == 1);
  const auto report = nlohmann::json::parse(outcome.out);
  CHECK(report["passed"] == false);
  CHECK(report["outputs"][0]["error"].is_null());
  CHECK_THAT(report["outputs"][0]["fault"].get<std::string>(), ContainsSubstring("nan", Catch::CaseSensitive::No));
}
