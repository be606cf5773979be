#pragma once

#include <concepts>
#include <cstddef>
#include <cstdlib>
#include <initializer_list>
#include <new>
#include <stdexcept>
#include <utility>

namespace graft {

namespace detail {
template <class T, size_t inside>
class SmallList;

/// A standard container of T, such as std::vector or std::set. The test needs none of their headers.
template <class Container, class T>
concept ContainerOf = std::same_as<typename Container::value_type, T> && requires(const Container& container) {
  container.begin();
  container.size();
};
}  // namespace detail

/// The part of std::vector that the library needs. At -O0 a std::vector costs about a hundred functions for each
/// element type, which adds half to the time that a file with rules takes to compile (see docs/figures.md).
/// It is a contiguous range, so spans, algorithms and range views take it as it is, and it converts to and from the
/// standard's containers of the same element type.
template <class T>
class List {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  List() = default;
  explicit List(size_t count) { resize(count); }
  List(size_t count, const T& value) {
    reserve(count);
    while (size_ < count) push_back(value);
  }
  List(std::initializer_list<T> values) : List(values.begin(), values.end()) {}
  /// Takes any input iterators, in one pass, so `ranges::to<List>()` works. It delegates so that the destructor runs if
  /// an element throws.
  template <class Iterator>
    requires requires(Iterator iterator) { *iterator; }
  List(Iterator first, Iterator last) : List() {  // NOLINT(performance-unnecessary-value-param): as in std::vector
    if (first == last) return;
    constexpr bool is_sized = requires { last - first; };
    if constexpr (is_sized) reserve(static_cast<size_t>(last - first));
    for (; first != last; ++first, ++size_) {
      if constexpr (!is_sized) make_room(size_ + 1);
      ::new (static_cast<void*>(data_ + size_)) T(*first);
    }
  }
  // NOLINTBEGIN(google-explicit-constructor): it converts to and from the standard's containers
  template <detail::ContainerOf<T> Container>
  List(const Container& container) : List(container.begin(), container.end()) {}
  template <detail::ContainerOf<T> Container, class = typename Container::allocator_type>
  operator Container() const {
    return Container(begin(), end());
  }
  // NOLINTEND(google-explicit-constructor)
  List(const List& other) : List(other.begin(), other.end()) {}
  List(List&& other) noexcept { swap(other); }
  List& operator=(const List& other) {
    if (this != &other) List(other).swap(*this);
    return *this;
  }
  List& operator=(List&& other) noexcept {
    List(static_cast<List&&>(other)).swap(*this);
    return *this;
  }
  ~List() {
    if (room_ != 0) destroy();  // most lists are empty, so only this test is inlined
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[asserted(index)]; }
  const T& operator[](size_t index) const { return data_[asserted(index)]; }
  T& at(size_t index) { return data_[checked(index)]; }
  const T& at(size_t index) const { return data_[checked(index)]; }
  T& front() { return (*this)[0]; }
  const T& front() const { return (*this)[0]; }
  T& back() { return data_[asserted(size_ - 1)]; }
  const T& back() const { return data_[asserted(size_ - 1)]; }

  bool contains(const T& value) const {
    for (const T& element : *this) {
      if (element == value) return true;
    }
    return false;
  }

  /// Takes a copy, so the argument may be an element of this list.
  T& push_back(T value) {
    if (size_ == capacity()) reserve(size_ > 0 ? 2 * size_ : 1 + 32 / element_size());
    ::new (static_cast<void*>(data_ + size_)) T(static_cast<T&&>(value));
    return data_[size_++];
  }
  T pop_back() {
    T last = static_cast<T&&>(back());
    truncate(size_ - 1);
    return last;
  }
  void append(const List& other) {
    const size_t count = other.size_;
    make_room(size_ + count);
    for (size_t index = 0; index < count; ++index, ++size_) ::new (static_cast<void*>(data_ + size_)) T(other[index]);
  }
  T* insert(const T* place, T value) {
    const auto index = static_cast<size_t>(place - data_);
    push_back(static_cast<T&&>(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(data_[i], data_[i - 1]);
    return data_ + index;
  }
  void erase(const T* place) {
    for (auto i = static_cast<size_t>(place - data_); i + 1 < size_; ++i) data_[i] = static_cast<T&&>(data_[i + 1]);
    truncate(size_ - 1);
  }
  /// Drops the elements from `count` on.
  void truncate(size_t count) {
    while (size_ > count) data_[--size_].~T();
  }
  void clear() { truncate(0); }
  void resize(size_t count) {
    truncate(count);
    make_room(count);
    while (size_ < count) ::new (static_cast<void*>(data_ + size_++)) T();
  }
  void reserve(size_t count) {
    if (count <= capacity()) return;
    if (count > ~size_t{0} / 2 / element_size()) throw std::bad_alloc();
    T* larger = static_cast<T*>(::operator new(count * element_size()));
    for (size_t i = 0; i < size_; ++i) {
      ::new (static_cast<void*>(larger + i)) T(static_cast<T&&>(data_[i]));
      data_[i].~T();
    }
    release();
    data_ = larger;
    room_ = 2 * count + 1;
  }

  bool operator==(const List& other) const {
    bool equal = size_ == other.size_;
    for (size_t i = 0; equal && i < size_; ++i) equal = data_[i] == other.data_[i];
    return equal;
  }

 private:
  template <class, size_t>
  friend class detail::SmallList;

  size_t capacity() const { return room_ / 2; }
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  static constexpr size_t element_size() { return sizeof(T); }
  size_t checked(size_t index) const {
    if (index >= size_) throw std::out_of_range("an index is past the end of a list");
    return index;
  }
  /// Checks bounds under _GLIBCXX_ASSERTIONS, as std::vector does. ASan alone misses an index within the capacity.
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static)
  [[gnu::always_inline]] size_t asserted(size_t index) const {
#ifdef _GLIBCXX_ASSERTIONS
    if (index >= size_) std::abort();
#endif
    return index;
  }
  void make_room(size_t count) {
    if (count > capacity()) reserve(count > 2 * size_ ? count : 2 * size_);
  }
  void destroy() noexcept {
    truncate(0);
    release();
  }
  void release() noexcept {
    if ((room_ & 1U) != 0) ::operator delete(static_cast<void*>(data_));
  }
  void swap(List& other) noexcept {
    T* const data = data_;
    data_ = other.data_;
    other.data_ = data;
    std::swap(size_, other.size_);
    std::swap(room_, other.room_);
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t room_ = 0;  // twice the capacity; the low bit is set if `data_` is heap-allocated
};

}  // namespace graft
