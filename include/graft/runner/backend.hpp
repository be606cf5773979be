#pragma once

#include <memory>

#include <graft/kernels/launch.hpp>

namespace graft::detail {

/// Where arrays live and kernels run. Work takes effect in submission order. Only a kernel may dereference a pointer
/// into a back end's memory.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Whether kernels can read the host's memory, so that weights need no copy.
  virtual bool reads_host_memory() const = 0;
  /// Throws std::bad_alloc when there is no room.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// The host buffer may be reused as soon as this returns.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  virtual void launch(const kernels::Launch& launch) = 0;
  virtual void multiply(const kernels::Product& product) = 0;
};

/// A back end in host memory. Subclasses define `launch` and `multiply`.
class HostBackend : public Backend {
 public:
  bool reads_host_memory() const override { return true; }
  std::shared_ptr<void> allocate(size_t bytes) override {
    return {::operator new(bytes), [](void* memory) { ::operator delete(memory); }};
  }
  void upload(void* device, const void* host, size_t bytes) override { std::memcpy(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override { std::memcpy(host, device, bytes); }
};

}  // namespace graft::detail
