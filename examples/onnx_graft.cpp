// The onnx-graft command. For a command of your own, pass a set with your rules too.

#include <graft/rules/command.hpp>

int main(int argc, char** argv) { return graft::rules::command("onnx-graft").run(argc, argv); }
