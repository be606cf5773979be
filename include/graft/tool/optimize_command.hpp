#pragma once

#include <graft/io/model_folder.hpp>
#include <graft/runner/overflows.hpp>
#include <graft/tool/interruption.hpp>
#include <graft/tool/inventory_text.hpp>
#include <graft/tool/model_arguments.hpp>
#include <graft/tool/report_json.hpp>
#include <graft/tool/requirement.hpp>
#include <graft/tool/run_commands.hpp>
#include <graft/tool/side_file.hpp>
#include <graft/tool/summary.hpp>
#include <graft/tool/unfused.hpp>
#include <graft/tool/verified_optimize.hpp>

namespace graft::detail {

class OptimizeCommand {
 public:
  OptimizeCommand(std::string program, RuleArguments choice, Host& host)
      : program_(std::move(program)), choice_(std::move(choice)), host_(&host) {}

  void declare(CLI::App& app) {
    changes_.declare(app, input_);
    app.get_option("IN")->description("The model to read, or a folder with a pipeline");
    app.add_option("-o,--output", output_, "The model or folder to write")->required()->type_name("OUT");
    choice_.declare(app);
    app.add_option("--inline", inlining_, "Which functions to inline: those that keep rules from firing, all or none")
        ->check(CLI::IsMember({"auto", "all", "none"}))
        ->capture_default_str();
    add_list(app, "--require", require_, "Fail unless the rule fires, at least N times")->type_name("RULE[=N]");
    app.add_option("--report", report_path_, "Write each rewrite, refusal and note as JSON")->type_name("FILE");
    app.add_flag("--json", json_, "Print that JSON in place of the summary");
    app.add_flag("--external-data", save_options_.external_data, "Put the weights in OUT.data, as always over 2 GB");
    app.add_flag("--overwrite", save_options_.overwrite, "Replace an old OUT.data, and an OUT that is no model");
    app.add_flag("--verify", verify_, "Run each rewrite and the whole model; write nothing if an answer changes");
    check_flags_ = check_.declare(app, "--sample-dim");
    add_examples(
        app, {"model.onnx -o out.onnx --verify", "unet.onnx -o out.onnx --target ort-cuda --fp16 --require attention",
              "llama.onnx -o out.onnx --assume right-padding", "pipeline_folder -o out_folder --fp16"});
  }

  int run(const OpenDevice& open, const Extensions& extensions, std::ostream& out, std::ostream& err) {
    changes_.settle(input_);
    const bool is_folder = std::filesystem::is_directory(input_);
    check_usage(is_folder);
    ProgressBar bar(err, host_->progress);
    choice_.load_files(open, bar);
    const OptimizeOptions options{.target = choice_.target(),
                                  .assumptions = choice_.assumptions(),
                                  .float16 = changes_.float16(),
                                  .cleanup = choice_.cleanup(),
                                  .continues_after_bugs = true,
                                  .inlining = inlining_ == "all"    ? Inlining::All
                                              : inlining_ == "none" ? Inlining::None
                                                                    : Inlining::WhereRulesFire};
    if (verify_ && check_.device.name == "ort" && options.target.name.starts_with("ort-cuda"))
      throw Error("--device ort uses the CPU provider, which lacks the operators of {}", options.target.name);
    const RuleSet rules = choice_.rules();
    List<Requirement> requirements;
    for (const std::string& text : require_) choice_.chosen_rule(requirements.push_back(Requirement::parse(text)).rule);

    ModelFolder models = is_folder ? load_folder(input_, std::ref(bar)) : ModelFolder{};
    if (is_folder) require_copyable(models, output_);
    if (!is_folder) models.components.push_back({{}, host_->load(input_)});
    Model& first = models.components[0].model;
    if (!is_folder && !host_->models.contains(output_)) check_output(first, output_, save_options_);
    SideFile report_file(report_path_, first, save_options_.overwrite, output_);
    List<Job> jobs;
    List<Inventory> before;
    for (auto& [path, model] : models.components) {
      jobs.push_back({&model, options, models.root, path}).trusts_search = changes_.asks_for_search();
      before.push_back(totals_of(model));
    }
    const std::optional<Device> device =
        verify_ || changes_.measures_overflows()
            ? std::optional(check_.device.open(open, bar, {.external_data = save_options_.external_data}))
            : std::nullopt;
    for (size_t index = 0; device && changes_.measures_overflows() && index < jobs.size(); ++index)
      measure_overflows(jobs[index].options.float16, *device);
    for (const auto& extension : extensions) extension->prepare(jobs);
    changes_.apply(jobs);

    List<VerifiedReport> results;
    for (Job& job : jobs) {
      job.options.progress = [&](const std::string& step, size_t done, size_t total) {
        bar(is_folder ? fmt::format("{}: {}", job.component.string(), step) : step, done, total);
      };
      VerifiedReport& result = results.push_back(run_job(job, rules, verify_ ? device : std::nullopt));
      result.report.nodes_before = before[results.size() - 1].nodes;
      if (!verify_ || result.verification.passed()) {
        finish(job, extensions, verify_ ? &*device : nullptr, result.report);
        models.added_files.merge(job.added_files);
        continue;
      }
      bar.clear();
      (json_ ? err : out) << heading(job) << summarize(result.verification);
      host_->failed_verification = to_json(result.verification);
      return fail(result.verification.failures.at(0), err);
    }
    const std::string missed = missed_requirements(requirements, rules, jobs, results);
    Saved saved;
    const auto report_text = [&] { return json_ || !report_path_.empty() ? json_of(models, results, saved) : ""; };
    {
      const Interruption interruption(bar);
      save_options_.progress = interruption.progress();
      report_file.prepare(report_text());
      if (missed.empty() && is_folder) save_folder(models, output_, save_options_);
      if (missed.empty() && !is_folder) saved = host_->save(first, output_, save_options_);
      if (!saved.data_file.empty() || !saved.left_over.empty()) report_file.prepare(report_text());
      report_file.commit();
    }
    if (json_) out << report_text();
    std::string& summary = host_->summary = {};
    for (size_t index = 0; index < jobs.size(); ++index) {
      const auto& [report, verification] = results[index];
      const std::string stage = report.quantized.empty() ? "" : "before quantising:\n";
      const std::string verified = verify_ ? stage + summarize(verification) : "";
      summary += heading(jobs[index]) + summarize(report, program_);
      summary += (missed.empty() ? changes_of(jobs[index], before[index], saved) : "") + verified;
      if (json_) err << bug_lines(report) << (verify_ ? heading(jobs[index]) + verified : "");
    }
    if (!json_) out << summary;
    (json_ ? err : out) << summarize(saved) << summarize(models);
    return missed.empty() ? 0 : fail(missed, err);
  }

 private:
  void check_usage(bool is_folder) const {
    for (const CLI::Option* flag : check_flags_) {
      const bool measures = changes_.measures_overflows() && flag->get_name() != "--tolerance";
      if (flag->count() > 0 && !verify_ && !measures) throw Error("{} requires --verify", flag->get_name());
    }
    if (!is_folder) return;
    if (changes_.cuts_graph() || !check_.inputs.empty() || !check_.dims.empty())
      throw Error("--keep-inputs, --keep-outputs, --inputs and --sample-dim are for one model, and {:?} is a folder",
                  input_);
    if (!report_path_.empty() && (is_within(report_path_, input_) || is_within(report_path_, output_)))
      throw Error("cannot write {:?}: the report must lie outside both folders", report_path_);
  }

  void measure_overflows(std::optional<Float16Options>& float16, const Device& device) const {
    if (!float16) return;
    float16->overflows = [this, &device](const Model& model) {
      try {
        return find_overflows(model, device, check_.options_for(model));
      } catch (const Error& error) {
        throw Error("--fp16 cannot run the model to find overflows, which `--fp16 unchecked` skips: {}", error.what());
      }
    };
  }

  VerifiedReport run_job(Job& job, const RuleSet& rules, const std::optional<Device>& verifier) const try {
    Model& model = *job.model;
    VerifiedReport result = verifier
                                ? verified_optimize(model, rules, *verifier, job.options, check_.options_for(model))
                                : VerifiedReport{optimize(model, rules, job.options), {}};
    find_unfused(model, rules, job.options.target, result.report);
    result.report.notes.append(job.notes);
    return result;
  } catch (const Error& error) {
    if (job.component.empty()) throw;
    throw Error("{:?}: {}", job.component.string(), error.what());
  }

  void finish(Job& job, const Extensions& extensions, const Device* verifier, Report& report) const {
    job.verifier = verifier;
    if (verifier) job.verify_options = check_.options_for(*job.model);
    for (const auto& extension : extensions) extension->finish(job, report);
  }

  static std::string heading(const Job& job) {
    return job.component.empty() ? "" : fmt::format("== {}\n", escaped(job.component.string()));
  }

  std::string changes_of(const Job& job, const Inventory& before, const Saved& saved) const {
    constexpr size_t most_operators = 5;
    const std::string operators =
        changes_text(changes_between(before.operators, totals_of(*job.model).operators), most_operators);
    std::string text = operators.empty() ? "" : "operators: " + operators + '\n';
    if (host_->models.contains(input_) || host_->models.contains(output_)) return text;
    const std::string path = job.component.empty() ? output_ : (output_ / job.component).string();
    const size_t bytes = size_of_files({path, job.component.empty() ? saved.data_file : path + ".data"});
    return fmt::format("{}size: {} -> {}\n", text, bytes_text(before.file_bytes), bytes_text(bytes));
  }

  Json json_of(const VerifiedReport& result) const {
    Json json = report_json(result.report);
    if (verify_) json["verification"] = verification_json(result.verification);
    return json;
  }

  std::string json_of(const ModelFolder& models, const List<VerifiedReport>& results, const Saved& saved) const {
    if (models.root.empty()) {
      Json json = json_of(results[0]);
      json.update({{"data_file", saved.data_file}, {"left_over", array_of(saved.left_over)}});
      return json_text(json);
    }
    Json components = Json::array();
    for (const ModelFolder::Component& component : models.components) {
      Json entry{{"path", component.path.generic_string()}};
      entry.update(json_of(results[components.size()]));
      components.push_back(std::move(entry));
    }
    return json_text({{"components", components}});
  }

  int fail(const std::string& reason, std::ostream& err) const {
    const std::string outcome = host_->models.contains(output_) ? "" : fmt::format("{:?} is not written: ", output_);
    err << fmt::format("{}: {}{}\n", program_, outcome, reason);
    return failed_check;
  }

  /// The models of a folder count together.
  std::string missed_requirements(const List<Requirement>& requirements, const RuleSet& rules, const List<Job>& jobs,
                                  const List<VerifiedReport>& results) const {
    const Target& target = jobs[0].options.target;
    std::string text;
    for (const Requirement& requirement : requirements) {
      const AnyRule rule = choice_.chosen_rule(requirement.rule);
      size_t count = 0;
      for (size_t index = 0; index < jobs.size(); ++index)
        count += count_for(rule, rules, *jobs[index].model, results[index].report);
      if (count >= requirement.least) continue;
      text += fmt::format("{}{} fired {} of {} required times", text.empty() ? "" : "; ", rule.name, count,
                          requirement.least);
      text += rule.is_for(target) ? fmt::format(" (`{} explain --rule {}` says why)", program_, rule.name)
                                  : fmt::format(" (it is not tried for {})", target.name);
    }
    return text;
  }

  std::string program_;
  RuleArguments choice_;
  Host* host_;
  ModelArguments changes_;
  CheckArguments check_{host_};
  List<CLI::Option*> check_flags_;
  std::string input_;
  std::string output_;
  std::string report_path_;
  std::string inlining_ = "auto";
  std::vector<std::string> require_;
  SaveOptions save_options_;
  bool json_ = false;
  bool verify_ = false;
};

}  // namespace graft::detail
