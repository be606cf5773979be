#pragma once

#include <graft/rules/adapters.hpp>
#include <graft/support/parse_real.hpp>
#include <graft/tool/extension.hpp>
#include <graft/tool/interruption.hpp>

namespace graft::rules {

/// The subcommands of `lora`.
class Lora final : public Extension {
 public:
  void declare(CLI::App& program, CLI::App& /*optimize*/) override {
    lora_ = program.add_subcommand("lora", "Merge, switch or extract LoRA adapters")->require_subcommand(1);
    const auto add = [&](const char* name, const char* help, const char* in, const char* out) {
      CLI::App* app = lora_->add_subcommand(name, help);
      app->add_option("IN", input_, in)->required();
      app->add_option("-o,--output", output_, out)->required()->type_name("OUT");
      app->add_flag("--allow-missing", options_.allow_missing, "Report the layers that cannot be done, and go on");
      app->add_flag("--json", json_, "Print JSON in place of the summary");
      app->add_flag("--overwrite", overwrite_, "Replace an old .data file, and an output of another kind");
      return app;
    };
    const List<CLI::App*> applying{
        add("merge", "Add adapters to the weights", "A model, or a folder with a pipeline",
            "The model or folder to write"),
        add("slots", "Make the adapters' factors inputs, empty by default", "The model to read", "The model to write"),
        add("pack", "Write adapters as ONNX Runtime takes them", "A model with slots",
            "The .onnx_adapter file to write")};
    for (CLI::App* app : applying) {
      app->add_option("--adapter", adapters_, "A .safetensors file or PEFT folder; may be repeated")
          ->required()
          ->allow_extra_args(false)
          ->type_name("FILE[:SCALE]");
      app->add_option("--part", options_.part, "Where shapes cannot tell: unet, text_encoder, text_encoder_2")
          ->type_name("NAME");
    }
    CLI::App* extract = add("extract", "Take unmerged branches out of an export", "The model to read",
                            "A .safetensors file, or a folder for PEFT");
    extract->add_option("--base", base_, "Also write the model without them")->type_name("FILE");
    extract->add_option("--drop-prefix", prefix_, "Leave this off the modules' names, as a wrapper's `model.`");
    for (CLI::App* app : {applying[0], applying[1], extract})
      app->add_flag("--external-data", external_data_, "Put the weights in a .data file, as always over 2 GB");
    add_examples(*lora_, {"merge unet.onnx --adapter style.safetensors -o styled.onnx", "merge --help"});
    add_examples(*applying[0], {"unet.onnx --adapter style.safetensors:0.8 --adapter peft_folder -o styled.onnx"});
    add_examples(*applying[1], {"unet.onnx --adapter style.safetensors -o slotted.onnx"});
    add_examples(*applying[2], {"slotted.onnx --adapter style.safetensors -o style.onnx_adapter"});
    add_examples(*extract, {"exported.onnx -o style.safetensors --base base.onnx"});
  }

  std::optional<int> run(std::ostream& out, std::ostream& err) override {
    if (!lora_->parsed()) return std::nullopt;
    const bool extracts = lora_->got_subcommand("extract");
    ProgressBar bar(err, host->progress);
    const List<AdapterReport> reports = extracts ? extract(bar) : apply(bar);
    bar.clear();
    host->summary = summarize(reports, extracts ? "extracted" : "applied");
    out << (json_ ? to_json(reports) : host->summary);
    (json_ ? err : out) << about_files_;
    return 0;
  }

 private:
  /// Parses `FILE[:SCALE]`. The path itself may contain a colon.
  static Adapter load_scaled(const std::string& word) {
    const size_t colon = word.rfind(':');
    if (colon == std::string::npos || std::filesystem::exists(word)) return load_adapter(word);
    const std::optional<double> scale = parse_real(word.substr(colon + 1));
    if (!scale) throw Error("{:?} is no file, and {:?} is no scale", word, word.substr(colon + 1));
    return load_adapter(word.substr(0, colon), *scale);
  }

  SaveOptions saving(const Interruption& interruption, const List<std::string>& other_inputs) const {
    return {external_data_, {}, interruption.progress(), overwrite_, other_inputs};
  }

  List<AdapterReport> apply(ProgressBar& bar) {
    List<Adapter> adapters;
    List<std::string> inputs;
    for (const std::string& word : adapters_) {
      const std::filesystem::path file = adapters.push_back(load_scaled(word)).path;
      inputs.append({file.string(), (file.parent_path() / "adapter_config.json").string()});
    }
    List<AdapterReport> reports;
    if (lora_->got_subcommand("merge") && std::filesystem::is_directory(input_)) {
      ModelFolder folder = load_folder(input_, std::ref(bar));
      reports = merge_adapters(folder, adapters, options_);
      save_folder(folder, output_, saving(Interruption(bar), inputs));
      about_files_ = summarize(folder);
      return reports;
    }
    Model model = host->load(input_);
    if (lora_->got_subcommand("pack")) {
      inputs.append(model.source_files);
      const PackedAdapter packed = pack_adapters(model, adapters, options_);
      save_onnx_adapter(packed.inputs, output_, {inputs, overwrite_});
      return packed.reports;
    }
    reports = lora_->got_subcommand("merge") ? merge_adapters(model, adapters, options_)
                                             : add_adapter_slots(model, adapters, options_);
    about_files_ = summarize(host->save(model, output_, saving(Interruption(bar), inputs)));
    return reports;
  }

  List<AdapterReport> extract(ProgressBar& bar) {
    Model model = host->load(input_);
    if (same_file(base_, output_)) throw Error("--base and --output name the same file");
    auto [adapter, left] = extract_adapter(model);
    if (!left.empty() && (!options_.allow_missing || adapter.layers.empty())) {
      throw Error("{} of {} branches cannot be taken out{}; at {:?}, {}", left.size(),
                  left.size() + adapter.layers.size(),
                  adapter.layers.empty() ? "" : " (--allow-missing leaves them in)", left[0].layer, left[0].reason);
    }
    if (adapter.layers.empty()) throw Error("{:?} has no unmerged LoRA branch", input_);
    for (AdapterLayer& layer : adapter.layers) {
      if (!detail::adapters::drop_prefix(layer.name, prefix_))
        throw Error("the module {:?} does not start with {:?}", layer.name, prefix_);
    }
    // Save the adapter first: the base may overwrite the only model that contains it.
    if (!base_.empty())
      check_output(model, base_, {.overwrite = overwrite_});  // fail on a bad path before anything is written
    const Interruption interruption(bar);
    save_adapter(adapter, output_, {model.source_files, overwrite_});
    if (!base_.empty()) about_files_ = summarize(save(model, base_, saving(interruption, {})));
    return {{output_, adapter.layers.size() + left.size(), adapter.layers.size(), {}, left}};
  }

  CLI::App* lora_ = nullptr;
  std::string input_;
  std::string output_;
  std::vector<std::string> adapters_;
  AdapterOptions options_;
  std::string base_;
  std::string prefix_;
  bool external_data_ = false;
  bool overwrite_ = false;
  bool json_ = false;
  std::string about_files_;
};

}  // namespace graft::rules
