#pragma once

#include <graft/io/declarations.hpp>
#include <graft/io/names.hpp>
#include <graft/io/provenance_metadata.hpp>
#include <graft/ir/model.hpp>

namespace graft::detail {

/// Serialises a topologically sorted Model. The result refers to the model's tensors, without copying them.
class ModelWriter {
 public:
  /// Stores a tensor's bytes elsewhere and writes the fields that say where; or returns false to leave them inline.
  using Externalize = std::function<bool(const Tensor&, MessageWriter&)>;

  explicit ModelWriter(Externalize externalize = {}) : externalize_(std::move(externalize)) {}

  MessageWriter write(const Model& model) {
    using Field = field::Model;
    constexpr int64_t usual_opset = 14;  // for an Identity in a model that has no standard operator
    default_opset_ = model.graph().opset() > 0 ? model.graph().opset() : usual_opset;
    MessageWriter graph = write_graph(model.graph(), nullptr);
    MessageWriter proto;
    // Before IR version 4 every initializer had to be an input.
    proto.integer(Field::ir_version, wrote_constant_ && model.ir_version < 4 ? 4 : model.ir_version);
    proto.raw(model.passthrough).take_message(Field::graph, std::move(graph));
    put_names(proto, assumptions_key, model.assumptions);
    if (!model.needed_release.empty()) put_names(proto, release_key, {model.needed_release});
    if (model.padding_unspecified) put_names(proto, unspecified_key, {"padding"});
    Set<std::string> domains;
    List<OpsetImport> opsets = model.graph().opsets;
    for (const OpsetImport& import : opsets) domains.add(import.domain);
    for (const Function& function : model.functions) {
      proto.message(Field::functions, write_function(function));
      // Runtimes inline functions, and then look for their domains among the model's imports.
      for (const OpsetImport& import : function.body->opsets) {
        if (domains.add(import.domain)) opsets.push_back(import);
      }
    }
    if (wrote_identity_ && domains.add("")) opsets.push_back({"", default_opset_});
    write_opsets(opsets, Field::opset_import, proto);
    return proto;
  }

 private:
  static void write_opsets(const List<OpsetImport>& opsets, int number, MessageWriter& proto) {
    for (const OpsetImport& import : opsets) {
      proto.message(
          number,
          MessageWriter().text(field::Opset::domain, import.domain).integer(field::Opset::version, import.version));
    }
  }

  /// If `name` is empty, the tensor keeps its original name.
  MessageWriter write_tensor(const Tensor& tensor, const std::string& name = {}) const {
    using Field = field::Tensor;
    if (tensor.type() <= ElementType::Unknown) throw Error("cannot write tensor {:?}: it has no data type", name);
    MessageWriter proto;
    for (const int64_t size : tensor.shape()) proto.integer(Field::dims, size);
    proto.integer(Field::data_type, static_cast<int64_t>(tensor.type()));
    Message rest(tensor.passthrough);
    if (!name.empty()) {
      rest.all(Field::name);
      proto.text(Field::name, name);
    }
    if (tensor.has_bytes() && !(externalize_ && externalize_(tensor, proto))) proto.tensor(Field::raw_data, tensor);
    return std::move(proto.raw(rest.rest()));
  }

  void write_initializer(Value value, const std::string& name, MessageWriter& graph) {
    if (!value->tensor) {
      graph.text(field::Graph::sparse_initializer, value->sparse_tensor);
      return;
    }
    MessageWriter proto = write_tensor(*value->tensor, name);
    wrote_constant_ = wrote_constant_ || !value->is_input();
    // Provenance is not worth saving for a scalar or a shape.
    if (value->tensor->count() > (is_float(value->tensor->type()) ? 1 : Facts::most_elements)) {
      put_provenance(proto, field::Tensor::metadata_props, value->provenance,
                     implied_provenance(name, scope_of_readers(value)));
    }
    graph.message(field::Graph::initializer, proto);
  }

  MessageWriter write_graph(const Graph& graph, const GraphNames* outer) {
    using Field = field::Graph;
    const GraphNames names(graph, outer);
    MessageWriter proto;
    MessageWriter output_infos = write_nodes(graph, names, Field::node, Field::value_info, proto);
    proto.text(Field::name, graph.name.empty() ? "graph" : graph.name);
    MessageWriter constant_infos;
    for (Value value : graph.initializers()) {
      write_initializer(value, names.of(value), proto);
      if (!value->is_input()) write_value_info(value, names, Field::value_info, constant_infos);
    }
    for (Value input : graph.inputs()) {
      proto.message(Field::input, write_declaration(names.of(input), input->declaration, input->declared));
    }
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const Graph::OutputSlot& slot = graph.output_slots[index];
      // Only the main graph's outputs must have a type.
      const bool is_declared =
          graph.parent() || !slot.declaration.empty() || slot.declared.type != ElementType::Unknown;
      proto.message(Field::output, write_declaration(names.of_output(index), slot.declaration,
                                                     is_declared ? slot.declared : graph.outputs()[index]->facts));
    }
    proto.take_fields(std::move(constant_infos)).take_fields(std::move(output_infos));
    return std::move(proto.raw(graph.passthrough));
  }

  MessageWriter write_function(const Function& function) {
    using Field = field::Function;
    const Graph& graph = *function.body;
    const GraphNames names(graph, nullptr);
    MessageWriter proto;
    proto.text(Field::name, function.name).text(Field::domain, function.domain);
    write_opsets(graph.opsets, Field::opset_import, proto);
    for (const Attribute& attribute : function.defaults)
      proto.message(Field::attribute_proto, write_attribute(attribute, nullptr));
    for (Value input : graph.inputs()) proto.text(Field::input, names.of(input));
    for (size_t index = 0; index < graph.outputs().size(); ++index) proto.text(Field::output, names.of_output(index));
    Values described = graph.inputs();
    for (Value value : graph.initializers()) {  // a function has no initializers of its own
      if (!value->tensor) continue;
      const AttributeEncoding& encoding = encoding_of(Attribute::Kind::Tensor);
      MessageWriter attribute;
      attribute.text(field::Attribute::name, "value").message(encoding.field, write_tensor(*value->tensor));
      attribute.integer(field::Attribute::type, encoding.type);
      MessageWriter node;
      node.text(field::Node::output, names.of(value)).text(field::Node::op_type, "Constant");
      proto.message(Field::node, node.message(field::Node::attribute, attribute));
      described.push_back(value);
    }
    MessageWriter output_infos = write_nodes(graph, names, Field::node, Field::value_info, proto);
    for (Value value : described) write_value_info(value, names, Field::value_info, proto);
    if (wrote_identity_ && graph.opset() == 0) write_opsets({{"", default_opset_}}, Field::opset_import, proto);
    return std::move(proto.take_fields(std::move(output_infos)).raw(graph.passthrough));
  }

  static void write_value_info(Value value, const GraphNames& names, int number, MessageWriter& proto) {
    if (value && (!value->declaration.empty() || (value->declared.type != ElementType::Unknown && !value->is_output())))
      proto.message(number, write_declaration(names.of(value), value->declaration, value->declared));
  }

  /// Returns the value_info fields of the nodes' outputs, built in the same pass for cache locality.
  MessageWriter write_nodes(const Graph& graph, const GraphNames& names, int number, int info_number,
                            MessageWriter& proto) {
    MessageWriter infos;
    for (Node node : Walk(graph)) {
      proto.message(number, write_node(node, names));
      for (Value output : node->outputs()) write_value_info(output, names, info_number, infos);
    }
    join_outputs(graph, names, number, proto);
    return infos;
  }

  void join_outputs(const Graph& graph, const GraphNames& names, int number, MessageWriter& proto) {
    Set<std::string> joined;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      const std::string& source = names.of(graph.outputs()[index]);
      const std::string& output = names.of_output(index);
      if (source == output || !joined.add(output)) continue;
      wrote_identity_ = true;
      using Field = field::Node;
      proto.message(
          number,
          MessageWriter().text(Field::input, source).text(Field::output, output).text(Field::op_type, "Identity"));
    }
  }

  MessageWriter write_node(Node node, const GraphNames& names) {
    using Field = field::Node;
    const std::string& name = names.of(node);
    MessageWriter proto;
    proto.reserve(512);
    for (Value input : node->inputs()) proto.text(Field::input, names.of(input));
    for (Value output : node->outputs()) proto.text(Field::output, names.of(output));
    if (!name.empty()) proto.text(Field::name, name);
    proto.text(Field::op_type, node->op_type());
    for (const Attribute& attribute : node->attributes)
      proto.message(Field::attribute, write_attribute(attribute, &names));
    if (!node->domain().empty()) proto.text(Field::domain, node->domain());
    proto.raw(node->passthrough);
    if (!node->kept_shapes.empty()) add_entry(proto, Field::metadata_props, kept_shapes_key, node->kept_shapes);
    put_provenance(proto, Field::metadata_props, node->provenance,
                   implied_provenance(name, exported_scope(name, node->passthrough)));
    return proto;
  }

  static const AttributeEncoding& encoding_of(Attribute::Kind kind) {
    for (const AttributeEncoding& encoding : attribute_encodings) {
      if (encoding.kind == kind) return encoding;
    }
    throw Error("an opaque attribute has no encoding");
  }

  MessageWriter write_attribute(const Attribute& attribute, const GraphNames* names) {
    MessageWriter proto;
    proto.text(field::Attribute::name, attribute.name);
    if (attribute.kind != Attribute::Kind::Opaque) {
      const auto [kind, type, number] = encoding_of(attribute.kind);
      for (const int64_t value : attribute.ints) proto.integer(number, value);
      for (const float value : attribute.floats) proto.real(number, value);
      for (const std::string& value : attribute.strings) proto.text(number, value);
      for (const Tensor& tensor : attribute.tensors) proto.message(number, write_tensor(tensor));
      for (const auto& graph : attribute.graphs) proto.message(number, write_graph(*graph, names));
      proto.integer(field::Attribute::type, type);
    }
    return std::move(proto.raw(attribute.passthrough));
  }

  Externalize externalize_;
  bool wrote_constant_ = false;
  bool wrote_identity_ = false;
  int64_t default_opset_ = 0;
};

}  // namespace graft::detail
