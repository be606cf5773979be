#pragma once
// The flags that change a model's inputs, outputs and precision. `optimize` and `explain` share them.

#include <filesystem>
#include <range/v3/view/zip.hpp>
#include <sstream>

#include <graft/passes/fix_dimensions.hpp>
#include <graft/passes/freeze_initializers.hpp>
#include <graft/passes/keep_inputs.hpp>
#include <graft/tool/extension.hpp>
#include <graft/tool/rule_arguments.hpp>
#include <graft/tool/size_arguments.hpp>

namespace graft::detail {

class ModelArguments {
 public:
  /// `--fp16` and `--keep-io-types` take an optional value, so either may swallow IN; `settle` undoes that.
  void declare(CLI::App& app, std::string& input) {
    app.add_option("IN", input, "The model to read");
    const auto add_optional = [&](const char* flag, std::vector<std::string>& words, const char* help) {
      return app.add_option(flag, words, help)->expected(0, 1)->allow_extra_args(false)->take_all();
    };
    CLI::Option* half =
        add_optional("--fp16", fp16_, "Convert to float16; a run finds what would overflow, unless unchecked");
    half->type_name("[unchecked]");
    add_optional("--keep-io-types", keep_io_, "All inputs and outputs, or these, stay float32")
        ->type_name("[A,B]")
        ->needs(half);
    add_list(app, "--fp32-ops", fp32_ops_, "These operators stay float32")->needs(half);
    add_list(app, "--fp32-nodes", fp32_nodes_, "The nodes with these names stay float32")->needs(half);
    add_list(app, "--keep-outputs", outputs_, "Only these outputs or inner values; A=B renames")->type_name("A,B=NEW");
    add_list(app, "--keep-inputs", inputs_, "Only these inputs or inner values, without what precedes them")
        ->type_name("A,B=NEW");
    app.add_option("--input-shape", shapes_, "Fix or open an input's axes, as in image=1,3,H,W; may be repeated")
        ->allow_extra_args(false)
        ->type_name("NAME=SIZES");
    add_sizes(app, "--dim", dims_, "Fix a named axis of the inputs; may be repeated");
    app.add_flag("--freeze-initializers", freeze_, "Make constants of the weights that are listed as inputs");
  }

  void settle(std::string& input) {
    for (std::vector<std::string>* words : {&fp16_, &keep_io_}) {
      for (std::string& word : *words) {
        if (input.empty() && !is_float16_mode(word) && (words == &fp16_ || std::filesystem::exists(word)))
          input.swap(word);
      }
    }
    if (input.empty()) throw Error("IN is required");
    for (const std::string& word : fp16_) {
      if (!word.empty() && !is_float16_mode(word))
        throw Error("--fp16 takes auto, unchecked or nothing, not {:?}", word);
    }
  }

  bool measures_overflows() const { return !fp16_.empty() && fp16_.back() != "unchecked"; }
  bool asks_for_search() const { return !fp16_.empty() && fp16_.back() == "auto"; }
  bool cuts_graph() const { return !outputs_.empty() || !inputs_.empty(); }

  /// Leaves `overflows` unset.
  std::optional<Float16Options> float16() const {
    if (fp16_.empty()) return std::nullopt;
    Float16Options options{false, {}, {fp32_ops_.begin(), fp32_ops_.end()}, {fp32_nodes_.begin(), fp32_nodes_.end()}};
    for (const std::string& word : keep_io_) {
      options.keep_io_types = options.keep_io_types || word.empty();
      std::istringstream names(word);
      for (std::string name; std::getline(names, name, ',');) options.float32_io.push_back(name);
    }
    return options;
  }

  /// Selects the outputs and fixes the sizes. With several models, each name applies to the models that have it.
  void apply(List<Job>& jobs) const {
    for (Job& job : jobs) {
      settle_initializers(job);
      cut_graph(job);
    }
    List<List<InputShape>> shapes(jobs.size());
    for (const std::string& word : shapes_) {
      const InputShape shape = parse_input_shape(word);
      const auto has_it = [&](const Model& model) {
        return ranges::contains(model.graph().inputs(), shape.input, &ValueData::name);
      };
      for (const size_t index : takers(jobs, has_it, "an input", shape.input)) shapes[index].push_back(shape);
    }
    for (auto&& [job, own] : ranges::views::zip(jobs, shapes)) {
      if (!own.empty()) set_input_shapes(*job.model, own);
    }
    const List<NamedSize> sizes = parse_sizes("--dim", dims_);
    List<List<NamedSize>> shares(jobs.size());
    for (const NamedSize& size : sizes) {
      const auto has_it = [&](const Model& model) { return names_of_input_sizes(model.graph()).contains(size.name); };
      for (const size_t index : takers(jobs, has_it, "a dimension", size.name)) shares[index].push_back(size);
    }
    for (auto&& [job, own] : ranges::views::zip(jobs, shares)) {
      if (!own.empty()) fix_dimensions(*job.model, own);
    }
    share(jobs, &Float16Options::float32_nodes, "a node", has_node);
    share(jobs, &Float16Options::float32_io, "an input or output",
          [](const Model& model, const std::string& name) { return interface_names(model.graph()).contains(name); });
    for (Job& job : jobs) {
      std::optional<Float16Options>& half = job.options.float16;
      const auto& slots = job.model->graph().output_slots;
      if (half && !slots.empty() && half->float32_io.contains(slots[0].name))
        half->float32_io.append(job.added_outputs);
    }
  }

 private:
  static bool is_float16_mode(const std::string& word) { return word == "auto" || word == "unchecked"; }

  /// The indices of the jobs whose model has the name. A single model always counts, so that the pass can report which
  /// names it does have.
  static List<size_t> takers(const List<Job>& jobs, const std::function<bool(const Model&)>& has_it, const char* what,
                             const std::string& name) {
    List<size_t> found;
    for (size_t index = 0; index < jobs.size(); ++index) {
      if (jobs.size() == 1 || has_it(*jobs[index].model)) found.push_back(index);
    }
    if (found.empty()) throw Error("no model in the folder has {} {:?}", what, name);
    return found;
  }

  void share(List<Job>& jobs, List<std::string> Float16Options::* list, const char* what,
             bool (*has)(const Model&, const std::string&)) const {
    const Float16Options all = float16().value_or(Float16Options{});
    List<List<std::string>> shares(jobs.size());
    for (const std::string& name : all.*list) {
      for (const size_t index : takers(jobs, [&](const Model& model) { return has(model, name); }, what, name))
        shares[index].push_back(name);
    }
    for (auto&& [job, own] : ranges::views::zip(jobs, shares)) {
      if (job.options.float16) (*job.options.float16).*list = own;
    }
  }

  void settle_initializers(Job& job) const {
    const size_t count = overridable_weights(*job.model).size();
    if (count > 0 && freeze_) return freeze_initializers(*job.model);
    if (count == 0) return;
    job.notes.push_back({"inputs", "", "",
                         fmt::format("the inputs include {}, which a caller may replace; --freeze-initializers lets "
                                     "rules take weights for constants",
                                     counted(count, "weight"))});
  }

  /// `A` or `A=NEW`, unless a value has the whole word for its name.
  template <class Kept>
  static List<Kept> renamings(const char* flag, const std::vector<std::string>& words, const Graph& graph) {
    List<Kept> kept;
    for (const std::string& word : words) {
      const size_t sign = find_value(graph, word) ? std::string::npos : word.rfind('=');
      if (sign != std::string::npos && sign + 1 == word.size()) throw Error("{} {:?} lacks the new name", flag, word);
      kept.push_back({word.substr(0, sign), sign == std::string::npos ? "" : word.substr(sign + 1)});
    }
    return kept;
  }

  void cut_graph(Job& job) const {
    const Graph& graph = job.model->graph();
    if (!outputs_.empty()) {
      List<KeptOutput> kept = renamings<KeptOutput>("--keep-outputs", outputs_, graph);
      for (const std::string& name : std::exchange(job.added_outputs, {})) {
        if (!ranges::contains(kept, name, &KeptOutput::value)) kept.push_back({job.added_outputs.push_back(name)});
      }
      keep_outputs(*job.model, kept);
    }
    if (!inputs_.empty()) keep_inputs(*job.model, renamings<KeptInput>("--keep-inputs", inputs_, graph));
    for (Value input : cuts_graph() ? graph.inputs() : Values{}) {
      if (input->uses().empty() && !input->tensor)
        job.notes.push_back(
            {"keep-outputs", "", "", fmt::format("nothing reads the input {:?}, which stays", input->name)});
    }
  }

  std::vector<std::string> fp16_;
  std::vector<std::string> keep_io_;
  std::vector<std::string> fp32_ops_;
  std::vector<std::string> fp32_nodes_;
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
  std::vector<std::string> shapes_;
  std::vector<std::string> dims_;
  bool freeze_ = false;
};

}  // namespace graft::detail
