#pragma once

#include <graft/io/json.hpp>

#include "support/models.hpp"

namespace graft::test {

/// What `onnx-graft optimize` makes of a model.
struct Rewritten {
  TemporaryFolder folder;
  std::string input = folder / "in.onnx";
  std::string output = folder / "out.onnx";
  std::string original;
  Outcome outcome;

  Rewritten(std::string model, const List<std::string>& flags) : original(std::move(model)) {
    write_file(input, original);
    List<std::string> words{"optimize", input, "-o", output, "--report", folder / "report.json"};
    words.append(flags);
    outcome = run_program("onnx-graft", words);
  }

  std::string bytes() const {
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return read_file(output);
  }
  std::string ops() const { return ops_of(from_bytes(bytes()).graph()); }
  nlohmann::ordered_json report() const { return load_json_object(folder / "report.json"); }
};

}  // namespace graft::test
