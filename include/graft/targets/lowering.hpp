#pragma once

#include <functional>
#include <memory>

#include <graft/ir/node.hpp>

namespace graft {

class Builder;

/// Writes a description, such as `rules::Sdpa`, in a runtime's operators. The description says what it must return.
template <class Description>
struct Lowering {
  /// The operator that it writes. A node that has it already is left alone.
  std::string op;
  /// It refuses, through the builder, what the operator cannot compute exactly.
  std::function<Value(Description&, Builder&)> write;
};

/// At most one Lowering for each kind of description, by its `name`.
class Lowerings {
 public:
  template <class Description>
  void add(Lowering<Description> lowering) {
    entries_.insert(entries_.begin(),
                    {Description::name, std::make_shared<Lowering<Description>>(std::move(lowering))});
  }
  template <class Description>
  const Lowering<Description>* find() const {
    return static_cast<const Lowering<Description>*>(find(Description::name));
  }
  bool contains(std::string_view description) const { return find(description) != nullptr; }

 private:
  struct Entry {
    std::string_view description;
    std::shared_ptr<const void> lowering;
  };

  const void* find(std::string_view description) const {
    for (const Entry& entry : entries_) {
      if (entry.description == description) return entry.lowering.get();
    }
    return nullptr;
  }

  List<Entry> entries_;  // the latest first
};

}  // namespace graft
