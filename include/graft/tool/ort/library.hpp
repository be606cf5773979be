#pragma once
// The few calls of ONNX Runtime's C API that run a model. That API is an append-only table of function pointers, so
// their indices are enough, and building needs no ONNX Runtime headers or library.

#include <range/v3/view/zip.hpp>

#include <graft/runner/device.hpp>
#include <graft/support/os/process.hpp>

namespace graft::detail::ort {

/// Indices into `OrtApi`. Every release hands out its whole table, whichever version is asked for.
enum class Function : uint8_t {
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  EnableProfiling = 14,
  DisableCpuMemArena = 19,
  SetSessionGraphOptimizationLevel = 23,
  SetIntraOpNumThreads = 24,
  CreateTensorWithDataAsOrtValue = 49,
  IsTensor = 50,
  GetTensorMutableData = 51,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseValue = 96,
  SessionEndProfiling = 110,
  AddSessionConfigEntry = 130,
};

struct LoadOptions {
  bool optimizes = false;
  /// As users run it: with its memory arena, and with this many threads, or its own choice for 0.
  bool is_timed = false;
  int threads = 0;
  /// The start of the path of a profile; empty for none.
  std::string profile{};
};

/// One session on the CPU provider, meant for a child process: it releases only tensors, and exit frees the rest.
class LoadedModel {
 public:
  /// Throws an Error if the library cannot be used, and a LoadFailure if the model is to blame.
  LoadedModel(const std::string& library, const std::string& path, const LoadOptions& load)
      : base_(open(library)), api_(base_->api_of_version(1)) {
    constexpr int only_fatal = 4;
    constexpr int all_optimizations = 99;
    void* environment = nullptr;
    void* options = nullptr;
    check(Function::CreateEnv, only_fatal, static_cast<const char*>("onnx-graft"), &environment);
    check(Function::DisableTelemetryEvents, environment);
    check(Function::CreateCpuMemoryInfo, 0, 0, &memory_);
    check(Function::CreateSessionOptions, &options);
    if (load.is_timed) {
      check(Function::SetIntraOpNumThreads, options, load.threads);
      // Otherwise its threads would spin while the other model has its turn.
      check(Function::AddSessionConfigEntry, options, static_cast<const char*>("session.force_spinning_stop"),
            static_cast<const char*>("1"));
    } else {
      check(Function::DisableCpuMemArena, options);
    }
    if (!load.profile.empty()) check(Function::EnableProfiling, options, load.profile.c_str());
    check(Function::SetSessionGraphOptimizationLevel, options, load.optimizes ? all_optimizations : 0);
    check<LoadFailure>(Function::CreateSession, environment, path.c_str(), options, &session_);
  }

  using Handles = List<std::shared_ptr<void>>;

  /// Inputs that the runtime reads in place. It never writes to them.
  struct Inputs {
    List<std::string> names;
    List<Bytes> bytes;
    Handles values;
  };

  Inputs bind(const NamedTensors& feed) const {
    Inputs inputs;
    for (const auto& [name, tensor] : feed) {
      inputs.names.push_back(name);
      const Bytes& bytes = inputs.bytes.push_back(tensor.byte_size() > 0 ? tensor.read() : Bytes::own({}));
      void* value = nullptr;
      check(Function::CreateTensorWithDataAsOrtValue, memory_, static_cast<const void*>(bytes.data()),
            bytes.span.size(), tensor.shape().data(), tensor.rank(), static_cast<int>(tensor.type()), &value);
      inputs.values.push_back(owning(value));
    }
    return inputs;
  }

  Handles run(const Inputs& inputs, const List<std::string>& outputs) const {
    const auto pointers = [](const List<std::string>& names) {
      List<const char*> texts;
      for (const std::string& name : names) texts.push_back(name.c_str());
      return texts;
    };
    List<void*> values;
    for (const auto& value : inputs.values) values.push_back(value.get());
    List<void*> results(outputs.size(), nullptr);
    check(Function::Run, session_, static_cast<void*>(nullptr), pointers(inputs.names).data(), values.data(),
          values.size(), pointers(outputs).data(), outputs.size(), results.data());
    Handles handles;
    for (void* result : results) handles.push_back(owning(result));
    return handles;
  }

  List<Tensor> run(const NamedTensors& feed, const List<std::string>& outputs) const {
    const Inputs inputs = bind(feed);
    const Handles results = run(inputs, outputs);
    List<Tensor> tensors;
    for (auto&& [result, name] : ranges::views::zip(results, outputs)) tensors.push_back(to_tensor(result.get(), name));
    return tensors;
  }

  /// Returns the path of the file.
  std::string end_profile() const {
    void* allocator = nullptr;
    char* path = nullptr;
    check(Function::GetAllocatorWithDefaultOptions, &allocator);
    check(Function::SessionEndProfiling, session_, allocator, &path);
    return path;
  }

  std::string version() const { return base_->version(); }

 private:
  struct Base {
    void* const* (*api_of_version)(uint32_t);
    const char* (*version)();
  };

  static const Base* open(const std::string& library) try {
    return reinterpret_cast<const Base* (*)()>(os::find_symbol(library, "OrtGetApiBase"))();
  } catch (const Error& error) {
    throw Error("cannot use {:?} as ONNX Runtime: {}", library, error.what());
  }

  template <class Result, class... Args>
  Result call(Function function, Args... args) const {
    return reinterpret_cast<Result (*)(Args...)>(api_[static_cast<size_t>(function)])(args...);
  }

  template <class Failure = Error, class... Args>
  void check(Function function, Args... args) const {
    void* status = call<void*>(function, args...);
    if (!status) return;
    std::string_view message = call<const char*>(Function::GetErrorMessage, status);
    while (message.ends_with('\n')) message.remove_suffix(1);
    for (const char* words : {"bad_alloc", "Failed to allocate memory"}) {
      if (message.find(words) != std::string_view::npos) throw OutOfMemory("ONNX Runtime is out of memory");
    }
    throw Failure("{}", escaped(message));
  }

  std::shared_ptr<void> owning(void* value) const {
    return {value, [this](void* released) { call<void>(Function::ReleaseValue, released); }};
  }

  Tensor to_tensor(void* value, const std::string& name) const {
    int is_tensor = 0;
    if (value) check(Function::IsTensor, value, &is_tensor);
    require(is_tensor != 0, "the output {:?} is no tensor, which is not supported", name);
    void* info = nullptr;
    int number = 0;
    size_t rank = 0;
    void* data = nullptr;
    check(Function::GetTensorTypeAndShape, value, &info);
    check(Function::GetTensorElementType, info, &number);
    check(Function::GetDimensionsCount, info, &rank);
    Ints shape(rank);
    check(Function::GetDimensions, info, shape.data(), rank);
    const auto type = static_cast<ElementType>(number);
    require(is_runnable(type), "the output {:?} has the type {}, which is not supported", name, name_of(type));
    check(Function::GetTensorMutableData, value, &data);
    const auto* bytes = static_cast<const char*>(data);
    return Tensor::from_bytes(type, shape,
                              std::string(bytes, bytes + static_cast<size_t>(count_of(shape)) * bits_of(type) / 8));
  }

  const Base* base_;
  void* const* api_;
  void* memory_ = nullptr;
  void* session_ = nullptr;
};

}  // namespace graft::detail::ort
