#pragma once
// An inventory for the terminal, alone or beside another, and as JSON.

#include <range/v3/algorithm/stable_sort.hpp>

#include <graft/support/columns.hpp>
#include <graft/tool/inventory.hpp>
#include <graft/tool/report_json.hpp>

namespace graft {

namespace detail {

inline std::string bytes_text(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e3) return fmt::format("{} B", bytes);
  return size < 1e6   ? fmt::format("{:.1f} kB", size / 1e3)
         : size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6)
                      : fmt::format("{:.2f} GB", size / 1e9);
}

struct CountChange {
  std::string name;
  size_t before = 0;
  size_t after = 0;

  size_t distance() const { return std::max(before, after) - std::min(before, after); }
};

/// The counts that differ, the largest change first.
inline List<CountChange> changes_between(Inventory::Counts before, Inventory::Counts after) {
  for (const auto& [name, count] : after) before.try_emplace(name, 0);
  List<CountChange> changes;
  for (const auto& [name, count] : before) {
    if (count != after[name]) changes.push_back({name, count, after[name]});
  }
  ranges::stable_sort(changes, std::greater(), std::mem_fn(&CountChange::distance));
  return changes;
}

inline std::string changes_text(const List<CountChange>& changes, size_t most) {
  List<std::string> texts;
  for (const auto& [name, before, after] : changes) {
    if (texts.size() < most) texts.push_back(fmt::format("{} {} -> {}", escaped(name), before, after));
  }
  if (changes.size() > most) texts.push_back(fmt::format("and {} more", changes.size() - most));
  return comma_separated(texts);
}

struct ModuleChange {
  std::string scope;
  List<CountChange> operators;

  size_t distance() const {
    size_t sum = 0;
    for (const CountChange& change : operators) sum += change.distance();
    return sum;
  }
};

inline List<ModuleChange> module_changes(Inventory before, Inventory after) {
  for (const auto& [scope, counts] : after.modules) before.modules.try_emplace(scope);
  List<ModuleChange> changes;
  for (const auto& [scope, counts] : before.modules) {
    if (counts != after.modules[scope]) changes.push_back({scope, changes_between(counts, after.modules[scope])});
  }
  ranges::stable_sort(changes, std::greater(), std::mem_fn(&ModuleChange::distance));
  return changes;
}

/// Rows with a label and a cell for each model, under headings.
class InventoryTable {
 public:
  explicit InventoryTable(const List<const Inventory*>& models) : columns_(models.size()) {
    for (; column_ < columns_; ++column_) add(*models[column_]);
  }

  std::string text() const {
    List<List<std::string>> rows;
    for (const Section& section : sections_.entries()) {
      rows.push_back({section.heading});
      for (const List<std::string>& row : section.rows.entries())
        rows.push_back(row)[0].insert(0, columns_ > 1 && row[1] != row[2] ? "* " : "  ");
    }
    return in_columns(rows);
  }

 private:
  struct Section {
    std::string heading;
    Map<std::string, List<std::string>> rows{};
  };

  void set(const std::string& heading, const std::string& label, const std::string& cell) {
    sections_.add(heading, {heading});
    List<std::string>& row = sections_[heading].rows[label];
    if (row.empty()) row = List<std::string>(columns_ + 1, "-");
    row[0] = escaped(label);
    row[column_ + 1] = escaped(cell);
  }

  void add(const Inventory& model) {
    set("model", "size", bytes_text(model.file_bytes));
    set("model", "IR version", std::to_string(model.ir_version));
    set("model", "nodes", std::to_string(model.nodes));
    set("model", "functions", std::to_string(model.functions));
    for (const auto& [domain, version] : model.opsets) set("opsets", domain, std::to_string(version));
    for (const auto& [name, type, shape] : model.inputs) set("inputs", name, type + shape);
    for (const auto& [name, type, shape] : model.outputs) set("outputs", name, type + shape);
    for (const auto& [name, before, count] : changes_between({}, model.operators))
      set("operators", name, std::to_string(count));
    for (const auto& [type, weights] : model.weights)
      set("weights", type, fmt::format("{} in {}", bytes_text(weights.bytes), counted(weights.tensors, "tensor")));
  }

  size_t columns_;
  size_t column_ = 0;
  Map<std::string, Section> sections_;
};

inline Json inventory_json(const Inventory& model) {
  const auto port = [](const Inventory::Port& one) {
    return Json{{"name", one.name}, {"type", one.type}, {"shape", one.shape}};
  };
  Json weights = Json::object();
  for (const auto& [type, of] : model.weights)
    weights[type] = {{"tensors", of.tensors}, {"elements", of.elements}, {"bytes", of.bytes}};
  return {{"file_bytes", model.file_bytes},
          {"ir_version", model.ir_version},
          {"opsets", model.opsets},
          {"inputs", array_of(model.inputs, port)},
          {"outputs", array_of(model.outputs, port)},
          {"nodes", model.nodes},
          {"functions", model.functions},
          {"operators", model.operators},
          {"weights", weights}};
}

}  // namespace detail

inline std::string summarize(const Inventory& model) { return detail::InventoryTable({&model}).text(); }

/// Both side by side, with a `*` where they differ, and the modules that changed most, or with `whole` all.
inline std::string summarize(const Inventory& before, const Inventory& after, bool whole = false) {
  const size_t most = whole ? SIZE_MAX : 12;
  std::string text = detail::InventoryTable({&before, &after}).text();
  const List<detail::ModuleChange> changes = detail::module_changes(before, after);
  for (size_t index = 0; index < std::min(changes.size(), most); ++index) {
    const auto& [scope, operators] = changes[index];
    text += fmt::format("{}  {}: {}\n", index == 0 ? "changed modules\n" : "",
                        scope.empty() ? "(no module)" : detail::escaped(scope),
                        detail::changes_text(operators, whole ? SIZE_MAX : 4));
  }
  return changes.size() > most ? text + fmt::format("  and {} more, which --all shows\n", changes.size() - most) : text;
}

inline std::string to_json(const Inventory& model) { return detail::json_text(detail::inventory_json(model)); }

inline std::string to_json(const Inventory& before, const Inventory& after) {
  using detail::Json;
  const auto count = [](const detail::CountChange& change) {
    return Json{{"operator", change.name}, {"a", change.before}, {"b", change.after}};
  };
  const auto module = [&](const detail::ModuleChange& change) {
    return Json{{"scope", change.scope}, {"operators", detail::array_of(change.operators, count)}};
  };
  return detail::json_text({{"a", detail::inventory_json(before)},
                            {"b", detail::inventory_json(after)},
                            {"modules", detail::array_of(detail::module_changes(before, after), module)}});
}

}  // namespace graft
