#pragma once
// The classes that predicates and bodies work with. python/onnx_graft/_core.pyi describes them.

#include <nanobind/operators.h>

#include <graft/language/pattern_reader.hpp>

#include "python_conversions.hpp"

namespace graft::python {

template <class Pointer>
nb::class_<Handle<Pointer>> define_comparable(nb::module_& module, const char* name) {
  using Self = Handle<Pointer>;
  return nb::class_<Self>(module, name)
      .def(
          "__eq__", [](const Self& a, const Self& b) { return a.get() == b.get(); }, nb::is_operator())
      .def("__hash__", [](const Self& self) { return self->id(); });
}

inline void define_dim(nb::module_& module) {
  nb::class_<Dim>(module, "Dim")
      .def(nb::init_implicit<int64_t>())
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression): it names the operator
      .def("__hash__", [](const Dim& size) { return detail::hash_of(size.text()); })
      .def("__repr__", [](const Dim& size) { return to_str(size.text()); })
      .def("__add__", [](const Dim& a, const Dim& b) { return from_size(a + b); })
      .def("__radd__", [](const Dim& a, const Dim& b) { return from_size(b + a); })
      .def("__sub__", [](const Dim& a, const Dim& b) { return from_size(a - b); })
      .def("__rsub__", [](const Dim& a, const Dim& b) { return from_size(b - a); })
      .def("__mul__", [](const Dim& a, const Dim& b) { return from_size(a * b); })
      .def("__rmul__", [](const Dim& a, const Dim& b) { return from_size(b * a); });
}

inline void define_value(nb::module_& module) {
  using Self = const ValueHandle&;
  const auto shape = [](Self value) {
    nb::list sizes;
    for (const Dim& size : value.lease()->refusing([&] { return value->shape(); })) sizes.append(from_size(size));
    return nb::tuple(sizes);
  };
  const auto readers = [](Self value) {
    List<Node> nodes;
    for (const Use& use : value->uses()) {
      if (!use.node->is_exit()) nodes.push_back(use.node);
    }
    return value.beside(nodes);
  };
  const auto numpy = [](Self value) {
    if (!value->constant()) raise_error("Refusal", fmt::format("{:?} is not a constant", value->name));
    return to_array(*value->constant());
  };
  const auto text = [](Self value) {
    if (!value.lease()->is_valid) return to_str("<a stale Value>");
    return to_str(fmt::format("<Value {:?}: {}{}>", value->name, value->type(),
                              value->has_shape() ? to_string(value->shape()) : ""));
  };
  define_comparable<Value>(module, "Value")
      .def_prop_ro("name", [](Self value) { return to_str(value->name); })
      .def_prop_ro("dtype", [](Self value) { return to_str(name_of(value->type())); })
      .def_prop_ro("has_shape", [](Self value) { return value->has_shape(); })
      .def_prop_ro("shape", shape)
      .def_prop_ro("rank", [shape](Self value) { return shape(value).size(); })
      .def_prop_ro("is_const", [](Self value) { return value->constant() != nullptr; })
      .def_prop_ro("is_output", [](Self value) { return value->is_output(); })
      .def_prop_ro("producer", [](Self value) { return value.beside(value->producer()); })
      .def_prop_ro("readers", readers)
      .def("numpy", numpy)
      .def("__repr__", text);
}

inline void define_node(nb::module_& module) {
  using Self = const NodeHandle&;
  define_comparable<Node>(module, "Node")
      .def_prop_ro("name", [](Self node) { return to_str(node->name); })
      .def_prop_ro("op", [](Self node) { return to_str(node->op); })
      .def_prop_ro("scope", [](Self node) { return to_str(node->provenance.scope); })
      .def_prop_ro("inputs", [](Self node) { return node.beside(node->inputs()); })
      .def_prop_ro("outputs", [](Self node) { return node.beside(node->outputs()); })
      .def("attribute", [](Self node, const std::string& name) { return from_attribute(attribute(node.get(), name)); })
      .def("__repr__", [](Self node) {
        return to_str(node.lease()->is_valid ? fmt::format("<{}>", node->describe()) : "<a stale Node>");
      });
}

/// Raises a KeyError for a name that the pattern does not bind in one of these ways.
inline const Captures& binding(const MatchHandle& match, const std::string& name, const List<detail::Sort>& sorts) {
  const Captures& captures = *match.get();
  List<std::string> known;
  for (const detail::Sort sort : sorts) {
    if (detail::presence(*match.pattern, sort, name) != detail::Presence::Never) return captures;
    known.append(detail::names_in(*match.pattern, sort));
  }
  throw nb::key_error(
      fmt::format("the pattern has no {} of this kind{}", name, detail::suggestion_for(name, known)).c_str());
}

inline void define_match(nb::module_& module) {
  using Self = const MatchHandle&;
  using Key = const std::string&;
  using Sort = detail::Sort;
  const auto get = [](Self match, Key name) { return match.beside(binding(match, name, {Sort::Value}).value(name)); };
  const auto item = [get](Self match, Key name) {
    nb::object value = get(match, name);
    if (value.is_none()) throw nb::key_error(fmt::format("{} is not in this match; `get` gives None", name).c_str());
    return value;
  };
  const auto dim = [](Self match, Key name) {
    return from_size(match.lease()->refusing([&] { return binding(match, name, {Sort::Size}).dim(name); }));
  };
  nb::class_<MatchHandle>(module, "Match")
      .def("__getitem__", item)
      .def("get", get)
      .def("dim", dim)
      .def("node", [](Self match,
                      Key name) { return match.beside(binding(match, name, {Sort::Node, Sort::Value}).node(name)); })
      .def("attribute",
           [](Self match, Key name) { return from_attribute(binding(match, name, {Sort::Attribute}).attribute(name)); })
      .def("values", [](Self match, Key name) { return match.beside(binding(match, name, {Sort::List}).values(name)); })
      .def("factor", [](Self match, Key name) { return binding(match, name, {Sort::Factor}).factor(name); })
      .def_prop_ro("root", [](Self match) { return match.beside(match->root()); })
      .def_prop_ro("roots", [](Self match) { return match.beside(match->roots()); })
      .def_prop_ro("nodes", [](Self match) { return match.beside(match->nodes()); })
      .def("__repr__", [](Self match) {
        return to_str(match.lease()->is_valid ? fmt::format("<Match at {}>", match->root()->producer()->describe())
                                              : "<a stale Match>");
      });
}

/// Calls the builder, and hands its result to Python.
template <class Work>
auto built(const BuilderHandle& builder, const Work& work) {
  return builder.beside(builder.lease()->refusing([&] { return work(*builder.get()); }));
}

/// None is an omitted input. A number becomes a scalar of the type of the last value that is no condition.
inline Values to_inputs(const BuilderHandle& builder, const nb::args& given) {
  Values inputs;
  ElementType type = ElementType::Float32;
  for (const nb::handle input : given) {
    Value value =
        inputs.push_back(nb::isinstance<ValueHandle>(input) ? builder.own(nb::cast<ValueHandle>(input)) : nullptr);
    if (value && value->type() != ElementType::Bool) type = value->type();
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    double number = 0;
    if (inputs[index] || given[index].is_none()) continue;
    if (nb::hasattr(given[index], "__len__") || !nb::try_cast(given[index], number))
      throw nb::type_error("an input is a Value, a number or None; `constant` makes a Value of an array");
    inputs[index] = builder.lease()->refusing([&] { return builder->scalar(type, number); });
  }
  return inputs;
}

inline void define_builder(nb::module_& module) {
  using Self = const BuilderHandle&;
  using Input = const ValueHandle&;
  using Text = const std::string&;
  const auto outputs = [](Self self, Text op, size_t count, const nb::args& inputs, const nb::kwargs& given) {
    constexpr size_t most_outputs = 1 << 16;
    if (count == 0 || count > most_outputs) throw nb::value_error("a node has from 1 to 65,536 outputs");
    const Attributes attributes = to_attributes(op, given);
    const Values values = to_inputs(self, inputs);
    return built(self, [&](Builder& b) { return b.op_with_outputs(op, values, count, attributes); });
  };
  const auto copy = [](Self self, const NodeHandle& node, const nb::args& inputs, const nb::kwargs& given) {
    const Attributes attributes = to_attributes(std::string(self.own(node)->op), given);
    const Values values = to_inputs(self, inputs);
    return built(self, [&](Builder& b) { return b.copy(self.own(node), values, attributes); });
  };
  const auto constant = [](Self self, nb::handle array) {
    const Tensor tensor = to_tensor(array);
    return built(self, [&](Builder& b) { return b.constant(tensor); });
  };
  const auto weight = [](Self self, nb::handle array, Input source) {
    const Tensor tensor = to_tensor(array);
    return built(self, [&](Builder& b) { return b.rescaled_weight(tensor, self.own(source)); });
  };
  nb::class_<BuilderHandle>(module, "Builder")
      .def("op",
           [outputs](Self self, Text op, const nb::args& inputs, const nb::kwargs& given) -> nb::object {
             return outputs(self, op, 1, inputs, given)[0];
           })
      .def("op_with_outputs", outputs)
      .def("copy", copy)
      .def("constant", constant)
      .def("weight", weight)
      .def("scalar",
           [](Self self, Text type, double number) {
             return built(self, [&](Builder& b) { return b.scalar(to_type(type), number); });
           })
      .def("cast",
           [](Self self, Input x, Text type) {
             return built(self, [&](Builder& b) { return b.cast(self.own(x), to_type(type)); });
           })
      .def("reshape",
           [](Self self, Input x, const std::vector<Dim>& shape) {
             return built(self, [&](Builder& b) { return b.reshape(self.own(x), to_shape(shape)); });
           })
      .def("outline", [](Self self, Text name) { return built(self, [&](Builder& b) { return b.outline(name); }); })
      .def(
          "require",
          [](Self self, nb::handle condition, Text reason) {
            if (!nb::bool_(condition) && self.get()) raise_error("Refusal", reason);
          },
          nb::arg("condition").none(), nb::arg("reason"))
      .def("decline", [](Self self) { built(self, [](Builder& /*b*/) -> Value { Builder::decline(); }); })
      .def("require_opset", [](Self self, int64_t version,
                               Text why) { self.lease()->refusing([&] { self->require_opset(version, why); }); })
      .def("ignore_attributes", [](Self self, const NodeHandle& node) { self->ignore_attributes(self.own(node)); })
      .def("note", [](Self self, Text text) { self->note(text); })
      .def_prop_ro("opset", [](Self self) { return self->opset(); })
      .def_prop_ro("target", [](Self self) { return to_str(self->target().name); });
}

}  // namespace graft::python
