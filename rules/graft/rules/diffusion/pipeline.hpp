#pragma once
// Identifies the components of a diffusers or Optimum export from the folder's layout and configuration.

#include <graft/io/json.hpp>
#include <graft/tool/extension.hpp>

namespace graft::rules::detail::pipeline {

/// `text_encoder_2`, for `text_encoder_2/model.onnx`.
inline std::string kind_of(const Job& job) { return job.component.parent_path().filename().string(); }

/// SDXL's VAE overflows float16, unless its configuration turns `force_upcast` off. Earlier pipelines, which have no
/// second text encoder, ignore that setting.
inline bool needs_float32(const Job& job) {
  const std::filesystem::path place = (job.folder / job.component).parent_path();
  if (!kind_of(job).starts_with("vae") || !std::filesystem::is_directory(place.parent_path() / "text_encoder_2"))
    return false;
  if (!std::filesystem::exists(place / "config.json")) return true;
  const auto config = load_json_object(place / "config.json");
  return !config.contains("force_upcast") || config["force_upcast"] != false;
}

}  // namespace graft::rules::detail::pipeline
