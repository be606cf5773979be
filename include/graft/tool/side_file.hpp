#pragma once

#include <range/v3/algorithm/none_of.hpp>

#include <graft/io/save.hpp>

namespace graft::detail {

/// A secondary output, such as a report or a DOT graph; a no-op if its path is empty. It is opened before the work, so
/// that a bad path leaves no other output behind. As in a shell redirection, a symlink is followed, and a pipe or
/// terminal is written to.
class SideFile {
 public:
  /// `output` is the model that is about to be written.
  SideFile(const std::string& path, const Model& model, bool overwrite, const std::string& output = {})
      : path_(path), options_{model.source_files, overwrite} {
    if (path.empty()) return;
    if (reads_file(model, path) || (!output.empty() && (same_file(path, output) || is_data_name_of(path, output))))
      throw Error("cannot write {:?}: that is a file of the model", path);
    stream_ = os::File::open_stream(path, names_descriptor(path));
    if (stream_ && !*stream_) fail();
    prepare({});
  }

  /// Stages the text for `commit`, replacing any staged earlier.
  void prepare(const std::string& text) {
    text_ = text;
    if (path_.empty() || stream_) return;
    file_.emplace(link_chain(path_).back(), options_, FileKind{"text", is_text});
    file_->write(text);
    file_->finish();
  }

  void commit() {
    if (file_) file_->commit();
    if (stream_ && !stream_->write(text_)) fail();
  }

 private:
  static bool is_text(const ByteSource& file) {
    const std::string_view start = file.bytes.text().substr(0, 4096);
    const bool is_utf16 = start.starts_with("\xFF\xFE");  // as PowerShell's redirection writes
    return is_utf16 || ranges::none_of(start, [](char letter) {
             return static_cast<unsigned char>(letter) < ' ' && letter != '\t' && letter != '\n' && letter != '\r';
           });
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_, last_system_error()); }

  std::string path_;
  OutputOptions options_;
  std::string text_;
  std::optional<OutputFile> file_;
  std::optional<os::File> stream_;
};

}  // namespace graft::detail
