#pragma once
// Hashes for in-memory tables. `hash_of` also names long symbolic sizes in saved models; see `declare_shapes`.

#include <cstdint>
#include <cstring>
#include <string_view>

namespace graft::detail {

inline uint64_t mixed(uint64_t hash, uint64_t word) {
  const uint64_t product = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
  return product ^ (product >> 32U);
}

inline uint64_t mixed(uint64_t hash, const void* address) { return mixed(hash, reinterpret_cast<uintptr_t>(address)); }

/// Most keys are an address or an operator's name, for which the call to `std::hash` costs more than all of this.
inline uint64_t hash_of(std::string_view text) {
  uint64_t hash = text.size();
  uint64_t word = 0;
  if (uint32_t half = 0; text.size() < sizeof half) {
    for (const char letter : text) word = word << 8U | static_cast<uint8_t>(letter);
  } else if (text.size() < sizeof word) {
    std::memcpy(&word, text.data(), sizeof half);
    std::memcpy(&half, text.data() + text.size() - sizeof half, sizeof half);
    word ^= uint64_t{half} << 32U;
  } else {
    for (size_t offset = 0; offset + sizeof word < text.size(); offset += sizeof word) {
      std::memcpy(&word, text.data() + offset, sizeof word);
      hash = mixed(hash, word);
    }
    std::memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
  }
  return mixed(mixed(hash, word), word);
}

}  // namespace graft::detail
