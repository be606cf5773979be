#pragma once
// Control flow, and the sequences that exporters use for lists of tensors.

#include <graft/runner/operators/shapes.hpp>

namespace graft::detail::operators {

/// Stacks a body's scan outputs on a new axis. After zero iterations, it uses the inferred shape.
inline Array stacked(const Arrays& items, int64_t axis, Value result, Backend& backend) {
  if (!items.empty()) return stack(items, axis);
  Ints shape;
  for (const Dim& size : result->facts.shape.value_or(Shape{})) shape.push_back(size.constant().value_or(0));
  shape.insert(shape.begin() + normal_axis(axis, shape.size() + 1), 0);
  return {backend, result->type(), shape};
}

inline Arrays loop(Call& call) {
  const Graph& body = call.graph("body");
  const int64_t most = call.optional(0) ? call[0].only<int64_t>() : INT64_MAX;
  const bool is_conditional = static_cast<bool>(call.optional(1));
  require(is_conditional || call.optional(0), "it has neither a count nor a condition");
  Arrays carried{is_conditional ? call[1] : filled(call.backend, ElementType::Bool, {}, 1)};
  carried.append(call.from(2));
  require(body.outputs().size() >= carried.size(), "its body has too few outputs");
  List<Arrays> scanned(body.outputs().size() - carried.size());
  for (int64_t iteration = 0; iteration < most && carried[0].only<int64_t>() != 0; ++iteration) {
    Arrays inputs{Array::of(call.backend, Ints{iteration}).reshaped({})};
    inputs.append(std::exchange(carried, Arrays(carried.size())));
    const Arrays results = call.run_graph(body, std::move(inputs));
    std::copy_n(results.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[carried.size() + i]);
  }
  Arrays outputs{carried.begin() + 1, carried.end()};
  for (const Arrays& items : scanned)
    outputs.push_back(stacked(items, 0, body.outputs()[outputs.size() + 1], call.backend));
  return outputs;
}

inline Arrays scan(Call& call) {
  require(call.opset() >= 9, "the Scan of opset 8 is not supported");
  const Graph& body = call.graph("body");
  Arrays states = call.from(0);
  const auto count = static_cast<size_t>(call.integer("num_scan_inputs"));
  require(count >= 1 && count <= states.size() && body.outputs().size() + count >= states.size(),
          "num_scan_inputs does not fit");
  const Arrays sources{states.end() - count, states.end()};
  states.truncate(states.size() - count);
  List<Arrays> scanned(body.outputs().size() - states.size());
  const Ints axes = call.ints("scan_input_axes", Ints(count));
  const Ints backwards = call.ints("scan_input_directions", Ints(count));
  const int64_t length = sources[0].dim(axes.at(0));
  for (int64_t step = 0; step < length; ++step) {
    Arrays inputs = states;
    for (size_t i = 0; i < count; ++i) {
      require(sources[i].dim(axes.at(i)) == length, "its inputs differ in length");
      inputs.push_back(entry(sources[i], axes[i], backwards.at(i) != 0 ? length - 1 - step : step));
    }
    const Arrays results = call.run_graph(body, std::move(inputs));
    std::copy_n(results.begin(), states.size(), states.begin());
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[states.size() + i]);
  }
  const Ints output_axes = call.ints("scan_output_axes", Ints(scanned.size()));
  const Ints prepends = call.ints("scan_output_directions", Ints(scanned.size()));
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (prepends.at(i) != 0) std::reverse(scanned[i].begin(), scanned[i].end());
    states.push_back(stacked(scanned[i], output_axes.at(i), body.outputs()[states.size()], call.backend));
  }
  return states;
}

inline Arrays split_to_sequence(Call& call) {
  const Array& x = call[0];
  const int64_t axis = call.integer("axis");
  const Array& split = call.optional(1);
  const bool drops_axis = !call.flag("keepdims") && !split;
  if (split && split.rank() > 0) return {Array::sequence(split_into(x, axis, split.values<int64_t>()))};
  const int64_t size = split ? split.only<int64_t>() : 1;
  require(size > 0, "a part cannot have {} entries", size);
  Arrays parts;
  for (int64_t start = 0; start < x.dim(axis); start += size)
    parts.push_back(drops_axis ? entry(x, axis, start) : slice(x, axis, start, std::min(size, x.dim(axis) - start)));
  return {Array::sequence(parts)};
}

inline void add_sequences(KernelTable& all) {
  all["SequenceEmpty"] = [](Call& call) {
    call.ignore({"dtype"});
    return Arrays{Array::sequence({})};
  };
  all["SequenceConstruct"] = [](Call& call) { return Arrays{Array::sequence(call.from(0))}; };
  all["SequenceLength"] = [](Call& call) {
    return Arrays{Array::of(call.backend, Ints{std::ssize(call.any(0).items())}).reshaped({})};
  };
  all["SequenceAt"] = [](Call& call) {
    const Arrays& items = call.any(0).items();
    return Arrays{items.begin()[checked_index(call[1].only<int64_t>(), std::ssize(items))]};
  };
  all["SequenceInsert"] = [](Call& call) {
    Arrays items = call.any(0).items();
    const int64_t size = std::ssize(items);
    const int64_t place = call.optional(2) ? call[2].only<int64_t>() : size;
    items.insert(items.begin() + (place == size ? size : checked_index(place, size)), call[1]);
    return Arrays{Array::sequence(items)};
  };
  all["SequenceErase"] = [](Call& call) {
    Arrays items = call.any(0).items();
    items.erase(items.begin() + checked_index(call.optional(1) ? call[1].only<int64_t>() : -1, std::ssize(items)));
    return Arrays{Array::sequence(items)};
  };
  all["SplitToSequence"] = split_to_sequence;
  all["ConcatFromSequence"] = [](Call& call) {
    const Arrays& items = call.any(0).items();
    return Arrays{call.flag("new_axis") ? stack(items, call.integer("axis")) : concat(items, call.integer("axis"))};
  };
}

inline void add_control(KernelTable& all) {
  all["If"] = [](Call& call) {
    call.ignore({"then_branch", "else_branch"});
    return call.run_graph(call.graph(call[0].only<int64_t>() != 0 ? "then_branch" : "else_branch"), {});
  };
  all["Loop"] = loop;
  all["Scan"] = scan;
  add_sequences(all);
}

}  // namespace graft::detail::operators
