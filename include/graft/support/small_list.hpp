#pragma once

#include <graft/support/list.hpp>

namespace graft::detail {

/// A List with inline storage for its first few elements, which then cost no allocation and no cache miss. It converts
/// only to a const List, since a move would take a pointer to that storage.
template <class T, size_t inside>
class SmallList : List<T> {
 public:
  SmallList() {  // NOLINT(cppcoreguidelines-pro-type-member-init): elements are constructed on insertion
    this->data_ = reinterpret_cast<T*>(storage_);
    this->room_ = 2 * inside;
  }
  SmallList(const SmallList& other) : SmallList() { append(other.list()); }
  SmallList& operator=(const SmallList& other) {
    if (this == &other) return *this;
    truncate(0);
    append(other.list());
    return *this;
  }
  ~SmallList() { truncate(0); }

  const List<T>& list() const { return *this; }

  using List<T>::size, List<T>::empty, List<T>::begin, List<T>::end, List<T>::operator[], List<T>::at, List<T>::back,
      List<T>::contains, List<T>::push_back, List<T>::pop_back, List<T>::append, List<T>::truncate, List<T>::resize;

 private:
  // NOLINTNEXTLINE(*-avoid-c-arrays,bugprone-sizeof-expression): T may be a pointer
  alignas(T) std::byte storage_[inside * sizeof(T)];
};

}  // namespace graft::detail
