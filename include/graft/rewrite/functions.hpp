#pragma once
// Outlining: moving matched nodes into a model-local function.

#include <graft/ir/copy.hpp>
#include <graft/support/parse_integer.hpp>

namespace graft::detail {

inline std::string operator_of(const Function& function) { return function.domain + "::" + function.name; }

inline Graph* find_function(const Model& model, std::string_view op) {
  for (const Function& function : model.functions) {
    if (operator_of(function) == op) return function.body.get();
  }
  return nullptr;
}

/// A body has the facts that all of its calls share, so a new call voids them until the next inference.
inline void forget_facts(Graph& body) {
  Set<Graph*> seen;
  for (List<Graph*> pending{&body}; !pending.empty();) {
    Graph& graph = *pending.pop_back();
    if (!seen.add(&graph)) continue;
    graph.size_relations = nullptr;
    Values values = graph.inputs();
    for (Node node : graph.nodes()) {
      values.append(node->outputs());
      pending.append(node->callee ? List{node->callee} : node->subgraphs());
    }
    for (Value value : values) {
      if (value && !value->constant()) graph.edit(value).facts = {};
    }
  }
}

class Outliner {
 public:
  /// The values that the call reads, and the body that computes `results` from them.
  Values arguments;
  Function function;

  /// `arguments` begin with `first`, at which the body ends too.
  Outliner(const List<Node>& matched, const Values& results, const Values& first) {
    for (Node node : matched) matched_.add(node);
    for (Value value : first) add_argument(value);
    for (Value result : results) visit(result);
    const Graph& caller = results[0]->graph()->root();
    Graph& body = *function.body;
    body.is_function = true;
    body.opsets = caller.opsets;
    body.infer_node = caller.infer_node;
    copier_.copy(nodes_, body);
    for (Value result : results)
      body.add_output(copier_.twin(result), {fmt::format("result{}", body.outputs().size()), {}});
    for (Node node : body.nodes()) strip(node, body);
  }

  /// Names the function `op`, or `op_2` and so on if the model has another body under that name. Returns the body of
  /// an equal function that the model has already; else null.
  Graph* take_name(const Model& model, const std::string& op) {
    const size_t separator = op.rfind("::");
    if (separator == 0 || separator == std::string::npos || op.ends_with(':'))
      throw Bug("a function needs a domain, as in \"my.domain::Name\", and {:?} has none", op);
    function.domain = op.substr(0, separator);
    for (int number = 1;; ++number) {
      function.name = op.substr(separator + 2) + (number == 1 ? "" : fmt::format("_{}", number));
      function.body->name = function.name;
      Graph* taken = find_function(model, operator_of(function));
      if (!taken || are_equal(*taken, *function.body)) return taken;
    }
  }

  /// Whether `graph` is in a function that `take_name` would have given this name.
  static bool is_within(const Graph& graph, const Model& model, const std::string& op) {
    return std::any_of(model.functions.begin(), model.functions.end(), [&](const Function& other) {
      const std::string name = operator_of(other);
      return other.body.get() == &graph.root() &&
             (name == op || (name.starts_with(op + '_') && parse_integer(name.substr(op.size() + 1))));
    });
  }

 private:
  void add_argument(Value value) {
    if (!value) throw Bug("an argument of the function is null");
    Value parameter = function.body->add_input(fmt::format("argument{}", arguments.size()), {});
    arguments.push_back(value);
    if (seen_.add(value)) copier_.set_twin(value, parameter);
  }

  /// In post-order, so that equal matches give equal bodies. Scalars and sizes go into the body, and weights do not.
  void visit(Value value) {
    if (!value || seen_.contains(value)) return;
    Node node = value->producer();
    const Tensor* constant = value->constant();
    if (constant && (constant->count() <= 1 || value->facts.elements) && constant->is_readable()) {
      seen_.add(value);
      copier_.set_twin(value, function.body->add_constant(*constant));
    } else if (!matched_.contains(node)) {
      add_argument(value);
    } else {
      if (node->is("SimplifiedLayerNormalization")) throw NodeError(node, "ONNX Runtime cannot load it in a function");
      for (Value output : node->outputs()) {
        if (output && !seen_.add(output))
          throw Bug("{:?} is an argument, and its node is in the function", output->name);
      }
      for (Value input : dependencies(node)) visit(input);
      nodes_.push_back(node);
    }
  }

  /// Removes what holds for one call only.
  static void strip(Node node, Graph& body) {
    NodeData& data = body.edit(node);
    for (const Attribute& attribute : data.attributes) {
      if (!attribute.reference.empty()) throw NodeError(nullptr, "an attribute comes from the function around it");
    }
    data.name = data.written_as = data.passthrough = data.kept_shapes = {};
    data.provenance = {};
    for (Value output : node->outputs()) {
      if (!output) continue;
      ValueData& value = body.edit(output);
      value.name = value.declaration = {};
      value.declared = {};
    }
  }

  static bool are_equal(const Graph& a, const Graph& b) {
    const List<Node> theirs = a.nodes();
    const List<Node> ours = b.nodes();
    if (a.inputs().size() != b.inputs().size() || theirs.size() != ours.size()) return false;
    Map<Value, Value> twins;
    const auto pair_up = [&](const Values& left, const Values& right) {
      for (size_t index = 0; index < std::min(left.size(), right.size()); ++index) twins[left[index]] = right[index];
      return left.size() == right.size();
    };
    const auto are_twins = [&](const Values& left, const Values& right) {
      return std::equal(left.begin(), left.end(), right.begin(), right.end(), [&](Value x, Value y) {
        if (x && y && x->constant() && y->constant()) return detail::are_equal(*x->constant(), *y->constant());
        return twins[x] == y;
      });
    };
    const auto is_same = [](const Attribute& x, const Attribute& y) {
      return x.name == y.name && have_same_value(x, y);
    };
    bool equal = pair_up(a.inputs(), b.inputs());
    for (size_t index = 0; equal && index < ours.size(); ++index) {
      const NodeData& x = *theirs[index];
      const NodeData& y = *ours[index];
      const bool is_swapped = has_trait(&x, Trait::Commutative) && x.inputs().size() == 2 &&
                              are_twins({x.input(1), x.input(0)}, y.inputs());
      equal = x.op == y.op && x.callee == y.callee && (is_swapped || are_twins(x.inputs(), y.inputs())) &&
              pair_up(x.outputs(), y.outputs()) &&
              std::equal(x.attributes.begin(), x.attributes.end(), y.attributes.begin(), y.attributes.end(), is_same);
    }
    return equal && are_twins(a.outputs(), b.outputs());
  }

  Set<Node> matched_;
  Set<Value> seen_;
  List<Node> nodes_;
  ModelCopier copier_;
};

}  // namespace graft::detail
