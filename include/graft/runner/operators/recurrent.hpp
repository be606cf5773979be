#pragma once

#include <graft/runner/operators/indexing.hpp>

namespace graft::detail::operators {

/// One direction of an RNN, GRU or LSTM, which have one, three and four gates.
class Cell {
 public:
  Cell(Call& call, int64_t gates, int64_t direction, int64_t batch_axis) : gates_(gates), size_(call[2].dim(-1)) {
    const auto own = [&](size_t input, const Ints& shape, int64_t axis = 0) {
      const Array& all = call.optional(input);
      const Array part = all ? entry(all, axis, direction) : filled(call.backend, call[0].type(), shape, 0);
      require_shape(part, shape, fmt::format("a direction of input {}", input));
      return part;
    };
    require(call.integer("hidden_size", size_) == size_, "hidden_size does not fit the weights");
    require(!call.flag("input_forget"), "input_forget is not supported");
    weights_ = own(1, {gates * size_, call[0].dim(-1)});
    recurrence_ = own(2, {gates * size_, size_});
    biases_ = own(3, {2 * gates * size_}).reshaped({2, gates * size_});
    const Ints state{call[0].dim(batch_axis), size_};
    states.push_back(own(5, state, 1 - batch_axis));
    if (gates == 4) states.push_back(own(6, state, 1 - batch_axis));
    if (gates == 4) peepholes_ = own(7, {3 * size_});
    clip_ = call.real("clip", HUGE_VAL);
    resets_last_ = call.flag("linear_before_reset");
    functions_ = gates == 1 ? List<std::string>{"Tanh"} : List<std::string>{"Sigmoid", "Tanh", "Tanh"};
    if (const auto named = call.find("activations")) {
      const size_t count = gates == 1 ? 1 : static_cast<size_t>(gates - 1);
      for (size_t i = 0; i < count; ++i) functions_[i] = named->strings.at(static_cast<size_t>(direction) * count + i);
    }
  }

  /// The hidden state, and an LSTM's cell state.
  Arrays states;

  Array project(const Array& x) const { return matmul(x, weights_, false, true) + entry(biases_, 0, 0); }

  Arrays next_states(const Array& input) const {
    const Array hidden = recur(states[0]);
    const Array sum = input + hidden;
    if (gates_ == 1) return {activate(0, sum)};
    if (gates_ == 3) {
      const Array update = activate(0, gate(sum, 0));
      const Array reset = activate(0, gate(sum, 1));
      const Array fresh =
          activate(1, gate(input, 2) + (resets_last_ ? reset * gate(hidden, 2) : gate(recur(reset * states[0]), 2)));
      return {fresh + update * (states[0] - fresh)};
    }
    const auto opening = [&](int64_t index, const Array& cell) {
      return activate(0, gate(sum, index) + gate(peepholes_, index) * cell);
    };
    const Array cell = opening(2, states[1]) * states[1] + opening(0, states[1]) * activate(1, gate(sum, 3));
    return {opening(1, cell) * activate(2, cell), cell};
  }

 private:
  Array gate(const Array& all, int64_t index) const { return slice(all, -1, index * size_, size_); }
  Array recur(const Array& hidden) const { return matmul(hidden, recurrence_, false, true) + entry(biases_, 0, 1); }
  Array activate(size_t function, const Array& given) const {
    const Array x = std::isinf(clip_) || function == 2 ? given : clamp(given, -clip_, clip_);
    const std::string& name = functions_[function];
    require(name == "Relu" || name == "Tanh" || name == "Sigmoid", "the activation {:?} is not supported", name);
    return name == "Relu" ? map(ScalarOp::Max, {x, 0}) : apply(name == "Tanh" ? ScalarOp::Tanh : ScalarOp::Sigmoid, x);
  }

  int64_t gates_;
  int64_t size_;
  Array weights_;
  Array recurrence_;
  Array biases_;
  Array peepholes_;
  double clip_;
  bool resets_last_;
  List<std::string> functions_;
};

inline Arrays recurrent(Call& call, int64_t gates) {
  require_rank(call[0], 3, "the input");
  const bool batch_first = call.flag("layout");
  const Array x = batch_first ? move_axis(call[0], 0, 1) : call[0];
  const std::string direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const Array lengths =
      call.optional(4) ? call[4] : filled(call.backend, ElementType::Int32, {x.dim(1)}, static_cast<double>(x.dim(0)));
  require_shape(lengths, {x.dim(1)}, "sequence_lens");
  List<Arrays> results(gates == 4 ? 3 : 2);
  for (int64_t pass = 0; pass < (direction == "bidirectional" ? 2 : 1); ++pass) {
    const auto oriented = [&](const Array& steps) {
      return pass == 1 || direction == "reverse" ? reverse_rows(steps, lengths, 1, 0) : steps;
    };
    Cell cell(call, gates, pass, batch_first ? 0 : 1);
    const Array inputs = cell.project(oriented(x));
    Arrays steps;
    for (int64_t time = 0; time < x.dim(0); ++time) {
      const Array running = unsqueeze(lengths > static_cast<double>(time), 1);
      const Arrays next = cell.next_states(entry(inputs, 0, time));
      for (size_t i = 0; i < next.size(); ++i) cell.states[i] = where(running, next[i], cell.states[i]);
      steps.push_back(where(running, next[0], 0));
    }
    results[0].push_back(oriented(stack(steps, 0)));
    for (size_t i = 1; i < results.size(); ++i) results[i].push_back(cell.states[i - 1]);
  }
  Arrays outputs{move_axis(stack(results[0], 1), 2, batch_first ? 0 : 2)};
  for (size_t i = 1; i < results.size(); ++i) outputs.push_back(stack(results[i], batch_first ? 1 : 0));
  return outputs;
}

inline void add_recurrent(KernelTable& all) {
  all["RNN"] = widening([](Call& call) { return recurrent(call, 1); });
  all["GRU"] = widening([](Call& call) { return recurrent(call, 3); });
  all["LSTM"] = widening([](Call& call) { return recurrent(call, 4); });
}

}  // namespace graft::detail::operators
