#pragma once
// The commands `run` and `verify`, and the flags that `optimize --verify` shares with them.

#include <CLI/CLI.hpp>
#include <ostream>
#include <range/v3/view/zip.hpp>

#include <graft/io/model_folder.hpp>
#include <graft/io/tensor_folder.hpp>
#include <graft/runner/open_device.hpp>
#include <graft/runner/verify.hpp>
#include <graft/tool/host.hpp>
#include <graft/tool/onnx_runtime.hpp>
#include <graft/tool/report_json.hpp>
#include <graft/tool/size_arguments.hpp>
#include <graft/tool/usage.hpp>

namespace graft::detail {

inline constexpr int failed_check = 1;

struct DeviceArguments {
  std::string name = "cpu";
  uint64_t seed = 0;
  std::string ort_library;

  List<CLI::Option*> declare(CLI::App& app) {
    return {app.add_option("--device", name, "Where to run: cpu, cuda, or ort for your ONNX Runtime")
                ->capture_default_str(),
            app.add_option("--ort-library", ort_library, "Its library or Python package; by default that of python3")
                ->type_name("PATH"),
            app.add_option("--seed", seed, "Of random numbers")
                ->check(CLI::NonNegativeNumber)
                ->capture_default_str()
                ->type_name("N")};
  }

  Device open(const OpenDevice& opener, ProgressBar& bar,
              OnnxRuntimeOptions runtime = {.runs_source_files = true}) const {
    if (!ort_library.empty() && name != "ort") throw Error("--ort-library requires --device ort");
    runtime.library = ort_library;
    Device device = name == "ort" ? with_onnx_runtime(opener("cpu"), runtime) : opener(name);
    device.progress = std::ref(bar);
    return device;
  }
};

struct CheckArguments {
  Host* host;
  DeviceArguments device{};
  std::vector<std::string> inputs{};
  std::vector<std::string> dims{};
  std::optional<double> tolerance{};
  std::string dim_flag{};

  List<CLI::Option*> declare(CLI::App& app, const std::string& flag) {
    dim_flag = flag;
    List<CLI::Option*> options = device.declare(app);
    CLI::Option* given = app.add_option("--inputs", inputs, "Run on the inputs in this folder; may be repeated");
    options.append(
        {given->allow_extra_args(false)->type_name("DIR"),
         add_sizes(app, flag, dims, "The size of a named axis of the made-up inputs; may be repeated")->excludes(given),
         app.add_option("--tolerance", tolerance, "The largest relative error; by default it follows the types")});
    return options;
  }

  VerifyOptions options_for(const Model& model) const {
    VerifyOptions options{.sizes = parse_sizes(dim_flag, dims), .seed = device.seed, .tolerance = tolerance};
    for (const std::string& folder : inputs) options.inputs.push_back(host->read_inputs(model, folder));
    return options;
  }
};

struct RunCommand {
  std::string model;
  std::string inputs;
  std::string outputs;
  DeviceArguments device;

  void declare(CLI::App& app) {
    app.add_option("MODEL", model, "The model to run")->required();
    app.add_option("--inputs", inputs, "A folder with input_N.pb or NAME.npy")->required()->type_name("DIR");
    app.add_option("--outputs", outputs, "The folder that gets the outputs, in the same format")
        ->required()
        ->type_name("DIR");
    device.declare(app);
    add_examples(app, {"model.onnx --inputs in_folder --outputs out_folder"});
  }

  int run(const OpenDevice& open, std::ostream& out, std::ostream& err) const {
    ProgressBar bar(err);
    const Device where = device.open(open, bar);
    const Model loaded = load(model);
    Runner runner(loaded, where, device.seed);
    const InputFolder given = read_inputs(loaded, inputs);
    const List<Tensor> results = runner.run(given.feed);
    bar.clear();
    const List<std::string> files = write_outputs(loaded, results, outputs, given);
    for (auto&& [file, result] : ranges::views::zip(files, results))
      out << fmt::format("{:?}: {} {}\n", file, name_of(result.type()), shape_text(result.shape()));
    return 0;
  }
};

struct VerifyCommand {
  Host* host;
  std::string original{};
  std::string rewritten{};
  CheckArguments check{host};
  bool json = false;

  void declare(CLI::App& app) {
    app.add_option("A", original, "The original model, or a folder of them")->required();
    app.add_option("B", rewritten, "The model or folder that must give its answers")->required();
    check.declare(app, "--dim");
    app.add_flag("--json", json, "Print JSON in place of the summary");
    add_examples(app, {"model.onnx out.onnx", "pipeline_folder out_folder",
                       "model.onnx out.onnx --dim batch=4 --tolerance 1e-3"});
  }

  int run(const OpenDevice& open, std::ostream& out, std::ostream& err) const {
    ProgressBar bar(err, host->progress);
    const Device where = check.device.open(open, bar);
    if (std::filesystem::is_directory(original)) return run_on_folders(where, bar, out);
    const Model first = host->load(original);
    const Verification verification = verify(first, host->load(rewritten), where, check.options_for(first));
    bar.clear();
    host->summary = summarize(verification);
    out << (json ? to_json(verification) : host->summary);
    return verification.passed() ? 0 : failed_check;
  }

 private:
  /// The options for each model of a folder. Each `--dim` applies to the models that have that name.
  List<VerifyOptions> options_for(const ModelFolder& folder) const {
    if (!check.inputs.empty()) throw Error("--inputs is for one model, and {:?} is a folder", original);
    List<VerifyOptions> all;
    List<std::string> taken;
    for (const auto& [path, model] : folder.components) {
      VerifyOptions& options = all.push_back(check.options_for(model));
      for (const NamedSize& size : std::exchange(options.sizes, {})) {
        if (names_of_input_sizes(model.graph()).contains(size.name))
          taken.push_back(options.sizes.push_back(size).name);
      }
    }
    for (const NamedSize& size : parse_sizes(check.dim_flag, check.dims))
      require(taken.contains(size.name), "no model in the folder has a dimension {:?}", size.name);
    return all;
  }

  Verification verify_component(const ModelFolder::Component& component, const Device& where,
                                const VerifyOptions& options) const try {
    if (const auto twin = rewritten / component.path; std::filesystem::exists(twin))
      return verify(component.model, load(twin), where, options);
    Verification missing;
    missing.failures.push_back("the second folder has no such model");
    return missing;
  } catch (const Error& error) {
    throw Error("{:?}: {}", component.path.string(), error.what());
  }

  int run_on_folders(const Device& where, ProgressBar& bar, std::ostream& out) const {
    require(std::filesystem::is_directory(rewritten), "{:?} is a folder, and {:?} is none", original, rewritten);
    const ModelFolder folder = load_folder(original, std::ref(bar));
    const List<VerifyOptions> options = options_for(folder);
    Json components = Json::array();
    bool passed = true;
    for (auto&& [component, own_options] : ranges::views::zip(folder.components, options)) {
      const Verification verification = verify_component(component, where, own_options);
      passed = passed && verification.passed();
      components.push_back({{"path", component.path.generic_string()}});
      components.back().update(verification_json(verification));
      bar.clear();
      const std::string text = fmt::format("== {}\n{}", escaped(component.path.string()), summarize(verification));
      host->summary += text;
      if (!json) out << text;
    }
    if (json) out << json_text({{"passed", passed}, {"components", components}});
    return passed ? 0 : failed_check;
  }
};

}  // namespace graft::detail
