#pragma once

#include <graft/pattern/checks.hpp>
#include <graft/schema/attributes.hpp>

namespace graft {

namespace detail {
class Matcher;
class SizeSolver;
class Leftovers;

inline constexpr size_t no_binding = SIZE_MAX;

struct Binding {
  Sort sort = Sort::Value;
  std::string_view name;
  Value value = nullptr;
  Node node = nullptr;
  double factor = 1;
  Dim size{};
  /// For a variable: the attribute of `node` that it stands for.
  std::string_view attribute{};
  size_t scope = 0;
  /// The binding of its scope before it. Lists and factors are not in that chain.
  size_t previous = no_binding;
};

/// One match of a Local. Scope 0 is the whole pattern.
struct Scope {
  const Term* local = nullptr;
  Value value = nullptr;
  size_t outer = 0;
  size_t latest = no_binding;
};
}  // namespace detail

/// The bindings of a match, by name. Predicates get this; rules get Match, which checks the names at compile time.
class Captures {
 public:
  Captures() { scopes_.push_back({}); }

  /// Null when the name is not bound.
  Value value(std::string_view name) const {
    const detail::Binding* binding = find(Sort::Value, name);
    return binding ? binding->value : nullptr;
  }
  /// The node that As captured, or the producer of the captured value.
  Node node(std::string_view name) const {
    if (const detail::Binding* binding = find(Sort::Node, name)) return binding->node;
    return value(name) ? value(name)->producer() : nullptr;
  }
  bool has_dim(std::string_view name) const { return find(Sort::Size, name) != nullptr; }
  /// Throws when the letter is not bound.
  const Dim& dim(std::string_view name) const {
    const detail::Binding* binding = find(Sort::Size, name);
    if (!binding) throw OutOfRange("the size {} is not bound", name);
    return binding->size;
  }
  /// What an AttrVar captured; nullopt if it is not bound, or the attribute has neither a value nor a default.
  std::optional<Attribute> attribute(std::string_view name) const {
    const detail::Binding* binding = find(Sort::Attribute, name);
    return binding ? detail::effective_attribute(binding->node, binding->attribute) : std::nullopt;
  }
  /// What Each captured, or the value of a Local name in each of its matches.
  Values values(std::string_view name) const {
    Values list;
    const size_t own = scope_of(name);
    for (const detail::Binding& binding : all().bindings_) {
      if (binding.sort == Sort::List && binding.name == name && (own == 0 || binding.scope == own))
        list.push_back(binding.value);
    }
    for (size_t scope = 1; own == 0 && scope < all().scopes_.size(); ++scope) {
      if (const detail::Binding* local = find_in(scope, Sort::Value, name)) list.push_back(local->value);
    }
    return list;
  }
  double factor(std::string_view name) const {
    double product = 1;
    const size_t own = scope_of(name);
    for (const detail::Binding& binding : all().bindings_) {
      if (binding.sort == Sort::Factor && binding.name == name && binding.scope == own) product *= binding.factor;
    }
    return product;
  }

  /// The value at which the pattern matched; with several roots, the first. For `Match::each`, that of the Local.
  Value root() const { return whole_ ? whole_->scopes_[scope_].value : roots_[0]; }
  const Values& roots() const { return all().roots_.list(); }
  /// The distinct matched nodes, from the root towards the inputs.
  List<Node> nodes() const {
    constexpr size_t few = 64;
    List<Node> distinct;
    detail::Set<Node> seen;
    distinct.reserve(all().steps_.size());
    for (const Step& step : all().steps_) {
      if (all().steps_.size() > few ? seen.add(step.node) : !distinct.contains(step.node))
        distinct.push_back(step.node);
    }
    return distinct;
  }

  /// For the library's own use: the bindings as each match of a Local within this scope sees them, outermost first.
  List<Captures> scopes_of(const detail::Term& local) const {
    const auto whole = whole_ ? whole_ : std::make_shared<const Captures>(*this);
    List<Captures> views;
    for (size_t scope = scope_ + 1; scope < whole->scopes_.size(); ++scope) {
      size_t outer = scope;
      while (outer > scope_) outer = whole->scopes_[outer].outer;
      if (whole->scopes_[scope].local != &local || outer != scope_) continue;
      Captures& view = views.push_back({});
      view.whole_ = whole;
      view.scope_ = scope;
    }
    return views;
  }
  /// For the library's own use.
  const detail::Binding* find(detail::Sort sort, std::string_view name) const {
    return find_in(scope_of(name), sort, name);
  }

 private:
  using Sort = detail::Sort;
  friend class detail::Matcher;
  friend class detail::SizeSolver;
  friend class detail::Leftovers;

  /// A matched node, and the Op, Parent or View that matched it.
  struct Step {
    Node node;
    const detail::Term* term;
  };

  const Captures& all() const { return whole_ ? *whole_ : *this; }

  size_t scope_of(std::string_view name) const {
    size_t scope = scope_;
    while (scope != 0 && !detail::has_word(all().scopes_[scope].local->name, name)) scope = all().scopes_[scope].outer;
    return scope;
  }

  const detail::Binding* find_in(size_t scope, Sort sort, std::string_view name) const {
    const List<detail::Binding>& bindings = all().bindings_;
    for (size_t index = all().scopes_[scope].latest; index != detail::no_binding; index = bindings[index].previous) {
      if (bindings[index].sort == sort && bindings[index].name == name) return &bindings[index];
    }
    return nullptr;
  }

  void add(detail::Binding binding) {
    binding.scope = scope_of(binding.name);
    size_t& latest = scopes_[binding.scope].latest;
    binding.previous = latest;
    if (binding.sort != Sort::List && binding.sort != Sort::Factor) latest = bindings_.size();
    bindings_.push_back(std::move(binding));
  }

  void truncate_bindings(size_t count) {
    while (bindings_.size() > count) {
      scopes_[bindings_.back().scope].latest = bindings_.back().previous;
      bindings_.truncate(bindings_.size() - 1);
    }
  }

  List<detail::Binding> bindings_;
  detail::SmallList<Step, 16> steps_;
  detail::SmallList<Value, 1> roots_;
  detail::SmallList<detail::Scope, 1> scopes_;
  List<const Attribute*> reads_;           // by predicates, and by variables that were compared
  size_t scope_ = 0;                       // in which names are looked up
  std::shared_ptr<const Captures> whole_;  // set in a view of one scope, which has no bindings of its own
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
  /// What an AttrVar captured. Refuses if the attribute has neither a value nor a default.
  template <Name name>
  Attribute attribute() const {
    require_certain<presence<name>(Sort::Attribute)>();
    if (auto found = captures_.attribute(name.view())) return *std::move(found);
    const detail::Binding& binding = *captures_.find(Sort::Attribute, name.view());
    throw NodeError(binding.node, "it has no {}", binding.attribute);
  }
  /// Each match of a Local, outermost first, or for Readers in the order of the roots.
  template <class Part>
  List<Match<typename Part::Body>> each() const {
    List<Match<typename Part::Body>> matches;
    for (Captures& view : captures_.scopes_of(Part::term))
      matches.push_back(Match<typename Part::Body>(std::move(view)));
    return matches;
  }
  /// What Each captured, or the value of a Local name in each of its matches.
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
  Values roots() const { return captures_.roots(); }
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
