#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include <graft/ir/hash.hpp>
#include <graft/ir/list.hpp>

namespace graft::detail {

/// Numbers texts in the order in which they come. It allocates nothing for each, and is compiled once for all Tables.
class KeyIndex {
 public:
  static constexpr size_t absent = SIZE_MAX;

  size_t find(std::string_view key) const {
    return slots_.empty() ? absent : size_t{slots_[slot_of(key, hash(key))].number} - 1;
  }

  void reserve(size_t more, size_t key_size) {
    keys_.reserve(keys_.size() + more * key_size);
    ends_.reserve(ends_.size() + more);
    grow(std::bit_ceil(2 * (ends_.size() + more) + 1));
  }

  /// The number of the key, which is the count of keys so far if it is new.
  size_t add(std::string_view key) {
    if (2 * ends_.size() >= slots_.size()) grow(slots_.empty() ? 16 : 2 * slots_.size());
    const uint32_t code = hash(key);
    Slot& slot = slots_[slot_of(key, code)];
    if (slot.number == 0) {
      ends_.push_back(keys_.append(key).size());
      slot = {code, static_cast<uint32_t>(ends_.size())};
    }
    return slot.number - 1;
  }

 private:
  struct Slot {
    uint32_t code = 0;
    uint32_t number = 0;  // from 1 on; 0 for an empty slot
  };

  static uint32_t hash(std::string_view key) { return static_cast<uint32_t>(hash_of(key)); }

  size_t slot_of(std::string_view key, uint32_t code) const {
    for (size_t place = code & (slots_.size() - 1);; place = (place + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[place];
      if (slot.number == 0) return place;
      if (slot.code != code) continue;
      const size_t begin = slot.number > 1 ? ends_[slot.number - 2] : 0;
      if (std::string_view(keys_.data() + begin, ends_[slot.number - 1] - begin) == key) return place;
    }
  }

  void grow(size_t count) {
    if (count <= slots_.size()) return;
    for (const Slot& slot : std::exchange(slots_, List<Slot>(count))) {
      size_t place = slot.code & (slots_.size() - 1);
      while (slot.number != 0 && slots_[place].number != 0) place = (place + 1) & (slots_.size() - 1);
      if (slot.number != 0) slots_[place] = slot;
    }
  }

  List<Slot> slots_;
  std::string keys_;  // end to end
  List<size_t> ends_;
};

/// A hash map from text or addresses. Entries move when one is added.
template <class T>
class Table {
 public:
  T* find(std::string_view key) {
    const size_t number = index_.find(key);
    return number == KeyIndex::absent ? nullptr : &entries_[number];
  }
  const T* find(std::string_view key) const {
    const size_t number = index_.find(key);
    return number == KeyIndex::absent ? nullptr : &entries_[number];
  }
  T& operator[](std::string_view key) {
    const size_t number = index_.add(key);
    return number < entries_.size() ? entries_[number] : entries_.push_back({});
  }
  /// False, and no change, if the key is there already.
  bool add(std::string_view key, T entry = {}) {
    const bool is_new = index_.add(key) == entries_.size();
    if (is_new) entries_.push_back(std::move(entry));
    return is_new;
  }
  /// Makes room for so many more, with keys of about that size.
  void reserve(size_t more, size_t key_size = sizeof(void*)) {
    index_.reserve(more, key_size);
    entries_.reserve(entries_.size() + more);
  }
  /// In the order in which they were added.
  const List<T>& entries() const { return entries_; }

 private:
  KeyIndex index_;
  List<T> entries_;
};

inline std::string number_key(uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

inline std::string address_key(const void* address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

}  // namespace graft::detail
