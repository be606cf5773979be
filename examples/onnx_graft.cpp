// The onnx-graft command. For a command of your own, add your rules to the set.

#include <graft/rules/all.hpp>
#include <graft/tool/command_line.hpp>

int main(int argc, char** argv) { return graft::Command{"onnx-graft", graft::rules::all()}.run(argc, argv); }
