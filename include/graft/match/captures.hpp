#pragma once

#include <graft/pattern/checks.hpp>

namespace graft {

namespace detail {
class Matcher;
class SizeSolver;

struct Binding {
  Sort sort = Sort::Value;
  std::string_view name;
  Value value = nullptr;
  Node node = nullptr;
  double factor = 1;
  Dim size{};
};
}  // namespace detail

/// The bindings of a match, by name. Predicates get this; rules get Match, which checks the names at compile time.
class Captures {
 public:
  /// Null when the name is not bound.
  Value value(std::string_view name) const {
    const detail::Binding* binding = find(detail::Sort::Value, name);
    return binding ? binding->value : nullptr;
  }
  /// The node that As captured, or the producer of the captured value.
  Node node(std::string_view name) const {
    if (const detail::Binding* binding = find(detail::Sort::Node, name)) return binding->node;
    return value(name) ? value(name)->producer() : nullptr;
  }
  bool has_dim(std::string_view name) const { return find(detail::Sort::Size, name) != nullptr; }
  /// Throws when the letter is not bound.
  const Dim& dim(std::string_view name) const {
    const detail::Binding* binding = find(detail::Sort::Size, name);
    if (!binding) throw OutOfRange("the size {} is not bound", name);
    return binding->size;
  }
  Values values(std::string_view name) const {
    Values list;
    for (const detail::Binding& binding : bindings_) {
      if (binding.sort == detail::Sort::List && binding.name == name) list.push_back(binding.value);
    }
    return list;
  }
  double factor(std::string_view name) const {
    double product = 1;
    for (const detail::Binding& binding : bindings_) {
      if (binding.sort == detail::Sort::Factor && binding.name == name) product *= binding.factor;
    }
    return product;
  }

  /// The value at which the pattern matched; with Roots, the first.
  Value root() const { return roots_[0]; }
  const Values& roots() const { return roots_.list(); }
  /// The distinct matched nodes, from the root towards the inputs.
  List<Node> nodes() const {
    List<Node> distinct;
    distinct.reserve(nodes_.size());
    for (Node node : nodes_) {
      if (!distinct.contains(node)) distinct.push_back(node);
    }
    return distinct;
  }

 private:
  friend class detail::Matcher;
  friend class detail::SizeSolver;

  const detail::Binding* find(detail::Sort sort, std::string_view name) const {
    for (const detail::Binding& binding : bindings_) {
      if (binding.sort == sort && binding.name == name) return &binding;
    }
    return nullptr;
  }

  List<detail::Binding> bindings_;
  detail::SmallList<Node, 16> nodes_;
  detail::SmallList<Value, 1> roots_;
};

/// A match of `Pattern`. It stays valid until the graph changes.
template <class Pattern>
class Match {
 public:
  explicit Match(Captures captures) : captures_(std::move(captures)) {}

  template <Name name>
  Value value() const {
    require_certain<presence<name>(Sort::Value)>();
    return captures_.value(name.view());
  }
  /// For a capture in an optional part: null when that part is not there.
  template <Name name>
  Value maybe() const {
    require_known<presence<name>(Sort::Value)>();
    return captures_.value(name.view());
  }
  template <Name name>
  Node node() const {
    require_certain<std::max(presence<name>(Sort::Node), presence<name>(Sort::Value))>();
    return captures_.node(name.view());
  }
  /// Throws when the captured value is not a constant.
  template <Name name>
  const Tensor& tensor() const {
    if (const Tensor* constant = value<name>()->constant()) return *constant;
    throw Refusal("{:?} is not a constant", value<name>()->name);
  }
  /// Throws when the captured value is not a constant with one element.
  template <Name name>
  double scalar() const {
    if (const auto number = value<name>()->scalar()) return *number;
    throw Refusal("{:?} is not a constant scalar", value<name>()->name);
  }
  template <Name name>
  const Dim& dim() const {
    require_certain<presence<name>(Sort::Size)>();
    return captures_.dim(name.view());
  }
  /// What Each captured.
  template <Name name>
  Values values() const {
    require_known<presence<name>(Sort::List)>();
    return captures_.values(name.view());
  }
  /// The product of the factors that Scaled matched; 1 for none.
  template <Name name>
  double factor() const {
    require_known<presence<name>(Sort::Factor)>();
    return captures_.factor(name.view());
  }

  Value root() const { return captures_.root(); }
  const Values& roots() const { return captures_.roots(); }
  List<Node> nodes() const { return captures_.nodes(); }
  const Captures& captures() const { return captures_; }

 private:
  using Sort = detail::Sort;
  using Presence = detail::Presence;

  template <Name name>
  static consteval Presence presence(Sort sort) {
    return detail::presence(Pattern::term, sort, name.view());
  }
  template <Presence found>
  static constexpr void require_known() {
    static_assert(found != Presence::Never, "graft: the pattern has no capture of this name and kind");
  }
  template <Presence found>
  static constexpr void require_certain() {
    require_known<found>();
    static_assert(found != Presence::Sometimes, "graft: this capture is in an optional part; read it with maybe<>()");
  }

  Captures captures_;
};

}  // namespace graft
