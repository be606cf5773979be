// Whatever stops a save, the path holds the old model or the new one.

#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <catch2/generators/catch_generators.hpp>

#include <graft/io.hpp>
#include <graft/io/model_folder.hpp>
#include <graft/tool/interruption.hpp>

#include "support/models.hpp"
#include "support/processes.hpp"

using namespace graft;
using namespace graft::test;
namespace fs = std::filesystem;

namespace {

/// Its weight is full of `version`, and so is the name of its graph.
Model versioned(int version, int64_t count = 300) {
  Model model = model_of("(float[1] x) => (y) <float[1] w = {0}> { y = Add(x, w) }");
  model.graph().name = std::to_string(version);
  model.graph().edit(value_named(model, "w")).tensor =
      strided(Tensor::scalar(ElementType::Float32, version), {count}, {0});
  return model;
}

Saved save_version(int version, const fs::path& path, bool overwrite = false) {
  Model model = versioned(version);
  return save(model, path, {.external_data = true, .overwrite = overwrite});
}

/// Checks that the graph and the weights belong together.
int version_at(const fs::path& path) {
  Model model = load(path);
  const int version = std::stoi(model.graph().name);
  const Tensor& weight = *value_named(model, "w")->constant();
  CHECK(weight.values<int64_t>(weight.count() - 1, 1) == Ints{version});
  return version;
}

/// Kills `work` before its system call number `count + 1`. Returns the calls that it made.
List<uint64_t> killed_after(size_t count, const std::function<void()>& work) {
  const pid_t child = in_child([&] {
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) return;
    ::raise(SIGSTOP);
    work();
  });
  if (!WIFSTOPPED(status_of(child))) SKIP("processes cannot be traced here");
  ::ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD);
  List<uint64_t> calls;
  while (::ptrace(PTRACE_SYSCALL, child, nullptr, nullptr) == 0 && WIFSTOPPED(status_of(child))) {
    __ptrace_syscall_info call{};
    ::ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY) continue;
    if (calls.size() == count) {
      ::kill(child, SIGKILL);
      status_of(child);
      break;
    }
    calls.push_back(call.entry.nr);
  }
  return calls;
}

}  // namespace

TEST_CASE("a kill before any system call leaves the old model or the new one") {
  const bool in_place = GENERATE(false, true);
  const auto [external, overwrite] = GENERATE(table<bool, bool>({{false, false}, {true, false}, {true, true}}));
  const SaveOptions options{.external_data = external, .overwrite = overwrite};
  List<int> versions;
  for (size_t count = 0;; ++count) {
    CAPTURE(in_place, external, overwrite, count);
    const TemporaryFolder folder;
    save_version(1, folder / "m.onnx");
    Model model = versioned(2);
    if (in_place) model.source_files = load(folder / "m.onnx").source_files;
    const auto calls = killed_after(count, [&] { save(model, folder / "m.onnx", options); });
    versions.push_back(version_at(folder / "m.onnx"));
    if (calls.size() == count) continue;
    CHECK(folder.listing() == (external && !overwrite ? "m.onnx m.onnx.1.data m.onnx.data" : "m.onnx m.onnx.data"));
    const auto* named = std::find(calls.begin(), calls.end(), uint64_t{SYS_linkat});
    CHECK(std::count(calls.begin(), named, uint64_t{SYS_fsync}) == (external ? 2 : 1));
    break;
  }
  CHECK(std::is_sorted(versions.begin(), versions.end()));
  CHECK(versions[0] == 1);
  CHECK(versions.back() == 2);
}

TEST_CASE("a kill or a full disk in the middle of the weights leaves no trace") {
  constexpr int64_t count = 4'000'000;
  const TemporaryFolder folder;
  save_version(1, folder / "m.onnx");
  Model model = versioned(2, count);
  SaveOptions options{.external_data = GENERATE(false, true)};
  const bool is_killed = GENERATE(false, true);
  const int status = status_of(in_child([&] {
    ProgressBar bar(std::cout);
    const Interruption interruption(bar);
    const rlimit small{count, count};
    if (!is_killed) ::setrlimit(RLIMIT_FSIZE, &small);
    if (is_killed) options.progress = [](const std::string&, size_t done, size_t) { ::raise(done > 0 ? SIGKILL : 0); };
    save(model, folder / "m.onnx", options);
  }));
  CHECK((is_killed ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 2));
  CHECK(version_at(folder / "m.onnx") == 1);
  CHECK(folder.listing() == "m.onnx m.onnx.data");
}

TEST_CASE("Ctrl-C removes a half-written folder, and then ends the process") {
  const TemporaryFolder folder;
  fs::create_directory(folder / "in");
  save_version(1, folder / "in/m.onnx");
  ModelFolder models = load_folder(folder / "in");
  const int status = status_of(in_child([&] {
    std::signal(SIGINT, SIG_DFL);
    ProgressBar bar(std::cout);
    const Interruption interruption(bar);
    save_folder(models, folder / "out", {.progress = [&](const std::string& step, size_t done, size_t total) {
                  std::raise(SIGINT);
                  interruption.progress()(step, done, total);
                }});
  }));
  CHECK(WTERMSIG(status) == SIGINT);
  CHECK(folder.listing() == "in");
}

TEST_CASE("a data file is never replaced, since any file may read it") {
  const TemporaryFolder folder;
  CHECK(summarize(save_version(1, folder / "m.onnx")).empty());
  fs::copy_file(folder / "m.onnx", folder / "m.bak");
  if (GENERATE(false, true)) fs::remove(folder / "m.onnx");
  const Saved second = save_version(2, folder / "m.onnx");
  CHECK(second.data_file == folder / "m.onnx.1.data");
  CHECK(second.left_over == List<std::string>{folder / "m.onnx.data"});
  CHECK(save_version(3, folder / "m.onnx").left_over.size() == 2);
  CHECK(version_at(folder / "m.bak") == 1);
  CHECK(version_at(folder / "m.onnx") == 3);

  SECTION("but one with the same bytes is used again") {
    CHECK(save_version(2, folder / "m.onnx").data_file == second.data_file);
    CHECK(save_version(1, folder / "m.onnx").data_file == folder / "m.onnx.data");
  }
  SECTION("unless that is asked for") {
    CHECK(save_version(4, folder / "m.onnx", true).left_over == List<std::string>{folder / "m.onnx.2.data"});
    CHECK(version_at(folder / "m.onnx") == 4);
  }
  CHECK(folder.listing() == "m.bak m.onnx m.onnx.1.data m.onnx.2.data m.onnx.data");
}

TEST_CASE("not even overwrite replaces the weights of an input that stays") {
  const TemporaryFolder folder;
  save_version(1, folder / "out.onnx");
  fs::rename(folder / "out.onnx", folder / "in.onnx");
  Model model = versioned(2);
  model.source_files = load(folder / "in.onnx").source_files;
  save(model, folder / "out.onnx", {.external_data = true, .overwrite = true});
  CHECK(version_at(folder / "in.onnx") == 1);
  CHECK(version_at(folder / "out.onnx") == 2);
}

TEST_CASE("a link or folder in the data file's place is passed over") {
  const TemporaryFolder folder;
  fs::create_symlink("gone", folder / "m.onnx.data");
  fs::create_directory(folder / "m.onnx.1.data");
  CHECK(save_version(1, folder / "m.onnx").data_file == folder / "m.onnx.2.data");
  CHECK(fs::is_symlink(folder / "m.onnx.data"));
}

TEST_CASE("processes that save to one path at once leave one whole model") {
  const bool overwrite = GENERATE(false, true);
  for (int round = 0; round < 15; ++round) {
    const TemporaryFolder folder;
    save_version(1, folder / "m.onnx");
    List<pid_t> writers;
    for (const int version : {2, 3, 4})
      writers.push_back(in_child([&] { save_version(version, folder / "m.onnx", overwrite); }));
    for (const pid_t writer : writers) CHECK(status_of(writer) == 0);
    CHECK(version_at(folder / "m.onnx") > 1);
    if (overwrite) CHECK(folder.listing() == "m.onnx m.onnx.data");
  }
}

TEST_CASE("progress is reported up to the last byte, and drawn within the terminal") {
  const TemporaryFolder folder;
  Model model = versioned(1, 4'000'000);
  List<size_t> steps;
  save(model, folder / "m.onnx", {.progress = [&](const std::string&, size_t done, size_t) { steps.push_back(done); }});
  CHECK(std::is_sorted(steps.begin(), steps.end()));
  CHECK(steps.back() == 16'000'000);
  CHECK(detail::progress_text("writing \033[2Jmodel.onnx", 1, 2, 36) == R"([######------]  50% writing \x1b[2J)");
}

TEST_CASE("a save that fails halfway leaves the old file") {
  const TemporaryFolder folder;
  write_file(folder / "out.onnx", "old");
  const SaveOptions options{.external_data = GENERATE(false, true), .overwrite = true};
  Model model = model_of("(float[1] x) => (y) <float[1] w = {0}> { y = Add(x, w) }");
  model.graph().edit(value_named(model, "w")).tensor = Tensor::stored(
      ElementType::Float32, {1024}, 4096, [](size_t, size_t) -> Bytes { throw Error("the disk is gone"); });
  CHECK_THROWS_WITH(save(model, folder / "out.onnx", options), "the disk is gone");
  CHECK(folder.listing() == "out.onnx");
  CHECK(read_file(folder / "out.onnx") == "old");
}

TEST_CASE("large tensors land in their places whichever thread writes them, and a failed one leaves no file") {
  const auto counting = [](int64_t count, size_t failing) {
    return Tensor::computed(ElementType::UInt8, {count}, {}, 1, [=](size_t offset, size_t size, std::byte* out) {
      if (offset + size > failing) throw Error("no further");
      for (size_t i = 0; i < size; i += 4096) out[i] = static_cast<std::byte>((offset + i) / 4096 % 251);
    });
  };
  const Tensor large = counting(9'000'001, SIZE_MAX);
  const TemporaryFolder folder;
  const auto write = [&](const Tensor& second, const std::string& name) {
    OutputFile file(folder / name);
    for (const Tensor& tensor : {large, second}) {
      file.write("between");
      file.write(tensor);
    }
    file.commit();
  };
  write(large, "whole");
  const std::string half = "between" + std::string(large.read().text());
  const bool is_equal = read_file(folder / "whole") == half + half;
  CHECK(is_equal);
  CHECK_THROWS_WITH(write(counting(9'000'001, 5'000'000), "failed"), "no further");
  CHECK(folder.listing() == "whole");
}
