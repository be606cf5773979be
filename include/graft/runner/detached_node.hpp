#pragma once
// Running one node's kernel outside any model, for constant folding.

#include <graft/runner/builtin_kernels.hpp>

namespace graft::detail {

/// One thread and plain loops, so that a folded constant does not depend on the machine. It gives up at a budget, since
/// a few small constants can ask for any amount of work.
class SerialBackend final : public HostBackend {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    spend(static_cast<double>(bytes));
    return HostBackend::allocate(bytes);
  }
  void launch(const kernels::Launch& launch) override {
    spend(static_cast<double>(launch.work));
    launch_serially(launch);
  }
  void multiply(const kernels::Product& product) override {
    spend(static_cast<double>(product.batch * product.rows * product.columns) * static_cast<double>(product.depth));
    product.type == ElementType::Float64 ? multiply_as<double>(product) : multiply_as<float>(product);
  }

 private:
  template <class T>
  static void multiply_as(const kernels::Product& product) {
    for (int64_t matrix = 0; matrix < product.batch; ++matrix) {
      const auto at = [matrix](const kernels::Matrices& m, int64_t row, int64_t column) -> T& {
        const int64_t offset = m.transposed ? column * m.row_stride + row : row * m.row_stride + column;
        return static_cast<T*>(m.data)[matrix * m.batch_stride + offset];
      };
      for (int64_t row = 0; row < product.rows; ++row) {
        for (int64_t column = 0; column < product.columns; ++column) {
          double sum = product.accumulates ? at(product.c, row, column) : 0;
          for (int64_t k = 0; k < product.depth; ++k) sum += double{at(product.a, row, k)} * at(product.b, k, column);
          at(product.c, row, column) = static_cast<T>(sum);
        }
      }
    }
  }

  void spend(double amount) { require((budget_ -= amount) >= 0, "it takes too much memory or time"); }

  double budget_ = 0x1p28;  // bytes and operations
};

/// A node's operator, attributes and opset. It outlives the node, so a recipe can keep it. Threads may share it.
class DetachedNode {
 public:
  explicit DetachedNode(Node node) : kernel_(builtin_kernels().find(node->op)) {
    require(kernel_ != nullptr, "the runner does not have the operator");
    for (const Attribute& attribute : node->attributes)
      require(attribute.reference.empty(), "an attribute differs from call to call");
    graph_->opsets = node->graph()->root().opsets;
    node_ = graph_->add_node(node->op, {}, node->attributes, node->outputs().size());
  }

  /// An input that is left out is an empty Tensor. Throws Error for what the kernel does not take.
  List<Tensor> run(const List<Tensor>& inputs) const try {
    SerialBackend backend;
    Arrays arrays;
    for (const Tensor& input : inputs) arrays.push_back(input.has_bytes() ? Array::of(backend, input) : Array());
    const Attributes no_arguments;
    Call call(node_, backend, std::move(arrays), no_arguments);
    Arrays outputs = (*kernel_)(call);
    call.require_all_read();
    outputs.resize(node_->outputs().size());
    List<Tensor> results;
    for (const Array& output : outputs) results.push_back(output.tensor());
    return results;
  } catch (const Bug&) {
    throw;
  } catch (const std::logic_error& error) {  // how a device kernel rejects a type or an index
    throw Error("{}", error.what());
  }

 private:
  const OperatorKernel* kernel_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Node node_ = nullptr;
};

}  // namespace graft::detail
