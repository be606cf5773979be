#pragma once
// A model can crash ONNX Runtime, so each runs in a child process.

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include <graft/io/mapped_file.hpp>
#include <graft/tool/ort/library.hpp>

namespace graft::detail::ort {

/// One end of a socket pair. Both processes are the same program, so numbers are sent in native byte order.
class Channel {
 public:
  struct Closed : std::exception {};

  explicit Channel(int socket) : socket_(socket) {}

  void send(std::string_view bytes) const {
    const size_t size = bytes.size();
    for (std::string_view rest : {std::string_view(reinterpret_cast<const char*>(&size), sizeof size), bytes}) {
      while (!rest.empty()) rest.remove_prefix(moved(::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL)));
    }
  }
  void send(const Ints& numbers) const { send(Tensor::of(numbers).read().text()); }
  void send(const NamedTensors& tensors) const {
    send(Ints{std::ssize(tensors)});
    for (const auto& [name, tensor] : tensors) {
      send(name);
      send(Ints{static_cast<int64_t>(tensor.type())});
      send(tensor.shape());
      send(tensor.read().text());
    }
  }

  std::string text() const {
    std::string bytes = take(sizeof(size_t));
    return take(load_as<size_t>(bytes.data(), 0));
  }
  Ints numbers() const {
    std::string bytes = text();
    const auto count = static_cast<int64_t>(bytes.size() / sizeof(int64_t));
    return Tensor::from_bytes(ElementType::Int64, {count}, std::move(bytes)).values<int64_t>();
  }
  NamedTensors tensors() const {
    NamedTensors tensors(static_cast<size_t>(numbers().at(0)));
    for (auto& [name, tensor] : tensors) {
      name = text();
      const auto type = static_cast<ElementType>(numbers().at(0));
      const Ints shape = numbers();
      tensor = Tensor::from_bytes(type, shape, text());
    }
    return tensors;
  }

 private:
  static size_t moved(ssize_t result) {
    if (result == 0 || (result < 0 && errno != EINTR)) throw Closed();
    return static_cast<size_t>(std::max<ssize_t>(result, 0));
  }

  std::string take(size_t size) const {
    std::string bytes(size, '\0');
    for (size_t done = 0; done < size;) done += moved(::recv(socket_.get(), bytes.data() + done, size - done, 0));
    return bytes;
  }

  FileDescriptor socket_;
};

class Worker {
 public:
  struct Task {
    std::string library;
    std::string model;
    List<std::string> outputs;
    bool optimizes;
  };

  /// Returns when the model is loaded.
  static std::unique_ptr<Worker> start(const Task& task) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) fail();
    auto worker = std::make_unique<Worker>(ends[0]);
    {
      const Channel theirs(ends[1]);
      worker->process_ = ::fork();
      if (worker->process_ < 0) fail();
      if (worker->process_ == 0) {
        ::close(ends[0]);
        serve(task, theirs);
      }
    }
    worker->guarded<LoadFailure>([&] { worker->await_answer(); });
    return worker;
  }

  explicit Worker(int socket) : channel_(socket) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (is_alive() && ::kill(process_, SIGKILL) == 0) reap();
  }

  bool is_alive() const { return process_ > 0; }

  List<Tensor> run(const NamedTensors& feed) {
    List<Tensor> outputs;
    guarded<RuntimeCrash>([&] {
      channel_.send(feed);
      await_answer();
      for (const NamedTensor& output : channel_.tensors()) outputs.push_back(output.tensor);
    });
    return outputs;
  }

 private:
  enum Answer : uint8_t { Done, Failed, NotLoaded, NoMemory };

  [[noreturn]] static void fail() { throw Error("cannot start a process for ONNX Runtime: {}", last_system_error()); }

  /// Returns whether the work succeeded.
  static bool answer(const Channel& channel, const std::function<void()>& work) {
    const auto reply = [&](Answer kind, std::string_view message) {
      channel.send(Ints{kind});
      channel.send(message);
      return kind == Done;
    };
    try {
      work();
    } catch (const std::bad_alloc&) {
      return reply(NoMemory, {});
    } catch (const OutOfMemory&) {
      return reply(NoMemory, {});
    } catch (const LoadFailure& error) {
      return reply(NotLoaded, error.what());
    } catch (const Error& error) {
      return reply(Failed, error.what());
    }
    return reply(Done, {});
  }

  [[noreturn]] static void serve(const Task& task, const Channel& channel) try {
    for (const int signal : {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
    const rlimit no_core_file{};
    ::setrlimit(RLIMIT_CORE, &no_core_file);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // keep stdout clean, as it may carry JSON
    std::optional<LoadedModel> model;
    answer(channel, [&] { model.emplace(task.library, task.model, task.optimizes); });
    while (model) {
      const NamedTensors feed = channel.tensors();
      NamedTensors outputs;
      const auto run = [&] {
        for (const Tensor& output : model->run(feed, task.outputs)) outputs.push_back({{}, output});
      };
      if (answer(channel, run)) channel.send(outputs);
    }
    ::_exit(0);
  } catch (...) {
    ::_exit(1);
  }

  void await_answer() const {
    const int64_t kind = channel_.numbers().at(0);
    const std::string message = channel_.text();
    if (kind == NoMemory) throw OutOfMemory("ONNX Runtime is out of memory");
    if (kind == NotLoaded) throw LoadFailure("{}", message);
    if (kind == Failed) throw Error("{}", message);
  }

  template <class Crash>
  void guarded(const std::function<void()>& exchange) try {
    exchange();
  } catch (const Channel::Closed&) {
    const int status = reap();
    if (!WIFSIGNALED(status)) throw Crash("ONNX Runtime ended its process with status {}", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL) throw OutOfMemory("ONNX Runtime was killed, as happens when memory runs out");
    throw Crash("ONNX Runtime crashed: {}", ::strsignal(WTERMSIG(status)));
  }

  int reap() {
    int status = 0;
    while (::waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
    process_ = -1;
    return status;
  }

  Channel channel_;
  pid_t process_ = -1;
};

}  // namespace graft::detail::ort
