#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <type_traits>

#include <graft/support/hash.hpp>
#include <graft/support/list.hpp>

namespace graft::detail {

/// A string interner: the untyped core of Map and Set, so that it is compiled once for all of them.
class KeyIndex {
 public:
  static constexpr size_t absent = SIZE_MAX;

  size_t size() const { return ends_.size(); }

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

/// A key is text, or a plain value such as a pointer, a number or a Use. The index sees only its bytes.
template <class Key>
struct KeyBytes {
  static_assert(std::has_unique_object_representations_v<Key>, "equal keys must have equal bytes");
  using Argument = const Key&;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the key may be a pointer
  static std::string_view of(const Key& key) { return {reinterpret_cast<const char*>(&key), sizeof(Key)}; }
};

template <>
struct KeyBytes<std::string> {
  using Argument = std::string_view;
  static std::string_view of(std::string_view key) { return key; }
};

template <class Key>
class Set {
 public:
  using Argument = KeyBytes<Key>::Argument;

  /// False if the key is there already.
  bool add(Argument key) {
    const size_t count = size();
    return index_.add(KeyBytes<Key>::of(key)) == count;
  }
  bool contains(Argument key) const { return index_.find(KeyBytes<Key>::of(key)) != KeyIndex::absent; }
  size_t size() const { return index_.size(); }
  bool empty() const { return size() == 0; }
  /// Makes room for so many more keys of about that many bytes.
  void reserve(size_t more, size_t key_size) { index_.reserve(more, key_size); }

 private:
  KeyIndex index_;
};

/// A hash map that keeps the order of insertion. Adding an entry moves the others.
template <class Key, class T>
class Map {
 public:
  using Argument = KeyBytes<Key>::Argument;

  T* find(Argument key) {
    const size_t number = index_.find(KeyBytes<Key>::of(key));
    return number == KeyIndex::absent ? nullptr : &entries_[number];
  }
  const T* find(Argument key) const {
    const size_t number = index_.find(KeyBytes<Key>::of(key));
    return number == KeyIndex::absent ? nullptr : &entries_[number];
  }
  bool contains(Argument key) const { return find(key) != nullptr; }
  T& operator[](Argument key) {
    const size_t number = index_.add(KeyBytes<Key>::of(key));
    return number < entries_.size() ? entries_[number] : entries_.push_back({});
  }
  /// False, and no change, if the key is there already.
  bool add(Argument key, T entry) {
    const bool is_new = index_.add(KeyBytes<Key>::of(key)) == entries_.size();
    if (is_new) entries_.push_back(std::move(entry));
    return is_new;
  }
  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  /// Makes room for so many more entries, with keys of about that many bytes.
  void reserve(size_t more, size_t key_size) {
    index_.reserve(more, key_size);
    entries_.reserve(entries_.size() + more);
  }
  const List<T>& entries() const { return entries_; }

 private:
  KeyIndex index_;
  List<T> entries_;
};

}  // namespace graft::detail
