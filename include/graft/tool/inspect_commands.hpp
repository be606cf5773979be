#pragma once
// The commands `inspect` and `diff`.

#include <CLI/CLI.hpp>

#include <graft/io/load.hpp>
#include <graft/tool/inventory_text.hpp>
#include <graft/tool/usage.hpp>

namespace graft::detail {

struct InspectCommand {
  std::string model;
  bool json = false;

  void declare(CLI::App& app) {
    app.add_option("MODEL", model, "The model to read")->required();
    app.add_flag("--json", json, "Print JSON in place of the table");
    add_examples(app, {"model.onnx"});
  }

  int run(std::ostream& out) const {
    const Inventory inventory = inventory_of(load(model));
    out << (json ? to_json(inventory) : summarize(inventory));
    return 0;
  }
};

struct DiffCommand {
  std::string first;
  std::string second;
  bool all = false;
  bool json = false;

  void declare(CLI::App& app) {
    app.add_option("A", first, "A model")->required();
    app.add_option("B", second, "The model to set beside it")->required();
    app.add_flag("--all", all, "Show every module and operator that changed");
    app.add_flag("--json", json, "Print JSON in place of the table");
    add_examples(app, {"model.onnx out.onnx"});
  }

  int run(std::ostream& out) const {
    const Inventory before = inventory_of(load(first));
    const Inventory after = inventory_of(load(second));
    out << (json ? to_json(before, after) : summarize(before, after, all));
    return 0;
  }
};

}  // namespace graft::detail
