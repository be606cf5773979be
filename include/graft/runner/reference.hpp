#pragma once
// The inputs of a comparison, and what the original model makes of them.

#include <graft/runner/difference.hpp>
#include <graft/runner/padding.hpp>
#include <graft/runner/runner.hpp>
#include <graft/runner/sample_inputs.hpp>

namespace graft {

struct VerifyOptions {
  /// Without any, seeded inputs are made.
  List<NamedTensors> inputs{};
  /// For the inputs that are made.
  List<NamedSize> sizes{};
  /// Of those inputs, and of random nodes.
  uint64_t seed = 0;
  /// By default it follows the least precise type that is computed in.
  std::optional<double> tolerance{};
};

namespace detail {

struct Sample {
  std::string name;
  NamedTensors feed;
  List<Tensor> expected;
  PaddedTokens padded;
};

class Reference {
 public:
  /// Throws unless the model runs, and gives numbers, on some input.
  Reference(const Model& model, const Device& device, const VerifyOptions& options,
            const List<std::string>& assumptions, const Observer& observer = {})
      : interface_(model.graph()) {
    require(options.tolerance.value_or(0) >= 0 && std::isfinite(options.tolerance.value_or(0)),
            "the tolerance must be a number from 0 up");
    require(options.inputs.empty() || options.sizes.empty(), "inputs that are given have their own sizes");
    check_named_sizes(model.graph(), options.sizes);
    Runner runner(model, device, options.seed);
    if (observer) runner.observe(observer);
    for (const NamedTensors& feed : options.inputs) {
      const std::string name =
          options.inputs.size() == 1 ? "the given inputs" : fmt::format("given inputs {}", samples.size() + 1);
      try {
        add(name, feed, runner, model.graph());
      } catch (const Error& error) {
        throw Error("the original does not run on {}: {}", name, error.what());
      }
    }
    if (!options.inputs.empty()) return;
    for (Value input : model.graph().inputs())
      require(input->has_shape() || input->tensor, "the rank of the input {:?} is unknown; give --inputs", input->name);
    const auto try_all = [&] {
      for (const Scenario& scenario : scenarios_for(interface_, assumptions.contains("right-padding")))
        try_scenario(scenario, options, runner, model.graph());
      return !samples.empty();
    };
    if (try_all()) return;
    const std::string first_failure = std::exchange(left_out, {})[0];
    interface_ = Interface(model.graph(), false);  // the file may give one name to axes that must differ
    if (!try_all())
      throw Error("the original runs on no made-up inputs; give --dim or --inputs. With {}", first_failure);
  }

  List<Sample> samples;
  List<std::string> left_out;

 private:
  void add(const std::string& name, const NamedTensors& feed, Runner& runner, const Graph& graph) {
    const List<Tensor> outputs = runner.run(feed);
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Difference itself = compare(outputs[index], outputs[index]);
      require(itself.compared > 0 || itself.both_nan == 0, "the output {:?} is all NaN",
              graph.output_slots[index].name);
    }
    samples.push_back({name, feed, outputs, {interface_, feed}});
  }

  /// Once some sizes have worked, they are the model's, and other scenarios do not look further.
  void try_scenario(const Scenario& scenario, const VerifyOptions& options, Runner& runner, const Graph& graph) {
    std::string first_error;
    for (size_t index = working_.value_or(0); index < (working_ ? std::max<size_t>(*working_ + 1, 2) : attempts.size());
         ++index) {
      const FeedMaker maker(interface_, options.sizes, scenario, attempts[index], options.seed + samples.size());
      const std::string signature =
          maker.signature() + (has_defaults(graph) && scenario.batch == 1 ? "changed defaults" : "");
      if (signatures_.contains(signature)) return;
      try {
        add(scenario.name, maker.make(), runner, graph);
        signatures_.push_back(signature);
        working_ = working_.value_or(index);
        return;
      } catch (const Error& error) {
        if (first_error.empty()) first_error = error.what();
      }
    }
    left_out.push_back(fmt::format("{}, on which the original fails: {}", scenario.name, first_error));
  }

  static bool has_defaults(const Graph& graph) {
    for (Value input : graph.inputs()) {
      if (input->tensor) return true;
    }
    return false;
  }

  Interface interface_;
  List<std::string> signatures_;
  std::optional<size_t> working_;
};

}  // namespace detail

}  // namespace graft
