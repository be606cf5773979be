// `explain`, and what `optimize` says of a miss, from the command line.

#include <nlohmann/json.hpp>

#include "support/explained.hpp"

using namespace graft;
using namespace graft::test;

namespace {

/// A folder with `in.onnx`, in which the Softmax has the wrong axis.
struct BrokenAttention : TemporaryFolder {
  explicit BrokenAttention(const std::string& prefix = "/attn/") {
    Model model = named_model(edited(plain_attention, "axis = -1", "axis = 2"), prefix);
    write_file(*this / "in.onnx", to_bytes(model));
  }

  Outcome run(const std::string& command, const List<std::string>& flags) const {
    List<std::string> arguments{command, *this / "in.onnx"};
    if (command == "optimize") arguments.append({"-o", *this / "out.onnx"});
    arguments.append(flags);
    return run_program("onnx-graft", arguments);
  }
};

}  // namespace

TEST_CASE("optimize tells of attention that stayed unfused, in words and as JSON") {
  const BrokenAttention folder;
  CHECK(
      folder.run("optimize", {})
          .out.starts_with(
              "no rule fired\nneeds ONNX Runtime 1.24 or later\nnodes: 16 -> 16\nattention stayed unfused at 1 place; "
              "`onnx-graft explain` says why\n"));
  const std::string printed = folder.run("optimize", {"--json", "--verify", "--report", folder / "report.json"}).out;
  CHECK(printed == read_file(folder / "report.json"));
  const auto unfused = nlohmann::json::parse(printed)["unfused"].at(0);
  CHECK(unfused["node"] == R"(Softmax "/attn/p")");
  CHECK(unfused["matched"].at(0) == "/attn/o");
  CHECK_THAT(unfused["reason"].get<std::string>(), ContainsSubstring("axis is 2, attention needs the last axis, 3"));
  CHECK_THAT(folder.run("optimize", {"--skip", "attention"}).out, !ContainsSubstring("unfused"));
}

TEST_CASE("a miss fails --require, and then only the report is written") {
  const BrokenAttention folder;
  const Outcome missed = folder.run("optimize", {"--require", "attention", "--report", folder / "report.json"});
  CHECK(missed.status == 1);
  CHECK_THAT(
      missed.err,
      ContainsSubstring(
          "is not written: attention fired 0 of 1 required times (`onnx-graft explain --rule attention` says why)"));
  CHECK(folder.listing() == "in.onnx report.json");

  const auto require = [&](const std::string& text) {
    return run_program("onnx-graft", {"optimize", fixture("clip_eager"), "-o", folder / "out.onnx", "--require", text});
  };
  CHECK(require("attention=3").status == 1);
  CHECK_THAT(require("pack-qkv").err, ContainsSubstring("it is not tried for ort-cpu"));
  for (const char* text : {"atention", "attention=", "attention=0", "attention=-1", "attention=2x", "=2",
                           "attention=99999999999999999999"})
    CHECK(require(text).status == 2);
  CHECK(folder.run("optimize", {"--require", "gelu", "--skip", "gelu"}).status == 2);
  CHECK(folder.listing() == "in.onnx report.json");
  CHECK(require("attention=2,quick-gelu").status == 0);
  CHECK(require("attention=1").status == 0);
}

TEST_CASE("explain gives the same facts as JSON") {
  const BrokenAttention folder;
  const Outcome outcome = folder.run("explain", {"--json", "--report", folder / "report.json"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out == read_file(folder / "report.json"));
  const auto json = nlohmann::json::parse(outcome.out);
  const auto finding = json["findings"].at(0);
  CHECK(finding["kind"] == "near_miss");
  CHECK(finding["nodes_right"] == 4);
  CHECK(finding["faults"][0]["node"] == nlohmann::json{{"op", "Softmax"}, {"name", "/attn/p"}, {"output", "p"}});
  CHECK(finding["faults"][0]["found"] == "2");
  CHECK(finding["sites"][0]["matched"].size() == 5);
  CHECK(json["coverage"]["sequences"][0]["operators"].size() == 16);
  CHECK_THAT(folder.run("explain", {}).out, ContainsSubstring(finding["text"].get<std::string>()));
  CHECK(json["unfused"] == nlohmann::json::parse(folder.run("optimize", {"--json"}).out)["unfused"]);

  // Each field is in the manual.
  const std::string docs =
      read_file(GRAFT_SOURCE_DIR "/docs/explain.md") + read_file(GRAFT_SOURCE_DIR "/docs/command.md");
  const nlohmann::json flat = json.flatten();
  for (const auto& entry : flat.items()) {
    const std::string key = entry.key().substr(entry.key().rfind('/') + 1);
    INFO(key);
    CHECK(
        (key.find_first_not_of("0123456789") == std::string::npos || docs.find('`' + key + '`') != std::string::npos));
  }
}

TEST_CASE("a picture marks the failing node, or shows a match") {
  const BrokenAttention folder;
  REQUIRE(folder.run("explain", {"--dot", folder / "miss.dot"}).status == 0);
  CHECK_THAT(read_file(folder / "miss.dot"),
             ContainsSubstring(R"(label="attention does not fire in attn")") &&
                 ContainsSubstring(R"(n1 [label="Softmax\n/attn/p\n\naxis is 2, attention needs the last axis, 3;)") &&
                 ContainsSubstring("color=red") && ContainsSubstring(R"(n3 -> n2 [label="float32[B,2,S,S]"])") &&
                 ContainsSubstring(R"(Reshape\n/attn/k1)"));
  const Model model = named_model(plain_attention);
  CHECK_THAT(to_dot(explain(model, shipped_rules())),
             ContainsSubstring(R"(label="attention fires")") && !ContainsSubstring("color=red"));
  CHECK_THAT(to_dot(explain(model, shipped_rules(), {.rule = "gelu"})), ContainsSubstring("no match and no near miss"));
}

TEST_CASE("a model's own text stays text in an explanation") {
  const BrokenAttention folder("/\x1b[31m\"\\N&lt;\xff\n/");
  const Outcome outcome = folder.run("explain", {"--dot", folder / "miss.dot", "--report", folder / "report.json"});
  CHECK_THAT(outcome.out, ContainsSubstring(R"(in \x1b[31m\"\\N&lt;\xff\n)") && !ContainsSubstring("\x1b"));
  CHECK_THAT(read_file(folder / "miss.dot"),
             ContainsSubstring(R"(/\\x1b[31m\\\"\\\\N&amp;lt;\\xff\\n/p)") && !ContainsSubstring("\x1b"));
  CHECK(nlohmann::json::parse(read_file(folder / "report.json"))["findings"].size() == 1);
}

TEST_CASE("bad usage of explain gets a clear error, and nothing is written") {
  const BrokenAttention folder;
  const auto fails_with = [&](const List<std::string>& flags, const std::string& message) {
    const Outcome outcome = folder.run("explain", flags);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, ContainsSubstring(message));
    CHECK(folder.listing() == "in.onnx");
  };
  fails_with({"--rule", "atention"}, R"(no rule "atention")");
  fails_with({"--node", "ghost", "--dot", folder / "a.dot"}, R"(no node has the name or the output "ghost")");
  fails_with({"--dot", folder / "in.onnx"}, "a file of the model");
  fails_with({"--report", folder / "a.json", "--dot", folder / "missing/a.dot"}, "cannot write");
  fails_with({"--report", folder / "a", "--dot", folder / "a"}, "the same file");
  fails_with({"--suggest", "ghost"}, R"(there is no group "ghost")");
  fails_with({"--suggest", "attn", "--json"}, "excludes");
  CHECK_THAT(folder.run("explain", {"--suggest", "attn"}).out, ContainsSubstring("let AttnPattern ="));
  CHECK_THAT(folder.run("explain", {"--suggest", "attn", "--cpp"}).out, ContainsSubstring("struct AttnPattern"));
}

TEST_CASE("explain takes a folder, and tells of each model") {
  const BrokenAttention folder;
  std::filesystem::create_directory(folder / "second");
  std::filesystem::copy_file(folder / "in.onnx", folder / "second/model.onnx");
  CHECK_THAT(run_program("onnx-graft", {"explain", folder / ""}).out,
             ContainsSubstring("== in.onnx\nort-cpu: 16 -> 16") && ContainsSubstring("== second/model.onnx\n"));
  const auto json = nlohmann::json::parse(run_program("onnx-graft", {"explain", folder / "", "--json"}).out);
  CHECK(json["components"][1]["path"] == "second/model.onnx");
  CHECK(json["components"][1]["findings"].size() == 1);
  CHECK(run_program("onnx-graft", {"explain", folder / "", "--node", "p"}).status == 2);
}
