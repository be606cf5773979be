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
    if (!open_stream()) prepare({});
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
    if (stream_ && !write_all(stream_->get(), text_)) fail();
  }

 private:
  static bool is_text(const ByteSource& file) {
    const std::string_view start = file.bytes.text().substr(0, 4096);
    const bool is_utf16 = start.starts_with("\xFF\xFE");  // as PowerShell's redirection writes
    return is_utf16 || ranges::none_of(start, [](char letter) {
             return static_cast<unsigned char>(letter) < ' ' && letter != '\t' && letter != '\n' && letter != '\r';
           });
  }

  bool open_stream() {
    struct stat target{};
    if (::stat(path_.c_str(), &target) != 0) return false;
    // Duplicate stdout or stderr: reopening a redirected stream gives a separate offset, and the summary would
    // overwrite the text.
    for (const int standard : {STDOUT_FILENO, STDERR_FILENO}) {
      struct stat open{};
      if (!stream_ && ::fstat(standard, &open) == 0 && open.st_dev == target.st_dev && open.st_ino == target.st_ino)
        stream_.emplace(::fcntl(standard, F_DUPFD_CLOEXEC, 0));
    }
    if (!stream_ && (S_ISFIFO(target.st_mode) || S_ISCHR(target.st_mode) || names_descriptor(path_)))
      stream_.emplace(::open(path_.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));  // a pipe needs a reader
    if (!stream_) return false;
    if (stream_->get() < 0) fail();
    ::fcntl(stream_->get(), F_SETFL, static_cast<unsigned>(::fcntl(stream_->get(), F_GETFL)) & ~unsigned{O_NONBLOCK});
    return true;
  }

  [[noreturn]] void fail() const { throw Error("cannot write {:?}: {}", path_, last_system_error()); }

  std::string path_;
  OutputOptions options_;
  std::string text_;
  std::optional<OutputFile> file_;
  std::optional<FileDescriptor> stream_;
};

}  // namespace graft::detail
