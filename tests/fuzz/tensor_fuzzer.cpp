// The readers of .npy and .pb tensors with the recipes behind them, and what looks into files without loading them.

#include <graft/io/tensor_folder.hpp>

namespace {

void attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const graft::Error&) {  // NOLINT(bugprone-empty-catch): bad input may throw this, and nothing else
  }
}

void use(const graft::Tensor& tensor) {
  using namespace graft;
  if (!tensor.is_readable()) return;
  converted(tensor, ElementType::Float16).read();
  const std::string bytes(tensor.read().text());
  const std::string file = detail::npy_header(tensor) + bytes;
  if (detail::read_npy({Bytes::own(file)}).read().text() != bytes) std::abort();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace graft::detail;
  const ByteSource file{{nullptr, std::as_bytes(std::span(data, size))}};
  attempt([&] { use(read_npy(file)); });
  attempt([&] { use(TensorReader(file, {}).read(Message(file.bytes.text()))); });
  attempt([&] { data_locations({file.bytes.text()}, Holder::Model); });
  kind_of_file(file.bytes.text());
  return 0;
}
