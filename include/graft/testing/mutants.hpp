#pragma once
// Mutants: graphs that differ from another in one detail, which a rule must either preserve or refuse.

#include <graft/analysis/shape_inference.hpp>
#include <graft/ir/copy.hpp>
#include <graft/ir/recipes.hpp>
#include <graft/match/mismatch.hpp>
#include <graft/testing/generator/generator.hpp>

namespace graft::detail {

struct Mutation {
  enum class Kind : uint8_t { Attribute, Constant, Reader, Operand, Sizes };

  Kind kind = Kind::Attribute;
  /// The node's index in the main graph.
  size_t node = 0;
  std::string attribute{};
  size_t input = 0;
  /// Equal for mutations of the same part of the same operator.
  std::string key{};
};

/// The possible values of a string attribute; none if they are not known.
inline List<std::string> texts_for(Node node, std::string_view name) {
  if (name == "approximate") return {"none", "tanh"};
  if (name == "auto_pad" && !node->find_attribute("pads")) return {"NOTSET", "SAME_UPPER", "SAME_LOWER"};
  if (name == "mode" && node->is("Pad")) return {"constant", "edge", "reflect"};
  if (name == "mode" && node->is("Resize")) return {"nearest", "linear"};
  if (name == "mode" && node->is("DepthToSpace")) return {"DCR", "CRD"};
  return {};
}

/// The explicit attributes and those with a default, except those that only select a type, a rounding or training mode.
inline List<std::string> mutable_attributes(Node node) {
  List<std::string> names;
  for (const Attribute& written : node->attributes) names.push_back(written.name);
  const OperatorSchema* schema = schema_of(node);
  for (const AttributeSchema& known : schema ? schema->attributes : List<AttributeSchema>{}) {
    if (known.default_value && !names.contains(known.name)) names.push_back(known.name);
  }
  const List<std::string> kept{"to", "dtype", "stash_type", "saturate", "training_mode", "momentum"};
  List<std::string> chosen;
  for (const std::string& name : names) {
    const Attribute value = required_attribute(node, name);
    const bool changeable = !value.ints.empty() || !value.floats.empty() || !texts_for(node, name).empty();
    if (changeable && !kept.contains(name)) chosen.push_back(name);
  }
  return chosen;
}

inline List<Mutation> mutations_of(const Model& model) {
  using enum Mutation::Kind;
  List<Mutation> all;
  for (size_t place = 0; Node node : model.graph().nodes()) {
    for (const std::string& name : mutable_attributes(node))
      all.push_back({Attribute, place, name, 0, node->op + ' ' + name});
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      const Tensor* tensor = node->input(index) ? node->input(index)->constant() : nullptr;
      // Runtimes disagree on a fully masked row, which a changed mask could produce.
      const bool is_mask = node->is("Attention") && index == 3;
      if (tensor && tensor->is_readable() && tensor->count() > 0 && !is_mask)
        all.push_back({Constant, place, {}, index, fmt::format("{} {}", node->op, index)});
      const bool is_leaf =
          node->input(index) && (node->input(index)->is_input() || (tensor && is_float(tensor->type())));
      if (is_leaf && node->input(index)->has_shape() && !is_mask)
        all.push_back({Operand, place, {}, index, fmt::format("the shape of {} {}", node->op, index)});
    }
    if (node->output() && !node->output()->is_output() && !node->output()->constant())
      all.push_back({Reader, place, {}, 0, node->op});
    ++place;
  }
  return all;
}

/// An epsilon or a zero becomes large enough to change the result.
inline double other_number(double number, Random& random) {
  if (std::abs(number) < 1e-3 || !std::isfinite(number)) return random.real(0.2, 0.8);
  return number * random.pick<double>({0.5, 0.7, 1.5, 2, -1, -1, 0});
}

inline void change_integers(Ints& numbers, bool reorder, Random& random) {
  const size_t first = random.below(numbers.size());
  const size_t second = (first + 1 + random.below(std::max<size_t>(numbers.size(), 2) - 1)) % numbers.size();
  int64_t& number = numbers[first];
  if (reorder && number != numbers[second]) {
    std::swap(number, numbers[second]);
  } else {
    number += number == INT64_MIN || number == 0 || (number != INT64_MAX && random.chance(0.5)) ? 1 : -1;
  }
}

inline std::string change_attribute(Graph& graph, Node node, const std::string& name, Random& random) {
  Attribute changed = required_attribute(node, name);
  const std::string before = attribute_text(changed);
  const int64_t rank = rank_for_axes(node, name);
  if (!changed.strings.empty()) {
    const std::string old = changed.strings[0];
    while (changed.strings[0] == old) changed.strings[0] = random.pick(texts_for(node, name));
  } else if (!changed.floats.empty()) {
    float& number = changed.floats[random.below(changed.floats.size())];
    number = static_cast<float>(other_number(number, random));
  } else if (rank > 1) {
    int64_t& axis = changed.ints[random.below(changed.ints.size())];
    axis = (axis + rank + random.between(1, rank - 1)) % rank;
  } else if (changed.kind == Attribute::Kind::Int && changed.ints[0] == 1 && name != "group" &&
             !name.ends_with("heads")) {
    changed.ints[0] = 0;
  } else {
    change_integers(changed.ints, name == "perm", random);
  }
  Attributes& attributes = graph.edit(node).attributes;
  if (const Attribute* written = node->find_attribute(name)) attributes.erase(written);
  return fmt::format("{} of {} is {}, not {}", name, node->describe(), attribute_text(attributes.push_back(changed)),
                     before);
}

/// Other users of the constant keep the old one.
inline std::string change_constant(Graph& graph, Node node, size_t input, Random& random) {
  const Tensor& old = *node->input(input)->constant();
  Tensor changed;
  if (is_float(old.type())) {
    List<double> numbers = old.values<double>();
    double& number = numbers[random.below(numbers.size())];
    const double other = other_number(number, random);
    number = std::isfinite(rounded_to(old.type(), other)) ? other : number / 2;
    changed = Tensor::of(old.type(), old.shape(), numbers);
  } else {
    Ints numbers = old.values<int64_t>();
    if (old.type() == ElementType::Bool) {
      numbers[random.below(numbers.size())] ^= 1;  // NOLINT(*-signed-bitwise): it is 0 or 1
    } else {
      change_integers(numbers, random.chance(0.5), random);
    }
    changed = Tensor::of(old.type(), old.shape(), numbers);
  }
  Value value = graph.add_constant(std::move(changed));
  graph.edit(value).name = node->input(input)->name + "_changed";
  graph.set_input(node, input, value);
  return fmt::format("input {} of {} is changed", input, node->describe());
}

/// Gives an input or a weight another shape that may still broadcast: an axis of 1, one in place of a 1, or a new one.
inline std::string change_shape(Graph& graph, Node node, size_t input, Random& random) {
  Value old = node->input(input);
  Shape shape = old->is_input() ? old->declared.shape.value_or(Shape{}) : old->shape();
  const size_t axis = random.below(shape.size() + 1);
  if (axis == shape.size()) {
    shape.insert(shape.begin(), random.between(1, 2));
  } else {
    shape[axis] = shape[axis] == 1 ? random.between(2, 4) : 1;
  }
  if (old->is_input()) {
    graph.edit(old).declared.shape = shape;
  } else {
    const Ints sizes = to_ints(shape).value_or(Ints{});
    List<double> numbers(count_elements(sizes).value_or(0));
    const List<double> former = old->constant()->values<double>();
    for (size_t index = 0; index < numbers.size(); ++index)
      numbers[index] = index < former.size() ? former[index] : random.real(0.25, 1.5);
    graph.set_input(node, input, graph.add_constant(Tensor::of(old->type(), sizes, numbers)));
    graph.edit(node->input(input)).name = old->name + "_reshaped";
  }
  return fmt::format("input {} of {} has the shape {}", input, node->describe(), shape);
}

/// Most axes of the inputs get a name of their own, so that each may be 1 where another is not.
inline std::string open_each_size(Graph& graph, UsualSizes& usual, Random& random) {
  for (Value input : graph.inputs()) {
    std::optional<Shape>& shape = graph.edit(input).declared.shape;
    for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
      if (random.chance(0.25) || usual.contains((*shape)[axis].text())) continue;
      const Dim own = Dim::named(std::string(1 + usual.size() / 26, static_cast<char>('a' + usual.size() % 26)));
      usual.add(own.text(), std::exchange((*shape)[axis], own));
    }
  }
  return "the axes have names of their own";
}

struct Mutant : Generated {
  std::string change;
};

/// The result need not be a model that runs.
inline Mutant mutated(const Model& original, const UsualSizes& usual, const Mutation& mutation, Random& random) {
  Mutant mutant{{copy_of(original), usual}, {}};
  Graph& graph = mutant.model.graph();
  Node node = graph.nodes().at(mutation.node);
  if (mutation.kind == Mutation::Kind::Attribute) {
    mutant.change = change_attribute(graph, node, mutation.attribute, random);
  } else if (mutation.kind == Mutation::Kind::Constant) {
    mutant.change = change_constant(graph, node, mutation.input, random);
  } else if (mutation.kind == Mutation::Kind::Operand) {
    mutant.change = change_shape(graph, node, mutation.input, random);
  } else if (mutation.kind == Mutation::Kind::Sizes) {
    mutant.change = open_each_size(graph, mutant.usual_sizes, random);
  } else {
    graph.add_output(node->output(), {node->output()->name.empty() ? "exposed" : node->output()->name, {}});
    mutant.change = fmt::format("the result of {} is an output too", node->describe());
  }
  infer_shapes(mutant.model);
  return mutant;
}

}  // namespace graft::detail
