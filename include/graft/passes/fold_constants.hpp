#pragma once

#include <graft/passes/duplicates.hpp>
#include <graft/passes/evaluate.hpp>
#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

class Folder {
 public:
  explicit Folder(Graph& graph) : graph_(&graph), sink_(graph) {}

  void run() {
    for (Node node : Walk(*graph_)) {
      if (node->is_erased()) continue;
      const bool stale = is_stale(node);
      if (!(stale || may_gain(node)) || !is_standard(node)) continue;
      if (stale) refine(node);
      if (!fold_from_facts(node)) fold(node);
    }
  }

 private:
  /// A result up to this size is always stored.
  static constexpr size_t small_bytes = 512;

  /// A value that could be a constant. One that is too large to store may still lead to one that is not.
  struct Known {
    Tensor tensor;
    size_t frees = 0;  // bytes of constants that go once nothing reads this value
    Provenance provenance{};
    /// Reading it runs a kernel that has not run yet, and may throw.
    bool is_deferred = false;
  };

  /// A cheap filter that rejects most nodes of a graph that is folded already.
  bool may_gain(Node node) const {
    if (!pending_.empty()) return true;
    if (node->output() && (node->output()->facts.elements || node->output()->constant())) return true;
    const auto is_given = [](Value input) { return !input || input->constant(); };
    return std::all_of(node->inputs().begin(), node->inputs().end(), is_given);
  }

  bool is_stale(Node node) const {
    if (changed_.empty()) return false;
    const auto has_changed = [&](Value input) { return changed_.contains(input); };
    return std::any_of(node->inputs().begin(), node->inputs().end(), has_changed);
  }

  /// A new constant may settle sizes downstream, as the scales of a Resize do. That saves a round for each layer.
  void refine(Node node) {
    const ShapeContext context = apply_shape_rule(node);
    for (size_t index = 0; index < context.outputs.size(); ++index) {
      const Facts& facts = context.outputs[index];
      Value output = node->output(index);
      if (!output || !facts.shape || !to_ints(*facts.shape)) continue;
      const bool settles_elements = facts.elements && to_ints(*facts.elements);
      if (output->facts.shape == facts.shape && !settles_elements) continue;
      graph_->edit(output).facts = facts;
      changed_.add(output);
    }
  }

  /// Constant nodes, and integers that inference has worked out even from inputs that are not constant.
  bool fold_from_facts(Node node) {
    Value output = node->outputs().size() == 1 ? node->output() : nullptr;
    if (!output || output->uses().empty()) return false;
    if (output->constant()) {
      store_once(output, *output->constant(), output->provenance);
      return true;
    }
    if (!output->has_shape() || !output->facts.elements || !is_arithmetic(output->type())) return false;
    const auto shape = to_ints(output->shape());
    const auto elements = to_ints(*output->facts.elements);
    if (!shape || !elements || count_elements(*shape) != elements->size()) return false;
    store_once(output, Tensor::of(output->type(), *shape, *elements), {});
    return true;
  }

  std::optional<Known> known(Value value) const {
    if (const Known* pending = pending_.find(value)) return *pending;
    if (!value->constant() || !value->constant()->is_readable()) return std::nullopt;
    // Along a chain of folds, the names of all earlier constants would pile up in each.
    constexpr size_t most_sources = 64;
    const auto& [sources, scope, slices, origins, is_rescaled] = value->provenance;
    return Known{
        *value->constant(),
        value->constant()->byte_size(),
        {{sources.begin(), sources.begin() + std::min(sources.size(), most_sources)}, scope, slices, {}, is_rescaled}};
  }

  static bool only_read_by(Value value, Node node) {
    for (const Use& use : value->uses()) {
      if (use.node != node) return false;
    }
    return true;
  }

  void fold(Node node) {
    for (Value input : node->inputs()) {
      if (input && !input->constant() && !pending_.find(input)) return;
    }
    const OperatorSchema::Gaps& gaps = schema_of(node)->gaps;
    if (!gaps.folding.empty() || !gaps.kernel.empty() || is_unread(node)) return;
    List<Tensor> inputs;
    Known origin;  // the largest input is the principal source
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      Value input = node->input(index);
      const std::optional<Known> operand = input ? known(input) : Known{};
      if (!operand) return;
      inputs.push_back(operand->tensor);
      origin.is_deferred = origin.is_deferred || operand->is_deferred;
      if (!input || std::count(node->inputs().begin(), node->inputs().begin() + index, input) > 0) continue;
      if (only_read_by(input, node)) origin.frees += operand->frees;
      Provenance other = operand->provenance;
      if (operand->tensor.byte_size() > origin.tensor.byte_size()) {
        origin.tensor = operand->tensor;
        std::swap(origin.provenance, other);
      }
      if (is_float(operand->tensor.type()) && operand->tensor.count() > 1) origin.provenance.add_sources(other);
    }
    try {
      keep_results(node, inputs, origin);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the runtime will compute it, or report it
    }
  }

  /// Throws, and changes nothing, unless every output can be computed.
  void keep_results(Node node, const List<Tensor>& inputs, const Known& origin) {
    // TorchScript's repeat_interleave makes its indices by NonZero. Inference counts only a short list's non-zeros.
    const bool is_wanted = node->is("NonZero") && !inferred_results(node).empty();
    const size_t storable_bytes = is_wanted ? most_eager_bytes : std::max(small_bytes, origin.frees);
    auto [results, is_deferred] = evaluate(node, inputs, storable_bytes);
    is_deferred = is_deferred || origin.is_deferred;
    const size_t bytes = bytes_in(results);
    const bool stores = bytes <= storable_bytes && (!is_deferred || bytes <= most_eager_bytes);
    for (size_t index = 0; Tensor& result : results) {
      require(agrees_with_facts(result, node->output(index++)), "the kernel disagrees with inference");
      if (stores && is_deferred)
        result = Tensor::from_bytes(result.type(), result.shape(), std::string(result.read().text()));
    }
    for (size_t index = 0; index < results.size(); ++index) {
      Known result{results[index], results.size() == 1 ? origin.frees : 0, origin.provenance, is_deferred};
      if (result.tensor.shape() != origin.tensor.shape() || node->is("Transpose")) result.provenance.slices = {};
      if (stores) {
        store(node->output(index), result.tensor, result.provenance);
      } else {
        pending_.add(node->output(index), result);
      }
    }
  }

  static bool agrees_with_facts(const Tensor& result, Value output) {
    if (!output || !is_arithmetic(result.type())) return false;
    if (output->type() != ElementType::Unknown && output->type() != result.type()) return false;
    bool agrees = !output->has_shape() || output->rank() == result.rank();
    for (size_t axis = 0; agrees && output->has_shape() && axis < result.rank(); ++axis)
      agrees = output->shape()[axis].constant().value_or(result.shape()[axis]) == result.shape()[axis];
    return agrees;
  }

  Value store(Value output, const Tensor& tensor, const Provenance& provenance) {
    Value constant = sink_.make_constant(tensor);
    graph_->edit(constant).provenance = provenance;
    if (!output->constant()) changed_.add(constant);
    sink_.succeed(output, constant);
    return constant;
  }

  /// Interns small constants: TorchScript has a Constant node for each use of a number.
  void store_once(Value output, const Tensor& tensor, const Provenance& provenance) {
    const bool is_number = tensor.is_readable() && (tensor.count() == 1 || output->facts.elements);
    Value* known = is_number ? &numbers_[type_and_shape(tensor).append(tensor.read().text())] : nullptr;
    if (known && *known) {
      if (!output->constant()) changed_.add(*known);
      graph_->replace_uses(output, *known);
      erase_unread(*graph_, {output});
    } else if (Value constant = store(output, tensor, provenance); known) {
      *known = constant;
    }
  }

  Graph* graph_;
  GraphSink sink_;
  Map<Value, Known> pending_;
  Set<Value> changed_;
  Map<std::string, Value> numbers_;
};

}  // namespace detail

/// Replaces computations on constants by their results, where a result is tiny or no larger than the constants that
/// it makes unnecessary. So an Expand does not bloat the file, and a weight with two readers is not stored twice.
inline void fold_constants(Model& model) {
  for (Graph* graph : model.graphs()) {
    sort_nodes(*graph);
    detail::Folder(*graph).run();
  }
}

}  // namespace graft
