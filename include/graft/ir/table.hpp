#pragma once

#include <string>
#include <unordered_map>

#include <graft/ir/list.hpp>

namespace graft::detail {

/// A hash map from text or addresses. All tables share one std::unordered_map type, which is compiled once.
/// Entries move when one is added.
template <class T>
class Table {
 public:
  T* find(const std::string& key) {
    const auto found = places_.find(key);
    return found == places_.end() ? nullptr : &entries_[found->second];
  }
  const T* find(const std::string& key) const {
    const auto found = places_.find(key);
    return found == places_.end() ? nullptr : &entries_[found->second];
  }
  T& operator[](const std::string& key) {
    if (T* entry = find(key)) return *entry;
    places_[key] = entries_.size();
    return entries_.push_back({});
  }
  /// False, and no change, if the key is there already.
  bool add(const std::string& key, T entry = {}) {
    const bool is_new = find(key) == nullptr;
    if (is_new) (*this)[key] = std::move(entry);
    return is_new;
  }
  /// In the order in which they were added.
  const List<T>& entries() const { return entries_; }

 private:
  std::unordered_map<std::string, size_t> places_;
  List<T> entries_;
};

inline std::string address_key(const void* address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

}  // namespace graft::detail
