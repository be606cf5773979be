#pragma once
// The inputs of a comparison, and the original model's outputs for them.

#include <graft/ir/size_relations.hpp>
#include <graft/runner/difference.hpp>
#include <graft/runner/padding.hpp>
#include <graft/runner/runner.hpp>
#include <graft/runner/sample_inputs.hpp>

namespace graft {

struct VerifyOptions {
  /// If this is empty, seeded inputs are generated.
  List<NamedTensors> inputs{};
  /// Sizes for the generated inputs.
  List<NamedSize> sizes{};
  /// Seeds the generated inputs and the random nodes.
  uint64_t seed = 0;
  /// By default it depends on the least precise type that is computed in, and on the original's rounding noise.
  std::optional<double> tolerance{};
};

namespace detail {

struct Sample {
  std::string name;
  NamedTensors feed;
  List<Tensor> expected;
  PaddedTokens padded;
  bool may_refuse = false;
};

inline void check_options(const Graph& graph, const VerifyOptions& options) {
  require(options.tolerance.value_or(0) >= 0 && std::isfinite(options.tolerance.value_or(0)),
          "the tolerance must be a number from 0 up");
  require(options.inputs.empty() || options.sizes.empty(), "inputs that are given have their own sizes");
  check_named_sizes(graph, options.sizes);
  for (Value input : options.inputs.empty() ? graph.inputs() : Values{})
    require(input->has_shape() || input->tensor, "the rank of the input {:?} is unknown; give --inputs", input->name);
}

/// Produces one sample at a time, so that memory does not grow with their number.
class Reference {
 public:
  using Visit = std::function<void(const Sample&)>;

  Reference(const Graph& graph, Session original, const VerifyOptions& options, Exclusions exclusions, Visit visit)
      : graph_(&graph),
        original_(std::move(original)),
        options_(&options),
        exclusions_(std::move(exclusions)),
        visit_(std::move(visit)),
        interface_(graph) {
    check_options(graph, options);
  }

  /// The ordinary scenarios on which the original fails, each with its error.
  List<std::string> left_out;

  /// Visits the given inputs, or else generated typical ones. Throws unless the model runs on some, with outputs that
  /// are not all NaN.
  void visit_ordinary() {
    for (const NamedTensors& feed : options_->inputs) {
      const std::string name =
          options_->inputs.size() == 1 ? "the given inputs" : fmt::format("given inputs {}", visited_ + 1);
      const std::string error = try_feed({name}, [&] { return feed; });
      require(error.empty(), "the original does not run on {}: {}", name, error);
    }
    if (!options_->inputs.empty()) return;
    const auto try_all = [&] {
      for (const Scenario& scenario : ordinary_scenarios(interface_, exclusions_)) try_ordinary(scenario);
      return visited_ > 0;
    };
    if (try_all()) return;
    const std::string first_failure = std::exchange(left_out, {})[0];
    interface_ = Interface(*graph_, false);  // the file may give one name to axes that must differ
    if (!try_all())
      throw Error("the original runs on no made-up inputs; give --dim or --inputs. With {}", first_failure);
  }

  /// Visits the edge cases. Call it after `visit_ordinary`, whose sizes it reuses.
  void visit_hostile() {
    if (!working_) return;
    const size_t attempt = *working_;
    if (const std::string name = exclusions_.unknown_assumption(); !name.empty())
      left_out.push_back(fmt::format("unusual inputs, which the assumption {:?} may exclude", name));
    for (const Scenario& scenario : hostile_scenarios(interface_, exclusions_)) {
      const FeedMaker maker = maker_for(interface_, scenario, attempt);
      if (!scenario.resized.empty() && !scenario.broadcasts && !maker.parts_equal_sizes()) continue;
      if (std::string signature = maker.signature(); !signatures_.contains(signature)) {
        signatures_.push_back(std::move(signature));
        try_feed(scenario, [&] { return promised(maker.make()); });
      }
    }
  }

 private:
  FeedMaker maker_for(const Interface& interface, const Scenario& scenario, size_t attempt) const {
    return {interface, options_->sizes, scenario, attempts[attempt], options_->seed + visited_};
  }

  /// Throws for a feed that docs/limits.md or `equal-names` excludes.
  NamedTensors promised(NamedTensors feed) const {
    Map<std::string, int64_t> named;
    for (Value input : graph_->inputs()) {
      const Tensor* tensor = find_tensor(feed, input->name);
      if (!tensor || !input->declared.shape) continue;
      const Shape& declared = *input->declared.shape;
      require(std::count(tensor->shape().begin(), tensor->shape().end(), 0) <= 1, "it is empty along two axes");
      for (size_t axis = 0; exclusions_.assumes(equal_names) && axis < tensor->rank(); ++axis) {
        const std::string name = name_of_size(declared.at(axis));
        named.add(name, tensor->shape()[axis]);
        require(name.empty() || named[name] == tensor->shape()[axis], "axes of one name differ");
      }
    }
    return feed;
  }

  /// Whether the feed is empty where the standard forbids that, so that the original runs only on a lenient runtime.
  bool is_forbidden_empty(const NamedTensors& feed) const {
    for (Value input : graph_->inputs()) {
      const Tensor* tensor = input->has_shape() ? find_tensor(feed, input->name) : nullptr;
      for (size_t axis = 0; tensor && axis < std::min(tensor->rank(), input->rank()); ++axis) {
        if (tensor->shape()[axis] == 0 && relations_of(*graph_).nonzero(input->shape()[axis]) == NonZero::Usually)
          return true;
      }
    }
    return false;
  }

  /// Returns the original's error, or an empty string.
  std::string try_feed(const Scenario& scenario, const std::function<NamedTensors()>& make) {
    Sample sample{scenario.name, {}, {}, {}, scenario.may_refuse};
    const auto error = failure_of([&] {
      sample.feed = make();
      sample.expected = original_(sample.feed);
      for (size_t index = 0; index < sample.expected.size(); ++index) {
        const Difference itself = compare(sample.expected[index], sample.expected[index]);
        require(itself.compared > 0 || itself.both_nan == 0, "the output {:?} is all NaN",
                graph_->output_slots[index].name);
      }
    });
    if (error) return *error;
    if (exclusions_.may_skip_padding()) sample.padded = {interface_, sample.feed};
    if (scenario.empty != Scenario::Empty::No && exclusions_.has_fused_attention)
      sample.may_refuse = is_forbidden_empty(sample.feed);
    ++visited_;
    visit_(sample);
    return {};
  }

  /// Once an attempt's sizes have worked, later scenarios reuse them and do not search further.
  void try_ordinary(const Scenario& scenario) {
    std::string first_error;
    const auto works = [&](const Interface& interface, size_t attempt) {
      const FeedMaker maker = maker_for(interface, scenario, attempt);
      if (signatures_.contains(maker.signature())) return true;
      const bool is_apart = &interface != &interface_;
      const std::string error = try_feed(scenario, [&] { return is_apart ? promised(maker.make()) : maker.make(); });
      if (first_error.empty()) first_error = error;
      if (!error.empty()) return false;
      signatures_.push_back(maker.signature());
      working_ = working_.value_or(attempt);
      return true;
    };
    const size_t end = working_ ? std::max<size_t>(*working_ + 1, 2) : attempts.size();
    for (size_t attempt = working_.value_or(0); attempt < end; ++attempt) {
      if (works(interface_, attempt)) return;
    }
    if (working_ && interface_.follows_names && works(Interface(*graph_, false), *working_)) return;
    left_out.push_back(fmt::format("{}, on which the original fails: {}", scenario.name, first_error));
  }

  const Graph* graph_;
  Session original_;
  const VerifyOptions* options_;
  Exclusions exclusions_;
  Visit visit_;
  Interface interface_;
  size_t visited_ = 0;
  List<std::string> signatures_;
  std::optional<size_t> working_;
};

}  // namespace detail

}  // namespace graft
