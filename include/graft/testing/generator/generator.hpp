#pragma once
// Generates graphs from a pattern's table. Requested shapes and types (wishes) propagate from the root to the leaves,
// and each operator adapts to the values that come back. A part that does not fit is retried; only the matcher decides
// whether the result matches.

#include <range/v3/algorithm/all_of.hpp>

#include <graft/match/node_tests.hpp>
#include <graft/testing/generator/chooser.hpp>
#include <graft/testing/generator/extract.hpp>
#include <graft/testing/generator/letters.hpp>
#include <graft/testing/generator/operators.hpp>

namespace graft::detail {

struct Generated {
  Model model;
  UsualSizes usual_sizes{};
};

class Generator final : Grower {
 public:
  /// The first outputs of the model are the roots. Throws if this attempt fails.
  static Generated run(const Term& pattern, const Chooser& chooser, int64_t opset, const GraphSpec& spec,
                       Random& random) {
    Generator generator(chooser, opset, spec, random);
    generator.note_definitions(pattern, nullptr);
    const Values roots = generator.grow_roots(pattern);
    for (const Binding& capture : generator.state_.captures) {
      if (capture.value) generator.draft_.graph().edit(capture.value).name = capture.name;
    }
    return {Extractor::run(roots), generator.draft_.usual_sizes};
  }

 private:
  using Kind = Term::Kind;

  /// The term that gives a capture name its pattern, which may come after the name's first use.
  struct Definition {
    const Term* term;
    const Loop* loop;
  };

  /// The state that is rolled back after a failed attempt.
  struct State {
    List<Binding> captures{};
    List<std::pair<std::string_view, Attribute>> variables{};
    List<std::pair<const Term*, Value>> grown{};
    Letters letters{};
    bool steering = true;
  };

  Generator(const Chooser& chooser, int64_t opset, const GraphSpec& spec, Random& random)
      : chooser_(&chooser),
        random_(&random),
        draft_(spec, random, opset),
        richness_(random.pick<double>({0.1, 0.3, 0.5})) {}

  /// Roots come in any order, since each may be the one that decides the shape of what they share.
  Values grow_roots(const Term& pattern) {
    Wish wish{draft_.with_rank({}, random_->pick<size_t>({2, 2, 2, 3, 3, 3, 4, 4, 4, 1})), draft_.spec.type};
    const Loop readers{&pattern, 0, nullptr};
    List<const Term*> terms{&pattern};
    if (pattern.kind == Kind::Roots) terms = random_->shuffled(List<const Term*>(pattern.parts));
    if (pattern.kind == Kind::Readers)
      terms = List(static_cast<size_t>(pattern.low + random_->pick<int64_t>({0, 0, 1, 2})), pattern.parts[0]);
    Values roots;
    for (const Term* term : terms) {
      roots.push_back(grow_fitting(*term, wish, pattern.kind == Kind::Readers ? &readers : nullptr,
                                   [](Value x) { return x->producer() != nullptr; }));
      if (pattern.kind == Kind::Readers && random_->chance(0.5)) wish.shape.back() = draft_.size();
    }
    return roots;
  }

  const Attribute* variable(std::string_view name) const override {
    for (const auto& [bound, value] : state_.variables) {
      if (bound == name) return &value;
    }
    return nullptr;
  }
  void bind_variable(std::string_view name, Attribute value) override {
    state_.variables.push_back({name, std::move(value)});
  }

  Value grow_fitting(const Term& term, const Wish& wish, const Loop* loop, const Fits& fits) override {
    constexpr int last_attempt = 3;
    const State before = state_;
    const size_t definitions = definitions_.size();
    for (int attempt = 1;; ++attempt) {
      try {
        Value value = grow(term, wish, loop);
        if (fits(value)) return value;
        throw Error("{} cannot be made to fit its reader", pattern_text(term));
      } catch (const Error&) {
        definitions_.truncate(definitions);
        if (attempt == last_attempt || steps_left_ == 0) throw;
        state_ = before;
      }
    }
  }

  int64_t choose_option(const Term& term) override {
    return chooser_->choose(term, richness_, state_.steering, *random_);
  }

  Freedom freedom_of(const Term& term) const override {
    if ((term.kind == Kind::Var || term.kind == Kind::Const) && captured(Sort::Value, term.name)) return Freedom::Bound;
    switch (term.kind) {
      case Kind::Any: return Freedom::Free;
      case Kind::Const:
      case Kind::Scalar:
      case Kind::Factor: return Freedom::Constant;
      case Kind::Var:
      case Kind::Each:
      case Kind::Where:
      case Kind::Local:
      case Kind::Shaped: return freedom_of(*term.parts[0]);
      default: return Freedom::Computed;
    }
  }

  /// A repeated subpattern with only named leaves usually reuses its earlier value, as real models do.
  Value grow(const Term& term, const Wish& wish, const Loop* loop) {
    if (steps_left_ == 0) throw Error("the shapes of the pattern's parts do not come to fit each other");
    --steps_left_;
    for (const auto& [earlier, value] : state_.grown) {
      if (earlier == &term && !has_inner(term, false) && has_named_leaves(term) && random_->chance(0.85)) return value;
    }
    Value value = grow_new(term, wish, loop);
    if (term.kind == Kind::Op || term.kind == Kind::Repeat) state_.grown.push_back({&term, value});
    return value;
  }

  Value grow_new(const Term& term, const Wish& wish, const Loop* loop) {
    if (chooser_->takes_sample(term, state_.steering, *random_))
      return grow(*term.samples[random_->below(term.samples.size())], wish, loop);
    switch (term.kind) {
      case Kind::Var:
      case Kind::Const: return grow_capture(term, wish, loop);
      case Kind::Scalar:
      case Kind::Factor: return grow_scalar(term, wish);
      case Kind::Op:
      case Kind::Parent: return grow_node(term, wish, loop);
      case Kind::Local: return grow_local(term, wish, loop);
      case Kind::Outputs:
      case Kind::Each: return grow(*term.parts[0], wish, loop);
      case Kind::Where: return grow_where(term, wish, loop);
      case Kind::Either: return grow(*term.parts[static_cast<size_t>(choose_option(term))], wish, loop);
      case Kind::Repeat: return grow_steps({&term, choose_option(term), loop}, wish);
      case Kind::Inner:
        if (loop->repeat->kind == Kind::Readers) return grow_shared(*loop->repeat->parts[1], wish);
        return grow_steps({loop->repeat, loop->done - 1, loop->outer}, wish);
      case Kind::Shaped:
      case Kind::View: return grow_shaped(term, wish, loop);
      default: return grow_leaf(wish, false);
    }
  }

  /// Unlike in the matcher, `Loop::done` counts the remaining steps here.
  Value grow_steps(const Loop& loop, const Wish& wish) {
    return loop.done > 0 ? grow(*loop.repeat->parts[0], wish, &loop) : grow(*loop.repeat->parts[1], wish, loop.outer);
  }

  /// The value that Readers share.
  Value grow_shared(const Term& term, const Wish& wish) {
    if (const Binding* bound = captured(Sort::List, "shared")) return bound->value;
    Value value = grow(term, wish, nullptr);
    state_.captures.push_back({Sort::List, "shared", value});
    return value;
  }

  /// The names are put aside while the part is generated, and its own are forgotten after that.
  Value grow_local(const Term& term, const Wish& wish, const Loop* loop) {
    const auto take_names = [&] {
      State taken{.grown = std::exchange(state_.grown, {}), .letters = state_.letters.take(term.name)};
      for (const Binding& capture : std::exchange(state_.captures, {}))
        (has_word(term.name, capture.name) ? taken : state_).captures.push_back(capture);
      for (const auto& variable : std::exchange(state_.variables, {}))
        (has_word(term.name, variable.first) ? taken : state_).variables.push_back(variable);
      return taken;
    };
    const State outer = take_names();
    Value value = grow(*term.parts[0], wish, loop);
    take_names();
    state_.captures.append(outer.captures);
    state_.variables.append(outer.variables);
    state_.grown = outer.grown;
    state_.letters.add(outer.letters);
    return value;
  }

  /// Only a value predicate on Any is tested here. Others may assume that their pattern has matched, so they are left
  /// to the matcher.
  Value grow_where(const Term& term, const Wish& wish, const Loop* loop) {
    Value value = grow(*term.parts[0], wish, loop);
    if (term.tests_a_leaf() && !term.accepts(value))
      throw Error("a value does not meet the condition of {}", pattern_text(term));
    return value;
  }

  Value grow_leaf(const Wish& wish, bool constant) {
    if (wish.ready && (!constant || wish.ready->constant())) return wish.ready;
    constexpr double most_elements = 1 << 22;
    const Wish own = draft_.narrowed(wish);
    double elements = 1;
    for (const Dim& size : own.shape) elements *= static_cast<double>(size.constant().value_or(1));
    require(elements <= most_elements, "{} has more than {} elements", to_string(own.shape), most_elements);
    const bool storable = to_ints(sub_shape(own.shape, own.stretch)).has_value();
    return constant || (storable && random_->chance(wish.constant)) ? draft_.random_constant(own)
                                                                    : draft_.random_input(own);
  }

  Value grow_scalar(const Term& term, const Wish& wish) {
    if (term.literals.empty() && wish.ready && wish.ready->scalar()) return wish.ready;
    const double any = is_float(wish.type) ? draft_.factor(wish.positive)
                                           : std::trunc(draft_.spec.notable.value_or(random_->between(2, 4)));
    const double number = term.literals.empty() ? any : term.literals[0].real;
    // A one-element tensor may have a rank above 0. Where that raises the result's rank, it must not match.
    const size_t rank = wish.stretch > 0 && random_->chance(0.15) ? 1 + random_->below(wish.stretch + 1) : 0;
    return draft_.constant(
        Tensor::scalar(wish.type, number).reshaped(wish.ready ? Ints(wish.shape.size(), 1) : Ints(rank, 1)));
  }

  Value grow_capture(const Term& term, const Wish& wish, const Loop* loop) {
    if (const Binding* bound = captured(Sort::Value, term.name)) return bound->value;
    for (size_t index = 0; !defines(term) && index < definitions_.size(); ++index) {
      const Definition definition = definitions_[index];
      if (definition.term->name == term.name) return grow(*definition.term, wish, definition.loop);
    }
    Value value = term.kind == Kind::Const ? grow_leaf(wish, true) : grow(*term.parts[0], wish, loop);
    if (!term.name.empty()) state_.captures.push_back({Sort::Value, term.name, value});
    return value;
  }

  Value grow_node(const Term& term, const Wish& wish, const Loop* loop) {
    size_t output = 0;
    std::string_view name;
    for (const Term* part : term.parts) {
      if (part->kind == Kind::Output) output = static_cast<size_t>(part->low);
      if (part->kind == Kind::As) name = part->name;
    }
    const Binding* bound = captured(Sort::Node, name);
    Node node = bound ? bound->node : make_node(term, wish, loop);
    if (!bound && !name.empty()) state_.captures.push_back({Sort::Node, name, nullptr, node});
    if (!node->output(output)) throw Error("{} has no output {}", node->op, output);
    return node->output(output);
  }

  Node make_node(const Term& term, const Wish& wish, const Loop* loop) {
    const size_t definitions = definitions_.size();
    note_definitions(term, loop);
    const List<std::string> ops = operator_choices(term);
    if (ops.empty()) throw Error("no operator can be generated for {}", pattern_text(term));
    NodeSite site(term, ops[term.naming == Term::Naming::Set ? static_cast<size_t>(choose_option(term)) : 0], wish,
                  loop, *this, draft_);
    find_generator(site.op)(site);
    Node node = site.finish();
    definitions_.truncate(definitions);
    if (Value first = node->input(0); is_commutative(node) && random_->chance(0.4)) {
      draft_.graph().set_input(node, 0, node->input(1));
      draft_.graph().set_input(node, 1, first);
    }
    return node;
  }

  Value grow_shaped(const Term& term, const Wish& wish, const Loop* loop) {
    const bool view = term.kind == Kind::View;
    const AxisSpecs& own = view ? term.shapes->source : term.shapes->result;
    const Letters before = state_.letters;
    Wish inner = wish;
    inner.shape = state_.letters.fit(term.shapes->result, wish.shape, draft_);
    if (view) inner = {state_.letters.fit(own, {}, draft_), wish.type};
    if (inner.shape.size() == 2 && wish.shape.size() > 2 && !view) inner.constant = 0.9;  // probably a weight
    inner.stretch = 0;
    Value value = grow(*term.parts[0], inner, loop);
    if (value->shape() != inner.shape) {
      state_.letters = before;
      if (state_.letters.fit(own, value->shape(), draft_) != value->shape())
        throw Error("{} is not {:?}", to_string(value->shape()), term.name);
      state_.letters.fit(term.shapes->result, wish.shape, draft_);
    }
    return view ? state_.letters.view(value, *term.shapes, draft_) : value;
  }

  const Binding* captured(Sort sort, std::string_view name) const {
    for (const Binding& binding : state_.captures) {
      if (binding.sort == sort && binding.name == name) return &binding;
    }
    return nullptr;
  }

  static bool defines(const Term& term) {
    return term.kind == Kind::Const || (term.kind == Kind::Var && term.parts[0]->kind != Kind::Any);
  }

  /// Records the definitions that are certain to be generated with `term`.
  void note_definitions(const Term& term, const Loop* loop) {
    if (!term.samples.empty()) return;
    if (defines(term) && !term.name.empty()) definitions_.push_back({&term, loop});
    if (term.kind == Kind::Either || term.kind == Kind::Local || !term.matches_value()) return;
    for (const Term* part : term.parts.subspan(term.binds_inner() ? 1 : 0)) note_definitions(*part, loop);
  }

  static bool has_named_leaves(const Term& term) {
    if (term.kind == Kind::Var) return true;
    if (term.kind == Kind::Any || term.kind == Kind::Local || term.kind == Kind::Factor ||
        (term.kind == Kind::Const && term.name.empty()))
      return false;
    return ranges::all_of(term.parts, [](const Term* part) { return has_named_leaves(*part); });
  }

  const Chooser* chooser_;
  Random* random_;
  Draft draft_;
  double richness_;
  State state_;
  List<Definition> definitions_;
  size_t steps_left_ = 1000;
};

}  // namespace graft::detail
