#pragma once
// The record of one operator: all that the library knows of it, apart from its kernel and its test generator.

#include <graft/ir/graph.hpp>
#include <graft/support/map.hpp>

namespace graft {

struct ShapeContext;

/// An input or output. A name that ends in `?` is optional, and one that ends in `...` is variadic.
struct Parameter {
  enum class Role : uint8_t {
    /// It has the operator's float type, and follows it to float16. So do the next two.
    Data,
    /// A cache of keys or values, `[..., length, head size]`.
    Past,
    AttentionBias,
    /// It has a type of its own.
    Other,
    /// Floats that say where something is, which float16 is too coarse for.
    Coordinates,
    /// For each sequence, the index of its last token in the cache; and the length of the longest.
    LastSlots,
    TotalLength,
    /// It changes the operator's meaning in a way that the library does not follow.
    Unsupported,
  };

  std::string name;
  Role role = Role::Data;
  /// Unknown unless the operator fixes it.
  ElementType type = ElementType::Unknown;
  /// Parameters with the same type variable have the same type. Empty for none.
  std::string type_variable;
  /// Bit `n` is set if it takes the ElementType `n`. The standard's operators have this; for others, all are set.
  uint32_t allowed_types = ~0U;
  bool is_optional = false;
  bool is_variadic = false;

  // NOLINTNEXTLINE(google-explicit-constructor): a name alone stands for a parameter
  Parameter(const char* spelled, Role its_role = Role::Data) : name(spelled), role(its_role) {
    if (name.ends_with('?')) is_optional = true, name.pop_back();
    if (name.ends_with("...")) is_variadic = true, name.resize(name.size() - 3);
    if (has_data_type()) type_variable = "T";
  }
  Parameter(const char* spelled, ElementType fixed, Role its_role = Role::Other) : Parameter(spelled, its_role) {
    type = fixed;
  }
  /// Data in a second float type.
  Parameter(const char* spelled, const char* variable) : Parameter(spelled) { type_variable = variable; }

  /// An unknown type may be any.
  bool takes(ElementType given) const {
    const auto bit = static_cast<uint32_t>(given);
    if (given == ElementType::Unknown || bit >= 32) return true;
    return type == ElementType::Unknown ? (allowed_types >> bit & 1U) != 0 : given == type;
  }
  bool has_data_type() const { return role <= Role::AttentionBias; }
};

/// `{"num_heads", Attribute::Kind::Int}`, or with a default, `{"epsilon", 1e-5}`.
struct AttributeSchema {
  std::string name;
  Attribute::Kind kind = Attribute::Kind::Opaque;
  std::optional<Attribute> default_value;
  /// The input that has replaced it in this opset.
  std::optional<size_t> input;
  bool is_required = false;

  AttributeSchema(const char* key, Attribute::Kind its_kind) : name(key), kind(its_kind) {}
  template <class T>
  AttributeSchema(const char* key, T value) : name(key), default_value(std::in_place, key, value) {
    kind = default_value->kind;
  }
};

enum class Trait : uint8_t {
  None = 0,
  /// Each element of the result depends on the broadcast inputs at its own index alone.
  Elementwise = 1U << 0U,
  /// Patterns match two inputs in either order.
  Commutative = 1U << 1U,
  /// Runtimes differ in the last bits of its results, so `verify` perturbs them to measure the rounding noise.
  Rounds = 1U << 2U,
  /// Equal inputs may give different results, so such nodes are never merged or folded.
  Random = 1U << 3U,
  /// Input 1 is a weight that an adapter may change, so the equal nodes of two modules stay apart.
  Layer = 1U << 4U,
  /// `check_rule` also generates it for int32.
  TakesIntegers = 1U << 5U,
  /// Runtimes agree on it for NaN, infinities and empty tensors too, so it is folded on those.
  FoldsAnyValue = 1U << 6U,
};

constexpr Trait operator|(Trait a, Trait b) {
  return static_cast<Trait>(static_cast<unsigned>(a) | static_cast<unsigned>(b));  // NOLINT(*EnumCastOutOfRange): flags
}

/// What an operator does to the magnitude of its data, by which the conversion to float16 predicts overflows.
enum class Float16Use : uint8_t {
  /// It stays in float32.
  None,
  /// Its results are some of its inputs.
  MovesData,
  Computes,
  /// A layer, or a part of attention.
  SumsProducts,
  /// Its results are bounded, whatever goes in.
  Saturates,
  /// It sums products, and its results are bounded.
  Normalizes,
};

struct OperatorSchema {
  /// Fills in the types and shapes of the outputs.
  using ShapeRule = void (*)(ShapeContext&);
  /// The outputs of a node from its inputs, on the host. An input that is left out is an empty Tensor.
  using HostKernel = std::function<List<Tensor>(Node, const List<Tensor>&)>;
  using FoldGuard = bool (*)(Node, const List<Tensor>&);

  /// Why a shipped operator lacks a column. A test asks for each reason.
  struct Gaps {
    std::string_view shape{};
    std::string_view float16{};
    std::string_view kernel{};
    /// A node with this reason is never folded.
    std::string_view folding{};
    std::string_view generator{};
  };

  /// `Relu`, or with a domain, `my.domain::Op`.
  std::string name{};
  List<Parameter> inputs{};
  List<Parameter> outputs{};
  List<AttributeSchema> attributes{};
  Trait traits = Trait::None;
  ShapeRule shape = nullptr;
  Float16Use float16 = Float16Use::None;
  /// For an operator that the runner does not have itself.
  HostKernel kernel{};
  /// Says no to constant inputs on which runtimes disagree.
  FoldGuard can_fold = nullptr;
  Gaps gaps{};
  /// The first opset in which it has this signature; 0 for an operator outside the standard.
  int64_t since = 0;

  bool is(Trait trait) const { return (static_cast<unsigned>(traits) & static_cast<unsigned>(trait)) != 0; }

  /// Null past the last one.
  const Parameter* input(size_t index) const { return parameter_at(inputs, index); }
  const Parameter* output(size_t index) const { return parameter_at(outputs, index); }
  size_t least_inputs() const { return least_of(inputs); }
  size_t least_outputs() const { return least_of(outputs); }

  const AttributeSchema* attribute(std::string_view key) const {
    for (const AttributeSchema& candidate : attributes) {
      if (candidate.name == key) return &candidate;
    }
    return nullptr;
  }

 private:
  static const Parameter* parameter_at(const List<Parameter>& parameters, size_t index) {
    if (index < parameters.size()) return &parameters[index];
    return !parameters.empty() && parameters.back().is_variadic ? &parameters.back() : nullptr;
  }
  static size_t least_of(const List<Parameter>& parameters) {
    size_t count = parameters.size();
    if (count > 0 && parameters.back().is_variadic && parameters.back().is_optional) return count - 1;
    while (count > 0 && parameters[count - 1].is_optional) --count;
    return count;
  }
};

namespace detail {

/// The versions of each operator, the oldest first. <graft/schema/registry.hpp> fills it in when the program starts, so
/// that a file with only rules compiles no record and no shape rule.
inline Map<std::string, List<OperatorSchema>>& operator_registry() {
  static Map<std::string, List<OperatorSchema>> registry;
  return registry;
}

}  // namespace detail

/// The version for that opset, or the first if the opset is too old for it. Null for an unknown operator.
inline const OperatorSchema* find_schema(std::string_view op, int64_t opset = INT64_MAX) {
  const List<OperatorSchema>* versions = detail::operator_registry().find(op);
  if (!versions) return nullptr;
  const OperatorSchema* found = &versions->back();
  while (found != versions->begin() && found->since > opset) --found;
  return found;
}

inline const OperatorSchema* schema_of(Node node) {
  return node->callee ? nullptr : find_schema(node->op, node->graph()->opset());
}

inline bool has_trait(Node node, Trait trait) {
  const OperatorSchema* schema = schema_of(node);
  return schema && schema->is(trait);
}

namespace detail {

/// The first opset that has the operator; 0 for one outside the standard.
inline int64_t first_opset(std::string_view op) {
  const OperatorSchema* schema = find_schema(op, 0);
  return schema ? schema->since : 0;
}

/// Whether the model's opset has the node's operator.
inline bool is_standard(Node node) {
  const OperatorSchema* schema = schema_of(node);
  return schema && schema->since > 0 && schema->since <= node->graph()->opset();
}

inline bool has_shape_rule(Node node) {
  const OperatorSchema* schema = schema_of(node);
  return schema && schema->shape;
}

/// A node with an unknown operator may have effects, so it is never merged or removed.
inline bool is_known(Node node) { return schema_of(node) != nullptr; }

}  // namespace detail

}  // namespace graft
