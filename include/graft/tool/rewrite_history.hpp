#pragma once
// Checks many rewrites in one run. A snapshot of the model computes the old values. Copies of the nodes that rules and
// the clean-up made later are evaluated alongside, on the snapshot's values. Later checks read the old value in place
// of its replacement, so every check starts from the same numbers and errors do not propagate.

#include <graft/ir/copy.hpp>
#include <graft/rewrite/driver.hpp>
#include <graft/runner/comparison.hpp>

namespace graft::detail {

/// The nodes that the rewrite makes dead, each after its users.
inline List<Node> replaced_nodes(const Proposal& proposal) {
  std::unordered_set<Value> kept(proposal.new_values.begin(), proposal.new_values.end());
  for (Node node :
       nodes_for(proposal.new_values, [&](Value value) { return !proposal.new_nodes.contains(value->producer()); }))
    kept.insert(node->inputs().begin(), node->inputs().end());
  List<Node> gone;
  std::unordered_set<Node> is_gone;
  const auto is_read = [&](Value value) {
    return value && !proposal.old_values.contains(value) &&
           (kept.contains(value) || std::any_of(value->uses().begin(), value->uses().end(),
                                                [&](const Use& use) { return !is_gone.contains(use.node); }));
  };
  for (Values pending = proposal.old_values; !pending.empty();) {
    Value value = pending.pop_back();
    Node node = value ? value->producer() : nullptr;
    if (!node || is_gone.contains(node)) continue;
    if (!proposal.old_values.contains(value) && std::any_of(node->outputs().begin(), node->outputs().end(), is_read))
      continue;
    is_gone.insert(gone.push_back(node));
    pending.append(node->inputs());
  }
  return gone;
}

class RewriteHistory {
 public:
  /// The outcome of one rewrite's check in one run.
  struct Finding {
    size_t rewrite;
    /// `changes "y"` or `fails`; empty if it agrees.
    std::string verb{};
    std::string details{};
  };

  /// With `measures_noise`, each check also runs the replaced nodes with perturbed rounding, and allows for that noise.
  RewriteHistory(const Model& model, const Device& device, const VerifyOptions& options, bool measures_noise)
      : device_(&device),
        options_(&options),
        measures_noise_(measures_noise && !options.tolerance),
        snapshot_(take_snapshot(model)),
        interpreter_(snapshot_, device, options.seed) {
    interpreter_.weight_budget = compared_weight_budget;
    interpreter_.attend = [this](size_t index, const std::shared_ptr<Frame>& frame) { attend(index, frame); };
    interpreter_.observe = [this](Value value, Array& result) {
      if (const auto draw = draws_.find(value->producer()); draw != draws_.end())
        result = rounded_otherwise(value->producer(), result, draw->second);
    };
  }
  RewriteHistory(const RewriteHistory&) = delete;
  RewriteHistory& operator=(const RewriteHistory&) = delete;
  ~RewriteHistory() = default;

  /// False if the model has changed in ways that the snapshot cannot follow, such as a new opset or other types.
  bool record(const Proposal& proposal, size_t rewrite, bool skips_padding) try {
    const List<Node> replaced = replaced_nodes(proposal);
    // From the replaced nodes alone, so that a rule cannot earn a wider tolerance by rounding more.
    Check check{rewrite, options_->tolerance.value_or(tolerance_for(replaced)), skips_padding};
    Watch watch{&twin_of(*proposal.old_values[0]->graph()), {}};
    for (size_t index = 0; index < proposal.old_values.size(); ++index) {
      Pair& pair = check.pairs.push_back(
          {proposal.old_values[index]->name, twin_of(proposal.old_values[index]), twin_of(proposal.new_values[index])});
      for (uint64_t draw = 0; measures_noise_ && draw < rounding_draws; ++draw)
        pair.noisy.push_back(noisy_twin(proposal.old_values[index], replaced, draw));
      watch.values.append(pair.noisy);
      watch.values.append({pair.expected, pair.actual});
    }
    for (size_t index = 0; index < check.pairs.size(); ++index) {
      if (proposal.new_nodes.contains(proposal.new_values[index]->producer()))
        twins_[proposal.new_values[index]->id()] = check.pairs[index].expected;
    }
    checks_.push_back(std::move(check));
    interpreter_.watches.push_back(std::move(watch));
    return true;
  } catch (const Outdated&) {
    return false;
  }

  /// Returns the snapshot's outputs. `findings` gets an entry for each check that the run reaches.
  List<Tensor> run(const NamedTensors& feed, const PaddedTokens& padded, List<Finding>& findings) {
    padded_ = &padded;
    findings_ = &findings;
    visits_ = List<size_t>(checks_.size(), 0);
    const Graph& graph = snapshot_.graph();
    return download_outputs(graph,
                            interpreter_.run(upload_feed(graph, in_precision_of(graph, feed), device_->backend())));
  }

 private:
  struct Outdated : std::exception {};

  struct Pair {
    std::string name;
    Value expected;
    Value actual;
    Values noisy{};
  };

  struct Check {
    size_t rewrite;
    double tolerance;
    bool skips_padding;
    List<Pair> pairs{};
  };

  Model take_snapshot(const Model& model) {
    ModelCopier copier;
    Model snapshot = copier.copy(model);
    const List<Graph*> copies = snapshot.graphs();
    for (size_t index = 0; const Graph* graph : model.graphs()) {
      graphs_[graph] = copies[index++];
      Values values = graph->inputs();
      for (Node node : graph->nodes()) values.append(node->outputs());
      for (Value value : values) {
        if (value) twins_[value->id()] = copier.twin(value);
      }
    }
    return snapshot;
  }

  Graph& twin_of(const Graph& graph) const {
    const auto found = graphs_.find(&graph);
    if (found == graphs_.end() || found->second->opset() != graph.opset()) throw Outdated();
    return *found->second;
  }

  /// The snapshot's counterpart of a value whose producer is already copied. A constant may have been changed in place,
  /// so it is copied each time.
  Value known_twin(Value value) {
    if (value->tensor && !value->is_input())
      return constants_.push_back(twin_of(*value->graph()).stage_constant(*value->tensor)).get();
    const auto found = twins_.find(value->id());
    if (found == twins_.end() || !twin_of(*value->graph()).sees(found->second->graph())) throw Outdated();
    const ElementType type = found->second->type();
    if (type != value->type() && type != ElementType::Unknown && value->type() != ElementType::Unknown)
      throw Outdated();
    return found->second;
  }

  Node copy_node(Node node, const std::function<Value(Value)>& twin) {
    if (!node->subgraphs().empty() || has_trait(node, Trait::Random)) throw Outdated();
    Values inputs;
    for (Value input : node->inputs()) inputs.push_back(input ? twin(input) : nullptr);
    Graph& graph = twin_of(*node->graph());
    NodeData& copy = *nodes_.push_back(graph.stage_node(node->op, inputs, node->attributes, node->outputs().size()));
    copy.written_as = node->describe();
    copy.callee = node->callee ? &twin_of(*node->callee) : nullptr;
    for (size_t index = 0; index < node->outputs().size(); ++index) {
      if (node->output(index)) graph.edit(copy.output(index)).facts = node->output(index)->facts;
      if (!node->output(index)) copy.omit_output(index);
    }
    return &copy;
  }

  Value twin_of(Value value) {
    for (Node node : nodes_for({value}, [&](Value other) { return twins_.contains(other->id()); })) {
      Node copy = copy_node(node, [&](Value input) { return known_twin(input); });
      for (Value output : node->outputs()) {
        if (output) twins_.try_emplace(output->id(), copy->output(output->output_index()));
      }
    }
    return known_twin(value);
  }

  Value noisy_twin(Value value, const List<Node>& replaced, uint64_t draw) {
    std::unordered_map<Node, Node> copies;
    const auto twin = [&](Value other) {
      const auto copy = copies.find(other->producer());
      return copy == copies.end() ? twin_of(other) : copy->second->output(other->output_index());
    };
    const auto stays = [&](Value other) {
      Node node = other->producer();
      return !replaced.contains(node) || !node->subgraphs().empty() || has_trait(node, Trait::Random);
    };
    for (Node node : nodes_for({value}, stays)) {
      Node copy = copy_node(node, twin);
      draws_[copies[node] = copy] = draw;
    }
    return twin(value);
  }

  void attend(size_t index, const std::shared_ptr<Frame>& frame) {
    constexpr size_t most_visits = 4;  // of a loop's body or a function
    if (visits_[index]++ >= most_visits) return;
    const Check& check = checks_[index];
    Finding& finding = findings_->push_back({check.rewrite});
    const auto error = failure_of([&] {
      for (const Pair& pair : check.pairs) {
        const Tensor expected = interpreter_.evaluate(frame, pair.expected).tensor();
        const List<uint8_t> skip =
            check.skips_padding ? padded_->flags(pair.expected, expected.shape()) : List<uint8_t>{};
        const Difference found = compare(expected, interpreter_.evaluate(frame, pair.actual).tensor(), skip);
        const auto explains = [&](Value noisy) {
          const auto scratch = std::make_shared<Frame>(frame->graph, frame, frame->arguments);
          return is_explained(found.error,
                              compare(expected, interpreter_.evaluate(scratch, noisy).tensor(), skip).error);
        };
        if (found.error <= check.tolerance || std::any_of(pair.noisy.begin(), pair.noisy.end(), explains)) continue;
        finding = {check.rewrite, fmt::format("changes {:?}", pair.name),
                   fmt::format("{}, and the tolerance is {:.0e}", found.text(), check.tolerance)};
        return;
      }
    });
    if (error) finding = {check.rewrite, "fails", *error};
  }

  const Device* device_;
  const VerifyOptions* options_;
  bool measures_noise_;
  std::unordered_map<const Graph*, Graph*> graphs_;
  std::unordered_map<uint64_t, Value> twins_;  // by id, since addresses are reused
  Model snapshot_;
  List<std::unique_ptr<NodeData>> nodes_;
  List<std::unique_ptr<ValueData>> constants_;
  std::unordered_map<Node, uint64_t> draws_;
  List<Check> checks_;
  Interpreter interpreter_;
  const PaddedTokens* padded_ = nullptr;
  List<Finding>* findings_ = nullptr;
  List<size_t> visits_;
};

}  // namespace graft::detail
