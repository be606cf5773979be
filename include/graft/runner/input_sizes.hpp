#pragma once
// Chooses sizes for the dynamic axes of a model's inputs. A dimension's name implies no size, unless it is a number.

#include <graft/ir/named_sizes.hpp>
#include <graft/runner/input_roles.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

/// The size for each role of dynamic axis.
struct SizeChoice {
  int64_t batch = 2;
  int64_t tokens = 0;
  int64_t past = 0;
  /// Any other length.
  int64_t length = 0;
  /// The spatial axes of an image. A latent gets an eighth of them.
  int64_t height = 0;
  int64_t width = 0;
};

class InputSizes {
 public:
  InputSizes(const Interface& interface, const List<NamedSize>& fixed, const SizeChoice& choice)
      : fixed_(&fixed), follows_names_(interface.follows_names) {
    using enum InputRole::Kind;
    // The first size offered for a symbol wins.
    for (const InputRole& role : interface.roles) {
      for (int64_t axis = 0; axis < std::ssize(role.input->shape()); ++axis) {
        if (const NamedSize* size = fixed_size(role.input, axis)) offer(role.input->dim(axis), size->size);
        const std::optional<Shape>& declared = role.input->declared.shape;
        if (const auto number = declared ? numeral_of(declared->at(static_cast<size_t>(axis))) : std::nullopt)
          offer(role.input->dim(axis), *number);
      }
      if (role.channels > 0) offer(role.input->dim(1), role.channels);
    }
    for (const InputRole& role : interface.roles) {
      if (role.kind == Past) offer(role.input->dim(role.size), choice.past);
      if (role.input->rank() > 1 && role.input->dim(0) != 1) offer(role.input->dim(0), choice.batch);
    }
    for (const InputRole& role : interface.roles) {  // exporters may name each of these differently
      const bool has_tokens = (role.kind == Indices || role.kind == Positions) && role.input->rank() == 2;
      if (has_tokens || role.input == interface.tokens) offer(role.input->dim(1), choice.tokens);
    }
    const InputRole* cache = interface.first(Past);
    const int64_t total = (cache ? known(cache->input->dim(cache->size)).value_or(choice.past) : 0) +
                          (interface.tokens ? known(interface.tokens->dim(1)).value_or(choice.tokens) : choice.tokens);
    for (const InputRole& role : interface.roles) {
      if (role.spans_past) offer(role.input->dim(1), total);
      if (role.kind == Data && role.input->rank() >= 4) offer_picture(role.input, choice);
    }
    for (const InputRole& role : interface.roles) {
      const Shape& shape = role.input->shape();
      if (role.kind == Mask && shape.size() > 1) offer(shape.back(), total);
      for (const Dim& size : shape)
        offer_all(size, shape.size() == 1 ? (role.kind == Positions ? choice.tokens : choice.batch) : choice.length);
    }
  }

  int64_t of(Value input, int64_t axis) const {
    const NamedSize* size = fixed_size(input, axis);
    return size ? size->size : known(input->dim(axis)).value_or(-1);
  }
  Ints of(Value input) const {
    Ints shape;
    while (shape.size() < input->rank()) shape.push_back(of(input, std::ssize(shape)));
    return shape;
  }

  bool is_fixed(Value input, size_t axis) const { return fixed_size(input, static_cast<int64_t>(axis)) != nullptr; }

 private:
  const NamedSize* fixed_size(Value input, int64_t axis) const {
    for (const NamedSize& size : *fixed_) {
      if (input->declared.shape && input->declared.shape->at(static_cast<size_t>(axis)) == Dim::named(size.name))
        return &size;
    }
    return nullptr;
  }

  void offer(const Dim& dim, int64_t size) {
    const AtomPtr atom = only_atom(dim);
    if (atom && atom->operands.empty()) sizes_.add(key_of(*atom), size);
    for (const Dim& operand : atom && atom->kind == Atom::Kind::Broadcast ? atom->operands : Shape{})
      offer(operand, size);
  }

  /// The symbol's key. If names are followed, `B'2` shares that of `B`.
  std::string key_of(const Atom& atom) const {
    const bool is_namesake = atom.kind == Atom::Kind::Named && atom.name.empty() && !atom.key.starts_with('~');
    return follows_names_ && is_namesake ? atom.key.substr(0, atom.key.rfind('\'')) : atom.key;
  }

  void offer_all(const Dim& dim, int64_t size) {
    for (const Monomial& term : dim.terms()) {
      for (const AtomPtr& atom : term.atoms) {
        if (atom->operands.empty()) sizes_.add(key_of(*atom), size);
        for (const Dim& operand : atom->operands) offer_all(operand, size);
      }
    }
  }

  /// `[batch, heads, length, size]` is not an image: its last axis is fixed.
  void offer_picture(Value input, const SizeChoice& choice) {
    const auto is_colours = [&](int64_t axis) { return known(input->dim(axis)) == 1 || known(input->dim(axis)) == 3; };
    const int64_t last = is_colours(-1) ? -2 : -1;
    if (input->dim(last).is_constant()) return;
    const int64_t shrink = last == -2 || is_colours(-3) ? 1 : 8;
    offer(input->dim(last - 1), choice.height / shrink);
    offer(input->dim(last), choice.width / shrink);
  }

  /// Evaluates a size. Inference may have replaced a name by an expression, such as `P+S` for a mask's length.
  std::optional<int64_t> known(const Dim& dim) const {
    Dim sum = 0;
    for (const Monomial& term : dim.terms()) {
      Dim value = term.coefficient;
      for (const AtomPtr& atom : term.atoms) value = value * value_of(*atom);
      sum = sum + value;
    }
    return sum.constant();
  }

  Dim value_of(const Atom& atom) const {
    if (atom.operands.empty()) return sizes_.find(key_of(atom)) ? Dim(*sizes_.find(key_of(atom))) : Dim::unknown();
    Shape operands;
    for (const Dim& operand : atom.operands) {
      const auto size = known(operand);
      if (!size) return Dim::unknown();
      operands.push_back(*size);
    }
    return evaluate_term(atom.kind, operands);
  }

  const List<NamedSize>* fixed_;
  bool follows_names_;
  Map<std::string, int64_t> sizes_;
};

}  // namespace graft::detail
