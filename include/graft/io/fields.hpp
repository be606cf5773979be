#pragma once
// The numbers, in onnx.proto, of the fields that the library interprets. The round-trip tests check them against the
// onnx library.

#include <graft/ir/attribute.hpp>

namespace graft::detail::field {

struct Model {
  static constexpr int ir_version = 1, graph = 7, opset_import = 8, metadata_props = 14, training_info = 20,
                       functions = 25;
};
struct Training {
  static constexpr int initialization = 1, algorithm = 2;
};
struct Opset {
  static constexpr int domain = 1, version = 2;
};
struct Function {
  static constexpr int name = 1, input = 4, output = 5, node = 7, opset_import = 9, domain = 10, attribute_proto = 11,
                       value_info = 12, overload = 13;
};
struct Graph {
  static constexpr int node = 1, name = 2, initializer = 5, input = 11, output = 12, value_info = 13,
                       quantization_annotation = 14, sparse_initializer = 15;
};
struct Node {
  static constexpr int input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8,
                       metadata_props = 9;
};
struct Attribute {
  static constexpr int name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8, strings = 9, tensors = 10,
                       graphs = 11, type = 20, ref_attr_name = 21;
};
struct Tensor {
  static constexpr int dims = 1, data_type = 2, float_data = 4, int32_data = 5, string_data = 6, int64_data = 7,
                       name = 8, raw_data = 9, double_data = 10, uint64_data = 11, external_data = 13,
                       data_location = 14, metadata_props = 16;
};
struct SparseTensor {
  static constexpr int values = 1, indices = 2;
};
struct TensorAnnotation {
  static constexpr int quant_parameter_tensor_names = 2;
};
struct Entry {
  static constexpr int key = 1, value = 2;
};
struct ValueInfo {
  static constexpr int name = 1, type = 2;
};
struct Type {
  static constexpr int tensor_type = 1;
};
struct TensorType {
  static constexpr int elem_type = 1, shape = 2;
};
struct TensorShape {
  static constexpr int dim = 1;
};
struct Dimension {
  static constexpr int dim_value = 1, dim_param = 2;
};

inline constexpr int64_t external_location = 1;

}  // namespace graft::detail::field

namespace graft::detail {

struct AttributeEncoding {
  Attribute::Kind kind;
  int64_t type;
  int field;
};

inline constexpr std::array<AttributeEncoding, 10> attribute_encodings{{
    {Attribute::Kind::Float, 1, field::Attribute::f},
    {Attribute::Kind::Int, 2, field::Attribute::i},
    {Attribute::Kind::String, 3, field::Attribute::s},
    {Attribute::Kind::Tensor, 4, field::Attribute::t},
    {Attribute::Kind::Graph, 5, field::Attribute::g},
    {Attribute::Kind::FloatList, 6, field::Attribute::floats},
    {Attribute::Kind::IntList, 7, field::Attribute::ints},
    {Attribute::Kind::StringList, 8, field::Attribute::strings},
    {Attribute::Kind::TensorList, 9, field::Attribute::tensors},
    {Attribute::Kind::GraphList, 10, field::Attribute::graphs},
}};

}  // namespace graft::detail
