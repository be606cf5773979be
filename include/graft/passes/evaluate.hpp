#pragma once
// The results of one node on constant inputs. The runner's kernels compute them; a weight is computed when it is read.

#include <graft/passes/weight_recipes.hpp>
#include <graft/runner/detached_node.hpp>

namespace graft::detail {

/// The most that folding keeps in memory for one result.
inline constexpr size_t most_eager_bytes = size_t{4} << 20U;

struct Evaluation {
  List<Tensor> results;
  /// The kernel runs when a result is first read, and may throw Error then.
  bool is_deferred = false;
};

inline size_t bytes_in(const List<Tensor>& tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.byte_size();
  return bytes;
}

/// The types and shapes of the outputs, as tensors without data. Empty unless inference knows them all.
inline List<Tensor> inferred_results(Node node) {
  List<Tensor> results;
  for (Value output : node->outputs()) {
    const auto shape = output && output->has_shape() ? to_ints(output->shape()) : std::nullopt;
    if (!shape || !count_elements(*shape) || !is_arithmetic(output->type())) return {};
    results.push_back(Tensor::opaque(output->type(), *shape));
  }
  return results;
}

inline size_t needed_bytes(const Tensor& inferred) { return inferred.count() * (bits_of(inferred.type()) / 8); }

inline void require_finite(const List<Tensor>& tensors) {
  constexpr size_t piece = 1 << 16;
  for (const Tensor& tensor : tensors) {
    if (!is_float(tensor.type())) continue;
    const Bytes bytes = tensor.read();
    List<double> numbers(std::min(piece, tensor.count()));
    for (size_t done = 0; done < tensor.count(); done += piece) {
      numbers.truncate(tensor.count() - done);
      load_floats(tensor.type(), bytes.data() + done * bits_of(tensor.type()) / 8, numbers.size(), numbers.data());
      for (const double number : numbers) require(std::isfinite(number), "runtimes differ on NaN and infinities");
    }
  }
}

inline List<Tensor> run_whole(const DetachedNode& node, const List<Tensor>& inputs, bool takes_any_value) {
  if (takes_any_value) return node.run(inputs);
  require(inputs.empty() || inputs[0].count() > 0, "runtimes differ on empty tensors");
  require_finite(inputs);
  List<Tensor> results = node.run(inputs);
  require_finite(results);
  return results;
}

/// The kernel runs on each piece of the result when that is read.
inline Tensor piecewise(const DetachedNode& node, List<Tensor> inputs, const Tensor& inferred) {
  List<Tensor> ones;  // a type that the kernel does not take must show now, and not on saving
  for (const Tensor& input : inputs) ones.push_back(Tensor::scalar(input.type(), 1));
  require(node.run(ones)[0].type() == inferred.type(), "the kernel disagrees with inference");
  for (Tensor& input : inputs) input = input.count() == 1 ? input.reshaped({}) : broadcast_to(input, inferred.shape());
  const size_t width = bits_of(inferred.type()) / 8;
  const auto compute = [=](size_t offset, size_t size, std::byte* out) {
    constexpr size_t most_bytes = size_t{1} << 18U;  // the operands stay in the cache, and within the kernel's budget
    for (size_t done = 0; done < size; done += most_bytes) {
      const size_t count = std::min(most_bytes, size - done) / width;
      List<Tensor> pieces = inputs;
      for (Tensor& piece : pieces) {
        const size_t own_width = bits_of(piece.type()) / 8;
        if (piece.rank() == 0) continue;
        piece = Tensor::from_bytes(piece.type(), {static_cast<int64_t>(count)},
                                   piece.read((offset + done) / width * own_width, count * own_width));
      }
      std::memcpy(out + done, node.run(pieces)[0].read(0, count * width).data(), count * width);
    }
  };
  return Tensor::computed(inferred.type(), inferred.shape(), inputs, width, compute);
}

/// Most results that are too large to store are never read, and so never computed.
inline Tensor deferred(const DetachedNode& node, const List<Tensor>& inputs, const Tensor& inferred,
                       bool takes_any_value) {
  const auto kept = std::make_shared<Tensor>();
  return Tensor::stored(inferred.type(), inferred.shape(), needed_bytes(inferred), [=](size_t offset, size_t size) {
    if (!kept->has_bytes()) *kept = run_whole(node, inputs, takes_any_value)[0];
    require(kept->type() == inferred.type() && kept->shape() == inferred.shape(),
            "the kernel disagrees with inference");
    return kept->read(offset, size);
  });
}

/// For a node with a weight among its inputs or results. Empty if there is no recipe for it.
inline List<Tensor> as_recipes(Node node, const List<Tensor>& inputs, const List<Tensor>& inferred) try {
  List<Tensor> results;
  if (const WeightRecipe recipe = find_weight_recipe(node)) {
    for (const Tensor& result : inferred)
      results.push_back(recipe({node, inputs, results.size(), result.type(), result.shape()}));
    return results;
  }
  const bool may_fail = node->is("Div") && !is_float(inferred[0].type());
  if (has_trait(node, Trait::Elementwise) && has_trait(node, Trait::FoldsAnyValue) && !may_fail &&
      inferred[0].count() > 1)
    results.push_back(piecewise(DetachedNode(node), inputs, inferred[0]));
  return results;
} catch (const Error&) {
  return {};
}

/// Results of up to `storable_bytes` are about to be stored. Throws Error if the node is to be left to the runtime.
inline Evaluation evaluate(Node node, const List<Tensor>& inputs, size_t storable_bytes) {
  constexpr size_t smallest_weight = 1024;
  constexpr size_t most_transient_bytes = size_t{1} << 28U;
  const OperatorSchema& schema = *schema_of(node);
  require(!schema.can_fold || schema.can_fold(node, inputs), "runtimes differ on these inputs");
  const List<Tensor> inferred = inferred_results(node);
  size_t bytes = 0;
  for (const Tensor& result : inferred) {
    bytes += needed_bytes(result);
    require(bytes <= std::max(storable_bytes, most_transient_bytes), "the result is too large");
  }
  if (!inferred.empty() && std::max(bytes, bytes_in(inputs)) > smallest_weight) {
    if (List<Tensor> results = as_recipes(node, inputs, inferred); !results.empty()) return {std::move(results)};
  }
  // A large input is read only if it is a stored weight that the fold makes unnecessary.
  require(bytes_in(inputs) <= std::clamp(storable_bytes, most_eager_bytes, 16 * most_eager_bytes), "too much to read");
  const bool takes_any_value = schema.is(Trait::FoldsAnyValue);
  if (bytes > storable_bytes && inferred.size() == 1)
    return {{deferred(DetachedNode(node), inputs, inferred[0], takes_any_value)}, true};
  require(bytes <= most_eager_bytes, "the result would have to stay in memory");
  return {run_whole(DetachedNode(node), inputs, takes_any_value)};
}

}  // namespace graft::detail
