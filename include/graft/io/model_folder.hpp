#pragma once
// A folder with models and other files in it, such as an exported pipeline.

#include <map>

#include <graft/io/load.hpp>
#include <graft/io/output_folder.hpp>
#include <graft/io/save.hpp>

namespace graft {

struct ModelFolder {
  struct Component {
    /// Relative to the folder, such as `unet/model.onnx`.
    std::filesystem::path path;
    Model model;
  };

  std::filesystem::path root;
  /// Each `.onnx` file at any depth, sorted by path.
  List<Component> components;
  /// Everything else except the models' external data and `.git`, relative to the folder. Subfolders are listed too,
  /// before their files.
  List<std::filesystem::path> others;
  /// What cannot be copied: dangling links, pipes, sockets and devices.
  List<std::filesystem::path> left_out{};
  /// Further files to save, with their text. Each takes the place of a file of its name.
  std::map<std::filesystem::path, std::string> added_files{};
};

namespace detail {

/// macOS keeps the attributes of `model.onnx` in `._model.onnx`.
inline bool is_model_name(const std::filesystem::path& path) {
  return path.extension() == ".onnx" && !path.filename().string().starts_with("._");
}

[[noreturn]] inline void throw_leaving_link(const std::filesystem::path& link) {
  throw Error("{:?} is a link that leads out of the folder, to {:?}; put a copy in its place, or remove it",
              link.string(), resolved(link).string());
}

inline void list_folder(ModelFolder& folder, const std::filesystem::path& inner, List<std::filesystem::path>& found) {
  namespace fs = std::filesystem;
  const fs::path& root = folder.root;
  List<fs::path> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / inner, error))
    names.push_back(entry.path().filename());
  if (error) throw Error("cannot read {:?}: {}", (root / inner).string(), error.message());
  std::sort(names.begin(), names.end());
  for (const fs::path& name : names) {
    if (name == ".git") continue;
    const fs::path path = inner / name;
    const fs::file_status status = fs::status(root / path, error);
    if (error == std::errc::permission_denied)
      throw Error("cannot read {:?}: {}", (root / path).string(), error.message());
    (fs::is_regular_file(status) || fs::is_directory(status) ? found : folder.left_out).push_back(path);
    if (!fs::is_directory(status)) continue;
    for (fs::path outer = path; !outer.empty();) {
      outer = outer.parent_path();
      if (same_file(root / outer, root / path))
        throw Error("{:?} is a link to a folder that holds it", (root / path).string());
    }
    if (!is_within(root / path, root)) throw_leaving_link(root / path);
    list_folder(folder, path, found);
  }
}

/// Throws if a symlink leads out of the folder, unless its target is in the same directory as a model's target, as in a
/// Hugging Face cache.
inline void require_links_inside(const ModelFolder& folder) {
  List<std::filesystem::path> stores;
  for (const ModelFolder::Component& component : folder.components)
    stores.push_back(resolved(folder.root / component.path).parent_path());
  for (const std::filesystem::path& other : folder.others) {
    const std::filesystem::path path = folder.root / other;
    if (!is_within(path, folder.root) && !stores.contains(resolved(path).parent_path())) throw_leaving_link(path);
  }
}

inline void copy_file(const std::filesystem::path& from, const std::filesystem::path& to, const Progress& progress) {
  const ByteSource source = map_file(from);
  OutputFile copy(to, Access::of(from), false);
  copy.write(
      Tensor::stored(ElementType::UInt8, {std::ssize(source.bytes.span)}, source.bytes.span.size(), source.reader(0)));
  copy.finish(progress);
  copy.commit();
}

inline void require_copyable(const ModelFolder& folder, const std::filesystem::path& path) {
  if (is_within(path, folder.root)) throw Error("cannot write {:?}: it is part of the input", path.string());
  OutputFolder::require_free(path);
  require_links_inside(folder);
}

/// Keeps the name of the external data file, since loaders look for it. Picks a new one if there were several, or the
/// name is taken.
inline SaveOptions layout_for(const Model& model, const std::filesystem::path& path, SaveOptions options) {
  const List<std::string>& files = model.source_files;
  options.external_data = options.external_data || files.size() > 1;
  options.data_name = files.size() == 2 ? std::filesystem::path(files[1]).filename().string() : "";
  for (int i = 0; i == 0 || std::filesystem::exists(path.parent_path() / options.data_name); ++i) {
    if (i > 0 || options.data_name.empty())
      options.data_name = path.filename().string() + (i > 1 ? fmt::format(".{}.data", i) : ".data");
  }
  return options;
}

}  // namespace detail

/// Loads every model in the folder. Throws if there is none.
inline ModelFolder load_folder(const std::filesystem::path& root, const Progress& progress = {}) {
  ModelFolder folder{root, {}, {}};
  List<std::filesystem::path> paths;
  detail::list_folder(folder, {}, paths);
  const auto is_model = [&](const std::filesystem::path& path) {
    return detail::is_model_name(path) && !std::filesystem::is_directory(root / path);
  };
  const auto count = static_cast<size_t>(std::count_if(paths.begin(), paths.end(), is_model));
  if (count == 0) throw Error("{:?} has no .onnx file; export the pipeline to ONNX first", root.string());
  detail::Set<std::string> loaded;
  for (const std::filesystem::path& path : paths) {
    if (!is_model(path)) continue;
    if (progress) progress("reading " + path.string(), folder.components.size(), count);
    for (const std::string& file : folder.components.push_back({path, load(root / path)}).model.source_files)
      loaded.add(std::filesystem::absolute(file).lexically_normal().string());
  }
  for (const std::filesystem::path& path : paths) {
    if (!loaded.contains(std::filesystem::absolute(root / path).lexically_normal().string()))
      folder.others.push_back(path);
  }
  return folder;
}

/// Lists what cannot be copied, for a terminal; empty if there is nothing.
inline std::string summarize(const ModelFolder& folder) {
  std::string text;
  for (const std::filesystem::path& path : folder.left_out)
    text += fmt::format("left out {:?}, which leads to no file or folder\n", path.string());
  return text;
}

/// Saves the models and copies the rest. The folder is created atomically, and `path` must be new or empty.
/// A model that had external data keeps it, and all files keep their permissions.
inline void save_folder(ModelFolder& folder, const std::filesystem::path& path, const SaveOptions& options = {}) {
  detail::require_copyable(folder, path);
  const OutputFolder output(path, folder.root);
  for (const std::filesystem::path& other : folder.others) {
    if (std::filesystem::is_directory(folder.root / other)) {
      output.add_folder(other, folder.root / other);
    } else if (!folder.added_files.contains(other)) {
      detail::copy_file(folder.root / other, output / other, options.progress);
    }
  }
  for (const auto& [inner, text] : folder.added_files) {
    OutputFile file(output / inner);
    file.write(text);
    file.commit();
  }
  for (auto& [inner, model] : folder.components) {
    SaveOptions layout = detail::layout_for(model, output / inner, options);
    layout.progress = [&, step = "writing " + inner.string()](const std::string&, size_t done, size_t total) {
      if (options.progress) options.progress(step, done, total);
    };
    const Saved saved = save(model, output / inner, layout);
    const List<std::string>& sources = model.source_files;
    if (sources.empty()) continue;
    const auto access_like = [&](const std::string& source) {
      return detail::Access::of(source).as_private_as(options.other_inputs);
    };
    access_like(sources[0]).give_to(output / inner);
    if (!saved.data_file.empty())
      access_like(sources.back()).as_private_as(sources).give_to(std::filesystem::path(saved.data_file));
  }
  output.commit();
}

}  // namespace graft
