#pragma once

#include <array>
#include <memory>
#include <type_traits>

#include <graft/support/list.hpp>

namespace graft::detail {

/// A stack whose elements never move. The first block is inline, so a short stack allocates nothing.
template <class T, size_t block_size>
class Pool {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  Pool() {}  // NOLINT(*-member-init,modernize-use-equals-default): the storage stays uninitialised
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() = default;

  T* push(const T& element) {
    const size_t block = size_ / block_size;
    if (block > further_.size()) further_.push_back(std::make_unique<Block>());
    std::byte* bytes = (block == 0 ? first_ : *further_[block - 1]).bytes.data();
    return ::new (static_cast<void*>(bytes + size_++ % block_size * sizeof(T))) T(element);
  }
  size_t size() const { return size_; }
  void truncate(size_t count) { size_ = count; }

 private:
  struct Block {
    alignas(T) std::array<std::byte, block_size * sizeof(T)> bytes;
  };

  Block first_;
  List<std::unique_ptr<Block>> further_;
  size_t size_ = 0;
};

}  // namespace graft::detail
