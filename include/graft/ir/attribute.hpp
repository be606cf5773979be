#pragma once

#include <concepts>

#include <graft/tensor/tensor.hpp>

namespace graft {

class Graph;

/// A named attribute. A single value is stored as a list of one.
struct Attribute {
  /// `Opaque` has no value to read: a reference to a function's attribute, a type, a sparse tensor.
  enum class Kind : uint8_t {
    Opaque,
    Int,
    IntList,
    Float,
    FloatList,
    String,
    StringList,
    Tensor,
    TensorList,
    Graph,
    GraphList
  };

  std::string name;
  Kind kind = Kind::Opaque;
  Ints ints;
  List<float> floats;
  List<std::string> strings;
  List<Tensor> tensors;
  List<std::shared_ptr<Graph>> graphs;
  /// The attribute of the enclosing function that this one refers to.
  std::string reference;
  /// Serialised fields that the library does not interpret.
  std::string passthrough;

  Attribute() = default;
  Attribute(std::string key, std::integral auto value)
      : name(std::move(key)), kind(Kind::Int), ints{static_cast<int64_t>(value)} {}
  Attribute(std::string key, std::floating_point auto value)
      : name(std::move(key)), kind(Kind::Float), floats{static_cast<float>(value)} {}
  Attribute(std::string key, ElementType type) : Attribute(std::move(key), static_cast<int64_t>(type)) {}
  Attribute(std::string key, Ints values) : name(std::move(key)), kind(Kind::IntList), ints(std::move(values)) {}
  Attribute(std::string key, List<float> values)
      : name(std::move(key)), kind(Kind::FloatList), floats(std::move(values)) {}
  /// `{"perm", {0, 2, 1}}`, `{"scales", {1.0, 0.5}}` and `{"activations", {"Tanh", "Relu"}}`.
  Attribute(std::string key, std::initializer_list<int64_t> values) : Attribute(std::move(key), Ints(values)) {}
  template <std::integral T>
  Attribute(std::string key, std::initializer_list<T> values) : name(std::move(key)), kind(Kind::IntList) {
    for (const T value : values) ints.push_back(static_cast<int64_t>(value));
  }
  template <std::floating_point T>
  Attribute(std::string key, std::initializer_list<T> values) : name(std::move(key)), kind(Kind::FloatList) {
    for (const T value : values) floats.push_back(static_cast<float>(value));
  }
  template <std::convertible_to<std::string_view> T>
  Attribute(std::string key, std::initializer_list<T> values) : name(std::move(key)), kind(Kind::StringList) {
    for (const T& value : values) strings.push_back(std::string(value));
  }
  Attribute(std::string key, std::shared_ptr<Graph> graph)
      : name(std::move(key)), kind(Kind::Graph), graphs{std::move(graph)} {}
  Attribute(std::string key, std::string value) : name(std::move(key)), kind(Kind::String), strings{std::move(value)} {}
  Attribute(std::string key, Tensor value) : name(std::move(key)), kind(Kind::Tensor), tensors{std::move(value)} {}

  int64_t as_int() const {
    require(ints.size() == 1, "an integer");
    return ints[0];
  }
  float as_float() const {
    require(floats.size() == 1, "a float");
    return floats[0];
  }
  // These return copies: `attribute` returns a temporary, which a loop over a reference would outlive.
  std::string as_string() const {
    require(strings.size() == 1, "a string");
    return strings[0];
  }
  Ints as_ints() const {
    require(kind == Kind::IntList || kind == Kind::Int, "a list of integers");
    return ints;
  }

 private:
  void require(bool condition, std::string_view expected) const {
    if (condition) return;
    if (kind == Kind::Opaque) throw NotKnown("attribute {:?} is not known to be {}", name, expected);
    throw Error("attribute {:?} is not {}", name, expected);
  }
};

using Attributes = List<Attribute>;

namespace detail {

/// As the operator tables write them, in the order of Attribute::Kind.
inline constexpr auto attribute_kind_names = std::to_array<std::string_view>(
    {"opaque", "int", "ints", "float", "floats", "string", "strings", "tensor", "tensors", "graph", "graphs"});

constexpr std::string_view name_of_kind(Attribute::Kind kind) {
  return attribute_kind_names[static_cast<size_t>(kind)];
}

inline std::string list_text(const List<std::string>& entries) {
  return entries.size() == 1 ? entries[0] : '[' + comma_separated(entries) + ']';
}

inline std::string attribute_text(const Attribute& attribute) {
  if (attribute.kind == Attribute::Kind::Opaque) return "only known at run time";
  List<std::string> entries;
  for (const int64_t number : attribute.ints) entries.push_back(std::to_string(number));
  for (const float number : attribute.floats) entries.push_back(fmt::format("{}", number));
  for (const std::string& text : attribute.strings) entries.push_back(fmt::format("{:?}", text));
  entries.append(List<std::string>(attribute.tensors.size(), "a tensor"));
  entries.append(List<std::string>(attribute.graphs.size(), "a graph"));
  return list_text(entries);
}

/// Whether they provably have the same contents. A single value equals a list of one.
inline bool have_same_value(const Attribute& a, const Attribute& b) {
  if (a.kind == Attribute::Kind::Opaque || b.kind == Attribute::Kind::Opaque)
    return !a.reference.empty() && a.reference == b.reference;
  bool same = a.ints == b.ints && a.floats == b.floats && a.strings == b.strings && a.graphs == b.graphs &&
              a.tensors.size() == b.tensors.size();
  for (size_t i = 0; same && i < a.tensors.size(); ++i) same = are_equal(a.tensors[i], b.tensors[i]);
  return same;
}

}  // namespace detail

}  // namespace graft
