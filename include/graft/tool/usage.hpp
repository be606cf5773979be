#pragma once
// The examples in `--help`, and what is said about a word that the command line does not know.

#include <CLI/CLI.hpp>

#include <graft/support/nearest_name.hpp>

namespace graft {

/// Each example is what follows the names of the program and the subcommand.
inline void add_examples(CLI::App& app, const List<std::string>& examples) {
  std::string start;
  for (const CLI::App* level = &app; level; level = level->get_parent()) start.insert(0, level->get_name() + ' ');
  std::string text = "Examples:";
  for (const std::string& example : examples) text += fmt::format("\n  {}{}", start, example);
  app.footer(text);
}

namespace detail {

/// After a failed parse, in which a misspelt word often shows only as a required one that is missing.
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
