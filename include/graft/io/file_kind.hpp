#pragma once
// Recognises other file formats, for the error message when a file is not of the expected kind.

#include <graft/support/error.hpp>

namespace graft::detail {

inline bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }
inline constexpr std::string_view lfs_pointer = "a Git LFS pointer, not the file itself; run `git lfs pull`";

/// PyTorch writes a pickle, or a zip archive of one.
inline bool is_pickle(std::string_view bytes) {
  if (bytes.starts_with("PK\3\4")) return bytes.substr(0, 512).find(".pkl") != std::string_view::npos;
  return bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

/// Describes the format from its magic bytes, with advice; empty if it is not recognised.
inline std::string_view kind_of_file(std::string_view bytes) {
  const auto has = [&](size_t offset, std::string_view magic) {
    return bytes.size() > offset && bytes.substr(offset).starts_with(magic);
  };
  if (is_lfs_pointer(bytes)) return lfs_pointer;
  if (has(4, "ORTM")) return "in ONNX Runtime's .ort format; use the .onnx file that it was made from";
  if (has(4, "TFL3")) return "a TensorFlow Lite model; convert it to ONNX first";
  if (has(8, "{\"") && bytes[7] == '\0') return "a safetensors file, which has weights and no graph";
  if (is_pickle(bytes)) return "a PyTorch checkpoint or another pickle; export the model with torch.onnx.export";
  if (has(0, "GGUF")) return "a GGUF file, which has weights and no graph";
  if (has(0, "\x89HDF")) return "an HDF5 file, as Keras writes; convert it to ONNX first";
  if (has(0, "\x93NUMPY")) return "a NumPy array";
  if (has(0, "PK\3\4") || has(0, "\x1F\x8B") || has(257, "ustar")) return "an archive; unpack it first";
  bytes.remove_prefix(std::min(bytes.substr(0, 64).find_first_not_of(" \t\r\n"), bytes.size()));
  if (has(0, "<!") || has(0, "<html")) return "a web page; download the file that the page is about";
  if (has(0, "<") || has(0, "{") || has(0, "ir_version:")) return "text, and only binary ONNX is read";
  return {};
}

}  // namespace graft::detail
