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
  const std::string& as_string() const {
    require(strings.size() == 1, "a string");
    return strings[0];
  }
  const Ints& as_ints() const {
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

}  // namespace graft
