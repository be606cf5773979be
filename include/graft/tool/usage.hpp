#pragma once
// The examples in `--help`, and the errors for unknown flags and subcommands.

#include <CLI/CLI.hpp>

#include <graft/support/nearest_name.hpp>

namespace graft {

/// Each example gives only the arguments; the program and subcommand names are prepended.
inline void add_examples(CLI::App& app, const List<std::string>& examples) {
  std::string start;
  for (const CLI::App* level = &app; level; level = level->get_parent()) start.insert(0, level->get_name() + ' ');
  std::string text = "Examples:";
  for (const std::string& example : examples) text += fmt::format("\n  {}{}", start, example);
  app.footer(text);
}

namespace detail {

/// Called after a failed parse, which often reports a misspelt argument only as a missing required one.
inline void throw_if_misspelt(const CLI::App& app) {
  for (const CLI::App* chosen : app.get_subcommands()) throw_if_misspelt(*chosen);
  List<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  List<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  for (const std::string& word : app.remaining()) {
    if (const std::string flag = word.substr(0, word.find('=')); flag.size() > 2 && flag.starts_with("--"))
      throw Error("there is no flag {:?}{}; --help lists them", flag, suggestion_for(flag, flags));
    if (!commands.empty() && !word.starts_with('-')) throw_unknown("subcommand", word, commands);
  }
}

}  // namespace detail

}  // namespace graft
