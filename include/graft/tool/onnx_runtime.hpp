#pragma once
// Runs models on the user's installed ONNX Runtime.

#include <random>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/view/enumerate.hpp>
#include <sstream>

#include <graft/io/save.hpp>
#include <graft/ir/copy.hpp>
#include <graft/runner/schedule.hpp>
#include <graft/tool/interruption.hpp>
#include <graft/tool/ort/worker.hpp>

namespace graft {

struct OnnxRuntimeOptions {
  /// Its shared library, or the folder of its Python package. By default, the package of the `python3` on the path.
  std::filesystem::path library{};
  /// Whether the models are unchanged since loading, so that their source files can be run directly. Otherwise they are
  /// saved to a temporary folder.
  bool runs_source_files = false;
  bool external_data = false;
};

namespace detail::ort {

inline std::filesystem::path installed_package() {
  // Drop the working directory from sys.path: it may contain a downloaded model's untrusted files.
  const char* const command =
      "python3 -c 'import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; "
      "sys.stdout.write(u.find_spec(\"onnxruntime\").submodule_search_locations[0])' 2>/dev/null";
  std::string folder = os::output_of(command);
  if (folder.empty())
    throw Error("python3 has no package onnxruntime; install it, or name a library with --ort-library");
  return folder;
}

inline std::string find_library(std::filesystem::path path) {
  if (path.empty()) path = installed_package();
  std::error_code missing;
  if (!std::filesystem::is_directory(path, missing)) return std::filesystem::absolute(path).string();
  for (const auto& entry : std::filesystem::directory_iterator(path / "capi", missing)) {
    if (entry.path().filename().string().starts_with("libonnxruntime."))
      return std::filesystem::absolute(entry.path()).string();
  }
  throw Error("{:?} has no capi/libonnxruntime; name a library with --ort-library", path.string());
}

/// A temporary folder that only its owner can read.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::random_device random;
    path_ =
        (std::filesystem::temp_directory_path() / fmt::format("onnx-graft-{:08x}{:08x}", random(), random())).string();
    if (!os::make_folder(path_, 0700)) throw Error("cannot make the folder {:?}: {}", path_, last_system_error());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  std::string operator/(const char* name) const { return path_ + '/' + name; }

 private:
  std::string path_;
};

inline bool takes_seed(Node node) { return has_trait(node, Trait::Random) && !node->is("Dropout"); }

/// A copy in which each random node without a seed gets one derived from its stream.
inline Model seeded(const Model& model, const SessionOptions& options) {
  Model copy = copy_of(model);
  const List<Node> nodes = random_nodes(copy);
  for (auto&& [index, node] : ranges::views::enumerate(nodes)) {
    if (!takes_seed(node) || node->find_attribute("seed")) continue;
    const uint64_t stream = options.streams.empty() ? index : options.streams[index];
    const uint64_t seed = kernels::Random::mix(kernels::Random::mix(options.seed) + stream) % (1U << 24U);
    copy.graph().edit(node).attributes.push_back({"seed", static_cast<double>(seed)});
  }
  return copy;
}

/// Reloads the model after a crash, and for each run if it has random nodes, to reset their random state.
class ModelSession {
 public:
  ModelSession(const Model& model, SessionOptions session, OnnxRuntimeOptions runtime)
      : model_(&model), session_(std::move(session)), runtime_(std::move(runtime)) {
    is_random_ = ranges::any_of(random_nodes(model), takes_seed);
    if (is_random_ && has_own_file()) start(model.source_files[0]);  // only to see that it loads
    worker_ = start();
  }

  List<Tensor> run(const NamedTensors& feed) {
    if (!worker_ || !worker_->is_alive()) worker_ = start();
    const std::unique_ptr<Worker> used_up = is_random_ ? std::move(worker_) : nullptr;
    return (used_up ? used_up : worker_)->run(feed);
  }

 private:
  bool has_own_file() const { return runtime_.runs_source_files && !model_->source_files.empty(); }

  std::unique_ptr<Worker> start(const std::string& path) const {
    Worker::Task task{runtime_.library.string(), path, {}, {session_.optimizes}};
    for (const Graph::OutputSlot& slot : model_->graph().output_slots) task.outputs.push_back(slot.name);
    return Worker::start(task);
  }

  std::unique_ptr<Worker> start() const {
    if (has_own_file() && !is_random_) return start(model_->source_files[0]);
    std::ostringstream no_terminal;
    ProgressBar bar(no_terminal);
    const Interruption interruption(bar);  // so that Ctrl-C leaves no copy behind
    const ScratchFolder folder;
    Model copy = seeded(*model_, session_);
    save(copy, folder / "model.onnx", {runtime_.external_data, {}, interruption.progress()});
    return start(folder / "model.onnx");
  }

  const Model* model_;
  SessionOptions session_;
  OnnxRuntimeOptions runtime_;
  bool is_random_ = false;
  std::unique_ptr<Worker> worker_;
};

}  // namespace detail::ort

/// Returns `device`, set to run whole models on ONNX Runtime's CPU provider, each in a child process. Throws if the
/// library is not found.
inline Device with_onnx_runtime(Device device, OnnxRuntimeOptions runtime = {}) {
  runtime.library = detail::ort::find_library(runtime.library);
  device.runtime = [runtime](const Model& model, const SessionOptions& options) -> Session {
    const auto session = std::make_shared<detail::ort::ModelSession>(model, options, runtime);
    return [session](const NamedTensors& feed) { return session->run(feed); };
  };
  return device;
}

}  // namespace graft
