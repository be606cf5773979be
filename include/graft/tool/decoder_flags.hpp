#pragma once

#include <graft/passes/fix_dimensions.hpp>
#include <graft/passes/last_logits.hpp>
#include <graft/tool/extension.hpp>
#include <graft/tool/genai/even_caches.hpp>
#include <graft/tool/genai/padding_guard.hpp>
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

  void finish(Job& job, Report& report) override {
    if (settings_) finish_for_genai(job, *settings_, report);
  }

 private:
  static void finish_for_genai(Job& job, const detail::genai::FolderSettings& settings, Report& report) try {
    using namespace detail::genai;
    constexpr int64_t needed_opset = 11;
    Model& model = *job.model;
    if (model.graph().opset() < needed_opset) raise_opset(model, needed_opset);
    const DecoderInterface decoder(model.graph());
    const bool is_widened = make_caches_even(model.graph(), decoder);
    if (fix_rotary_tables(model.graph(), settings.context_length()) || is_widened) {
      remove_dead_code(model);
      infer_shapes(model);
      declare_shapes(model);
    }
    const std::string provider = job.options.target.name.substr(std::string_view("ort-").size());
    const detail::Json config =
        config_json(model.graph(), decoder, job.component.filename().string(),
                    provider.starts_with("cpu") ? "" : provider.substr(0, provider.find('@')), settings);
    job.added_files[job.component.parent_path() / "genai_config.json"] = detail::json_text(config);
    const auto note = [&](const std::string& text) { report.notes.push_back({"genai", "", "", text}); };
    note(fmt::format("onnxruntime-genai keeps the promises of right-padding, and stops at {} tokens",
                     settings.context_length()));
    const bool shares = can_share_buffers(decoder);
    if (is_widened) note("keys and values differ in size, so the cache has the narrower ones padded with zeros");
    if (!shares) note("the cache cannot be one buffer, so each step copies it");
    Value ids = decoder.step_inputs.at("input_ids");
    if (fixed_size(ids, 1) == 1) note("the export takes one token a step, so append them one by one");
    const auto mask = decoder.step_inputs.find("attention_mask");
    if (mask == decoder.step_inputs.end()) {
      note("the export has no mask, so give a batch only prompts of one length");
    } else if (!shares || decoder.is_hybrid()) {
      refuse_padding_in_past(model.graph(), ids, mask->second);
      note("padding would stay in this model's state, so a batch whose prompts differ in length is an error");
    }
    report.nodes_after = model.count_nodes();
  } catch (const Error& error) {
    throw Error("--for genai: {}", error.what());
  }

  static void cut_logits(Job& job) try {
    keep_last_logits(*job.model);
    job.notes.push_back(
        {"last-logits", "", "",
         fmt::format("{:?} has only each row's last real token", job.model->graph().output_slots[0].name)});
  } catch (const Error& error) {
    throw Error("--last-logits: {}", error.what());
  }

  /// The runtime needs the number.
  static void fix_numbered_axes(Model& model) {
    List<NamedSize> sizes;
    for (const std::string& name : detail::names_of_input_sizes(model.graph())) {
      if (const auto number = numeral_of(Dim::named(name))) sizes.push_back({name, *number});
    }
    if (!sizes.empty()) fix_dimensions(model, sizes);
  }

  void prepare_for_genai(List<Job>& jobs) try {
    using detail::require;
    require(!jobs[0].folder.empty(), "it takes the folder that has the model and its config.json");
    require(jobs.size() == 1, "the folder has {} models, and a decoder's has one", jobs.size());
    Job& job = jobs[0];
    require(job.options.target.name.starts_with("ort-"), "it runs on ONNX Runtime, and not on {}",
            job.options.target.name);
    fix_numbered_axes(*job.model);
    const detail::genai::DecoderInterface checked(job.model->graph());
    settings_.emplace(job.folder / job.component.parent_path());
    if (!job.options.assumptions.contains("right-padding")) job.options.assumptions.push_back("right-padding");
    has_last_logits_ = has_last_logits_ || (!has_all_logits_ && has_head(*job.model));
  } catch (const Error& error) {
    throw Error("--for genai: {}", error.what());
  }

  std::string runtime_;
  bool has_last_logits_ = false;
  bool has_all_logits_ = false;
  std::optional<detail::genai::FolderSettings> settings_;
};

}  // namespace graft
