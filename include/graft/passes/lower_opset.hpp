#pragma once

#include <graft/passes/dead_code.hpp>
#include <graft/passes/raise_opset.hpp>

namespace graft {

namespace detail {

/// The respelling of one node for an earlier opset. The constructor changes nothing, and throws if it is impossible.
class Downgrade {
 public:
  Downgrade(Graph& graph, Node node, int64_t to)
      : graph_(&graph),
        node_(node),
        to_(to),
        old_(schema_of(node)),
        new_(find_schema(node->op, to)),
        inputs_(node->inputs()) {
    require(first_opset(node->op) <= to, "it came with opset {}", first_opset(node->op));
    if (old_ == new_) {
      attributes_ = node->attributes;
      return;
    }
    require_same_meaning();
    for (const AttributeSchema& known : old_->attributes) carry_over(known);
    while (!inputs_.empty() && !inputs_.back()) inputs_.pop_back();
    for (size_t index = 0; index < inputs_.size(); ++index) require_input(index);
    for (Value output : node->outputs()) {
      if (!output) continue;
      require(new_->output(output->output_index()) != nullptr, "it has no output {} there", output->output_index());
      require(find_schema("Identity", to)->inputs[0].takes(output->type()), "{} came later", output->type());
    }
  }

  void apply() {
    graph_->edit(node_).attributes = attributes_;
    if (node_->is("Resize") && passes(13)) {  // `roi` and `scales` are required, and may be empty
      inputs_.resize(std::max<size_t>(inputs_.size(), 3));
      for (Value* list : {&inputs_[1], &inputs_[2]})
        *list = *list ? *list : graph_->add_constant(Tensor::of(ElementType::Float32, {0}, List<float>{}));
    }
    graph_->set_inputs(node_, inputs_);
  }

 private:
  bool passes(int64_t version) const { return to_ < version && version <= graph_->opset(); }
  bool has_text(const char* name, std::string_view texts) const {
    const Attribute* written = node_->find_attribute(name);
    return written && has_word(texts, written->as_string());
  }

  /// The changes that the signatures do not show.
  void require_same_meaning() const {
    if (has_word("Softmax LogSoftmax Hardmax", node_->op) && passes(13)) {
      const int64_t axis = int_attribute(node_, "axis", -1);
      require(axis == -1 || axis + 1 == std::ssize(node_->input(0)->shape()), "its axis is not the last");
    }
    const bool has_later_mode =
        (node_->op.starts_with("Scatter") && passes(18) && has_text("reduction", "max min")) ||
        (node_->is("Pad") && passes(19) && has_text("mode", "wrap")) ||
        (node_->is("Resize") && passes(19) && has_text("coordinate_transformation_mode", "half_pixel_symmetric"));
    require(!has_later_mode, "its mode came later");
    const bool overhangs = node_->is("AveragePool") && int_attribute(node_, "ceil_mode", 0) != 0;
    require(!overhangs || !passes(19), "its windows are counted otherwise there");
    require(!node_->is("GroupNormalization"), "its inputs have another meaning there");
    if (Value mask = node_->is("Attention") && passes(24) ? node_->input(3) : nullptr) {
      const Dim keys = node_->input(1)->dim(-2) + (node_->input(4) ? node_->input(4)->dim(-2) : 0);
      require(relations_of(*graph_).resolve(keys) == mask->dim(-1), "its mask may be shorter than its keys");
    }
    require(!node_->is("GridSample") || !passes(20) || node_->input(0)->rank() == 4, "it takes only images there");
  }

  void carry_over(const AttributeSchema& known) {
    const AttributeSchema* earlier = new_->attribute(known.name);
    std::optional<Attribute> value = attribute(node_, known.name);
    if (known.input && earlier && !earlier->input) {
      if (*known.input < inputs_.size()) inputs_[*known.input] = nullptr;
      if (!value || (value->kind == Attribute::Kind::IntList && value->ints.empty())) return;
      require(value->kind != Attribute::Kind::Opaque, "its {} is known only at run time", known.name);
      value->kind = earlier->kind;
    } else if (known.input || !value) {
      return;
    }
    if (!earlier) {
      require(is_default(*value, node_) || is_idle(*value), "it has no {} there", known.name);
      return;
    }
    if (node_->is("GridSample") && known.name == "mode" && passes(20) && value->as_string() != "nearest")
      value->strings[0].insert(0, "bi");
    const bool is_implied = !node_->find_attribute(known.name) && earlier->default_value &&
                            have_same_value(*value, *earlier->default_value);
    if (!is_implied) attributes_.push_back(*value);
  }

  /// Whether the earlier version does what this attribute asks for without having it.
  bool is_idle(const Attribute& value) const {
    if (value.name == "coordinate_transformation_mode") return value.as_string() == "output_half_pixel";
    if (value.name == "noop_with_empty_axes") return !ints_attribute(node_, "axes", {}).empty();
    if (value.name == "axis" && node_->op.ends_with("uantizeLinear")) return node_->input(1)->rank() == 0;
    if (value.name == "saturate" || value.name == "round_mode") return true;  // they concern types that came with them
    if (value.name == "num_outputs")
      return divide_exactly(node_->input(0)->dim(int_attribute(node_, "axis", 0)), value.as_int()).has_value();
    if (value.name != "allowzero") return false;
    const Shape& from = node_->input(0)->shape();
    const Shape sizes = node_->input(1)->facts.elements.value_or(node_->output()->shape());
    bool copies_no_size = true;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      copies_no_size = copies_no_size && (sizes[axis] == -1 || (axis < from.size() && from[axis] == sizes[axis]) ||
                                          relations_of(*graph_).nonzero(sizes[axis]) != NonZero::Unproven);
    }
    require(copies_no_size, "a size may be 0, which would then copy the input's; fixed sizes settle that");
    return true;
  }

  void require_input(size_t index) const {
    if (!inputs_[index]) return;
    const Parameter* parameter = new_->input(index);
    require(parameter != nullptr, "it has no input {} there", old_->input(index)->name);
    const ElementType type = inputs_[index]->type();
    require(parameter->takes(type), "it takes no {} there", type);
    for (size_t other = 0; other < index && !parameter->type_variable.empty(); ++other) {
      const bool is_tied = inputs_[other] && new_->input(other)->type_variable == parameter->type_variable;
      require(!is_tied || inputs_[other]->type() == type, "its inputs must have one type there");
    }
  }

  Graph* graph_;
  Node node_;
  int64_t to_;
  const OperatorSchema* old_;
  const OperatorSchema* new_;
  Values inputs_;
  Attributes attributes_;
};

}  // namespace detail

/// Lowers the standard opset of the model and its functions to `version`, where each node only has to be respelled.
/// `rules::convert_opset` first replaces the operators that are newer. It throws, with each operator that is in the
/// way, and then leaves the model unchanged.
inline void lower_opset(Model& model, int64_t version) {
  if (version < lowest_converted_opset) throw Error("opset {} is older than {}", version, lowest_converted_opset);
  List<detail::Downgrade> downgrades;
  detail::Map<std::string, std::pair<std::string, size_t>>
      obstacles;  // by operator and reason: the first, and how many
  for (Graph* graph : model.graphs()) {
    for (Node node : graph->opset() > version ? graph->nodes() : List<Node>{}) {
      try {
        if (detail::is_standard(node)) {
          downgrades.push_back({*graph, node, version});
        } else {
          detail::require_unversioned(node);
        }
      } catch (const Error& error) {
        auto& [first, count] = obstacles[node->op + error.what()];
        if (count++ == 0) first = fmt::format("{}: {}", node->describe(), error.what());
      }
    }
  }
  std::string text;
  for (const auto& [first, count] : obstacles.entries())
    text += fmt::format("\n  {}{}", first, count > 1 ? fmt::format(" (and {} more like it)", count - 1) : "");
  if (!text.empty()) throw Error("the model cannot be lowered to opset {}:{}", version, text);
  for (detail::Downgrade& downgrade : downgrades) downgrade.apply();
  for (Graph* graph : model.graphs()) {
    for (OpsetImport& import : graph->opsets) {
      if (import.domain.empty()) import.version = std::min(import.version, version);
    }
  }
  // A runtime that needs the older opset does not load a newer IR version either. Functions may depend on theirs.
  if (model.functions.empty()) model.ir_version = std::min(model.ir_version, detail::ir_version_of(version));
  remove_dead_code(model);
  infer_shapes(model);
}

}  // namespace graft
