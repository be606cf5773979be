#pragma once

#include <graft/passes/last_logits.hpp>
#include <graft/tool/extension.hpp>
#include <graft/tool/genai/rotary_tables.hpp>

namespace graft {

/// Adds `optimize --for genai` and `--last-logits`.
class DecoderFlags final : public Extension {
 public:
  void declare(CLI::App& /*program*/, CLI::App& optimize) override {
    CLI::Option* runtime = optimize.add_option("--for", runtime_, "Make a decoder's folder one for onnxruntime-genai");
    runtime->check(CLI::IsMember({"genai"}));
    CLI::Option* last =
        optimize.add_flag("--last-logits", has_last_logits_, "Compute the logits only for each row's last real token");
    optimize.add_flag("--all-logits", has_all_logits_, "With --for, still compute them for every token")
        ->needs(runtime)
        ->excludes(last);
  }

  void prepare(List<Job>& jobs) override {
    if (!runtime_.empty()) prepare_for_genai(jobs);
    if (!has_last_logits_) return;
    const auto can_cut = [](const Job& job) { return has_head(*job.model); };
    const bool any_can = std::any_of(jobs.begin(), jobs.end(), can_cut);
    for (Job& job : jobs) {
      if (!any_can || can_cut(job)) cut_logits(job);
    }
  }

  void finish(Job& job, Report& report) override try {
    using namespace detail::genai;
    if (job.model != decoder_ || !settings_) return;
    Model& model = *job.model;
    if (fix_rotary_tables(model.graph(), settings_->context_length())) {
      remove_dead_code(model);
      infer_shapes(model);
      declare_shapes(model);
      report.nodes_after = model.count_nodes();
    }
    const std::string provider = job.options.target.name.substr(std::string_view("ort-").size());
    const detail::Json config =
        config_json(model.graph(), job.component.filename().string(),
                    provider.starts_with("cpu") ? "" : provider.substr(0, provider.find('@')), *settings_);
    job.added_files[job.component.parent_path() / "genai_config.json"] = detail::json_text(config);
    const auto note = [&](const std::string& text) { report.notes.push_back({"genai", "", "", text}); };
    note(fmt::format("onnxruntime-genai keeps the promises of right-padding, and stops at {} tokens",
                     settings_->context_length()));
    if (config["search"]["past_present_share_buffer"] == false)
      note(
          "the cache cannot be one buffer, so each step copies it; `explain --rule gqa --assume right-padding` may say "
          "why");
  } catch (const Error& error) {
    throw Error("--for genai: {}", error.what());
  }

 private:
  static void cut_logits(Job& job) try {
    keep_last_logits(*job.model);
    job.notes.push_back(
        {"last-logits", "", "",
         fmt::format("{:?} has only each row's last real token", job.model->graph().output_slots[0].name)});
  } catch (const Error& error) {
    throw Error("--last-logits: {}", error.what());
  }

  void prepare_for_genai(List<Job>& jobs) try {
    using detail::require;
    require(!jobs[0].folder.empty(), "it takes the folder that has the model and its config.json");
    require(jobs.size() == 1, "the folder has {} models, and a decoder's has one", jobs.size());
    Job& job = jobs[0];
    require(job.options.target.name.starts_with("ort-"), "it runs on ONNX Runtime, and not on {}",
            job.options.target.name);
    const detail::genai::DecoderInterface checked(job.model->graph());
    settings_.emplace(job.folder / job.component.parent_path());
    decoder_ = job.model;
    if (!job.options.assumptions.contains("right-padding")) job.options.assumptions.push_back("right-padding");
    has_last_logits_ = has_last_logits_ || (!has_all_logits_ && has_head(*job.model));
  } catch (const Error& error) {
    throw Error("--for genai: {}", error.what());
  }

  std::string runtime_;
  bool has_last_logits_ = false;
  bool has_all_logits_ = false;
  const Model* decoder_ = nullptr;
  std::optional<detail::genai::FolderSettings> settings_;
};

}  // namespace graft
