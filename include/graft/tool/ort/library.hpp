#pragma once
// The few calls of ONNX Runtime's C API that run a model. That API is an append-only table of function pointers, so
// their indices are enough, and building needs no ONNX Runtime headers or library.

#include <range/v3/view/zip.hpp>

#include <graft/runner/device.hpp>
#include <graft/support/os/process.hpp>

namespace graft::detail::ort {

/// Indices into `OrtApi`, stable since API version 1.
enum class Function : uint8_t {
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSession = 7,
  Run = 9,
  CreateSessionOptions = 10,
  DisableCpuMemArena = 19,
  SetSessionGraphOptimizationLevel = 23,
  CreateTensorWithDataAsOrtValue = 49,
  IsTensor = 50,
  GetTensorMutableData = 51,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  ReleaseValue = 96,
};

/// One session on the CPU provider, meant for a child process: it releases only tensors, and exit frees the rest.
class LoadedModel {
 public:
  /// Throws an Error if the library cannot be used, and a LoadFailure if the model is to blame.
  LoadedModel(const std::string& library, const std::string& path, bool optimizes) : api_(open(library)) {
    constexpr int only_fatal = 4;
    constexpr int all_optimizations = 99;
    void* environment = nullptr;
    void* options = nullptr;
    check(Function::CreateEnv, only_fatal, static_cast<const char*>("onnx-graft"), &environment);
    check(Function::DisableTelemetryEvents, environment);
    check(Function::CreateCpuMemoryInfo, 0, 0, &memory_);
    check(Function::CreateSessionOptions, &options);
    check(Function::DisableCpuMemArena, options);
    check(Function::SetSessionGraphOptimizationLevel, options, optimizes ? all_optimizations : 0);
    check<LoadFailure>(Function::CreateSession, environment, path.c_str(), options, &session_);
  }

  List<Tensor> run(const NamedTensors& feed, const List<std::string>& outputs) const {
    List<const char*> names;
    List<void*> values;
    List<std::shared_ptr<void>> owners;
    List<std::string> buffers(feed.size());
    for (const auto& [name, tensor] : feed) {
      std::string& bytes = buffers[names.size()] = tensor.read().text();
      names.push_back(name.c_str());
      check(Function::CreateTensorWithDataAsOrtValue, memory_, static_cast<void*>(bytes.data()), bytes.size(),
            tensor.shape().data(), tensor.rank(), static_cast<int>(tensor.type()), &values.push_back(nullptr));
      owners.push_back(owning(values.back()));
    }
    List<const char*> output_names;
    for (const std::string& name : outputs) output_names.push_back(name.c_str());
    List<void*> results(outputs.size(), nullptr);
    check(Function::Run, session_, static_cast<void*>(nullptr), names.data(), values.data(), values.size(),
          output_names.data(), output_names.size(), results.data());
    for (void* result : results) owners.push_back(owning(result));
    List<Tensor> tensors;
    for (auto&& [result, name] : ranges::views::zip(results, outputs)) tensors.push_back(to_tensor(result, name));
    return tensors;
  }

 private:
  static void* const* open(const std::string& library) try {
    struct Base {
      void* const* (*api_of_version)(uint32_t);
    };
    return reinterpret_cast<const Base* (*)()>(os::find_symbol(library, "OrtGetApiBase"))()->api_of_version(1);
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

  void* const* api_;
  void* memory_ = nullptr;
  void* session_ = nullptr;
};

}  // namespace graft::detail::ort
