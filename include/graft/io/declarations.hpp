#pragma once
// ValueInfoProto: the declared type and shape of a value.

#include <graft/io/fields.hpp>
#include <graft/io/wire.hpp>
#include <graft/ir/node.hpp>

namespace graft::detail {

struct Declaration {
  std::string name;
  std::string rest;
  Facts facts;
};

inline Dim declared_dim(Message dim) {
  const int64_t size = dim.integer(field::Dimension::dim_value);
  if (dim.has(field::Dimension::dim_value) && size >= 0) return size;
  const std::string_view name = dim.view(field::Dimension::dim_param);
  // Some exporters write "?" for every size that they do not know.
  return name.empty() || name == "?" ? Dim::unknown() : Dim::named(name);
}

inline Declaration read_declaration(std::string_view bytes) {
  Message info(bytes);
  Declaration declaration{info.text(field::ValueInfo::name), info.rest(), {}};
  Message type = info.message(field::ValueInfo::type).message(field::Type::tensor_type);
  declaration.facts.type = static_cast<ElementType>(type.integer(field::TensorType::elem_type));
  if (!type.has(field::TensorType::shape)) return declaration;
  Shape shape;
  for (const std::string_view dim : type.message(field::TensorType::shape).all(field::TensorShape::dim)) {
    shape.push_back(declared_dim(Message(dim)));
  }
  declaration.facts.shape = std::move(shape);
  return declaration;
}

/// `facts` stand in where the value was not read from a file.
inline MessageWriter write_declaration(const std::string& name, const std::string& rest, const Facts& facts) {
  MessageWriter info;
  info.text(field::ValueInfo::name, name).raw(rest);
  if (!rest.empty() || facts.type == ElementType::Unknown) return info;
  MessageWriter type;
  type.integer(field::TensorType::elem_type, static_cast<int64_t>(facts.type));
  if (facts.shape) {
    MessageWriter shape;
    for (const Dim& dim : *facts.shape) {
      MessageWriter entry;
      if (const auto size = dim.constant()) entry.integer(field::Dimension::dim_value, *size);
      shape.message(field::TensorShape::dim, entry);
    }
    type.message(field::TensorType::shape, shape);
  }
  return info.message(field::ValueInfo::type, MessageWriter().message(field::Type::tensor_type, type));
}

}  // namespace graft::detail
