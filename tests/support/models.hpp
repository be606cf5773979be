#pragma once
// What most tests need. The heavy headers are compiled once, in the files beside this one.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>

#include <graft/ir/model.hpp>
#include <graft/rewrite/report.hpp>

namespace graft::test {

using Catch::Matchers::ContainsSubstring;

/// A serialised model from ONNX text, such as `(float[2] x) => (float[2] y) { y = Relu(x) }`; functions may follow.
/// An initializer that is written `float[3,4] w = random` gets seeded values.
std::string bytes_of(const std::string& text, int opset = 17);
Model model_of(const std::string& text, int opset = 17);
Model from_bytes(std::string bytes);
std::string to_bytes(Model& model);

/// Throws unless the onnx library's checker, with shape inference, accepts the model.
void check_with_onnx(const std::string& bytes);

/// The operators of one graph in order, between spaces.
std::string ops_of(const Graph& graph);
/// In all graphs and functions.
size_t count_ops(Model& model, std::string_view op_type);
Node first_node(Model& model, std::string_view op_type);
Value value_named(Model& model, std::string_view name);

/// `text` with `from` replaced everywhere; it must occur.
std::string edited(std::string text, const std::string& from, const std::string& to);

/// For comparing code whatever its layout.
std::string without_spaces(std::string text);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);
std::filesystem::path fixture(const std::string& name);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return (path_ / name).string(); }
  /// Sorted, between spaces.
  std::string listing() const;

 private:
  std::filesystem::path path_;
};

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// Runs one of the programs that the build makes.
Outcome run_program(const std::string& name, const List<std::string>& arguments);

}  // namespace graft::test
