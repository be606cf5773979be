#pragma once
// Puts large tensors at their places in a file on several cores, so that recipes run while other pieces are written.

#include <atomic>
#include <mutex>
#include <thread>

#include <graft/ir/tensor.hpp>

namespace graft::detail {

class ParallelWriter {
 public:
  using Write = std::function<void(std::string_view bytes, size_t place)>;

  /// In pieces, so that neither a mapped weight nor a recipe's result is resident all at once.
  void add(const Tensor& tensor, size_t place) {
    const size_t size = std::max<size_t>(usual_piece / tensor.granule(), 1) * tensor.granule();
    for (size_t offset = 0; offset < tensor.byte_size(); offset += size)
      pieces_.push_back({tensor, offset, std::min(size, tensor.byte_size() - offset), place + offset});
  }

  /// Throws the first error of any piece, once all threads have ended.
  void run(const Write& write) {
    constexpr size_t most_threads = 4;  // more would wait for the file, and each holds a piece
    const List<Piece>& pieces = pieces_;
    std::atomic<size_t> next = 0;
    std::exception_ptr error;
    std::mutex one_at_a_time;
    const auto work = [&] {
      try {
        for (size_t index = next++; index < pieces.size(); index = next++) {
          const Piece& piece = pieces[index];
          std::unique_lock lock(one_at_a_time, std::defer_lock);
          if (piece.size > 2 * usual_piece) lock.lock();
          write(piece.tensor.read(piece.offset, piece.size).text(), piece.place);
        }
      } catch (...) {
        next = pieces.size();
        const std::lock_guard lock(one_at_a_time);
        if (!error) error = std::current_exception();
      }
    };
    {
      List<std::jthread> helpers;
      const size_t threads = std::min({size_t{std::thread::hardware_concurrency()}, most_threads, pieces.size()});
      while (helpers.size() + 1 < threads) helpers.push_back(std::jthread(work));
      work();
    }
    if (error) std::rethrow_exception(error);
  }

 private:
  static constexpr size_t usual_piece = size_t{4} << 20U;

  struct Piece {
    Tensor tensor;
    size_t offset;
    size_t size;
    size_t place;
  };

  List<Piece> pieces_;
};

}  // namespace graft::detail
