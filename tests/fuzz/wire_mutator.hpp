#pragma once
// Changes one field of a serialised model and mends the lengths around it, so most mutants still parse.

#include <graft/io/wire.hpp>
#include <graft/schema/registry.hpp>
#include <graft/testing/random.hpp>

namespace graft::test {

class WireMutator {
 public:
  explicit WireMutator(uint64_t seed) : random_(seed) {}

  /// Throws an Error if the bytes are no message.
  std::string mutate(std::string_view bytes) {
    List<Field> fields = split(bytes);
    if (fields.empty()) detail::throw_malformed();
    Field& field = pick(fields);
    if (random_.chance(0.04)) {
      random_.chance(0.5) ? fields.erase(&field) : void(fields.push_back(field));
    } else if (field.type == detail::WireType::Delimited) {
      field.payload = changed(field);
    } else if (field.type == detail::WireType::Varint) {
      field.number = static_cast<uint64_t>(integer(static_cast<int64_t>(field.number)));
    } else {
      overwrite(field.payload);
    }
    detail::MessageWriter message;
    for (const auto& [tag, type, number, payload] : fields) {
      if (type == detail::WireType::Varint) message.integer(tag, static_cast<int64_t>(number));
      if (type == detail::WireType::Delimited) message.text(tag, payload);
      if (type == detail::WireType::Fixed32) message.real(tag, detail::load_as<float>(payload.data(), 0));
    }
    return message.bytes();
  }

 private:
  struct Field {
    int tag;
    detail::WireType type;
    uint64_t number = 0;
    std::string payload{};
  };

  List<Field> split(std::string_view bytes) {
    static_cast<void>(detail::Message(bytes));
    List<Field> fields;
    while (!bytes.empty()) {
      const uint64_t tag = detail::take_varint(bytes);
      Field& field = fields.push_back({static_cast<int>(tag >> 3U), static_cast<detail::WireType>(tag & 7U)});
      if (field.type == detail::WireType::Fixed64) detail::throw_malformed();
      field.number = field.type == detail::WireType::Fixed32 ? 4 : detail::take_varint(bytes);
      if (field.type == detail::WireType::Varint) continue;
      field.payload = bytes.substr(0, field.number);
      bytes.remove_prefix(field.number);
    }
    return fields;
  }

  /// Mostly the graph, where the fields are a model's.
  Field& pick(List<Field>& fields) {
    for (Field& field : fields) {
      collect_names(field);
      if (field.tag == 7 && field.payload.size() > 40 && random_.chance(0.85)) return field;
    }
    return fields[random_.below(fields.size())];
  }

  /// A node's inputs and outputs, so that an edge can go elsewhere.
  void collect_names(const Field& node) try {
    for (const Field& field : node.tag == 1 ? split(node.payload) : List<Field>{}) {
      if (field.tag <= 2) names_.push_back(field.payload);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it was no node
  }

  std::string changed(Field field) {
    if (field.tag == 4 && detail::first_opset(field.payload) > 0)
      return detail::signature_rows[random_.below(detail::signature_rows.size())].op;
    if (names_.contains(field.payload)) return random_.chance(0.1) ? "" : random_.pick(names_);
    try {
      return mutate(field.payload);
    } catch (const Error&) {
      overwrite(field.payload);
      return field.payload;
    }
  }

  int64_t integer(int64_t old) {
    if (random_.chance(0.5)) return random_.chance(0.5) ? old ^ 1 : random_.between(-4, 28);
    return random_.pick<int64_t>({0, -1, 1, 65, INT32_MAX, INT32_MIN, int64_t{1} << 32, INT64_MAX, INT64_MIN});
  }

  void overwrite(std::string& bytes) {
    if (bytes.empty()) return;
    const size_t width = std::min<size_t>(bytes.size() % 8 == 0 ? 8 : 4, bytes.size());
    const int64_t number = random_.chance(0.7) ? integer(1) : static_cast<int64_t>(random_.next());
    std::memcpy(bytes.data() + random_.below(bytes.size() / width) * width, &number, width);
  }

  detail::Random random_;
  List<std::string> names_;
};

}  // namespace graft::test
