#pragma once
// The commands `run` and `verify`, and the flags that `optimize --verify` shares with them.

#include <CLI/CLI.hpp>
#include <ostream>

#include <graft/io/load.hpp>
#include <graft/io/tensor_folder.hpp>
#include <graft/runner/verify.hpp>
#include <graft/tool/progress_bar.hpp>
#include <graft/tool/report_json.hpp>
#include <graft/tool/size_arguments.hpp>
#include <graft/tool/usage.hpp>

namespace graft::detail {

using OpenDevice = std::function<Device(std::string_view)>;

inline constexpr int failed_check = 1;

struct DeviceArguments {
  std::string name = "cpu";
  uint64_t seed = 0;

  List<CLI::Option*> declare(CLI::App& app) {
    return {app.add_option("--device", name, "Where to run: cpu, cuda")->capture_default_str(),
            app.add_option("--seed", seed, "Of random numbers")
                ->check(CLI::NonNegativeNumber)
                ->capture_default_str()
                ->type_name("N")};
  }

  Device open(const OpenDevice& opener, ProgressBar& bar) const {
    Device device = opener(name);
    device.progress = std::ref(bar);
    return device;
  }
};

struct CheckArguments {
  DeviceArguments device;
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  std::optional<double> tolerance;
  std::string dim_flag;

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
    for (const std::string& folder : inputs) options.inputs.push_back(read_inputs(model, folder).feed);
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
    for (size_t index = 0; const std::string& file : write_outputs(loaded, results, outputs, given)) {
      const Tensor& result = results[index++];
      out << fmt::format("{:?}: {} {}\n", file, name_of(result.type()), shape_text(result.shape()));
    }
    return 0;
  }
};

struct VerifyCommand {
  std::string original;
  std::string rewritten;
  CheckArguments check;
  bool json = false;

  void declare(CLI::App& app) {
    app.add_option("A", original, "The original model")->required();
    app.add_option("B", rewritten, "The model that must give its answers")->required();
    check.declare(app, "--dim");
    app.add_flag("--json", json, "Print JSON in place of the summary");
    add_examples(app, {"model.onnx out.onnx", "model.onnx out.onnx --dim batch=4 --tolerance 1e-3"});
  }

  int run(const OpenDevice& open, std::ostream& out, std::ostream& err) const {
    ProgressBar bar(err);
    const Device where = check.device.open(open, bar);
    const Model first = load(original);
    const Verification verification = verify(first, load(rewritten), where, check.options_for(first));
    bar.clear();
    out << (json ? to_json(verification) : summarize(verification));
    return verification.passed() ? 0 : failed_check;
  }
};

}  // namespace graft::detail
