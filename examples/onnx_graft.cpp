// The onnx-graft command. team_graft.cpp is the same with one more rule and target.

#include <graft/rules/command.hpp>

int main(int argc, char** argv) { return graft::rules::command("onnx-graft").run(argc, argv); }
