#pragma once

#include <graft/passes/graph_sink.hpp>

namespace graft {

namespace detail {

/// Opset 22 only added bfloat16 to these, and ONNX Runtime 1.24 or 1.32 has no kernel for the new versions.
inline constexpr std::string_view without_kernels_from_22 =
    "Bernoulli GlobalLpPool LpNormalization MaxRoiPool Multinomial RandomNormal RandomNormalLike RandomUniform "
    "RandomUniformLike RoiAlign";

/// The conversion of one node to a later opset. The constructor changes nothing, and throws if it is impossible.
class Upgrade {
 public:
  Upgrade(Graph& graph, Node node, int64_t to)
      : graph_(&graph), node_(node), from_(graph.opset()), to_(to), op_(node->op), attributes_(node->attributes) {
    require(from_ >= 7, "its opset is older than 7");
    require(!(op_ == "Scan" && passes(9)) && !(op_ == "GroupNormalization" && passes(21)),
            "its inputs have another meaning there");
    require(!(op_ == "Erf" && passes(13) && is_integer(node->output()->type())), "it no longer takes integers");
    require(!(op_ == "Dropout" && passes(10) && node->output(1)), "its mask has another type there");
    require(!(words_of(without_kernels_from_22).contains(op_) && passes(22)) && !(op_ == "Swish" && passes(25)),
            "ONNX Runtime has no kernel for it there");
    require(!(op_ == "HammingWindow" && passes(29)), "its coefficients are others there");
    require(!(op_.starts_with("ReduceLogSum") && passes(28) && is_integer(node->output()->type())),
            "it no longer takes integers");
    require(!(op_ == "Upsample" || op_ == "Resize") || from_ >= 11 || to_ >= 13,
            "it is converted only from opset 13 on");
    if (op_ == "BatchNormalization" && passes(14)) {
      require(node->outputs().size() == 1 && int_attribute(node, "spatial", 1) == 1, "it is training, or not spatial");
      remove("spatial");
    }
    if (op_ == "Scatter" && passes(11)) op_ = "ScatterElements";
    if ((op_ == "Softmax" || op_ == "LogSoftmax" || op_ == "Hardmax") && passes(13)) keep_softmax_rows();
    if ((op_ == "Upsample" || op_ == "Resize") && passes(13)) keep_resize_mode();
    if (op_ == "RoiAlign" && passes(16)) set({"coordinate_transformation_mode", "output_half_pixel"});
    if (op_ == "Split" && passes(18) && !node->input(1) && !node->find_attribute("split"))
      set({"num_outputs", node->outputs().size()});
    if (op_ == "DFT" && passes(20)) set(required_attribute(node, "axis"));
    if (op_ == "GridSample" && passes(20)) {
      const std::string mode = required_attribute(node, "mode").as_string();
      set({"mode", mode.starts_with("bi") ? mode.substr(2) : mode});
    }
    move_attributes_to_inputs();
    require_inputs();
  }

  /// The graph must already have its new opset.
  void apply() {
    NodeData& node = graph_->edit(node_);
    node.op = op_;
    node.attributes = attributes_;
    for (const auto& [index, value] : moved_) graph_->set_input(node_, index, value);
    for (const auto& [index, tensor] : constants_) graph_->set_input(node_, index, graph_->add_constant(tensor));
    if (!rows_from_) return;
    GraphSink sink(*graph_);
    Value input = node.input(0);
    Value rows = sink.make_node(op_, {sink.make_node("Flatten", {input}, {{"axis", *rows_from_}})}, attributes_);
    name_after(graph_->edit(rows->producer()), node_);
    const Values operands{rows, sink.make_node("Shape", {input}, {})};
    sink.succeed(node.output(),
                 sink.make_node("Reshape", operands, to_ >= 14 ? Attributes{{"allowzero", 1}} : Attributes{}));
  }

 private:
  bool passes(int64_t version) const { return from_ < version && version <= to_; }
  void require(bool condition, std::string_view otherwise) const {
    if (!condition) throw Error("{} cannot be converted: {}", node_->describe(), otherwise);
  }
  void remove(std::string_view name) {
    for (size_t index = attributes_.size(); index-- > 0;) {
      if (attributes_[index].name == name) attributes_.erase(&attributes_[index]);
    }
  }
  void set(Attribute attribute) {
    remove(attribute.name);
    attributes_.push_back(std::move(attribute));
  }

  /// Before opset 13, all axes from `axis` on were flattened into one row.
  void keep_softmax_rows() {
    const int64_t axis = required_attribute(node_, "axis").as_int();
    Value input = node_->input(0);
    const bool is_last = axis == -1 || (input->has_shape() && axis + 1 == std::ssize(input->shape()));
    const bool has_elements =
        input->has_shape() && relations_of(*graph_).nonzero(product(input->shape())) == NonZero::Always;
    require(is_last || to_ >= 14 || has_elements, "it may be empty, and Reshape has no allowzero there");
    if (!is_last) rows_from_ = axis;
    set({"axis", -1});
  }

  void keep_resize_mode() {
    if (from_ >= 11) {
      require(required_attribute(node_, "coordinate_transformation_mode").as_string() != "tf_half_pixel_for_nn",
              "its mode is gone");
      if (node_->input(3)) moved_.push_back({2, nullptr});
      return;
    }
    const Attribute scales =
        from_ < 9 ? required_attribute(node_, "scales") : attribute_from_input("", node_->input(1));
    bool enlarges = op_ == "Upsample" || !scales.floats.empty();
    for (const float scale : scales.floats) enlarges = enlarges && scale >= 1;
    require(enlarges || required_attribute(node_, "mode").as_string() != "nearest",
            "runtimes differ in which neighbour it takes when it shrinks");
    op_ = "Resize";
    remove("scales");
    set({"coordinate_transformation_mode", "asymmetric"});
    set({"nearest_mode", "floor"});
    moved_ = {{1, nullptr}, {2, node_->input(1)}};
    if (from_ < 9) constants_.push_back({2, attribute_as_input(op_, scales, nullptr)});
  }

  void move_attributes_to_inputs() {
    for (Attribute& attribute : std::exchange(attributes_, {})) {
      const auto input = input_for_attribute(op_, attribute.name, to_);
      if (!input) {
        attributes_.push_back(std::move(attribute));
        continue;
      }
      require(attribute.kind != Attribute::Kind::Opaque, "an attribute that the caller supplies is an input there");
      require(attribute.floats.empty() || is_arithmetic(node_->input(0)->type()), "the type of its input is unknown");
      constants_.push_back({*input, attribute_as_input(op_, attribute, node_->input(0))});
    }
  }

  /// An attribute that is missing in the old form would be a missing required input in the new one.
  void require_inputs() const {
    const OperatorSchema* schema = find_schema(op_, to_);
    for (size_t index = 0; schema && index < schema->least_inputs(); ++index) {
      bool is_given = node_->input(index) || schema->inputs[index].is_optional;
      for (const auto& constant : constants_) is_given = is_given || constant.first == index;
      require(is_given, "it lacks an attribute");
    }
  }

  Graph* graph_;
  Node node_;
  int64_t from_;
  int64_t to_;
  std::string op_;
  Attributes attributes_;
  List<std::pair<size_t, Value>> moved_;
  List<std::pair<size_t, Tensor>> constants_;
  std::optional<int64_t> rows_from_;
};

/// An unknown node in the default domain is versioned by the standard opset too. It may mean something else in the new
/// one, or be removed, as ImageScaler is from 10 on.
inline void require_unversioned(Node node) {
  const bool is_runtimes_own = node->is("LayerNormalization") || node->is("SimplifiedLayerNormalization");
  if (node->domain().empty() && !node->callee && !is_runtimes_own)
    throw Error("{} cannot be converted: its opset has no such operator in that form", node->describe());
}

/// The IR version that came out with an opset.
inline int64_t ir_version_of(int64_t opset) {
  constexpr std::array<int64_t, 7> first_opsets{15, 19, 21, 23, 24, 25, 28};
  int64_t version = 7;
  for (const int64_t first : first_opsets) version += opset >= first ? 1 : 0;
  return version;
}

}  // namespace detail

/// The opsets that a model can be converted to.
inline constexpr int64_t lowest_converted_opset = 11;
inline constexpr int64_t highest_converted_opset = detail::newest_opset;

/// Raises the standard opset of the model and its functions to `version`, and converts each node whose inputs,
/// attributes or defaults changed. If one cannot be converted, it throws and leaves the model unchanged.
inline void raise_opset(Model& model, int64_t version) {
  if (version < lowest_converted_opset || version > highest_converted_opset)
    throw Error("opset {} is not between {} and {}", version, lowest_converted_opset, highest_converted_opset);
  List<detail::Upgrade> upgrades;
  for (Graph* graph : model.graphs()) {
    if (graph->opset() >= version) continue;
    for (Value value : graph->initializers()) {
      if (value->pinned) throw Error("the model has training graphs");
    }
    for (Node node : graph->nodes()) {
      if (detail::is_standard(node)) {
        upgrades.push_back({*graph, node, version});
      } else {
        detail::require_unversioned(node);
      }
    }
  }
  for (Graph* graph : model.graphs()) {
    graph->import_domain("", version);
    for (OpsetImport& import : graph->opsets) {
      if (import.domain.empty()) import.version = std::max(import.version, version);
    }
  }
  model.ir_version = std::max(model.ir_version, detail::ir_version_of(version));
  for (detail::Upgrade& upgrade : upgrades) upgrade.apply();
  for (Graph* graph : model.graphs()) sort_nodes(*graph);
}

}  // namespace graft
