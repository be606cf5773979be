#pragma once
// ValueInfoProto: the declared type and shape of a value.

#include <graft/io/fields.hpp>
#include <graft/io/wire.hpp>
#include <graft/ir/dim_math.hpp>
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

/// A TypeProto.
inline std::string write_type(const Facts& facts) {
  MessageWriter type;
  type.integer(field::TensorType::elem_type, static_cast<int64_t>(facts.type));
  if (facts.shape) {
    MessageWriter shape;
    for (const Dim& dim : *facts.shape) {
      MessageWriter entry;
      if (const auto size = dim.constant()) entry.integer(field::Dimension::dim_value, *size);
      if (const std::string name = name_of_size(dim); !name.empty()) entry.text(field::Dimension::dim_param, name);
      shape.message(field::TensorShape::dim, entry);
    }
    type.message(field::TensorType::shape, shape);
  }
  return MessageWriter().message(field::Type::tensor_type, type).bytes();
}

/// `rest` is the original declaration, if there was one. It is written unchanged unless `facts` differ from it.
inline MessageWriter write_declaration(const std::string& name, const std::string& rest, const Facts& facts) {
  MessageWriter info;
  info.text(field::ValueInfo::name, name);
  const std::string type = write_type(facts);
  if (facts.type == ElementType::Unknown || (!rest.empty() && type == write_type(read_declaration(rest).facts))) {
    info.raw(rest);
    return info;
  }
  Message others(rest);
  others.all(field::ValueInfo::type);
  info.text(field::ValueInfo::type, type).raw(others.rest());
  return info;
}

}  // namespace graft::detail
