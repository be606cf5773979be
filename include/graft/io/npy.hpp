#pragma once
// NumPy's .npy format.

#include <graft/io/mapped_file.hpp>
#include <graft/io/provenance_metadata.hpp>
#include <graft/ir/recipes.hpp>

namespace graft::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// NumPy has no bfloat16; the ml_dtypes package saves it as two raw bytes.
inline std::string npy_code(ElementType type) {
  const std::string_view name = name_of(type);
  if (!is_arithmetic(type) && type != ElementType::UInt64) return {};
  return fmt::format("{}{}", type == ElementType::BFloat16 ? 'V' : name[0], bits_of(type) / 8);
}

/// What follows `'key':` in the header, which is a Python dict.
inline std::string_view npy_field(std::string_view header, std::string_view key) {
  const size_t place = header.find(fmt::format("'{}':", key));
  if (place == std::string_view::npos) throw Error("its header has no {}", key);
  return header.substr(place + key.size() + 3);
}

inline Tensor read_npy(const ByteSource& file) {
  const std::string_view bytes = file.bytes.text();
  if (!bytes.starts_with(npy_magic) || bytes.size() < 12) throw Error("it is not a NumPy array");
  const size_t prefix = bytes[6] == 1 ? 10 : 12;
  const size_t start = prefix + (prefix == 10 ? load_as<uint16_t>(&bytes[8], 0) : load_as<uint32_t>(&bytes[8], 0));
  if (start > bytes.size()) throw Error("it is truncated");
  std::string header(bytes.substr(prefix, start - prefix));
  std::erase(header, ' ');
  std::replace(header.begin(), header.end(), '"', '\'');

  const std::string_view descr = npy_field(header, "descr");
  ElementType type = ElementType::Unknown;
  for (auto number = static_cast<int32_t>(ElementType::BFloat16); number > 0; --number) {
    const std::string code = npy_code(static_cast<ElementType>(number));
    for (const char order : {'<', '|'}) {
      if (!code.empty() && descr.starts_with(fmt::format("'{}{}'", order, code)))
        type = static_cast<ElementType>(number);
    }
  }
  if (type == ElementType::Unknown)
    throw Error("its type, {:?}, is not a little-endian number", descr.substr(0, descr.find(',')));

  std::string_view sizes = npy_field(header, "shape");
  if (!sizes.starts_with('(')) throw Error("its shape is not a tuple");
  Ints shape;
  for (sizes = sizes.substr(1, sizes.find(')') - 1); !sizes.empty();
       sizes.remove_prefix(std::min(sizes.find(','), sizes.size() - 1) + 1))
    shape.push_back(parse_integer(sizes.substr(0, sizes.find(','))).value_or(-1));
  const auto count = count_elements(shape);
  if (!count || *count * bits_of(type) / 8 != bytes.size() - start) throw Error("its size does not fit its shape");

  const bool by_columns = npy_field(header, "fortran_order").starts_with("True");
  Ints order;
  for (int64_t axis = std::ssize(shape); by_columns && axis-- > 0;) order.push_back(axis);
  if (by_columns) std::reverse(shape.begin(), shape.end());
  const Tensor stored = Tensor::stored(type, shape, bytes.size() - start, file.reader(start));
  return by_columns ? transposed(stored, order) : stored;
}

/// Everything in the file before the tensor's bytes.
inline std::string npy_header(const Tensor& tensor) {
  constexpr size_t prefix = 10;
  constexpr size_t alignment = 64;
  const std::string code = npy_code(tensor.type());
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, sizes);
  header += std::string(alignment - 1 - (prefix + header.size()) % alignment, ' ') + '\n';
  if (code.empty() || header.size() > UINT16_MAX)
    throw Error("NumPy cannot hold {} with {} axes", name_of(tensor.type()), tensor.rank());
  return std::string(npy_magic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

}  // namespace graft::detail
