#pragma once

#include <graft/runner/array.hpp>

namespace graft::detail {

/// One execution of one node, as its kernel sees it. The call fails if the kernel never reads one of the inputs or
/// attributes, so nothing unsupported is silently ignored.
class Call {
 public:
  using RunGraph = std::function<Arrays(const Graph&, Arrays)>;

  /// `arguments` are the attributes of the function call that the node is in.
  Call(Node called, Backend& where, Arrays inputs, const Attributes& arguments)
      : node(called), backend(where), inputs_(std::move(inputs)), arguments_(&arguments), read_(inputs_.size()) {}

  Node node;
  Backend& backend;
  /// For a random operator.
  uint64_t seed = 0;
  /// Runs a subgraph of this node.
  RunGraph run_graph;

  int64_t opset() const { return node->graph()->opset(); }
  bool wants(size_t output) const { return node->output(output) != nullptr; }

  /// Empty if it is omitted. It may be a sequence.
  const Array& any(size_t index) {
    if (index >= inputs_.size()) return absent_;
    read_[index] = 1;
    return inputs_[index];
  }
  Arrays from(size_t first) {
    Arrays rest;
    while (first < inputs_.size()) rest.push_back(any(first++));
    return rest;
  }
  const Array& optional(size_t index) {
    const Array& input = any(index);
    require(!input.is_sequence(), "input {} is a sequence", index);
    return input;
  }
  const Array& operator[](size_t index) {
    const Array& input = optional(index);
    require(static_cast<bool>(input), "it lacks its input {}", index);
    return input;
  }
  const Array& optional(std::string_view name) { return optional(input_index(node, name)); }
  const Array& operator[](std::string_view name) { return (*this)[input_index(node, name)]; }
  /// For the interpreter. It does not mark the inputs as read.
  Arrays& inputs() { return inputs_; }

  /// The attribute as written, or as passed to the function; else the input that replaced it; else its default.
  std::optional<Attribute> find(std::string_view name) {
    asked_.push_back(name);
    if (const Attribute* written = resolved(node->find_attribute(name), *arguments_)) return *written;
    const AttributeSchema* known = find_attribute_schema(node->op, name, opset());
    if (!known || !known->input) return known ? known->default_value : std::nullopt;
    const Array& input = optional(*known->input);
    if (!input) return std::nullopt;
    const std::string key(name);
    return is_float(input.type()) ? Attribute(key, input.values<float>()) : Attribute(key, input.values<int64_t>());
  }
  Attribute attribute(std::string_view name) {
    auto found = find(name);
    if (!found) throw Error("it has no attribute {:?}", name);
    return *std::move(found);
  }
  int64_t integer(std::string_view name) { return attribute(name).as_int(); }
  int64_t integer(std::string_view name, int64_t otherwise) { return find(name) ? integer(name) : otherwise; }
  /// Accepts only 0 and 1, since runtimes disagree on other numbers.
  bool flag(std::string_view name, bool otherwise = false) {
    const int64_t number = integer(name, otherwise ? 1 : 0);
    require(number == 0 || number == 1, "{} = {} is not supported", name, number);
    return number == 1;
  }
  double real(std::string_view name) { return attribute(name).as_float(); }
  double real(std::string_view name, double otherwise) { return find(name) ? real(name) : otherwise; }
  Ints ints(std::string_view name) { return attribute(name).as_ints(); }
  Ints ints(std::string_view name, const Ints& otherwise) {
    const auto found = find(name);
    return found ? found->as_ints() : otherwise;
  }
  ElementType type(std::string_view name, ElementType otherwise) {
    const int64_t number = integer(name, 0);
    return number == 0 ? otherwise : static_cast<ElementType>(number);
  }
  /// The text of an attribute that must be one of `choices`. The first is the default.
  std::string choice(std::string_view name, const List<std::string>& choices) {
    const std::string text = find(name) ? attribute(name).as_string() : choices[0];
    require(choices.contains(text), "{} = {:?} is not supported", name, text);
    return text;
  }
  const Graph& graph(std::string_view name) {
    const Attribute found = attribute(name);
    require(found.graphs.size() == 1 && found.graphs[0]->owner() == node, "{:?} is not a graph of its own", name);
    return *found.graphs[0];
  }
  /// For attributes that do not change the result.
  void ignore(const List<std::string_view>& names) { asked_.append(names); }

  void require_all_read() const {
    for (size_t index = 0; index < inputs_.size(); ++index)
      require(read_[index] != 0 || !inputs_[index], "its input {} is not supported", index);
    for (const Attribute& attribute : node->attributes)
      require(asked_.contains(attribute.name), "its attribute {:?} is not supported", attribute.name);
  }

  /// Null for a reference to an attribute that the function's caller left out.
  static const Attribute* resolved(const Attribute* attribute, const Attributes& arguments) {
    if (!attribute || attribute->reference.empty()) return attribute;
    for (const Attribute& argument : arguments) {
      if (argument.name == attribute->reference) return &argument;
    }
    return nullptr;
  }

 private:
  Arrays inputs_;
  Array absent_;
  const Attributes* arguments_;
  List<uint8_t> read_;
  List<std::string_view> asked_;
};

}  // namespace graft::detail
