#pragma once
// Pack and Unpack, on the host: they prepare weights.

#include <bit>

#include <graft/runner/arithmetic.hpp>
#include <graft/runner/device.hpp>

namespace graft::detail::operators {

/// Each group of `size` codes forms the digits of one number of `bits` bits. A row's numbers are packed consecutively
/// into its words.
struct CodeGroups {
  int64_t radix;
  int64_t size;
  int64_t bits;
  int64_t word_bits;

  CodeGroups(Call& call, ElementType words) : word_bits(static_cast<int64_t>(bits_of(words))) {
    require(words == ElementType::UInt8 || words == ElementType::UInt32, "it has no words of {}", name_of(words));
    const bool is_binary = call.find("bits").has_value();
    radix = is_binary ? int64_t{1} << std::clamp<int64_t>(call.integer("bits"), 0, 9) : call.integer("radix");
    size = is_binary ? 1 : call.integer("group_size");
    require(radix >= 2 && radix <= 256 && size > 0, "{} digits of radix {} are no group", size, radix);
    int64_t numbers = 1;
    for (int64_t digit = 0; digit < size; ++digit)
      require(!multiply_overflows(numbers, radix, numbers), "a group does not fit 63 bits");
    bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  int64_t groups_for(int64_t codes) const { return (codes + size - 1) / size; }
  int64_t words_for(int64_t codes) const { return (groups_for(codes) * bits + word_bits - 1) / word_bits; }
};

/// Calls `convert` with the start of each row of the input and of the result, which has `length` entries on the axis.
inline Arrays by_rows(Call& call, ElementType type, int64_t length,
                      const std::function<void(const int64_t*, int64_t*)>& convert) {
  const int64_t axis = call.integer("axis");
  const Array rows = move_axis(call[0], axis, -1);
  const Ints shape = with_size(rows.shape(), rows.axis(-1), length);
  const Ints from = rows.values<int64_t>();
  Ints to(static_cast<size_t>(count_of(shape)));
  for (int64_t row = 0; row * length < std::ssize(to); ++row)
    convert(from.data() + row * rows.dim(-1), to.data() + row * length);
  return {move_axis(Array::of(call.backend, type, shape, to), -1, axis)};
}

inline Arrays pack(Call& call) {
  require_type(call[0], ElementType::UInt8);
  const ElementType type = call.type("output_type", ElementType::UInt8);
  const CodeGroups layout(call, type);
  const int64_t count = call[0].dim(call.integer("axis"));
  return by_rows(call, type, layout.words_for(count), [&](const int64_t* codes, int64_t* words) {
    for (int64_t group = 0; group < layout.groups_for(count); ++group) {
      int64_t number = 0;
      for (int64_t index = std::min((group + 1) * layout.size, count); index-- > group * layout.size;) {
        require(codes[index] < layout.radix, "the code {} is no digit of radix {}", codes[index], layout.radix);
        number = number * layout.radix + codes[index];
      }
      for (int64_t bit = group * layout.bits; number > 0; ++bit, number /= 2)
        words[bit / layout.word_bits] += number % 2 * (int64_t{1} << bit % layout.word_bits);
    }
  });
}

inline Arrays unpack(Call& call) {
  const CodeGroups layout(call, call[0].type());
  const int64_t count = count_of({call[1].only<int64_t>()});
  require(call[0].dim(call.integer("axis")) == layout.words_for(count), "{} codes need {} words", count,
          layout.words_for(count));
  return by_rows(call, ElementType::UInt8, count, [&](const int64_t* words, int64_t* codes) {
    for (int64_t group = 0; group < layout.groups_for(count); ++group) {
      int64_t number = 0;
      for (int64_t bit = (group + 1) * layout.bits; bit-- > group * layout.bits;)
        number = number * 2 + words[bit / layout.word_bits] / (int64_t{1} << bit % layout.word_bits) % 2;
      for (int64_t index = group * layout.size; index < std::min((group + 1) * layout.size, count); ++index)
        codes[index] = std::exchange(number, number / layout.radix) % layout.radix;
    }
  });
}

inline void add_bit_packing(KernelTable& all) {
  all["Pack"] = pack;
  all["Unpack"] = unpack;
}

}  // namespace graft::detail::operators
