#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>

namespace graft::detail {

/// A pinned buffer for uploads. An asynchronous copy from it can stay queued while the caller's bytes change, so an
/// upload blocks only when the buffer is full.
class StagingBuffer {
 public:
  using Enqueue = std::function<void(void* device, const void* host, size_t bytes)>;

  StagingBuffer() = default;
  StagingBuffer(std::span<char> memory, Enqueue enqueue, std::function<void()> synchronize)
      : memory_(memory), enqueue_(std::move(enqueue)), synchronize_(std::move(synchronize)) {}

  void upload(void* device, const void* host, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
      if (used_ == memory_.size()) drain();
      const size_t size = std::min(bytes - done, memory_.size() - used_);
      std::memcpy(memory_.data() + used_, static_cast<const char*>(host) + done, size);
      enqueue_(static_cast<char*>(device) + done, memory_.data() + used_, size);
      used_ += size;
      done += size;
    }
  }

  /// Waits for the device, after which all of the buffer is free.
  void drain() {
    synchronize_();
    used_ = 0;
  }

 private:
  std::span<char> memory_;
  Enqueue enqueue_;
  std::function<void()> synchronize_;
  size_t used_ = 0;
};

}  // namespace graft::detail
