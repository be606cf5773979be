#pragma once

#include <graft/ir/model.hpp>
#include <graft/runner/call.hpp>
#include <graft/support/map.hpp>
#include <graft/support/progress.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft {

namespace detail {
using OperatorKernel = std::function<Arrays(Call&)>;
using KernelTable = Map<std::string, OperatorKernel>;
}  // namespace detail

/// It says nothing about the model's correctness, so it aborts a comparison.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// An external runtime rejects a model, or crashes, while loading it.
class LoadFailure : public Error {
 public:
  using Error::Error;
};

/// An external runtime crashes during a run.
class RuntimeCrash : public Error {
 public:
  using Error::Error;
};

/// Runs one loaded model, and returns its outputs in the graph's order.
using Session = std::function<List<Tensor>(const NamedTensors&)>;

struct SessionOptions {
  /// For random nodes. Each has its own stream, by default its index among them.
  uint64_t seed = 0;
  List<uint64_t> streams{};
  /// Whether a runtime applies its own graph optimizations.
  bool optimizes = false;
};

/// Where models run, and the operators that run there. `open_device` makes one.
class Device {
 public:
  using HostOperator = OperatorSchema::HostKernel;

  Device(std::shared_ptr<detail::Backend> backend, detail::KernelTable operators)
      : backend_(std::move(backend)), operators_(std::move(operators)) {
    for (const List<OperatorSchema>& versions : detail::operator_registry().entries()) {
      if (versions[0].kernel) define(versions[0].name, versions[0].kernel);
    }
  }

  /// Progress callback, called before each node of a main graph runs on this device.
  Progress progress;
  /// An external runtime. If set, whole models run there, and only parts of them here. It may throw a LoadFailure.
  std::function<Session(const Model&, const SessionOptions&)> runtime;

  /// Adds or replaces the kernel of an operator, such as `"my.domain::Op"`, on this device alone. It runs on the host.
  void define(const std::string& op, HostOperator compute) {
    operators_[op] = [compute = std::move(compute)](detail::Call& call) {
      List<Tensor> inputs;
      for (const detail::Array& input : call.from(0)) inputs.push_back(input ? input.tensor() : Tensor());
      for (const Attribute& attribute : call.node->attributes) {
        detail::require(attribute.reference.empty(), "{:?} refers to a function's attribute", attribute.name);
        call.ignore({attribute.name});
      }
      detail::Arrays outputs;
      for (const Tensor& output : compute(call.node, inputs))
        outputs.push_back(detail::Array::of(call.backend, output));
      return outputs;
    };
  }

  bool runs(const std::string& op) const { return operators_.find(op) != nullptr; }

  /// For the library's own use.
  detail::Backend& backend() const { return *backend_; }
  const detail::OperatorKernel* find(const std::string& op) const { return operators_.find(op); }

 private:
  std::shared_ptr<detail::Backend> backend_;
  detail::KernelTable operators_;
};

}  // namespace graft
