#pragma once

#include <graft/analysis/layout.hpp>
#include <graft/rewrite/staging.hpp>
#include <graft/targets/builtin.hpp>

namespace graft {

/// How a rule makes its replacement. Nothing reaches the graph unless the rule returns and the driver accepts the
/// result. New values have facts at once, and can be matched.
class Builder {
 public:
  /// What `decline` and `keep` throw.
  using Declined = detail::Declined;

  Builder(detail::Staging& staging, const Target& target, const List<std::string>& allowed_assumptions)
      : staging_(&staging), target_(&target), allowed_(&allowed_assumptions) {}

  const Target& target() const { return *target_; }
  int64_t opset(std::string_view domain = "") const { return staging_->graph().opset(domain); }
  bool is_in_function() const { return staging_->graph().root().is_function; }

  /// The canonical form of a size that the rule has computed, or read from a value outside this branch or loop.
  Dim simplest(const Dim& size) const { return relations().resolve(size); }
  Shape simplest(Shape shape) const {
    for (Dim& size : shape) size = simplest(size);
    return shape;
  }
  /// False if a size of 0 makes the model fail, or breaks the standard.
  bool may_be_zero(const Dim& size) const { return relations().nonzero(simplest(size)) == detail::NonZero::Unproven; }

  /// Gives up on this match; the reason goes into the report. Asking for an unknown shape does the same.
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) const {
    throw Refusal(reason, std::forward<Args>(args)...);
  }
  template <class... Args>
  void require(bool condition, fmt::format_string<Args...> reason, Args&&... args) const {
    if (!condition) refuse(reason, std::forward<Args>(args)...);
  }
  /// The same, with the node that is to blame. The report names it in front of the reason.
  template <class... Args>
  [[noreturn]] void refuse(const Culprit& at_fault, fmt::format_string<Args...> reason, Args&&... args) const {
    throw NodeError(at_fault, reason, std::forward<Args>(args)...);
  }
  template <class... Args>
  void require(bool condition, const Culprit& at_fault, fmt::format_string<Args...> reason, Args&&... args) const {
    if (!condition) refuse(at_fault, reason, std::forward<Args>(args)...);
  }
  /// Skips this match without a report, for a site that turns out not to concern the rule.
  [[noreturn]] static void decline() { throw Declined(); }
  /// Like `decline`, for a site that is already fused, with the reason why it gets no better form. It is not a miss.
  [[noreturn]] static void keep(std::string reason) { throw Declined{std::move(reason)}; }
  /// Whether the target runs the form. For a rule that relies on it: the report names the release needed.
  bool uses(std::string_view form, ElementType type, const Dim& size = 0) const {
    if (!target().runs(form, type, size)) return false;
    staging_->needed_release = std::max(staging_->needed_release, target().first_to_run(form, type, size));
    return true;
  }
  void require_target(std::string_view form, ElementType type, const Dim& size = 0,
                      std::string_view what = "heads of size") const {
    require(target().runs(form, type), "target {} has no {} for {}", target().name, form, name_of(type));
    require(uses(form, type, size), "target {} has no {} for {} {}", target().name, form, what, size.text());
  }
  /// Refuses, unless the model has this opset or `optimize` can raise it that far. The rule then runs again.
  void require_opset(int64_t version, std::string_view why) const {
    if (opset() < version) throw detail::OpsetTooOld(version, opset(), why);
  }
  /// Refuses if something outside the match reads the contents of `value`. The driver would keep it for that user, so
  /// this is for rules that do not pay if it is computed twice.
  void require_unshared(Value value, std::string_view what) const {
    const List<Node>& matched = staging_->matched();
    for (const Use& use : value->uses()) {
      if (use.node->is_exit()) refuse(value->producer(), "{} ({:?}) must be kept as a graph output", what, value->name);
      if (matched.contains(use.node) || use.node->is("Shape") || use.node->is("Size")) continue;
      refuse(value->producer(), "{} ({:?}) must be kept for {}", what, value->name, use.node->describe());
    }
  }

  /// Whether every path from `value` reaches the match within a few nodes. `value`, or its Cast, may also be a graph
  /// output.
  bool ends_in_match(Value value) const { return !value || ends_in(staging_->matched(), value, 0); }

  /// The rule is right whatever attributes this matched node has. In an Op, `Ignore` says the same.
  void ignore_attributes(Node node) { staging_->ignore_attributes(node); }

  /// Whether the user allows this assumption about the inputs.
  bool may_assume(std::string_view name) const { return allowed_->contains(std::string(name)); }
  /// Like `may_assume`, for a rule that then relies on it. If the rule fires, the model records the assumption.
  bool assume(std::string_view name) {
    if (may_assume(name)) staging_->assumptions.push_back(std::string(name));
    return may_assume(name);
  }
  /// What the user should know about the result. It goes into the report if the rule fires.
  void note(std::string text) {
    if (!staging_->notes.contains(text)) staging_->notes.push_back(std::move(text));
  }
  /// For a result that is exact only at non-padding tokens. The report says so, the model records it, and checks skip
  /// the padded positions.
  void leave_padding_unspecified(std::string reason = "outputs at padded positions are unspecified") {
    note(std::move(reason));
    staging_->padding_unspecified = true;
  }
  /// Replaces another value of this graph along with the root, such as a KV cache that the new node extends.
  void replace(Value old_value, Value new_value) { staging_->replace(old_value, new_value); }
  /// Whether a node with these inputs could replace `value` without making a cycle.
  bool can_replace(Value value, const Values& inputs) const {
    if (staging_->is_staged(value)) return true;
    return value->producer() && value->graph() == &staging_->graph() && !staging_->depends(inputs, {value});
  }

  /// An attribute that the model's opset takes as an input becomes one. A new domain is imported at version 1.
  /// An unknown name, an attribute of the wrong kind and inputs of mixed types are a Bug.
  Value op(std::string name, Values inputs, const Attributes& attributes = {}) {
    return staging_->stage(std::move(name), std::move(inputs), attributes, 1).output();
  }
  /// With the inputs by name. It is a template only so that `{}` selects the overload above.
  template <class = void>
  Value op(const std::string& name, const NamedInputs& inputs, const Attributes& attributes = {}) {
    return op(name, inputs.positional(name, opset()), attributes);
  }
  template <class = void>
  Values op_with_outputs(const std::string& name, const NamedInputs& inputs, size_t outputs,
                         const Attributes& attributes = {}, const List<size_t>& omitted = {}) {
    return op_with_outputs(name, inputs.positional(name, opset()), outputs, attributes, omitted);
  }
  /// The outputs listed in `omitted` are left out, and are null.
  Values op_with_outputs(std::string name, Values inputs, size_t outputs, const Attributes& attributes = {},
                         const List<size_t>& omitted = {}) {
    NodeData& node = staging_->stage(std::move(name), std::move(inputs), attributes, outputs);
    for (const size_t index : omitted) node.omit_output(index);
    return node.outputs();
  }

  /// A copy of `original`, with its name and provenance, that has these inputs, or its own if there are none. The
  /// `changed` attributes replace or join its own. Returns its first output; `producer()` has the others.
  Value copy(Node original, const Values& inputs, const Attributes& changed = {}) {
    Attributes attributes = changed;
    for (const Attribute& own : original->attributes) {
      if (std::none_of(changed.begin(), changed.end(), [&](const Attribute& other) { return other.name == own.name; }))
        attributes.push_back(own);
    }
    staging_->ignore_attributes(original);
    const std::string op = original->callee ? original->op : detail::verbatim_mark + original->op;
    NodeData& node =
        staging_->stage(op, inputs.empty() ? original->inputs() : inputs, attributes, original->outputs().size());
    node.name = original->name;
    node.callee = original->callee;
    node.provenance = original->provenance;
    node.written_as = original->describe();
    node.passthrough = original->passthrough;
    for (size_t index = 0; index < original->outputs().size(); ++index) {
      if (!original->output(index)) node.omit_output(index);
    }
    return *std::find_if(node.outputs().begin(), node.outputs().end() - 1, std::identity());
  }
  /// The same, with only these inputs changed.
  template <class = void>
  Value copy(Node original, const NamedInputs& inputs, const Attributes& changed = {}) {
    return copy(original, inputs.positional(original->op, opset(), original->inputs()), changed);
  }
  /// The same, with `new_input` as input `index`.
  Value copy(Node original, size_t index, Value new_input) {
    Values inputs = original->inputs();
    Value old_input = std::exchange(inputs.at(index), new_input);
    Value result = copy(original, inputs);
    const bool keeps_shape = is_view(original) && index == 0 && old_input->facts.shape == new_input->facts.shape;
    return keeps_shape && original->output()->has_shape() ? shaped(result, original->output()->shape()) : result;
  }

  /// Gives a new value the type and shape that inference cannot find, as after an operator without a record. They are
  /// saved with the model. A value that replaces another gets that one's by itself.
  Value declare(Value value, ElementType type, const Shape& shape) {
    staging_->declare(value, {type, shape});
    return value;
  }

  /// A graph for an attribute of If, Loop or Scan. `fill` gets its inputs, and returns its outputs. The nodes that this
  /// builder makes meanwhile go into it, and may read outer values.
  std::shared_ptr<Graph> graph(const List<Facts>& inputs, const std::function<Values(const Values&)>& fill) {
    return staging_->stage_graph(inputs, fill);
  }
  std::shared_ptr<Graph> graph(const std::function<Values()>& fill) {
    return graph({}, [&](const Values& /*inputs*/) { return fill(); });
  }

  /// Moves the matched nodes into the model-local function `domain::Name`, and returns the results of its call, one for
  /// each root. Its arguments are `first`, and then the other values that the nodes read, except scalars and sizes.
  /// Equal matches share a function, and others get `Name_2` and so on. Within those functions, it declines.
  Values outline(const std::string& name, const Values& first = {}) {
    return staging_->stage_call(name, first).outputs();
  }

  /// Rebuilds the root's node with other inputs. Its other outputs are replaced too.
  Value redo_root(Values inputs) {
    Node old = staging_->match().root()->producer();
    List<size_t> omitted;
    for (size_t index = 0; index < old->outputs().size(); ++index) {
      if (!old->output(index)) omitted.push_back(index);
    }
    const Values outputs = op_with_outputs(old->op, std::move(inputs), old->outputs().size(), old->attributes, omitted);
    for (Value output : old->outputs()) {
      if (output && output != staging_->match().root()) replace(output, outputs[output->output_index()]);
    }
    return outputs[staging_->match().root()->output_index()];
  }

  /// The same, with only these inputs changed.
  template <class = void>
  Value redo_root(const NamedInputs& changed) {
    Node old = staging_->match().root()->producer();
    return redo_root(changed.positional(old->op, opset(), old->inputs()));
  }

  Value constant(Tensor tensor) { return staging_->make_constant(std::move(tensor)); }
  /// Refuses a number that an integer type would change.
  Value scalar(ElementType type, double value) {
    Tensor tensor = Tensor::scalar(type, value);
    require(!is_integer(type) || tensor.only_value() == value, "{} cannot hold {}", type, value);
    return constant(std::move(tensor));
  }
  /// A weight derived from `sources`. It takes the name of the first, and records all in its provenance.
  Value weight(Tensor tensor, const Values& sources, const List<PackedSlice>& slices = {}) {
    ValueData& value = staging_->stage(std::move(tensor));
    value.name = sources.at(0)->name + (slices.empty() ? "" : ".packed");
    value.provenance = sources[0]->provenance;
    for (Value source : sources) value.provenance.add_sources(source->provenance);
    if (slices.empty()) return &value;
    List<std::string> scopes;
    for (const PackedSlice& slice : slices) scopes.push_back(slice.scope);
    value.provenance.scope = detail::common_scope(scopes);
    value.provenance.slices = slices;
    return &value;
  }

  /// A weight that is `source` times other numbers. Adapters then refuse its layer.
  Value rescaled_weight(Tensor tensor, Value source) {
    ValueData& value = staging_->stage(std::move(tensor));
    value.name = source->name;
    value.provenance = source->provenance;
    if (value.provenance.sources.empty()) value.provenance.sources = {source->name};
    value.provenance.is_rescaled = true;
    return &value;
  }

  // These add no node for a no-op, and return an earlier value if they would only undo the views that lead to `value`.

  Value cast(Value value, ElementType type) {
    return value->type() == type ? value : op("Cast", {value}, {{"to", type}});
  }
  Value scale(Value value, double factor) {
    return factor == 1 ? value : op("Mul", {value, scalar(value->type(), factor)});
  }
  Value transpose(Value value, const Ints& permutation) {
    return settle(op("Transpose", {value}, {{"perm", permutation}}));
  }
  /// Symbolic sizes are read from the graph's inputs, the match, or what `value` is a view of.
  Value reshape(Value value, const Shape& shape) {
    if (value->has_shape() && has_shape(value, shape)) return value;
    const bool reads_sizes = !detail::constant_reshape(value->facts.shape, shape, relations());
    return settle(
        shaped((reads_sizes ? sizes_around(value) : detail::SizeWriter(*staging_)).reshape(value, shape), shape));
  }
  /// Broadcasts `value` to `shape`, which must be the result's whole shape.
  Value expand(Value value, const Shape& shape) {
    if (has_shape(value, shape)) return value;
    Shape sizes = padded_to(simplest(value->shape()), shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const bool clashes = sizes[axis].at_least(2) && detail::are_unequal(sizes[axis], shape[axis]);
      if (clashes || value->rank() > shape.size())
        refuse("{} does not broadcast to {}", to_string(value->shape()), to_string(shape));
      sizes[axis] = sizes[axis] == shape[axis] ? 1 : shape[axis];
    }
    return settle(shaped(op("Expand", {value, sizes_around(value).write_list(sizes)}), shape));
  }
  /// `count` entries of one axis, `step` apart.
  Value slice(Value value, int64_t axis, int64_t start, int64_t count, int64_t step = 1) {
    if (value->dim(axis) == count) return value;
    const auto list = [&](int64_t number) { return constant(Tensor::of(Ints{number})); };
    return op("Slice", {value, list(start), list(start + (count - 1) * step + 1), list(axis), list(step)});
  }
  /// The int64 numbers from `first` up to `end`, in this shape.
  Value range(const Dim& first, const Dim& end, const Shape& shape) {
    detail::SizeWriter writer = sizes_around(nullptr);
    return reshape(op("Range", {writer.write(first, true), writer.write(end, true), writer.write(1, true)}), shape);
  }
  /// The sizes as an int64 list.
  Value sizes(const Shape& shape) { return sizes_around(nullptr).write_list(shape); }

 private:
  static bool ends_in(const List<Node>& matched, Value value, int depth) {
    constexpr int deepest = 8;
    for (const Use& use : value->uses()) {
      if (matched.contains(use.node) || use.node->is("Shape") || (use.node->is_exit() && depth == 0)) continue;
      if (use.node->is_exit() || depth == deepest) return false;
      for (Value output : use.node->outputs()) {
        if (output && !ends_in(matched, output, depth == 0 && use.node->is("Cast") ? 0 : depth + 1)) return false;
      }
    }
    return true;
  }

  const detail::SizeRelations& relations() const { return detail::relations_of(staging_->graph()); }

  bool has_shape(Value value, const Shape& shape) const {
    return value->shape() == shape || simplest(value->shape()) == simplest(shape);
  }

  Value shaped(Value value, const Shape& shape) {
    staging_->set_shape(value, shape);
    return value;
  }
  Value settle(Value value) const { return detail::without_idle_views(value, &staging_->graph()); }

  /// Size sources in order of preference: reading a size from a value that the rewrite makes dead would keep it alive.
  detail::SizeWriter sizes_around(Value value) const {
    detail::SizeWriter writer(*staging_);
    for (const Graph* graph = &staging_->graph(); graph; graph = graph->parent()) {
      for (Value input : detail::inputs_by_trust(*graph)) writer.offer(input);
    }
    const List<Node>& matched = staging_->matched();
    Values leaves;
    for (size_t index = matched.size(); index-- > 0;) {
      for (Value input : matched[index]->inputs()) {
        if (input && !matched.contains(input->producer())) leaves.push_back(input);
      }
    }
    if (value) leaves.push_back(value);
    for (Value leaf : leaves) {
      if (const Values chain = detail::view_chain(leaf, &staging_->graph()); !chain.empty()) writer.offer(chain.back());
    }
    for (Value leaf : leaves) writer.offer(leaf);
    return writer;
  }

  detail::Staging* staging_;
  const Target* target_;
  const List<std::string>* allowed_;
};

}  // namespace graft
