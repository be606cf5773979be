#include <graft/tool/command_line.hpp>

int graft::detail::run_compiled_command(const Command& command, int argc, const char* const* argv, std::ostream& out,
                                        std::ostream& err) {
  return run_command(command, argc, argv, out, err);
}
