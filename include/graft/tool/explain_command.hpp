#pragma once

#include <ostream>

#include <graft/io/load.hpp>
#include <graft/io/model_folder.hpp>
#include <graft/tool/explain.hpp>
#include <graft/tool/explain/json.hpp>
#include <graft/tool/model_arguments.hpp>
#include <graft/tool/side_file.hpp>

namespace graft::detail {

struct ExplainCommand {
  RuleArguments choice;
  Host* host;
  ModelArguments changes{};
  std::string input{};
  std::string rule{};
  std::string node{};
  std::string report_path{};
  std::string dot_path{};
  std::optional<std::string> scope{};
  bool json = false;
  bool all = false;
  bool overwrite = false;
  bool in_cpp = false;

  void declare(CLI::App& app) {
    changes.declare(app, input);
    app.get_option("IN")->description("The model to read, or a folder with a pipeline");
    choice.declare(app);
    const List<CLI::Option*> others{
        app.add_option("--rule", rule, "Only what concerns this rule")->type_name("R"),
        app.add_option("--node", node, "Only what concerns the node with this name or output")->type_name("NAME"),
        app.add_flag("--all", all, "Show every finding, place and sequence"),
        app.add_flag("--json", json, "Print JSON in place of the text"),
        app.add_option("--report", report_path, "Write that JSON")->type_name("FILE"),
        app.add_option("--dot", dot_path, "Draw the first finding, or else the first match, for Graphviz")
            ->type_name("FILE"),
        app.add_flag("--overwrite", overwrite, "Let those replace a file that is not text")};
    CLI::Option* suggest = app.add_option("--suggest", scope, "Print a pattern for what is left of this group");
    for (CLI::Option* other : others) suggest->type_name("SCOPE")->excludes(other);
    app.add_flag("--cpp", in_cpp, "Print that pattern in C++")->needs(suggest);
    add_examples(app, {"model.onnx", "model.onnx --target ort-cuda --rule attention --dot miss.dot"});
  }

  int run(const OpenDevice& open, std::ostream& out, std::ostream& err) {
    changes.settle(input);
    ProgressBar bar(err, host->progress);
    choice.load_files(open, bar);
    if (changes.asks_for_search()) throw Error("explain runs no model, so it takes --fp16 without auto");
    ExplainOptions options{choice.target(), choice.assumptions(), choice.all_targets(), rule, node};
    const RuleSet rules = choice.rules();
    options.cleanup = choice.cleanup();
    options.continues_after_bugs = true;
    options.progress = host->progress;
    if (!rule.empty() && !ranges::contains(options.cleanup, rule, &AnyRule::name)) choice.chosen_rule(rule);
    if (same_file(dot_path, report_path)) throw Error("--dot and --report name the same file");
    if (std::filesystem::is_directory(input)) return run_on_folder(rules, options, out);
    Model model = host->load(input);
    List<Job> jobs{{&model, {.float16 = changes.float16()}}};
    changes.apply(jobs);
    options.float16 = jobs[0].options.float16;
    if (scope) {
      out << suggest_pattern(model, rules, *scope, options, in_cpp ? Notation::Cpp : Notation::Text);
      return 0;
    }
    SideFile report_file(report_path, model, overwrite);
    SideFile dot_file(dot_path, model, overwrite);
    const Explanation explanation = explain(model, rules, options);
    const std::string report_text = json || !report_path.empty() ? to_json(explanation) : "";
    report_file.prepare(report_text);
    if (!dot_path.empty()) dot_file.prepare(to_dot(explanation));
    report_file.commit();
    dot_file.commit();
    host->summary = summarize(explanation, all);
    out << (json ? report_text : host->summary);
    return 0;
  }

  int run_on_folder(const RuleSet& rules, ExplainOptions options, std::ostream& out) {
    if (changes.cuts_graph() || scope || !node.empty() || !dot_path.empty())
      throw Error("--keep-inputs, --keep-outputs, --node, --dot and --suggest are for one model, and {:?} is a folder",
                  input);
    if (!report_path.empty() && is_within(report_path, input))
      throw Error("cannot write {:?}: the report must lie outside the folder", report_path);
    ModelFolder folder = load_folder(input);
    List<Job> jobs;
    for (auto& [path, model] : folder.components)
      jobs.push_back({&model, {.float16 = changes.float16()}, folder.root, path});
    changes.apply(jobs);
    SideFile report_file(report_path, folder.components[0].model, overwrite);
    Json components = Json::array();
    std::string& text = host->summary = {};
    for (const Job& job : jobs) {
      options.float16 = job.options.float16;
      const Explanation explanation = explain(*job.model, rules, options);
      Json entry{{"path", job.component.generic_string()}};
      entry.update(explanation_json(explanation));
      components.push_back(std::move(entry));
      text += fmt::format("== {}\n{}", escaped(job.component.string()), summarize(explanation, all));
    }
    const std::string report_text = json_text({{"components", components}});
    report_file.prepare(report_text);
    report_file.commit();
    out << (json ? report_text : text);
    return 0;
  }
};

}  // namespace graft::detail
