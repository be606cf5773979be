#pragma once
// A folder with models and other files in it, such as an exported pipeline.

#include <graft/io/load.hpp>
#include <graft/io/save.hpp>

namespace graft {

struct ModelFolder {
  struct Component {
    /// From the folder on, as `unet/model.onnx`.
    std::filesystem::path path;
    Model model;
  };

  std::filesystem::path root;
  /// Each `.onnx` file at any depth, sorted by path.
  List<Component> components;
  /// All else but the models' external data and `.git`, from the folder on. Folders are listed too, before their files.
  List<std::filesystem::path> others;
};

namespace detail {

/// Symbolic links are followed, as a Hugging Face cache needs.
inline void list_folder(const std::filesystem::path& root, const std::filesystem::path& inner,
                        List<std::filesystem::path>& found) {
  namespace fs = std::filesystem;
  List<fs::path> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / inner, error))
    names.push_back(entry.path().filename());
  if (error) throw Error("cannot read {:?}: {}", (root / inner).string(), error.message());
  std::sort(names.begin(), names.end());
  for (const fs::path& name : names) {
    if (name == ".git") continue;
    const fs::path path = found.push_back(inner / name);
    if (!fs::is_directory(root / path, error)) continue;
    for (fs::path outer = path; !outer.empty();) {
      outer = outer.parent_path();
      if (same_file(root / outer, root / path))
        throw Error("{:?} is a link to a folder that holds it", (root / path).string());
    }
    list_folder(root, path, found);
  }
}

inline bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return *resolved(path).lexically_relative(resolved(folder)).begin() != "..";
}

inline void require_free(const ModelFolder& folder, const std::filesystem::path& path) {
  if (is_within(path, folder.root)) throw Error("cannot write {:?}: it is part of the input", path.string());
  OutputFolder::require_free(path);
}

/// Loaders look for the weights under the name that they had. Where that is not one name, or is taken, it is a new one.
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
  detail::list_folder(root, {}, paths);
  const auto is_model = [&](const std::filesystem::path& path) {
    return path.extension() == ".onnx" && !std::filesystem::is_directory(root / path);
  };
  const auto count = static_cast<size_t>(std::count_if(paths.begin(), paths.end(), is_model));
  if (count == 0) throw Error("{:?} has no .onnx file; export the pipeline to ONNX first", root.string());
  detail::Table<size_t> loaded;
  for (const std::filesystem::path& path : paths) {
    if (!is_model(path)) continue;
    if (progress) progress("reading " + path.string(), folder.components.size(), count);
    for (const std::string& file : folder.components.push_back({path, load(root / path)}).model.source_files)
      loaded.add(std::filesystem::absolute(file).lexically_normal().string());
  }
  for (const std::filesystem::path& path : paths) {
    if (!loaded.find(std::filesystem::absolute(root / path).lexically_normal().string())) folder.others.push_back(path);
  }
  return folder;
}

/// Saves the models and copies the rest. The folder appears whole or not at all, and `path` must be new or empty.
/// A model that had external data keeps it.
inline void save_folder(ModelFolder& folder, const std::filesystem::path& path, const SaveOptions& options = {}) {
  detail::require_free(folder, path);
  const OutputFolder output(path);
  for (const std::filesystem::path& other : folder.others) {
    if (std::filesystem::is_directory(folder.root / other)) {
      std::filesystem::create_directory(output / other);
      continue;
    }
    const detail::ByteSource source = detail::map_file(folder.root / other);
    OutputFile copy(output / other);
    copy.write(Tensor::stored(ElementType::UInt8, {std::ssize(source.bytes.span)}, source.bytes.span.size(),
                              source.reader(0)));
    copy.finish(options.progress);
    copy.commit();
  }
  for (auto& [inner, model] : folder.components) {
    SaveOptions layout = detail::layout_for(model, output / inner, options);
    layout.progress = [&, step = "writing " + inner.string()](const std::string&, size_t done, size_t total) {
      if (options.progress) options.progress(step, done, total);
    };
    save(model, output / inner, layout);
  }
  output.commit();
}

}  // namespace graft
