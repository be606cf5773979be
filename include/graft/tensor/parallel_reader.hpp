#pragma once
// Reads tensors piece by piece on all cores, so that a mapped weight or a recipe's result is never fully resident.

#include <condition_variable>
#include <mutex>
#include <thread>

#include <graft/tensor/tensor.hpp>

namespace graft::detail {

class ParallelReader {
 public:
  /// Called for each piece with its byte offset, on any thread.
  using Use = std::function<void(const Bytes& piece, size_t place)>;

  /// The offsets of its pieces start at `place`.
  void add(const Tensor& tensor, size_t place = 0) {
    tensors_.push_back({tensor, place});
    total_ += tensor.byte_size();
  }
  size_t total() const { return total_; }

  /// `report` is called on this thread with the bytes done. The first error is rethrown once all threads join.
  void run(const Use& use, const std::function<void(size_t)>& report = {}) {
    const size_t threads = std::min(size_t{std::thread::hardware_concurrency()}, total_ / bytes_per_thread + 1);
    List<std::thread> helpers;
    helpers.reserve(threads);
    try {
      while (helpers.size() + 1 < threads) helpers.push_back(std::thread([&] { work(use, {}); }));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
    }
    work(use, report);
    for (std::thread& helper : helpers) helper.join();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr size_t bytes_per_thread = size_t{4} << 20U;
  static constexpr size_t most_resident = size_t{96} << 20U;
  /// The extra memory that a piece needs: the inputs of its recipe, and the pages that are mapped around them.
  static constexpr size_t overhead = size_t{6} << 20U;

  struct Entry {
    Tensor tensor;
    size_t place;
  };

  void work(const Use& use, const std::function<void(size_t)>& report) {
    std::unique_lock lock(mutex_);
    while (!error_ && next_ < tensors_.size()) {
      const Entry& entry = tensors_[next_];
      const size_t offset = offset_;
      const size_t size = std::min(entry.tensor.piece_size(), entry.tensor.byte_size() - offset);
      if (resident_ > 0 && resident_ + size + overhead > most_resident) {
        room_.wait(lock);
        continue;
      }
      resident_ += size + overhead;
      offset_ = offset + size == entry.tensor.byte_size() ? 0 : offset + size;
      next_ += offset_ == 0 ? 1 : 0;
      const size_t done = done_;
      lock.unlock();
      std::exception_ptr error;
      try {
        if (report) report(done);
        use(entry.tensor.read(offset, size), entry.place + offset);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      if (!error_) error_ = error;
      resident_ -= size + overhead;
      done_ += size;
      room_.notify_all();
    }
  }

  List<Entry> tensors_;
  size_t total_ = 0;

  std::mutex mutex_;  // guards the members below
  std::condition_variable room_;
  size_t next_ = 0;
  size_t offset_ = 0;
  size_t resident_ = 0;
  size_t done_ = 0;
  std::exception_ptr error_;
};

}  // namespace graft::detail
