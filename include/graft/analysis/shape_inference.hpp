#pragma once

#include <graft/analysis/equalities.hpp>
#include <graft/ir/freshness.hpp>
#include <graft/ir/model.hpp>
#include <graft/schema/shape_rules.hpp>

namespace graft {

namespace detail {

/// Drops what a rule derived from a model that cannot run, and elements that are not known.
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

inline ShapeContext apply_shape_rule(Node node) {
  ShapeContext context{node, List<Facts>(node->outputs().size())};
  if (node->output() && node->output()->constant()) {
    context.out() = Facts::of(*node->output()->constant());
  } else if (const ShapeRule rule = find_shape_rule(node->op); rule && !context.outputs.empty()) {
    try {
      rule(context);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): this is how a rule says that it knows no more
    }
  }
  for (Facts& facts : context.outputs) sanitize(facts);
  return context;
}

inline void infer_new_node(Graph& graph, Node node) {
  check_arity(node);
  ShapeContext context = apply_shape_rule(node);
  for (size_t index = 0; index < context.outputs.size(); ++index) {
    if (node->output(index)) graph.edit(node->output(index)).facts = std::move(context.outputs[index]);
  }
}

/// Finds what holds for either of two values. Sizes that differ in the same way become the same unknown.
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
  Table<Dim> unknowns_;
};

class ShapeInference {
 public:
  /// With `resume`, it starts from what the last run found out about the inputs. That still holds, though the nodes
  /// that implied it may be gone. It then passes over the nodes for which it would find the same again.
  void run(Model& model, bool resume) {
    resume_ = resume && model.graph().infer_node;
    for (Graph* graph : model.graphs()) {
      sort_nodes(*graph);
      graph->infer_node = infer_new_node;
      for (Value value : graph->initializers()) {
        if (value->pinned) graph->edit(value).facts.elements.reset();
      }
    }
    main_ = &model.graph();
    opset_ = main_->opset();
    List<Facts> inputs;
    for (Value input : main_->inputs()) {
      inputs.push_back(resume_ && input->has_shape() ? input->facts : input->declared);
      for (const Dim& dim : input->declared.shape.value_or(Shape{})) input_sizes_.add(dim.text());
    }
    infer_graph(*main_, inputs);

    // A body is rewritten once for all of its calls, so it ends with the facts that they share.
    // Callers go first, because following a call overwrites the facts of its body.
    for (size_t depth = 0; depth <= deepest; ++depth) {
      stage_ = depth == 0 ? Stage::Uncalled : Stage::Shared;
      for (const Function& function : model.functions) {
        const Calls calls = calls_[address_key(function.body.get())];
        if (calls.depth == depth) infer_graph(*function.body, calls.arguments);
      }
    }
    if (equalities_.empty()) return;
    for (Graph* graph : model.graphs()) {
      resolve_all(*graph, graph->inputs());
      for (Node node : Walk(*graph)) resolve_all(*graph, node->outputs());
    }
  }

 private:
  static constexpr size_t deepest = 100;
  enum class Stage : uint8_t { Main, Uncalled, Shared };
  struct Calls {
    List<Facts> arguments;
    size_t depth = 0;  // of the deepest one
  };

  void resolve_all(Graph& graph, const Values& values) const {
    for (Value value : values) {
      if (value && equalities_.may_change(value->facts)) equalities_.resolve(graph.edit(value).facts);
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
      update(graph, graph.inputs()[index], index < inputs.size() ? inputs[index] : Facts{});
    }
    for (Node node : Walk(graph)) infer_node(graph, node);
    --depth_;
    return facts_of(graph.outputs());
  }

  void infer_node(Graph& graph, Node node) {
    constexpr size_t most_nested_visits = 5'000'000;
    if (&graph != main_ && ++nested_visits_ > most_nested_visits) {
      throw Error("its functions and loops expand to more than {} nodes", most_nested_visits);
    }
    if (!equalities_.empty()) resolve_all(graph, node->inputs());
    if (resume_ && &graph == main_ && Freshness::holds(node, opset_)) {
      if (node->output()) passed_over_.push_back(node->output());
      return;
    }
    check_arity(node);
    List<Facts> outputs;
    bool repeats = false;  // whether the same inputs would give the same facts, and teach nothing else
    if (node->callee || (graph.may_have_subgraphs() && !node->subgraphs().empty())) {
      outputs = infer_nested(node);
    } else {
      ShapeContext context = apply_shape_rule(node);
      // Elsewhere an equality holds only while that branch, iteration or call runs.
      for (size_t i = 0; &graph == main_ && i < context.equalities.size(); ++i) {
        equalities_.learn(context.equalities[i].first, context.equalities[i].second);
      }
      outputs = std::move(context.outputs);
      if (&graph == main_ && !outputs.empty()) follow_broadcasts(node, outputs[0]);
      repeats = &graph == main_ && context.equalities.empty() && !node->is("Where");
    }
    outputs.resize(node->outputs().size());
    for (size_t index = 0; index < outputs.size(); ++index) {
      Value output = node->output(index);
      if (output && update(graph, output, or_declared(std::move(outputs[index]), output)))
        repeats = repeats && has_no_unknowns(output->facts);
    }
    if (repeats) Freshness::record(node, opset_);
  }

  /// Returns whether the facts are new.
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

  /// The clean-up computes a broadcast size as `a == 1 ? b : a`. That is the same size again only if the two fit
  /// together, which an earlier node that broadcasts them proves.
  void follow_broadcasts(Node node, Facts& result) {
    note_broadcasts(result);
    Node test = node->is("Where") ? node->input(0)->producer() : nullptr;
    if (!test || !test->is("Equal") || test->input(0) != node->input(2) || test->input(1)->scalar() != 1.0) return;
    for (Value value : std::exchange(passed_over_, {})) note_broadcasts(value->facts);
    const Shape a = node->input(2)->facts.elements.value_or(Shape{});
    const Shape b = node->input(1)->facts.elements.value_or(Shape{});
    for (const Dim& whole : a.size() == 1 && b.size() == 1 ? broadcasts_.entries() : Shape{}) {
      if (broadcast(whole, a[0]) == whole && broadcast(whole, b[0]) == whole && !a[0].is_constant() &&
          !b[0].is_constant())
        result.elements = Shape{broadcast(a[0], b[0])};
    }
  }

  /// Exporters write wrong shapes, so a declaration counts only where inference has nothing to say.
  Facts or_declared(Facts facts, Value value) const {
    if (facts.type == ElementType::Unknown) facts.type = value->declared.type;
    if (facts.shape || !value->declared.shape) return facts;
    // A traced model declares the sizes of its example input, even where an operator computes them.
    const bool computed =
        value->producer() && (find_shape_rule(value->producer()->op) || !value->producer()->subgraphs().empty());
    const bool in_main = &value->graph()->root() == main_;
    for (Dim& size : facts.shape.emplace(*value->declared.shape)) {
      if (computed || !(size.is_constant() || (in_main && input_sizes_.find(size.text())))) size = Dim::unknown();
    }
    return facts;
  }

  List<Facts> infer_nested(Node node) {
    const List<Graph*> graphs = node->subgraphs();
    if (node->is("If") && graphs.size() == 2) {
      const List<Facts> first = infer_graph(*graphs[0], {});
      List<Facts> outputs = infer_graph(*graphs[1], {});
      Generaliser generalise;
      for (size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = i < first.size() ? generalise(first[i], outputs[i]) : Facts{};
      return outputs;
    }
    if (node->is("Loop") && graphs.size() == 1 && node->inputs().size() >= 2) return infer_loop(node, *graphs[0]);
    if (node->is("Scan") && graphs.size() == 1 && node->graph()->opset() >= 9) return infer_scan(node, *graphs[0]);
    for (Graph* graph : graphs) infer_graph(*graph, declared_inputs(*graph));
    return node->callee && stage_ != Stage::Uncalled ? infer_call(node) : List<Facts>{};
  }

  List<Facts> declared_inputs(const Graph& body) const {
    List<Facts> inputs;
    for (Value input : body.inputs()) inputs.push_back(or_declared({}, input));
    return inputs;
  }

  List<Facts> infer_call(Node call) {
    List<Facts> arguments = facts_of(call->inputs());
    arguments.resize(call->callee->inputs().size());
    if (const std::string key = address_key(call->callee);
        stage_ == Stage::Main && !calls_.add(key, {arguments, depth_})) {
      Calls& calls = calls_[key];
      Generaliser generalise;
      for (size_t i = 0; i < arguments.size(); ++i) calls.arguments[i] = generalise(calls.arguments[i], arguments[i]);
      calls.depth = std::max(calls.depth, depth_);
    }
    return infer_graph(*call->callee, arguments);
  }

  /// Supposes that each carried value keeps its shape, and gives up each size for which the body does not confirm it.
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
      results = infer_graph(body, inputs);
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
      // The last iteration leaves other sizes than it was given.
      outputs.push_back(Generaliser()(inputs[i], {inputs[i].type, initial[i].shape}));
    }
    for (size_t i = inputs.size() - 1; i < results.size(); ++i) outputs.push_back({results[i].type});
    return outputs;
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

  /// The standard has each state keep its shape.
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
    List<Facts> outputs = infer_graph(body, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = i < states ? inputs[i] : Facts{outputs[i].type};
    return outputs;
  }

  Graph* main_ = nullptr;
  int64_t opset_ = 0;
  bool resume_ = false;
  Values passed_over_;  // their broadcasts are noted when one is asked for
  Equalities equalities_;
  Table<size_t> input_sizes_;
  Table<Dim> broadcasts_;
  Table<Calls> calls_;
  Stage stage_ = Stage::Main;
  size_t depth_ = 0;
  size_t nested_visits_ = 0;
};

}  // namespace detail

/// Sorts every graph and works out the facts of every value: its type, its symbolic shape and, for shape tensors, its
/// contents. The facts hold for all inputs that honour the declared shapes and on which the model runs.
/// `load` calls this, and rewrites keep the facts; call it yourself after building or editing a graph by hand.
inline void infer_shapes(Model& model) { detail::ShapeInference().run(model, false); }

}  // namespace graft
