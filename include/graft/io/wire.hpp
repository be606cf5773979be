#pragma once
// Reads and writes protobuf's wire format. The protobuf library would copy every weight that it parses or serialises,
// and its header alone would take half of a rewriter's compile-time budget.

#include <graft/support/small_list.hpp>
#include <graft/tensor/tensor.hpp>

namespace graft::detail {

/// Protobuf's own limit on a file.
inline constexpr size_t largest_message = INT32_MAX;

enum class WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

[[noreturn]] inline void throw_malformed() { throw Error("it is truncated, or not an ONNX model"); }

inline uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7FU) << shift;
    if (byte < 0x80U) return value;
  }
  throw_malformed();
}

/// One level of a serialised message. Reading a field consumes it, and `rest` returns the unconsumed fields: that is
/// how uninterpreted and unknown fields survive a round trip.
class Message {
 public:
  using Views = List<std::string_view>;
  using Few = SmallList<std::string_view, 6>;

  explicit Message(std::string_view bytes) {
    while (!bytes.empty()) fields_.push_back(take_field(bytes));
  }
  /// For a message that may contain weights. `visit` gets the read position, at the start and then about once a page.
  Message(std::string_view bytes, const std::function<void(const char*)>& visit) {
    constexpr size_t page = 4096;
    for (size_t left = SIZE_MAX; !bytes.empty();) {
      if (left - bytes.size() >= page) {
        left = bytes.size();
        visit(bytes.data());
      }
      fields_.push_back(take_field(bytes));
    }
  }

  bool has(int number) const {
    for (const Field& field : fields_) {
      if (field.number == number) return true;
    }
    return false;
  }

  /// Each occurrence of a string or message field, or each run of fixed-width numbers.
  Views all(int number, WireType unpacked = WireType::Delimited) { return few(number, unpacked).list(); }
  /// Like `all`, but without a heap allocation for short lists.
  Few few(int number, WireType unpacked = WireType::Delimited) {
    Few payloads;
    for (Field& field : fields_) {
      if (field.number == number) payloads.push_back(take(field, unpacked));
    }
    return payloads;
  }
  // The `peek` functions do not consume the field.
  std::string_view peek_view(int number) const {
    std::string_view last;
    for (Field field : fields_) {
      if (field.number == number) last = take(field, WireType::Delimited);
    }
    return last;
  }
  int64_t peek_integer(int number) const {
    int64_t last = 0;
    for (Field field : fields_) {
      for (std::string_view run = field.number == number ? take(field, WireType::Varint) : ""; !run.empty();)
        last = static_cast<int64_t>(take_varint(run));
    }
    return last;
  }
  Views peek(int number) const {
    Views payloads;
    for (Field field : fields_) {
      if (field.number == number) payloads.push_back(take(field, WireType::Delimited));
    }
    return payloads;
  }
  /// Consumes only the occurrences that `wanted` accepts.
  void take_if(int number, const std::function<bool(std::string_view)>& wanted) {
    for (Field& field : fields_) {
      if (field.number == number && field.type == WireType::Delimited && wanted(field.payload)) field.taken = true;
    }
  }
  /// The last occurrence.
  std::string_view view(int number) {
    std::string_view last;
    for (Field& field : fields_) {
      if (field.number == number) last = take(field, WireType::Delimited);
    }
    return last;
  }
  std::string text(int number) { return std::string(view(number)); }
  std::string_view only(int number) {
    const auto is_it = [&](const Field& field) { return field.number == number; };
    // Protobuf would merge several; no exporter relies on that.
    if (std::count_if(fields_.begin(), fields_.end(), is_it) > 1) throw_malformed();
    return view(number);
  }
  Message message(int number) { return Message(only(number)); }
  Ints integers(int number) {
    Ints values;
    for (std::string_view run : few(number, WireType::Varint)) {
      while (!run.empty()) values.push_back(static_cast<int64_t>(take_varint(run)));
    }
    return values;
  }
  int64_t integer(int number) {
    for (Field& field : fields_) field.taken = field.taken || field.number == number;
    return peek_integer(number);
  }
  List<float> floats(int number) {
    List<float> values;
    for (const std::string_view run : all(number, WireType::Fixed32)) {
      if (run.size() % sizeof(float) != 0) throw_malformed();
      for (size_t i = 0; i < run.size() / sizeof(float); ++i) {
        values.push_back(load_as<float>(reinterpret_cast<const std::byte*>(run.data()), i));
      }
    }
    return values;
  }

  std::string rest() const {
    std::string bytes;
    for (const Field& field : fields_) {
      if (!field.taken) bytes += field.whole;
    }
    return bytes;
  }

 private:
  struct Field {
    int number;
    WireType type;
    bool taken;
    std::string_view whole;
    std::string_view payload;
  };

  static std::string_view take(Field& field, WireType unpacked) {
    if (field.type != WireType::Delimited && field.type != unpacked) throw_malformed();
    field.taken = true;
    return field.payload;
  }

  static Field take_field(std::string_view& bytes) {
    const std::string_view start = bytes;
    const uint64_t tag = take_varint(bytes);
    const auto type = static_cast<WireType>(tag & 7U);
    uint64_t size = 0;
    if (std::string_view after = bytes; type == WireType::Varint) {
      take_varint(after);
      size = bytes.size() - after.size();
    } else if (type == WireType::Delimited) {
      size = take_varint(bytes);
    } else if (type == WireType::Fixed32 || type == WireType::Fixed64) {
      size = type == WireType::Fixed32 ? 4 : 8;
    } else {
      throw_malformed();
    }
    if (size > bytes.size() || tag > UINT32_MAX || tag < 8) throw_malformed();
    const std::string_view payload = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return {static_cast<int>(tag >> 3U), type, false, start.substr(0, start.size() - bytes.size()), payload};
  }

  SmallList<Field, 12> fields_;
};

/// Builds a serialised message. Tensors are kept by reference; their bytes are read when it is written to a file.
class MessageWriter {
 public:
  struct Piece {
    std::string_view bytes;
    const Tensor* then = nullptr;
  };

  void reserve(size_t bytes) { tail_.reserve(bytes); }
  MessageWriter& raw(std::string_view bytes) {
    tail_ += bytes;
    if (tail_.size() >= part_size) end_part();
    return *this;
  }
  MessageWriter& integer(int number, int64_t value) {
    return tag(number, WireType::Varint).varint(static_cast<uint64_t>(value));
  }
  MessageWriter& real(int number, float value) {
    return tag(number, WireType::Fixed32).raw({reinterpret_cast<const char*>(&value), sizeof value});
  }
  MessageWriter& text(int number, std::string_view value) {
    return tag(number, WireType::Delimited).varint(value.size()).raw(value);
  }
  MessageWriter& tensor(int number, const Tensor& value) {
    return tag(number, WireType::Delimited).varint(value.byte_size()).refer(value);
  }
  MessageWriter& message(int number, const MessageWriter& value) {
    tag(number, WireType::Delimited).varint(value.size());
    for (const Part& part : value.parts_) {
      raw(part.bytes);
      if (part.then) refer(*part.then);
    }
    return raw(value.tail_);
  }
  /// Like `message`, but moves instead of copying, for a message that may be long.
  MessageWriter& take_message(int number, MessageWriter value) {
    return tag(number, WireType::Delimited).varint(value.size()).take_fields(std::move(value));
  }
  MessageWriter& take_fields(MessageWriter other) {
    if (!other.parts_.empty()) end_part();
    for (Part& part : other.parts_) parts_.push_back(std::move(part));
    size_of_parts_ += other.size_of_parts_;
    return raw(other.tail_);
  }

  /// Valid until the next change.
  List<Piece> pieces() const {
    List<Piece> all;
    for (const Part& part : parts_) all.push_back({part.bytes, part.then});
    all.push_back({tail_});
    return all;
  }
  /// The bytes, without the tensors' contents.
  std::string bytes() const {
    std::string all;
    for (const Part& part : parts_) all += part.bytes;
    return all + tail_;
  }
  size_t size() const { return size_of_parts_ + tail_.size(); }

 private:
  /// The message is kept in chunks. One string would be copied whenever it grew, and again into the enclosing message.
  struct Part {
    std::string bytes;
    const Tensor* then;
  };
  static constexpr size_t part_size = size_t{1} << 16U;

  MessageWriter& tag(int number, WireType type) {
    return varint((static_cast<uint64_t>(number) << 3U) | static_cast<uint64_t>(type));
  }
  MessageWriter& varint(uint64_t value) {
    for (; value >= 0x80U; value >>= 7U) tail_ += static_cast<char>(value | 0x80U);
    tail_ += static_cast<char>(value);
    return *this;
  }
  MessageWriter& refer(const Tensor& value) {
    end_part(&value);
    size_of_parts_ += value.byte_size();
    return *this;
  }
  void end_part(const Tensor* then = nullptr) {
    size_of_parts_ += parts_.push_back({tail_, then}).bytes.size();
    tail_.clear();
  }

  List<Part> parts_;
  std::string tail_;
  size_t size_of_parts_ = 0;
};

}  // namespace graft::detail
