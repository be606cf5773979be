#pragma once
// One node of a generated graph: what the pattern says about it, and what an operator's generator adds.

#include <graft/match/goal.hpp>
#include <graft/pattern/text.hpp>
#include <graft/rewrite/declarative.hpp>
#include <graft/testing/generator/draft.hpp>

namespace graft::detail {

using Fits = std::function<bool(Value)>;

/// The interface through which a site calls back into the generator, which walks the pattern.
class Grower {
 public:
  /// Of two operands, the more constrained one is generated first.
  enum class Freedom : uint8_t { Bound, Computed, Free, Constant };

  virtual ~Grower() = default;
  /// Generates a value for `term`. Throws if a few attempts give none that `fits` accepts.
  virtual Value grow_fitting(const Term& term, const Wish& wish, const Loop* loop, const Fits& fits) = 0;
  virtual int64_t choose_option(const Term& term) = 0;
  virtual Freedom freedom_of(const Term& term) const = 0;
  /// The value of an attribute variable; null if it has none yet. One without a name stands for a missing attribute.
  virtual const Attribute* variable(std::string_view name) const = 0;
  virtual void bind_variable(std::string_view name, Attribute value) = 0;
};

class NodeSite {
 public:
  Draft& draft;
  Random& random;
  const Wish& wish;
  const std::string op;
  /// The element type of the node's data. The first input to be generated fixes it.
  ElementType type;
  size_t outputs = 1;

  NodeSite(const Term& term, std::string its_op, const Wish& node_wish, const Loop* loop, Grower& grower, Draft& graph)
      : draft(graph),
        random(graph.random()),
        wish(node_wish),
        op(std::move(its_op)),
        type(node_wish.type),
        loop_(loop),
        grower_(&grower) {
    if (term.kind == Term::Kind::Parent) {
      const OperatorSchema* schema = find_schema(op, draft.opset());
      const size_t needed = schema ? std::max<size_t>(schema->least_inputs(), 1) : 1;
      const int64_t index = term.low >= 0 ? term.low : random.between(0, static_cast<int64_t>(needed) - 1);
      terms_ = List<const Term*>(static_cast<size_t>(index), &any_rest);
      terms_.append({term.parts[0]->kind == Term::Kind::Any && term.low < 0 ? &any_rest : term.parts[0], &any_rest});
      return;
    }
    terms_ = input_terms(term);
    for (const Term* part : term.parts) {
      if (part->kind == Term::Kind::Attr) fixed_.push_back(build_attribute(*part, op));
      if (part->kind == Term::Kind::AttrVar) variables_.push_back(part);
      if (part->kind == Term::Kind::Output) outputs = static_cast<size_t>(part->low) + 1;
    }
  }

  /// Whether the node gets this input. The pattern decides, or leaves it to `chance`. Call it only once.
  bool has(size_t index, double chance = 0.5) {
    const Term* term = term_at(index);
    if (!term || term->kind == Term::Kind::Absent) return false;
    if (term->kind == Term::Kind::Optional) return chance == 1 || grower_->choose_option(*term) == 1;
    return term->kind != Term::Kind::Rest || random.chance(chance);
  }
  /// Chooses the number of inputs of a variadic operator.
  size_t count_inputs() {
    size_t count = 0;
    while (has(count, count < 2 ? 1 : count < 3 ? 0.3 : 0)) ++count;
    return count;
  }
  Grower::Freedom freedom(size_t index) const { return grower_->freedom_of(value_term(index)); }

  Value input(size_t index, const Wish& wanted, const Fits& fits) {
    Value value = grower_->grow_fitting(value_term(index), wanted, loop_, fits);
    inputs_.resize(std::max(inputs_.size(), index + 1));
    return inputs_[index] = value;
  }
  /// Generates the input that the others adapt to. It may have any shape with a rank in this range.
  Value lead(size_t index, const Wish& wanted, size_t least_rank = 0, size_t most_rank = SIZE_MAX) {
    Value value = input(index, wanted, [&](Value x) {
      return (x->type() == ElementType::Bool) == (wanted.type == ElementType::Bool) && x->rank() >= least_rank &&
             x->rank() <= most_rank;
    });
    type = value->type();
    return value;
  }
  Value lead(const Shape& shape, size_t least_rank = 0, size_t most_rank = SIZE_MAX) {
    return lead(0, {shape, type}, least_rank, most_rank);
  }
  Value exact(size_t index, const Wish& wanted) {
    return input(index, wanted, [&](Value x) { return x->type() == wanted.type && x->shape() == wanted.shape; });
  }
  /// An input that broadcasts to the wanted shape.
  Value within(size_t index, const Wish& wanted) {
    return input(index, wanted, [&](Value x) {
      return x->type() == wanted.type && broadcasts_with(x->shape(), wanted.shape) &&
             broadcast_of(x->shape(), wanted.shape) == wanted.shape;
    });
  }
  Value weight(size_t index, const Shape& shape, bool positive = false) {
    return exact(index, {.shape = shape, .type = type, .constant = 0.9, .positive = positive});
  }
  /// An input whose contents matter. Where the pattern has a leaf, it is `value`.
  Value given(size_t index, Value value) { return exact(index, Wish::like(value)); }

  /// An input in the shape of the first, and the type that the record gives it.
  Value like_first(size_t index) {
    const OperatorSchema* schema = find_schema(op, draft.opset());
    const ElementType own = schema && schema->input(index) ? schema->input(index)->type : ElementType::Unknown;
    return input(
        index,
        {inputs_.empty() || !inputs_[0] ? wish.shape : inputs_[0]->shape(), own == ElementType::Unknown ? type : own},
        [](Value) { return true; });
  }

  /// The attribute, if the pattern says what it is, or its variable has a value by now.
  const Attribute* fixed(std::string_view name) const {
    for (const Attribute& attribute : fixed_) {
      if (attribute.name == name) return &attribute;
    }
    const Term* variable = variable_for(name);
    const Attribute* bound = variable ? grower_->variable(variable->variable) : nullptr;
    return bound && !bound->name.empty() ? bound : nullptr;
  }
  /// Sets the attribute, unless the pattern does. Returns its final value.
  Attribute set(Attribute proposal) {
    if (const Attribute* own = fixed(proposal.name)) return *own;
    const Term* variable = variable_for(proposal.name);
    if (!variable) return attributes_.push_back(std::move(proposal));
    if (!grower_->variable(variable->variable)) grower_->bind_variable(variable->variable, proposal);
    return proposal;
  }
  int64_t set_flag(const char* name, double chance) { return set({name, random.chance(chance)}).as_int(); }

  /// Generates the inputs that the operator's generator left unset, shaped like the first, and then adds the node.
  Node finish() {
    settle_attributes();
    place_attributes();
    const OperatorSchema* schema = find_schema(op, draft.opset());
    const size_t needed = schema ? schema->least_inputs() : 1;
    for (size_t index = 0; index < std::max(terms_.size(), needed); ++index) {
      const bool listed = term_at(index) && term_at(index)->matches_value();
      const bool is_required = index < needed && !(schema && schema->inputs[index].is_optional);
      if ((index < inputs_.size() && inputs_[index]) || (!listed && !is_required)) continue;
      like_first(index);
    }
    if (schema) outputs = std::max(outputs, schema->least_outputs());
    return draft.add_node(std::string(op), inputs_, attributes_, outputs, {wish.type, wish.shape});
  }

 private:
  static constexpr Term any{};
  static constexpr std::array<const Term*, 1> only_any{&any};
  static constexpr Term any_rest{.kind = Term::Kind::Rest, .parts = only_any};

  const Term* term_at(size_t index) const {
    if (index < terms_.size()) return terms_[index];
    return !terms_.empty() && terms_.back()->kind == Term::Kind::Rest ? terms_.back() : nullptr;
  }
  const Term& value_term(size_t index) const {
    const Term* term = term_at(index);
    if (!term || term->kind == Term::Kind::Absent) throw Error("the pattern gives {} no input {}", op, index);
    return term->matches_value() ? *term : *term->parts[0];
  }

  const Term* variable_for(std::string_view attribute) const {
    for (const Term* variable : variables_) {
      if (variable->name == attribute) return variable;
    }
    return nullptr;
  }

  /// Makes up a float that a variable stands for and a number that has no default, and gathers all attributes.
  void settle_attributes() {
    const OperatorSchema* schema = find_schema(op, draft.opset());
    for (size_t index = 0; schema && index < schema->attributes.size(); ++index) {
      const AttributeSchema& known = schema->attributes[index];
      const auto is_it = [&](const Attribute& other) { return other.name == known.name; };
      const bool is_needed = known.is_required || (schema->kernel && !known.default_value);
      if (std::any_of(attributes_.begin(), attributes_.end(), is_it)) continue;
      if (known.kind == Attribute::Kind::Float && (is_needed || (variable_for(known.name) && random.chance(0.6))))
        set({known.name, draft.factor(true)});
      if (known.kind == Attribute::Kind::Int && is_needed) set({known.name, random.between(1, 3)});
    }
    attributes_.append(fixed_);
    for (const Term* variable : variables_) {
      if (const Attribute* bound = fixed(variable->name)) attributes_.push_back(*bound).name = variable->name;
      if (!grower_->variable(variable->variable)) grower_->bind_variable(variable->variable, {});
    }
  }

  /// Spells each attribute in a way that the opset allows: as an input, by its default, or as a negative axis.
  void place_attributes() {
    Attributes kept;
    for (Attribute attribute : attributes_) {
      Value first = inputs_.empty() ? nullptr : inputs_[0];
      const bool axes = (attribute.name == "axis" || attribute.name == "axes") && op != "Unsqueeze" && op != "Flatten";
      if (axes && first && random.chance(0.3)) {
        for (int64_t& axis : attribute.ints)
          axis += axis < 0 ? std::ssize(first->shape()) : -std::ssize(first->shape());
      }
      const AttributeSchema* known = find_attribute_schema(op, attribute.name, draft.opset());
      if (!known || !known->input) {
        const bool is_default = known && known->default_value && have_same_value(attribute, *known->default_value);
        if (!is_default || random.chance(0.5)) kept.push_back(attribute);
        continue;
      }
      const size_t slot = *known->input;
      Value value = draft.constant(attribute_as_input(op, attribute, first));
      inputs_.resize(std::max(inputs_.size(), slot + 1));
      if (has(slot, 1)) {
        given(slot, value);
      } else if (fixed(attribute.name)) {
        inputs_[slot] = value;
      }
    }
    attributes_ = std::move(kept);
  }

  const Loop* loop_;
  Grower* grower_;
  List<const Term*> terms_;
  Values inputs_;
  Attributes attributes_;
  Attributes fixed_;  // by the pattern
  List<const Term*> variables_;
};

/// Makes the inputs and attributes that one kind of operator needs.
using NodeGenerator = void (*)(NodeSite&);

}  // namespace graft::detail
