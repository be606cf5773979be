#pragma once

#include <graft/io/data_locations.hpp>
#include <graft/io/declarations.hpp>
#include <graft/io/tensor_reader.hpp>
#include <graft/ir/model.hpp>
#include <graft/schema/registry.hpp>

namespace graft::detail {

inline std::string normal_domain(std::string_view domain) { return std::string(domain == "ai.onnx" ? "" : domain); }

/// Builds a Model from a serialised ModelProto, validating it on the way.
class ModelReader {
 public:
  explicit ModelReader(TensorReader& tensors) : tensors_(&tensors) {}

  Model read(Message proto) {
    using Field = field::Model;
    Model model;
    model.ir_version = proto.integer(Field::ir_version);
    if (!proto.has(Field::graph) || model.ir_version <= 0) throw_malformed();
    read_opsets(proto.all(Field::opset_import), model.graph());
    if (model.graph().opsets.empty()) throw Error("it imports no operator set, so it is truncated or too old");

    const Message::Views functions = proto.all(Field::functions);
    for (const std::string_view bytes : functions) declare_function(Message(bytes), model.functions.push_back({}));
    read_graph(tensors_->open(proto.only(Field::graph)), model.graph(), nullptr);
    for (size_t i = 0; i < functions.size(); ++i) read_function(tensors_->open(functions[i]), model.functions[i]);
    if (proto.has(Field::training_info)) {
      if (!data_locations(proto.peek(Field::training_info), Holder::Training).empty())
        throw Error("its training information has external data, which is not supported");
      for (Value value : model.graph().initializers()) model.graph().edit(value).pinned = true;
    }
    model.assumptions = take_names(proto, assumptions_key);
    model.needed_release = comma_separated(take_names(proto, release_key));
    model.padding_unspecified = take_names(proto, unspecified_key).contains("padding");
    model.passthrough = proto.rest();
    return model;
  }

 private:
  struct Scope {
    Scope* outer = nullptr;
    Map<std::string, Value> values{};
    Values constants{};
    /// `protos` are the graph's serialised nodes. `nodes` are the first of them, whose outputs are already defined.
    Graph* graph = nullptr;
    Message::Views protos{};
    List<Node> nodes{};

    Value own(std::string_view name) const {
      const Value* found = values.find(name);
      return found ? *found : nullptr;
    }
    Value define(Value value) {
      if (value->name.empty()) throw Error("an input or initializer has no name");
      if (!values.add(value->name, value)) throw Error("value {:?} is defined twice", value->name);
      return value;
    }
    size_t depth() const { return outer ? outer->depth() + 1 : 0; }
  };

  static std::string function_key(std::string_view domain, std::string_view name, std::string_view overload) {
    return fmt::format("{:?}{:?}{:?}", domain, name, overload);
  }

  void declare_function(Message proto, Function& function) {
    function.domain = normal_domain(proto.view(field::Function::domain));
    function.name = proto.view(field::Function::name);
    const std::string key = function_key(function.domain, function.name, proto.view(field::Function::overload));
    if (!functions_.add(key, function.body.get())) throw Error("function {:?} is defined twice", function.name);
  }

  static void read_opsets(const Message::Views& imports, Graph& graph) {
    for (const std::string_view bytes : imports) {
      Message import(bytes);
      graph.opsets.push_back({normal_domain(import.view(field::Opset::domain)), import.integer(field::Opset::version)});
      if (const OpsetImport& last = graph.opsets.back(); last.domain.empty() && last.version < 1)
        throw Error("it imports version {} of the default operator set", last.version);
    }
  }

  static void declare(ValueData& value, const Declaration& declaration) {
    value.declared = declaration.facts;
    value.declaration = declaration.rest;
  }

  /// Nodes may come in any order, so a name resolves to the outer scope only if no later node defines it.
  Value find(std::string_view name, Scope& scope) {
    Value value = scope.own(name);
    for (; !value && scope.nodes.size() < scope.protos.size(); value = scope.own(name)) define_next_node(scope);
    return value || !scope.outer ? value : find(name, *scope.outer);
  }

  void add_output(Graph& graph, Scope& scope, const Declaration& output) {
    Value value = find(output.name, scope);
    if (!value) throw Error("nothing produces the output {:?}", output.name);
    if (value->graph() == &graph && !value->is_input() && !output.rest.empty())
      graph.edit(value).declared = output.facts;
    graph.add_output(value, {output.name, output.rest, output.facts});
  }

  void read_initializers(Message& proto, Graph& graph, Scope& scope) {
    for (const std::string_view bytes : proto.all(field::Graph::initializer)) {
      Message tensor = tensors_->open(bytes);
      const Provenance provenance = take_provenance(tensor, field::Tensor::metadata_props);
      ValueData& value = graph.edit(graph.add_constant(tensors_->read(tensor)));
      value.name = tensor.view(field::Tensor::name);
      value.provenance = provenance;
      scope.constants.push_back(scope.define(&value));
    }
    for (const std::string_view bytes : proto.all(field::Graph::sparse_initializer)) {
      Message sparse(bytes);
      Message values = sparse.message(field::SparseTensor::values);
      auto value = std::make_unique<ValueData>();
      value->name = values.view(field::Tensor::name);
      if (values.has(field::Tensor::external_data) ||
          sparse.message(field::SparseTensor::indices).has(field::Tensor::external_data)) {
        throw Error("sparse tensor {:?} has external data, which is not supported", value->name);
      }
      value->sparse_tensor = bytes;
      value->pinned = true;
      scope.define(graph.adopt(std::move(value)));
    }
    for (const std::string_view bytes : proto.peek(field::Graph::quantization_annotation)) {
      for (const std::string_view entry : Message(bytes).all(field::TensorAnnotation::quant_parameter_tensor_names)) {
        if (Value value = scope.own(Message(entry).text(field::Entry::value))) graph.edit(value).pinned = true;
      }
    }
  }

  void read_graph(Message proto, Graph& graph, Scope* outer) {
    using Field = field::Graph;
    constexpr size_t deepest = 32;  // protobuf itself reads no deeper
    Scope scope{outer};
    if (scope.depth() > deepest) throw Error("its graphs are nested more than {} deep", deepest);
    graph.name = proto.view(Field::name);
    read_initializers(proto, graph, scope);
    for (const std::string_view bytes : proto.all(Field::input)) {
      const Declaration input = read_declaration(bytes);
      Value initializer = scope.own(input.name);
      const bool has_default = initializer && !initializer->is_input();
      declare(graph.edit(has_default ? graph.add_input(initializer) : scope.define(graph.add_input(input.name, {}))),
              input);
    }
    read_body(proto.all(Field::node), proto.all(Field::value_info), graph, scope);
    for (const std::string_view bytes : proto.all(Field::output)) add_output(graph, scope, read_declaration(bytes));
    graph.passthrough = proto.rest();
  }

  void read_function(Message proto, Function& function) {
    using Field = field::Function;
    Scope scope;
    Graph& graph = *function.body;
    graph.name = proto.view(Field::name);
    graph.is_function = true;
    proto.view(Field::domain);
    read_opsets(proto.all(Field::opset_import), graph);
    for (const std::string_view name : proto.all(Field::input)) scope.define(graph.add_input(std::string(name), {}));
    for (Scope no_values; const std::string_view bytes : proto.all(Field::attribute_proto)) {
      function.defaults.push_back(read_attribute(bytes, graph, graph.exit(), no_values));
    }
    read_body(proto.all(Field::node), proto.all(Field::value_info), graph, scope);
    for (const std::string_view name : proto.all(Field::output)) add_output(graph, scope, {std::string(name), {}, {}});
    graph.passthrough = proto.rest();
  }

  /// Defines and connects nodes in one pass, so each node and its input names are still in the CPU cache.
  void read_body(Message::Views protos, const Message::Views& infos, Graph& graph, Scope& scope) {
    constexpr size_t long_name = 96;
    scope.values.reserve(protos.size(), long_name);
    scope.graph = &graph;
    scope.protos = std::move(protos);
    for (size_t i = 0; i < scope.protos.size(); ++i) {
      if (i == scope.nodes.size()) define_next_node(scope);
      connect_node(tensors_->open(scope.protos[i]), graph.edit(scope.nodes[i]), graph, scope);
    }
    for (const std::string_view bytes : infos) {
      const Declaration info = read_declaration(bytes);
      if (Value value = scope.own(info.name); value && value->declaration.empty()) declare(graph.edit(value), info);
    }
    for (Value value : scope.constants) {
      if (!value->tensor || !value->provenance.sources.empty()) continue;
      graph.edit(value).provenance = implied_provenance(value->name, scope_of_readers(value));
    }
  }

  void define_next_node(Scope& scope) {
    using Field = field::Node;
    Message proto = tensors_->open(scope.protos[scope.nodes.size()]);
    Graph& graph = *scope.graph;
    const std::string_view name = proto.view(Field::name);
    const std::string type = proto.text(Field::op_type);
    const std::string domain = normal_domain(proto.view(Field::domain));
    if (type.empty() || type.find(':') != std::string::npos) throw Error("node {:?} has the operator {:?}", name, type);
    if (domain.empty() && graph.opset() <= 0) throw Error("the default operator set is used but not imported");
    Graph* const* callee =
        functions_.empty() ? nullptr : functions_.find(function_key(domain, type, proto.view(Field::overload)));
    const Message::Few outputs = proto.few(Field::output);
    // A local function keeps its "::" even in the default domain, so it is never taken for a standard operator.
    auto node = graph.stage_node(domain.empty() && !callee ? type : domain + "::" + type, {}, {}, outputs.size());
    node->name = name;
    node->callee = callee ? *callee : nullptr;
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].empty()) {
        node->omit_output(index);
      } else {
        graph.edit(node->output(index)).name = outputs[index];
        scope.define(node->output(index));
      }
    }
    scope.nodes.push_back(graph.adopt(std::move(node)));
  }

  void connect_node(Message proto, NodeData& node, Graph& graph, Scope& scope) {
    using Field = field::Node;
    const Message::Few names = proto.few(Field::input);
    if (!names.empty()) graph.set_input(&node, names.size() - 1, nullptr);
    for (size_t index = 0; const std::string_view name : names) {
      Value value = name.empty() ? nullptr : find(name, scope);
      if (!value && !name.empty()) throw Error("{} reads {:?}, which nothing produces", node.describe(), name);
      graph.set_input(&node, index++, value);
    }
    const Message::Few attributes = proto.few(Field::attribute);
    node.attributes.reserve(attributes.size());
    for (const std::string_view bytes : attributes)
      node.attributes.push_back(read_attribute(bytes, graph, &node, scope));
    if (has_unknown_form(&node, newest_opset)) node.op.insert(0, "::");  // so it passes through as an unknown operator
    if (node.is("Constant") && node.attributes.size() == 1 && node.output()) {
      graph.edit(node.output()).tensor = constant_of(node.attributes[0]);
      scope.constants.push_back(node.output());
    }
    node.provenance = take_provenance(proto, Field::metadata_props);
    node.kept_shapes = comma_separated(take_names(proto, kept_shapes_key, Field::metadata_props));
    for (const int known : {Field::output, Field::name, Field::op_type, Field::domain}) proto.view(known);
    node.passthrough = proto.rest();
    if (node.provenance.sources.empty()) {
      node.provenance = implied_provenance(node.name, exported_scope(node.name, node.passthrough));
    }
  }

  Attribute read_attribute(std::string_view bytes, Graph& graph, Node owner, Scope& scope) {
    using Field = field::Attribute;
    Message proto(bytes);
    Attribute attribute;
    attribute.name = proto.view(Field::name);
    attribute.reference = proto.peek_view(Field::ref_attr_name);
    const int64_t type = proto.peek_integer(Field::type);
    for (const AttributeEncoding& encoding : attribute_encodings) {
      if (encoding.type == type && attribute.reference.empty()) {
        proto.integer(Field::type);
        attribute.kind = encoding.kind;
        read_values(proto, encoding.field, attribute);
        if (encoding.field != Field::g && encoding.field != Field::graphs) continue;
        for (const std::string_view nested : proto.all(encoding.field)) {
          read_graph(tensors_->open(nested), *attribute.graphs.push_back(graph.new_subgraph(owner)), &scope);
        }
      } else if ((encoding.field == Field::g || encoding.field == Field::graphs) && proto.has(encoding.field)) {
        throw Error("attribute {:?} holds a graph, against its type", attribute.name);  // its captures would be missed
      }
    }
    attribute.passthrough = proto.rest();
    return attribute;
  }

  static float first_or_zero(const List<float>& values) { return values.empty() ? 0.0F : values[0]; }

  /// A scalar field that is zero or empty may be absent from the file.
  void read_values(Message& proto, int number, Attribute& attribute) {
    using Kind = Attribute::Kind;
    switch (attribute.kind) {
      case Kind::Int: attribute.ints = {proto.integer(number)}; break;
      case Kind::IntList: attribute.ints = proto.integers(number); break;
      case Kind::Float: attribute.floats = {first_or_zero(proto.floats(number))}; break;
      case Kind::FloatList: attribute.floats = proto.floats(number); break;
      case Kind::String: attribute.strings = {proto.text(number)}; break;
      case Kind::StringList:
        for (const std::string_view text : proto.all(number)) attribute.strings.push_back(std::string(text));
        break;
      case Kind::Tensor: attribute.tensors.push_back(tensors_->read(proto.message(number))); break;
      case Kind::TensorList:
        for (const std::string_view tensor : proto.all(number))
          attribute.tensors.push_back(tensors_->read(Message(tensor)));
        break;
      default: break;
    }
  }

  TensorReader* tensors_;
  Map<std::string, Graph*> functions_;
};

}  // namespace graft::detail
