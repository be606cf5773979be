#pragma once
// ONNX Runtime's `.onnx_adapter` format: a FlatBuffer with just two table types, too few to be worth a library.

#include <graft/io/output_file.hpp>
#include <graft/tensor/named_tensors.hpp>

namespace graft {

/// Saves values for some of a model's inputs, which ONNX Runtime feeds while the adapter is active.
inline void save_onnx_adapter(const NamedTensors& parameters, const std::filesystem::path& path,
                              const OutputOptions& options = {}) {
  std::string head;
  const auto put = [&](auto number) {
    head.append(reinterpret_cast<const char*>(&number), sizeof number);
    return head.size() - sizeof number;
  };
  const auto slot = [&] { return put(uint32_t{0}); };
  // An offset is relative to its own position, and points forwards.
  const auto point = [&](size_t from, size_t to) { detail::store_as<uint32_t>(head.data() + from, 0, to - from); };
  // A vector's length comes right before its elements, which are aligned to 8 bytes.
  const auto vector_place = [](size_t free) { return (free + 3) / 8 * 8 + 4; };
  const auto begin_vector = [&](size_t from, size_t count) {
    head.resize(vector_place(head.size()));
    point(from, put(static_cast<uint32_t>(count)));
  };

  const size_t root = slot();
  head += "TORT";
  const size_t layout = head.size();  // one vtable: both tables have four fields of four bytes
  for (const int entry : {12, 20, 4, 8, 12, 16}) put(static_cast<uint16_t>(entry));
  const auto begin_table = [&](size_t from) {
    head.resize((head.size() + 3) / 4 * 4);
    point(from, put(static_cast<int32_t>(head.size() - layout)));
  };
  begin_table(root);
  for (const int32_t version : {1, 0, 0}) put(version);  // of the format, the adapter and the model
  begin_vector(slot(), parameters.size());
  List<size_t> slots;
  while (slots.size() < parameters.size()) slots.push_back(slot());
  for (size_t index = 0; const auto& [name, tensor] : parameters) {
    begin_table(slots[index]);
    const size_t name_slot = slot();
    const size_t shape_slot = slot();
    put(static_cast<int32_t>(tensor.type()));
    slots[index++] = slot();
    begin_vector(name_slot, name.size());
    head += name + '\0';
    begin_vector(shape_slot, tensor.rank());
    for (const int64_t size : tensor.shape()) put(size);
  }
  size_t end = head.size();
  for (size_t index = 0; const NamedTensor& parameter : parameters) {
    end = vector_place(end);
    point(std::exchange(slots[index++], end), end);
    end += sizeof(uint32_t) + parameter.tensor.byte_size();
  }
  if (end > INT32_MAX) throw Error("an .onnx_adapter file cannot be larger than 2 GB");

  const auto is_adapter = [](const detail::ByteSource& old) { return old.bytes.text().substr(0, 8).ends_with("TORT"); };
  OutputFile file(path, options, {"an .onnx_adapter file", is_adapter});
  file.write(head);
  for (size_t index = 0; const NamedTensor& parameter : parameters) {
    file.pad_to(slots[index++]);
    file.write(Tensor::scalar(ElementType::UInt32, static_cast<double>(parameter.tensor.byte_size())));
    file.write(parameter.tensor);
  }
  file.commit();
}

}  // namespace graft
