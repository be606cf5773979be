#pragma once
// Shrinks a generated graph and an input on which a rule fails, by trying smaller ones until none fails too.

#include <graft/ir/copy.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/runner/runner.hpp>
#include <graft/testing/generator/extract.hpp>

namespace graft::detail {

struct Counterexample {
  Model model;
  NamedTensors feed;
};

class Shrinker {
 public:
  using Fails = std::function<bool(const Counterexample&)>;

  static Counterexample run(Counterexample start, const Device& device, const Fails& fails) {
    Shrinker shrinker(std::move(start), device, fails);
    while (shrinker.with_fewer_nodes() || shrinker.with_smaller_tensors()) {
    }
    shrinker.simplify_numbers();
    return std::move(shrinker.best_);
  }

 private:
  using Change = std::function<void(Graph&, NamedTensors&)>;

  Shrinker(Counterexample start, const Device& device, const Fails& fails)
      : best_(std::move(start)), device_(&device), fails_(&fails) {}

  /// Keeps the change if the rule still fails. What no output needs any longer goes with it.
  bool attempt(const Change& change) {
    if (attempts_left_ == 0) return false;
    --attempts_left_;
    bool is_kept = false;
    failure_of([&] {
      Model model = copy_of(best_.model);
      NamedTensors feed = best_.feed;
      change(model.graph(), feed);
      Counterexample smaller{Extractor::run(model.graph().outputs()), {}};
      for (Value input : smaller.model.graph().inputs()) {
        if (const Tensor* tensor = find_tensor(feed, input->name)) smaller.feed.push_back({input->name, *tensor});
      }
      is_kept = weight_of(smaller) < weight_of(best_) && (*fails_)(smaller);
      if (is_kept) best_ = std::move(smaller);
    });
    return is_kept;
  }

  /// What has to go down, so that shrinking ends.
  static std::array<size_t, 3> weight_of(const Counterexample& found) {
    const Graph& graph = found.model.graph();
    std::array<size_t, 3> weight{graph.nodes().size() + graph.outputs().size()};
    for (Value constant : graph.initializers())
      weight[1] += constant->tensor.value_or(Tensor()).count() + constant->rank();
    for (const auto& [name, tensor] : found.feed) {
      weight[1] += tensor.count() + tensor.rank();
      for (const double number : tensor.values<double>())
        weight[2] += number == 0 ? 0 : number == rounded(number) ? 1U : 2U;
    }
    return weight;
  }

  bool with_fewer_nodes() {
    for (size_t index = 0; best_.model.graph().outputs().size() > 1 && index < best_.model.graph().outputs().size();
         ++index) {
      if (attempt([&](Graph& graph, NamedTensors& /*feed*/) { drop_output(graph, index); })) return true;
    }
    Map<std::string, Tensor> results;
    failure_of([&] {
      interpreted(best_.model, *device_, {},
                  [&](Value value, Array& result) { results[value->name] = result.tensor(); })(best_.feed);
    });
    for (size_t place = best_.model.count_nodes(); place-- > 0;) {
      for (size_t input = 0; input < best_.model.graph().nodes()[place]->inputs().size(); ++input) {
        if (attempt([&](Graph& graph, NamedTensors& /*feed*/) { bypass(graph, graph.nodes()[place], input); }))
          return true;
      }
      if (attempt([&](Graph& graph, NamedTensors& feed) { cut(graph, graph.nodes()[place]->output(), results, feed); }))
        return true;
    }
    return false;
  }

  static void drop_output(Graph& graph, size_t index) {
    Values outputs = graph.outputs();
    outputs.erase(outputs.begin() + index);
    graph.clear_outputs();
    for (Value output : outputs) graph.add_output(output, {output->name, {}});
  }

  static void bypass(Graph& graph, Node node, size_t input) {
    require(node->input(input) && (node->input(input)->producer() || !node->output()->is_output()),
            "nothing would be left");
    require(node->input(input)->type() == node->output()->type() || node->output()->is_output(),
            "the types would not fit");
    graph.replace_uses(node->output(), node->input(input));
  }

  /// Makes a value an input, which is fed what the value was.
  static void cut(Graph& graph, Value value, const Map<std::string, Tensor>& results, NamedTensors& feed) {
    const Tensor* result = results.find(value->name);
    require(result && !value->is_output(), "it cannot be an input");
    feed.push_back({value->name, *result});
    graph.replace_uses(value, graph.add_input(value->name, {result->type(), to_shape(result->shape())}));
  }

  /// Axes of one size usually have to stay equal, so they shrink together: all of them, or those at one place from the
  /// end.
  bool with_smaller_tensors() {
    constexpr int64_t most_starts = 6;
    List<std::pair<int64_t, size_t>> groups;
    size_t highest_rank = 0;
    for (const auto& [name, tensor] : best_.feed) highest_rank = std::max(highest_rank, tensor.rank());
    List<Ints> shapes;
    for (const auto& [name, tensor] : best_.feed) shapes.push_back(tensor.shape());
    for (Value constant : best_.model.graph().initializers())
      shapes.push_back(constant->tensor.value_or(Tensor()).shape());
    for (const Ints& shape : shapes) {
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        for (const std::pair<int64_t, size_t>& group :
             {std::pair{shape[axis], size_t{0}}, {shape[axis], shape.size() - axis}}) {
          if (group.first > 1 && !groups.contains(group)) groups.push_back(group);
        }
      }
    }
    for (const auto& [size, from_end] : groups) {
      for (const int64_t count : {int64_t{1}, int64_t{2}, size / 2}) {
        for (int64_t start = 0; count < size && start + count <= size && start < most_starts * count; start += count) {
          const Cutting cutting{size, from_end, start, count};
          if (attempt([&](Graph& graph, NamedTensors& feed) { change_tensors(graph, feed, cutting); })) return true;
        }
      }
    }
    return attempt(
        [&](Graph& graph, NamedTensors& feed) { change_tensors(graph, feed, {.dropped_rank = highest_rank}); });
  }

  /// Axes of `size`, all or those `from_end`, keep `count` entries. A tensor of `dropped_rank` loses a leading 1.
  struct Cutting {
    int64_t size = -1;
    size_t from_end = 0;
    int64_t start = 0;
    int64_t count = 0;
    size_t dropped_rank = 0;

    /// It changes the tensor's declared shape alike.
    Tensor apply(const Tensor& tensor, Shape& declared) const {
      Ints shape = tensor.shape();
      Ints strides = strides_of(shape);
      int64_t offset = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != size || (from_end != 0 && from_end != shape.size() - axis)) continue;
        offset += start * strides[axis];
        shape[axis] = count;
        if (declared[axis].is_constant()) declared[axis] = count;
      }
      if (dropped_rank > 0 && shape.size() == dropped_rank && shape[0] == 1) {
        shape.erase(shape.begin());
        strides.erase(strides.begin());
        declared.erase(declared.begin());
      }
      return tensor.count() == 0 ? Tensor::of(tensor.type(), shape, Ints{}) : strided(tensor, shape, strides, offset);
    }
  };

  static void change_tensors(Graph& graph, NamedTensors& feed, const Cutting& cutting) {
    for (Value input : graph.inputs()) {
      for (auto& [name, tensor] : feed) {
        std::optional<Shape>& declared = graph.edit(input).declared.shape;
        if (name == input->name && declared) tensor = cutting.apply(tensor, *declared);
      }
    }
    for (Value constant : graph.initializers()) {
      Tensor tensor = *constant->constant();
      Shape shape = constant->shape();
      if (tensor.type() == ElementType::Int64 && tensor.rank() == 1) {  // sizes, most likely
        Ints sizes = tensor.values<int64_t>();
        if (cutting.from_end == 0) std::replace(sizes.begin(), sizes.end(), cutting.size, cutting.count);
        tensor = Tensor::of(sizes);
      } else {
        tensor = cutting.apply(tensor, shape);
      }
      graph.edit(constant).tensor = tensor;
    }
  }

  /// To one significant digit.
  static double rounded(double number) {
    if (number == 0 || !std::isfinite(number)) return number;
    const double unit = std::max(1.0, std::pow(10.0, std::floor(std::log10(std::abs(number)))));
    return static_cast<float>(std::abs(number) < 0.5 ? std::copysign(1.0, number) : std::round(number / unit) * unit);
  }

  void simplify_numbers() {
    constexpr size_t most_elements = 24;
    for (size_t input = 0; input < best_.feed.size(); ++input) {
      const size_t count = best_.feed[input].tensor.count();
      for (size_t element = 0; count <= most_elements && element < count; ++element) {
        const auto set_to = [&](double (*simpler)(double)) {
          return attempt([&](Graph& /*graph*/, NamedTensors& feed) {
            Tensor& tensor = feed.at(input).tensor;
            List<double> numbers = tensor.values<double>();
            numbers.at(element) = simpler(numbers.at(element));
            tensor = Tensor::of(tensor.type(), tensor.shape(), numbers);
          });
        };
        if (!set_to([](double /*number*/) { return 0.0; })) set_to(rounded);
      }
    }
  }

  Counterexample best_;
  const Device* device_;
  const Fails* fails_;
  size_t attempts_left_ = 500;
};

}  // namespace graft::detail
