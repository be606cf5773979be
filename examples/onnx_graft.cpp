// The onnx-graft command. team_graft.cpp is the same with one more rule and target.

#include <graft/rules/command.hpp>

/// The Python module runs it too.
graft::Command onnx_graft_command() { return graft::rules::command("onnx-graft"); }

int main(int argc, char** argv) { return onnx_graft_command().run(argc, argv); }
