#pragma once

#include <graft/analysis/input_symbols.hpp>
#include <graft/analysis/kept_shapes.hpp>
#include <graft/analysis/stale_declarations.hpp>
#include <graft/ir/freshness.hpp>
#include <graft/ir/model.hpp>
#include <graft/schema/registry.hpp>

namespace graft {

namespace detail {

/// Drops a shape with a negative size, since the model cannot run, and elements that do not fit the shape or type.
inline void sanitize(Facts& facts) {
  bool possible = true;
  for (size_t axis = 0; facts.shape && axis < facts.shape->size(); ++axis)
    possible = possible && (*facts.shape)[axis].constant().value_or(0) >= 0;
  if (!possible) facts.shape.reset();
  if (!facts.elements) return;
  bool usable = facts.shape && product(*facts.shape) == std::ssize(*facts.elements) &&
                facts.elements->size() <= Facts::most_elements;
  for (const Dim& element : *facts.elements) usable = usable && fits(facts.type, element);
  if (!usable) facts.elements.reset();
}

/// Sets the output types that the schema fixes, or ties to an input's type.
inline void apply_schema_types(const OperatorSchema& schema, ShapeContext& context) {
  for (size_t index = 0; index < context.outputs.size(); ++index) {
    ElementType& type = context.outputs[index].type;
    const Parameter* parameter = type == ElementType::Unknown ? schema.output(index) : nullptr;
    if (!parameter) continue;
    type = parameter->type;
    for (size_t source = 0; !parameter->type_variable.empty() && source < schema.inputs.size(); ++source) {
      if (schema.inputs[source].type_variable != parameter->type_variable) continue;
      if (Value input = context.node->input(source)) type = input->type();
      break;
    }
  }
}

inline ShapeContext apply_shape_rule(Node node, const SizeRelations& known) {
  ShapeContext context{node, List<Facts>(node->outputs().size()), &known};
  const OperatorSchema* schema = schema_of(node);
  if (node->output() && node->output()->constant()) {
    context.out() = Facts::of(*node->output()->constant());
  } else if (schema && schema->shape && !context.outputs.empty()) {
    try {
      schema->shape(context);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a shape rule throws when it can infer no more
    }
  }
  if (schema) apply_schema_types(*schema, context);
  for (Facts& facts : context.outputs) {
    known.resolve(facts);
    sanitize(facts);
  }
  return context;
}

inline ShapeContext apply_shape_rule(Node node) { return apply_shape_rule(node, relations_of(*node->graph())); }

inline void infer_new_node(Graph& graph, Node node) {
  check_arity(node);
  ShapeContext context = apply_shape_rule(node);
  for (size_t index = 0; index < context.outputs.size(); ++index) {
    if (node->output(index)) graph.edit(node->output(index)).facts = std::move(context.outputs[index]);
  }
}

/// Joins the facts of two values, keeping what holds for both. Equal pairs of differing sizes get the same unknown.
class Generaliser {
 public:
  Facts operator()(const Facts& a, const Facts& b) {
    Facts common{a.type == b.type ? a.type : ElementType::Unknown};
    if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return common;
    Shape& shape = common.shape.emplace(*a.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == (*b.shape)[axis]) continue;
      const std::string pair = to_string({shape[axis], (*b.shape)[axis]});
      unknowns_.add(pair, Dim::unknown());
      shape[axis] = unknowns_[pair];
    }
    if (a.elements == b.elements) common.elements = a.elements;
    return common;
  }

 private:
  Map<std::string, Dim> unknowns_;
};

class ShapeInference {
 public:
  /// With `resume` it is incremental: it keeps the size relations of earlier runs, which still hold though the nodes
  /// that implied them may be gone, and skips the nodes whose facts are up to date.
  static void run(Model& model, bool resume) {
    // Iterates, since a relation that a later node implies can resolve a size that an earlier node left unknown.
    constexpr int most_passes = 4;
    for (int pass = 0; pass < most_passes && ShapeInference().learns(model, resume || pass > 0); ++pass) {
    }
  }

 private:
  static constexpr size_t deepest = 100;
  enum class Stage : uint8_t { Main, Uncalled, Shared };
  struct Calls {
    List<Facts> arguments;
    size_t depth = 0;  // of the deepest call
  };

  bool learns(Model& model, bool resume) {
    main_ = &model.graph();
    resume_ = resume && main_->infer_node && main_->size_relations;
    for (Graph* graph : model.graphs()) {
      sort_nodes(*graph);
      graph->infer_node = infer_new_node;
      if (!resume_) graph->size_relations = nullptr;
      for (Value value : graph->initializers()) {
        if (value->pinned) graph->edit(value).facts.elements.reset();
      }
    }
    opset_ = main_->opset();
    if (!resume_) main_->size_relations = std::make_shared<SizeRelations>();
    relations_ = main_->size_relations;
    relations_->forget_unknowns();
    const List<Facts> inputs = input_facts(model, *relations_);
    const size_t lessons_before = relations_->lessons();
    infer_graph(*main_, inputs);

    // A function body is rewritten once for all call sites, so it must end with the join of their facts. Callers go
    // first, because inferring a call overwrites the facts of the callee's body.
    for (size_t depth = 0; depth <= deepest; ++depth) {
      stage_ = depth == 0 ? Stage::Uncalled : Stage::Shared;
      for (const Function& function : model.functions) {
        const Calls calls = calls_[function.body.get()];
        if (calls.depth == depth) infer_conditional(*function.body, calls.arguments);
      }
    }
    for (Graph* graph : model.graphs()) {
      const SizeRelations& relations = relations_of(*graph);
      if (relations.empty()) continue;
      resolve_all(*graph, graph->inputs(), relations);
      for (Node node : Walk(*graph)) resolve_all(*graph, node->outputs(), relations);
    }
    return has_learned_ || relations_->lessons() > lessons_before;
  }

  static void resolve_all(Graph& graph, const Values& values, const SizeRelations& relations) {
    for (Value value : values) {
      if (!value || value->graph() != &graph || !relations.may_change(value->facts)) continue;
      Facts facts = value->facts;
      relations.resolve(facts);
      update(graph, value, std::move(facts));
    }
  }

  static List<Facts> facts_of(const Values& values) {
    List<Facts> facts;
    for (Value value : values) facts.push_back(value ? value->facts : Facts{});
    return facts;
  }

  List<Facts> infer_graph(Graph& graph, const List<Facts>& inputs) {
    if (++depth_ > deepest)
      throw Error("function {:?} calls itself, or calls are nested too deeply", graph.root().name);
    for (size_t index = 0; index < graph.inputs().size(); ++index) {
      Facts facts = index < inputs.size() ? inputs[index] : Facts{};
      relations_->resolve(facts);
      update(graph, graph.inputs()[index], std::move(facts));
    }
    for (Node node : Walk(graph)) infer_node(graph, node);
    --depth_;
    return facts_of(graph.outputs());
  }

  /// Infers a graph that may not run at all, so the size relations that it implies hold only within it.
  List<Facts> infer_conditional(Graph& graph, const List<Facts>& inputs) {
    const bool lasts = !graph.root().is_function;  // another call may have other sizes
    if (!lasts || !graph.size_relations) graph.size_relations = std::make_shared<SizeRelations>();
    graph.size_relations->forget_unknowns();
    graph.size_relations->outer = relations_;
    const auto outer = std::exchange(relations_, graph.size_relations);
    const size_t lessons_before = relations_->lessons();
    List<Facts> outputs = infer_graph(graph, inputs);
    for (Facts& facts : outputs) relations_->resolve(facts);
    has_learned_ = has_learned_ || (lasts && relations_->lessons() > lessons_before);
    relations_ = outer;
    return outputs;
  }

  void learn_from(const ShapeContext& context) {
    for (const auto& [size, certainty] : context.nonzero) relations_->learn_nonzero(size, certainty);
    for (const auto& [a, b] : context.broadcasts) relations_->learn_broadcast(a, b);
    for (const auto& [a, b] : context.equalities) relations_->learn_equal(a, b);
  }

  void infer_node(Graph& graph, Node node) {
    constexpr size_t most_nested_visits = 5'000'000;
    if (&graph != main_ && ++nested_visits_ > most_nested_visits) {
      throw Error("its functions and loops expand to more than {} nodes", most_nested_visits);
    }
    if (!relations_->empty()) resolve_all(graph, node->inputs(), *relations_);
    if (resume_ && &graph == main_ && Freshness::is_fresh(node, opset_)) {
      if (node->output()) passed_over_.push_back(node->output());
      return;
    }
    check_arity(node);
    List<Facts> outputs;
    bool repeats = false;  // whether the node can be skipped while its inputs stay the same
    if (node->callee || (graph.may_have_subgraphs() && !node->subgraphs().empty())) {
      outputs = infer_nested(node);
    } else {
      ShapeContext context = apply_shape_rule(node, *relations_);
      learn_from(context);
      outputs = std::move(context.outputs);
      if (!node->kept_shapes.empty()) KeptShapes::apply(node, outputs);
      for (Facts& facts : outputs) relations_->resolve(facts);
      if (&graph == main_ && !outputs.empty()) follow_broadcasts(node, outputs[0]);
      const auto is_stable = [](const DimPair& pair) {
        return has_stable_text(pair.first) && has_stable_text(pair.second);
      };
      repeats = &graph == main_ && !node->is("Where") &&
                std::all_of(context.equalities.begin(), context.equalities.end(), is_stable);
    }
    outputs.resize(node->outputs().size());
    for (size_t index = 0; index < outputs.size(); ++index) {
      Value output = node->output(index);
      if (output && update(graph, output, or_declared(std::move(outputs[index]), output)))
        repeats = repeats && has_no_unknowns(output->facts);
    }
    if (repeats) Freshness::record(node, opset_);
  }

  /// Returns whether the facts changed.
  static bool update(Graph& graph, Value value, Facts facts) {
    if (value->facts == facts) return false;
    graph.edit(value).facts = std::move(facts);
    return true;
  }

  static bool has_no_unknowns(const Facts& facts) {
    const auto has_none = [](const std::optional<Shape>& dims) {
      return !dims || std::all_of(dims->begin(), dims->end(), has_stable_text);
    };
    return has_none(facts.shape) && has_none(facts.elements);
  }

  void note_broadcasts(const Facts& facts) {
    for (size_t axis = 0; facts.shape && axis < facts.shape->size(); ++axis) {
      const Dim& size = (*facts.shape)[axis];
      const AtomPtr atom = size.is_constant() ? nullptr : only_atom(size);
      if (atom && atom->kind == Atom::Kind::Broadcast) broadcasts_.add(atom->key, size);
    }
  }

  /// `canonicalize_sizes` computes a broadcast size as `a == 1 ? b : a`. That equals `broadcast(a, b)` only if the two
  /// are compatible, which an earlier node that broadcasts them proves.
  void follow_broadcasts(Node node, Facts& result) {
    note_broadcasts(result);
    Node test = node->is("Where") ? node->input(0)->producer() : nullptr;
    if (!test || !test->is("Equal") || test->input(0) != node->input(2) || test->input(1)->scalar() != 1.0) return;
    for (Value value : std::exchange(passed_over_, {})) note_broadcasts(value->facts);
    const Shape a = node->input(2)->facts.elements.value_or(Shape{});
    const Shape b = node->input(1)->facts.elements.value_or(Shape{});
    if (!a.empty() && a == b) result.elements = a;
    for (const Dim& whole : a.size() == 1 && b.size() == 1 ? broadcasts_.entries() : Shape{}) {
      if (broadcast(whole, a[0]) == whole && broadcast(whole, b[0]) == whole && !a[0].is_constant() &&
          !b[0].is_constant())
        result.elements = Shape{broadcast(a[0], b[0])};
    }
  }

  /// Falls back on `value_info`. A traced model declares the shapes of its example input, and an edited one those from
  /// before the edit. So a declaration never gives a size, and gives a rank only if the rank cannot vary at run time.
  Facts or_declared(Facts facts, Value value) {
    if (facts.type == ElementType::Unknown) facts.type = value->declared.type;
    const bool is_stale = facts.shape && has_stale_declaration(value, *facts.shape);
    if (facts.shape && !is_stale) return facts;
    if (is_stale || has_open_rank(value->producer())) {
      facts = {facts.type};
      open_ranks_.add(value);
    } else if (value->declared.shape) {
      facts.shape = unknown_shape(value->declared.shape->size());
    }
    return facts;
  }

  /// For an output without a shape: whether that is because a rank may vary at run time, rather than because an
  /// operator is unknown.
  bool has_open_rank(Node node) const {
    if (!node) return false;
    for (Value input : node->inputs()) {
      if (input && open_ranks_.contains(input)) return true;
    }
    if (node->is("Squeeze") || node->op.starts_with("Reduce")) return node->input(0)->has_shape();
    if (node->is("Reshape") || node->is("Expand") || node->is("Unsqueeze") || node->is("ConstantOfShape"))
      return node->inputs().back()->has_shape() && !to_ints(node->inputs().back()->shape());
    return !node->subgraphs().empty() || (node->callee && stage_ != Stage::Uncalled && has_open_result(*node->callee));
  }

  bool has_open_result(const Graph& body) const {
    return std::any_of(body.outputs().begin(), body.outputs().end(),
                       [&](Value output) { return open_ranks_.contains(output); });
  }

  List<Facts> infer_nested(Node node) {
    const List<Graph*> graphs = node->subgraphs();
    if (node->is("If") && graphs.size() == 2) {
      const List<Facts> first = infer_conditional(*graphs[0], {});
      List<Facts> outputs = infer_conditional(*graphs[1], {});
      Generaliser generalise;
      for (size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = i < first.size() ? generalise(first[i], outputs[i]) : Facts{};
      return outputs;
    }
    if (node->is("Loop") && graphs.size() == 1 && node->inputs().size() >= 2) return infer_loop(node, *graphs[0]);
    if (node->is("Scan") && graphs.size() == 1 && node->graph()->opset() >= 9) return infer_scan(node, *graphs[0]);
    for (Graph* graph : graphs) infer_conditional(*graph, declared_inputs(*graph));
    return node->callee && stage_ != Stage::Uncalled ? infer_call(node) : List<Facts>{};
  }

  List<Facts> declared_inputs(const Graph& body) {
    List<Facts> inputs;
    for (Value input : body.inputs()) inputs.push_back(or_declared({}, input));
    return inputs;
  }

  List<Facts> infer_call(Node call) {
    List<Facts> arguments = facts_of(call->inputs());
    arguments.resize(call->callee->inputs().size());
    if (stage_ == Stage::Main && !calls_.add(call->callee, {arguments, depth_})) {
      Calls& calls = calls_[call->callee];
      Generaliser generalise;
      for (size_t i = 0; i < arguments.size(); ++i) calls.arguments[i] = generalise(calls.arguments[i], arguments[i]);
      calls.depth = std::max(calls.depth, depth_);
    }
    return infer_graph(*call->callee, arguments);
  }

  /// Iterates to a fixed point: a loop-carried value keeps only the sizes that the body provably preserves.
  List<Facts> infer_loop(Node loop, Graph& body) {
    constexpr int rounds = 3;
    List<Facts> inputs = facts_of(loop->inputs());
    inputs[0] = {ElementType::Int64};
    inputs[1] = {ElementType::Bool};
    for (size_t i = 0; i < 2 && i < body.inputs().size(); ++i) inputs[i] = or_declared(inputs[i], body.inputs()[i]);
    for (Facts& input : inputs) input.elements.reset();
    const List<Facts> initial = inputs;
    List<Facts> results;
    for (int round = 0;; ++round) {
      results = infer_conditional(body, inputs);
      results.resize(std::max(results.size(), inputs.size()));
      bool stable = true;
      for (size_t i = 2; i < inputs.size(); ++i) {
        stable = confirm(inputs[i].shape, initial[i].shape.value_or(Shape{}), results[i - 1].shape) && stable;
      }
      if (stable) break;
      for (size_t i = 2; round == rounds && i < inputs.size(); ++i) inputs[i].shape.reset();
    }
    List<Facts> outputs;
    for (size_t i = 2; i < inputs.size(); ++i) {
      // Fresh unknowns, since the last iteration's output sizes may differ from its input sizes.
      outputs.push_back(Generaliser()(inputs[i], {inputs[i].type, initial[i].shape}));
    }
    for (size_t i = inputs.size() - 1; i < results.size(); ++i) outputs.push_back(stacked(results[i]));
    return outputs;
  }

  /// The facts of a scan output. All its sizes are unknown, since runtimes disagree on them after zero iterations.
  static Facts stacked(const Facts& each) {
    return {each.type, each.shape ? std::optional(unknown_shape(each.shape->size() + 1)) : std::nullopt};
  }

  static bool confirm(std::optional<Shape>& supposed, const Shape& initial, const std::optional<Shape>& result) {
    if (!supposed) return true;
    if (!result || result->size() != supposed->size()) {
      supposed.reset();
      return false;
    }
    bool confirmed = true;
    for (size_t axis = 0; axis < initial.size(); ++axis) {
      if ((*supposed)[axis] != initial[axis] || (*result)[axis] == initial[axis]) continue;
      (*supposed)[axis] = Dim::unknown();
      confirmed = false;
    }
    return confirmed;
  }

  /// The standard requires each state variable to keep its shape.
  List<Facts> infer_scan(Node scan, Graph& body) {
    List<Facts> inputs = facts_of(scan->inputs());
    for (Facts& input : inputs) input.elements.reset();
    size_t states = 0;
    try {
      const int64_t scanned = required_attribute(scan, "num_scan_inputs").as_int();
      if (scanned < 1 || scanned > std::ssize(inputs)) throw Error("it cannot scan {} inputs", scanned);
      states = inputs.size() - static_cast<size_t>(scanned);
      Ints axes = ints_attribute(scan, "scan_input_axes", {});
      axes.resize(inputs.size() - states);
      for (size_t i = states; i < inputs.size(); ++i) {
        if (auto& shape = inputs[i].shape) shape->erase(shape->begin() + normal_axis(axes[i - states], shape->size()));
      }
    } catch (const Error&) {
      inputs = declared_inputs(body);
      states = 0;
    }
    List<Facts> outputs = infer_conditional(body, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = i < states ? inputs[i] : stacked(outputs[i]);
    return outputs;
  }

  Graph* main_ = nullptr;
  int64_t opset_ = 0;
  bool resume_ = false;
  Values passed_over_;                        // of skipped nodes, whose broadcasts are noted on demand
  std::shared_ptr<SizeRelations> relations_;  // of the current graph, or within a call the caller's
  bool has_learned_ = false;
  Set<Value> open_ranks_;
  Map<std::string, Dim> broadcasts_;
  Map<const Graph*, Calls> calls_;
  Stage stage_ = Stage::Main;
  size_t depth_ = 0;
  size_t nested_visits_ = 0;
};

}  // namespace detail

/// Sorts every graph topologically and infers the facts of every value: its type, its symbolic shape and, for shape
/// tensors, its contents. The facts hold for all inputs that have the declared ranks and fixed sizes, and on which the
/// model runs. `load` calls this, and rewrites preserve the facts; call it yourself after building or editing a graph
/// by hand.
inline void infer_shapes(Model& model) { detail::ShapeInference::run(model, false); }

/// Treats input axes with the same name as equal from now on. The model records the assumption.
inline void assume_equal_names(Model& model) {
  if (!model.assumptions.contains(std::string(equal_names))) model.assumptions.push_back(std::string(equal_names));
  infer_shapes(model);
}

}  // namespace graft
