#pragma once

#include <graft/runner/reference.hpp>
#include <graft/runner/verification.hpp>

namespace graft {

namespace detail {

/// Gives each random node the stream of its twin in the original: by name, or else in their order.
inline void share_streams(const Model& original, const Model& rewritten, Interpreter& interpreter) {
  List<Node> theirs = random_nodes(original);
  List<Node> ours = random_nodes(rewritten);
  using Test = bool (*)(Node, Node);
  for (const Test is_twin : List<Test>{[](Node a, Node b) { return !a->name.empty() && a->name == b->name; },
                                       [](Node a, Node b) { return a->output()->name == b->output()->name; },
                                       [](Node, Node) { return true; }}) {
    for (Node& node : ours) {
      for (size_t stream = 0; node && stream < theirs.size(); ++stream) {
        if (!theirs[stream] || theirs[stream]->op != node->op || !is_twin(theirs[stream], node)) continue;
        interpreter.streams[std::exchange(node, nullptr)] = stream;
        theirs[stream] = nullptr;
      }
    }
  }
}

/// Adds the sizes that the original leaves open and the other model has fixed.
inline VerifyOptions with_fixed_sizes(VerifyOptions options, const Graph& original, const Graph& rewritten) {
  for (Value open : options.inputs.empty() ? original.inputs() : Values{}) {
    for (Value fixed : rewritten.inputs()) {
      if (open->name != fixed->name) continue;
      const Shape names = open->declared.shape.value_or(Shape{});
      const Shape sizes = fixed->declared.shape.value_or(Shape{});
      for (size_t axis = 0; axis < std::min(names.size(), sizes.size()); ++axis) {
        const std::string name = name_of_size(names[axis]);
        if (const auto size = sizes[axis].constant(); size && !name.empty()) options.sizes.push_back({name, *size});
      }
    }
  }
  return options;
}

class Comparison {
 public:
  Comparison(const Model& original, const Model& rewritten, const Device& device, const VerifyOptions& options)
      : original_(&original),
        rewritten_(&rewritten),
        device_(&device),
        seed_(options.seed),
        interpreter_(rewritten, device, options.seed) {
    require_supported(rewritten, device);
    share_streams(original, rewritten, interpreter_);
    result_.tolerance = options.tolerance.value_or(
        std::max(tolerance_for(reachable_nodes(original)), tolerance_for(reachable_nodes(rewritten))));
  }

  Verification run(const Reference& reference) {
    result_.left_out = reference.left_out;
    match_outputs();
    if (!result_.failures.empty()) return result_;
    for (const Sample& sample : reference.samples) {
      result_.runs.push_back(sample.name);
      try {
        compare_on(sample);
      } catch (const Error& error) {
        if (result_.failures.empty())
          result_.failures.push_back(fmt::format("the second model fails on {}: {}", sample.name, error.what()));
      }
    }
    size_t compared = 0;
    for (const Verification::Output& output : result_.outputs) compared += output.difference.compared;
    if (compared == 0 && result_.failures.empty()) result_.failures.push_back("no output has an element to compare");
    return result_;
  }

 private:
  /// By name. The second model may have more.
  void match_outputs() {
    const auto& slots = rewritten_->graph().output_slots;
    for (const Graph::OutputSlot& slot : original_->graph().output_slots) {
      size_t& place = places_.push_back(0);
      while (place < slots.size() && slots[place].name != slot.name) ++place;
      if (place == slots.size())
        result_.failures.push_back(fmt::format("the second model has no output {:?}", slot.name));
    }
  }

  Arrays inputs_for_rewritten(const NamedTensors& feed) const {
    return upload_feed(rewritten_->graph(), in_precision_of(rewritten_->graph(), feed), device_->backend());
  }

  Difference difference(const Sample& sample, Value value, const Tensor& expected, const Tensor& actual) const {
    return compare(expected, actual,
                   rewritten_->padding_unspecified ? sample.padded.flags(value, expected.shape()) : List<uint8_t>{});
  }

  void compare_on(const Sample& sample) {
    const List<Tensor> actual =
        download_outputs(rewritten_->graph(), interpreter_.run(inputs_for_rewritten(sample.feed)));
    const Graph& graph = original_->graph();
    result_.outputs.resize(places_.size());
    for (size_t index = 0; index < places_.size(); ++index) {
      const Difference found =
          difference(sample, graph.outputs()[index], sample.expected[index], actual[places_[index]]);
      auto& [name, worst] = result_.outputs[index];
      name = graph.output_slots[index].name;
      if (found.error > worst.error) std::tie(worst.error, worst.fault) = std::tie(found.error, found.fault);
      worst.compared += found.compared;
      worst.both_nan += found.both_nan;
      worst.skipped += found.skipped;
      if (found.error <= result_.tolerance || !result_.failures.empty()) continue;
      result_.failures.push_back(fmt::format("mismatch on {}: {:?} has {}, and the tolerance is {:.0e}", sample.name,
                                             name, found.text(), result_.tolerance));
      find_divergence(sample);
    }
  }

  /// Runs both again, keeping all values, and compares those that have one name and shape in both.
  void find_divergence(const Sample& sample) {
    Frames before;
    Frames after;
    Interpreter first(*original_, *device_, seed_);
    first.run(upload_feed(original_->graph(), sample.feed, device_->backend()), &before);
    interpreter_.run(inputs_for_rewritten(sample.feed), &after);
    Table<Value> by_name;
    for (const auto& [value, array] : before[0]->values) by_name[value->name] = value;
    for (Node node : live_nodes(rewritten_->graph())) {
      for (Value value : node->outputs()) {
        const Value* twin = value && !value->name.empty() ? by_name.find(value->name) : nullptr;
        if (!twin) continue;
        const Array& expected = *before[0]->find(*twin);
        const Array& actual = *after[0]->find(value);
        if (!is_runnable(expected.type()) || !is_runnable(actual.type()) ||
            (expected.shape() != actual.shape() && !value->is_output()))
          continue;
        const Difference found = difference(sample, *twin, expected.tensor(), actual.tensor());
        if (found.error <= result_.tolerance) continue;
        result_.failures.push_back(fmt::format("the first value that diverges is {:?}, from {}: {}", value->name,
                                               node->describe(), found.text()));
        return;
      }
    }
  }

  const Model* original_;
  const Model* rewritten_;
  const Device* device_;
  uint64_t seed_;
  Interpreter interpreter_;
  List<size_t> places_;
  Verification result_;
};

}  // namespace detail

/// Runs both models on the same inputs and compares the original's outputs. Made-up inputs honour the assumptions and
/// fixed sizes of either model. Throws when there can be no comparison: an operator is not supported, or the original
/// runs on none of the inputs.
inline Verification verify(const Model& original, const Model& rewritten, const Device& device,
                           const VerifyOptions& options = {}) {
  detail::Comparison comparison(original, rewritten, device, options);
  List<std::string> assumptions = original.assumptions;
  assumptions.append(rewritten.assumptions);
  const VerifyOptions sized = detail::with_fixed_sizes(options, original.graph(), rewritten.graph());
  return comparison.run(detail::Reference(original, device, sized, assumptions));
}

}  // namespace graft
