#pragma once
// A model can crash ONNX Runtime, so each runs in a child process.

#include <chrono>

#include <graft/tool/ort/library.hpp>

namespace graft::detail::ort {

/// One end of a socket pair. Both processes are the same program, so numbers are sent in native byte order.
class Channel {
 public:
  struct Closed : std::exception {};

  explicit Channel(const os::Socket& socket) : socket_(&socket) {}

  void send(std::string_view bytes) const {
    const size_t size = bytes.size();
    if (!socket_->send({reinterpret_cast<const char*>(&size), sizeof size}) || !socket_->send(bytes)) throw Closed();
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
  std::string take(size_t size) const {
    std::string bytes(size, '\0');
    if (!socket_->receive(bytes)) throw Closed();
    return bytes;
  }

  const os::Socket* socket_;
};

class Worker {
 public:
  struct Task {
    std::string library;
    std::string model;
    List<std::string> outputs;
    LoadOptions options;
  };

  /// Returns when the model is loaded.
  static std::unique_ptr<Worker> start(const Task& task) {
    auto worker = std::make_unique<Worker>(task);
    worker->guarded<LoadFailure>([&] { worker->await_answer(); });
    return worker;
  }

  explicit Worker(const Task& task) try : process_([&](const os::Socket& socket) { serve(task, Channel(socket)); }) {
  } catch (const Error& error) {
    throw Error("cannot start a process for ONNX Runtime: {}", error.what());
  }

  bool is_alive() const { return process_.is_alive(); }

  List<Tensor> run(const NamedTensors& feed) {
    List<Tensor> outputs;
    for (const NamedTensor& output : ask(Run, feed).tensors) outputs.push_back(output.tensor);
    return outputs;
  }

  /// Runs the model once on the feed, and keeps that for `seconds_of_run` in place of the one before.
  void keep(const NamedTensors& feed) { ask(Keep, feed); }

  double seconds_of_run() { return static_cast<double>(ask(Time).number) * 1e-9; }

  struct Status {
    std::string version;
    size_t peak_bytes = 0;
  };

  Status status() {
    const Result result = ask(Describe);
    return {result.text, static_cast<size_t>(result.number)};
  }

  /// Returns the path of the file.
  std::string end_profile() { return ask(EndProfile).text; }

 private:
  enum Request : uint8_t { Run, Keep, Time, Describe, EndProfile };
  enum Answer : uint8_t { Done, Failed, NotLoaded, NoMemory };

  /// Each request fills the fields that it needs.
  struct Result {
    NamedTensors tensors{};
    std::string text{};
    int64_t number = 0;
  };

  Result ask(Request request, const NamedTensors& feed = {}) {
    Result result;
    guarded<RuntimeCrash>([&] {
      channel_.send(Ints{request});
      channel_.send(feed);
      await_answer();
      result = {channel_.tensors(), channel_.text(), channel_.numbers().at(0)};
    });
    return result;
  }

  /// Tells the parent how the work ended, and returns whether it succeeded.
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

  static void serve(const Task& task, const Channel& channel) {
    std::optional<LoadedModel> model;
    answer(channel, [&] { model.emplace(task.library, task.model, task.options); });
    LoadedModel::Inputs kept;
    while (model) {
      const auto request = static_cast<Request>(channel.numbers().at(0));
      if (request == Keep) kept = {};  // before the next feed arrives, so that the peak has only one
      const NamedTensors feed = channel.tensors();
      Result result;
      if (!answer(channel, [&] { result = perform(request, feed, task, *model, kept); })) continue;
      channel.send(result.tensors);
      channel.send(result.text);
      channel.send(Ints{result.number});
    }
  }

  static Result perform(Request request, const NamedTensors& feed, const Task& task, LoadedModel& model,
                        LoadedModel::Inputs& kept) {
    Result result;
    switch (request) {
      case Run:
        for (const Tensor& output : model.run(feed, task.outputs)) result.tensors.push_back({{}, output});
        break;
      case Keep: model.run(kept = model.bind(feed), task.outputs); break;
      case Time: {
        const auto start = std::chrono::steady_clock::now();
        model.run(kept, task.outputs);
        result.number = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
        break;
      }
      case Describe: return {{}, model.version(), static_cast<int64_t>(os::peak_memory())};
      case EndProfile: return {{}, model.end_profile()};
    }
    return result;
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
    const os::ChildProcess::End end = process_.wait();
    if (end.signal.empty()) throw Crash("ONNX Runtime ended its process with status {}", end.status);
    if (end.was_killed) throw OutOfMemory("ONNX Runtime was killed, as happens when memory runs out");
    throw Crash("ONNX Runtime crashed: {}", end.signal);
  }

  os::ChildProcess process_;
  Channel channel_{process_.socket()};
};

}  // namespace graft::detail::ort
