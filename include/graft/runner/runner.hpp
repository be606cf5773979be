#pragma once

#include <graft/ir/recipes.hpp>
#include <graft/runner/interpreter.hpp>
#include <graft/schema/registry.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft {

namespace detail {

/// A message that lists everything in the model that the device does not support; empty if there is nothing.
inline std::string unsupported_in(const Model& model, const Device& device) {
  List<std::string> missing;
  const auto lacks = [&](const std::string& what) {
    if (!missing.contains(what)) missing.push_back(what);
  };
  const auto check_types = [&](const Values& values, bool are_quantized = false) {
    for (Value value : values) {
      if (are_quantized && value && value->constant() && is_packed(value->type())) continue;
      if (value && value->type() != ElementType::Unknown && !is_runnable(value->type()))
        lacks(fmt::format("the type {}", name_of(value->type())));
    }
  };
  for (Node node : reachable_nodes(model)) {
    if (!node->callee && node->op.starts_with("::")) {
      lacks(fmt::format("{}, whose attributes, inputs or opset are newer than it knows", node->describe()));
    } else if (!node->callee && !device.runs(node->op)) {
      lacks(fmt::format("the operator {:?}", node->op));
    }
    if (node->graph()->opset() > newest_opset) lacks(fmt::format("opset {}", node->graph()->opset()));
    check_types(node->inputs(), node->is("DequantizeLinear") || node->is("com.microsoft::GatherBlockQuantized"));
    check_types(node->outputs());
  }
  for (Value input : model.graph().inputs()) {
    if (!input->tensor && input->type() == ElementType::Unknown)
      lacks(fmt::format("the input {:?}, which is not a tensor", input->name));
  }
  check_types(model.graph().inputs());
  return missing.empty() ? "" : "the runner does not support " + comma_separated(missing);
}

inline void require_supported(const Model& model, const Device& device) {
  const std::string missing = unsupported_in(model, device);
  require(missing.empty(), "{}", missing);
}

inline void check_input(Value input, const Tensor& tensor) {
  const Facts& declared = input->declared;
  require(declared.type == ElementType::Unknown || declared.type == tensor.type(),
          "the input {:?} is {}, but must be {}", input->name, name_of(tensor.type()), name_of(declared.type));
  if (!declared.shape) return;
  bool fits = declared.shape->size() == tensor.rank();
  for (size_t axis = 0; fits && axis < tensor.rank(); ++axis)
    fits = (*declared.shape)[axis].constant().value_or(tensor.shape()[axis]) == tensor.shape()[axis];
  if (!fits) {
    throw Error("the input {:?} has the shape {}, but must have {}", input->name, shape_text(tensor.shape()),
                to_string(*declared.shape));
  }
}

/// In the order of the graph's inputs.
inline Arrays upload_feed(const Graph& graph, const NamedTensors& feed, Backend& backend) {
  List<std::string> names;
  Arrays arrays;
  for (Value input : graph.inputs()) {
    const Tensor* tensor = find_tensor(feed, names.push_back(input->name));
    require(tensor || input->tensor, "the input {:?} is not given", input->name);
    if (tensor) check_input(input, *tensor);
    arrays.push_back(tensor ? Array::of(backend, *tensor) : Array());
  }
  for (const NamedTensor& given : feed) require(names.contains(given.name), "the model has no input {:?}", given.name);
  return arrays;
}

/// Converts the floats, for a graph that takes them in another precision.
inline NamedTensors in_precision_of(const Graph& graph, NamedTensors feed) {
  for (Value input : graph.inputs()) {
    for (NamedTensor& given : feed) {
      if (given.name == input->name && is_float(input->type()) && is_float(given.tensor.type()))
        given.tensor = converted(given.tensor, input->type());
    }
  }
  return feed;
}

inline List<Tensor> download_outputs(const Graph& graph, const Arrays& arrays) {
  List<Tensor> tensors;
  for (const Array& array : arrays) {
    require(!array.is_sequence(), "the runner does not support the output {:?}, which is a sequence",
            graph.output_slots[tensors.size()].name);
    tensors.push_back(array.tensor());
  }
  return tensors;
}

/// The message of the Error that `work` throws, if any. OutOfMemory is not the model's fault, and propagates.
inline std::optional<std::string> failure_of(const std::function<void()>& work) try {
  work();
  return std::nullopt;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  return error.what();
}

/// The most bytes of weights that a model under comparison caches between their uses.
inline constexpr size_t compared_weight_budget = size_t{64} << 20U;

/// A session on the built-in interpreter. The model and the device must outlive it.
inline Session interpreted(const Model& model, const Device& device, const SessionOptions& options,
                           std::function<void(Value, Array&)> observe = {}) {
  require_supported(model, device);
  const auto interpreter = std::make_shared<Interpreter>(model, device, options.seed);
  const List<Node> random = random_nodes(model);
  for (size_t index = 0; index < options.streams.size(); ++index)
    interpreter->streams[random.at(index)] = options.streams[index];
  interpreter->weight_budget = compared_weight_budget;
  interpreter->observe = std::move(observe);
  return [interpreter, &graph = model.graph(), &backend = device.backend()](const NamedTensors& feed) {
    return download_outputs(graph, interpreter->run(upload_feed(graph, feed, backend)));
  };
}

inline Session open_session(const Model& model, const Device& device, const SessionOptions& options) {
  return device.runtime ? device.runtime(model, options) : interpreted(model, device, options);
}

}  // namespace detail

/// Called for each tensor that a node computes, in subgraphs and functions too.
using Observer = std::function<void(Value, const Tensor&)>;

/// Runs a model. The model and the device must outlive it, and the model must not change meanwhile.
class Runner {
 public:
  /// Throws, before anything runs, if the model has an operator or type that the device lacks.
  /// `seed` seeds its random nodes.
  Runner(const Model& model, const Device& device, uint64_t seed = 0)
      : graph_(&model.graph()), device_(&device), interpreter_(model, device, seed) {
    if (device.runtime) session_ = device.runtime(model, {.seed = seed, .optimizes = true});
    if (!device.runtime) detail::require_supported(model, device);
  }
  Runner(const Model& model, const Device&& device, uint64_t seed = 0) = delete;

  void observe(Observer observer) {
    detail::require(!session_, "another runtime shows no values");
    interpreter_.observe = [observer = std::move(observer)](Value value, const detail::Array& array) {
      if (!array.is_sequence()) observer(value, array.tensor());
    };
  }

  /// The outputs, in the graph's order. An error names the input or node at fault.
  List<Tensor> run(const NamedTensors& feed) {
    if (session_) return session_(feed);
    return detail::download_outputs(*graph_, interpreter_.run(detail::upload_feed(*graph_, feed, device_->backend())));
  }

 private:
  const Graph* graph_;
  const Device* device_;
  detail::Interpreter interpreter_;
  Session session_;
};

}  // namespace graft
