#pragma once

#include <map>

#include <graft/io/load.hpp>
#include <graft/io/save.hpp>
#include <graft/io/tensor_folder.hpp>

namespace graft {

/// What a program that runs a Command in its own process gives it in place of files and the terminal. A word of the
/// command line that is a key here names that entry, and any other names a file.
struct Host {
  /// Serialised ModelProtos. An input is taken out when it is loaded, and an output is put in.
  std::map<std::string, std::string> models;
  /// Where their external data is.
  std::filesystem::path data_folder;
  /// For `--inputs`.
  std::map<std::string, NamedTensors> inputs;
  /// Takes the place of the progress bar and of the handling of signals.
  Progress progress;

  /// Set by a command with `--json`: what it would have printed without.
  std::string summary;
  /// The JSON of a verification that stopped `optimize`.
  std::string failed_verification;

  Model load(const std::string& word) {
    const auto entry = models.find(word);
    return entry == models.end() ? graft::load(word) : deserialize(std::move(entry->second), data_folder);
  }
  Saved save(Model& model, const std::string& word, const SaveOptions& options) {
    if (!models.contains(word)) return graft::save(model, word, options);
    models[word] = serialize(model);
    return {};
  }
  NamedTensors read_inputs(const Model& model, const std::string& word) const {
    return inputs.contains(word) ? inputs.at(word) : graft::read_inputs(model, word).feed;
  }
};

}  // namespace graft
