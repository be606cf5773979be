#pragma once

#include <graft/runner/device.hpp>
#include <graft/runner/schedule.hpp>

namespace graft::detail {

/// The values of one run of one graph.
struct Frame {
  const Graph* graph = nullptr;
  std::shared_ptr<Frame> outer{};
  /// The attributes of the enclosing function call.
  Attributes arguments{};
  std::unordered_map<Value, Array> values{};

  const Array* find(Value value) const {
    const auto found = values.find(value);
    return found != values.end() ? &found->second : outer ? outer->find(value) : nullptr;
  }
};

/// Runs the graphs of a model.
class Interpreter {
 public:
  Interpreter(const Model& model, const Device& device, uint64_t seed) : model_(&model), device_(&device), seed_(seed) {
    for (uint64_t stream = 0; Node node : random_nodes(model)) streams[node] = stream++;
  }

  /// Random nodes with the same stream give the same numbers.
  std::unordered_map<Node, uint64_t> streams;
  /// How many bytes of weights stay on the device between their uses.
  size_t weight_budget = SIZE_MAX;
  /// Called for each value that a node computes, and may modify it.
  std::function<void(Value, Array&)> observe;
  /// Set these before the first run. `attend` is called with a watch's index, in each run of that watch's graph.
  List<Watch> watches;
  std::function<void(size_t, const std::shared_ptr<Frame>&)> attend;

  Arrays run(Arrays inputs) {
    draws_.clear();
    return run_graph(std::make_shared<Frame>(&model_->graph()), std::move(inputs));
  }

  /// Evaluates `value` in `frame`, running the nodes whose results are missing.
  Array evaluate(const std::shared_ptr<Frame>& frame, Value value) {
    for (Node node : nodes_for({value}, [&](Value known) { return frame->find(known) != nullptr; }))
      run_node(node, frame);
    return read(*frame, value);
  }

 private:
  Array read(const Frame& frame, Value value) {
    if (!value) return {};
    if (const Array* found = frame.find(value)) return *found;
    if (!value->tensor) throw Error("{:?} has no value; sparse tensors are not supported", value->name);
    if (const auto kept = constants_.find(value); kept != constants_.end()) return kept->second;
    Array constant = Array::of(device_->backend(),
                               is_packed(value->tensor->type()) ? spread_to_bytes(*value->tensor) : *value->tensor);
    if (kept_bytes_ + constant.bytes() <= weight_budget) kept_bytes_ += (constants_[value] = constant).bytes();
    return constant;
  }

  Arrays run_graph(const std::shared_ptr<Frame>& frame, Arrays inputs) {
    const Graph& graph = *frame->graph;
    require(inputs.size() <= graph.inputs().size(), "a graph with {} inputs is given {}", graph.inputs().size(),
            inputs.size());
    inputs.resize(graph.inputs().size());
    for (size_t index = 0; Value input : graph.inputs()) {
      if (Array given = std::move(inputs[index++]); given || !input->tensor) frame->values[input] = std::move(given);
    }
    const auto [plan, is_new] = plans_.try_emplace(&graph);
    const List<Step>& steps = is_new ? plan->second = schedule(graph, watches) : plan->second;
    for (const Step& step : steps) {
      if (device_->progress && &graph == &model_->graph())
        device_->progress("running the model", static_cast<size_t>(&step - steps.begin()), steps.size());
      step.node ? run_node(step.node, frame) : attend(step.watch, frame);
      for (Value value : step.expired) frame->values.erase(value);
    }
    Arrays outputs;
    for (Value output : graph.outputs()) outputs.push_back(read(*frame, output));
    return outputs;
  }

  void run_node(Node node, const std::shared_ptr<Frame>& frame) try {
    Arrays inputs;
    for (Value input : node->inputs()) inputs.push_back(read(*frame, input));
    Arrays outputs =
        node->callee ? call_function(node, *frame, std::move(inputs)) : call_operator(node, frame, std::move(inputs));
    outputs.resize(node->outputs().size());
    for (Value output : node->outputs()) {
      if (!output) continue;
      Array& result = frame->values[output] = outputs[output->output_index()];
      require(result || output->uses().empty(), "its output {} is not supported", output->output_index());
      if (observe && result) observe(output, result);
    }
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("{}: out of memory", node->describe());
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Bug&) {
    throw;
  } catch (const std::exception& error) {
    throw Error("{}: {}", node->describe(), error.what());
  }

  Arrays call_operator(Node node, const std::shared_ptr<Frame>& frame, Arrays inputs) {
    const OperatorKernel* op = device_->find(node->op);
    require(op != nullptr, "the operator is not supported");
    Call call(node, device_->backend(), std::move(inputs), frame->arguments);
    if (has_trait(node, Trait::Random))
      call.seed = kernels::Random::mix(kernels::Random::mix(seed_) + streams[node]) + draws_[node]++;
    call.run_graph = [&](const Graph& body, Arrays given) {
      require(given.size() == body.inputs().size(), "its graph has {} inputs, not {}", body.inputs().size(),
              given.size());
      return run_graph(std::make_shared<Frame>(&body, frame, frame->arguments), std::move(given));
    };
    Arrays outputs = (*op)(call);
    call.require_all_read();
    return outputs;
  }

  Arrays call_function(Node node, const Frame& caller, Arrays inputs) {
    const auto frame = std::make_shared<Frame>(node->callee);
    for (const Attribute& attribute : node->attributes) {
      if (const Attribute* given = Call::resolved(&attribute, caller.arguments))
        frame->arguments.push_back(*given).name = attribute.name;
    }
    for (const Function& function : model_->functions) {
      if (function.body.get() == node->callee) frame->arguments.append(function.defaults);
    }
    return run_graph(frame, std::move(inputs));
  }

  const Model* model_;
  const Device* device_;
  uint64_t seed_;
  std::unordered_map<const Graph*, List<Step>> plans_;
  std::unordered_map<Value, Array> constants_;
  std::unordered_map<Node, uint64_t> draws_;
  size_t kept_bytes_ = 0;
};

}  // namespace graft::detail
