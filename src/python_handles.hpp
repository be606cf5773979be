#pragma once
// What Python code holds of a graph. Each handle checks that its graph is still as it was.

#include <nanobind/nanobind.h>

#include <graft/rewrite/rule.hpp>

namespace graft::python {

namespace nb = nanobind;

inline nb::object from_package(const char* module, const char* name) {
  return nb::module_::import_(fmt::format("onnx_graft.{}", module).c_str()).attr(name);
}

/// A model's text need not be UTF-8.
inline nb::str to_str(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
inline std::string from_bytes(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

/// Raises the package's exception of that name.
[[noreturn]] inline void raise_error(const char* name, std::string_view message) {
  PyErr_SetObject(from_package("_errors", name).ptr(), to_str(message).ptr());
  throw nb::python_error();
}

/// The right to look at a graph: for one call of a predicate or body, or for as long as a search's own model lives.
struct Lease {
  bool is_valid = true;
  std::shared_ptr<const void> owner{};
  /// The last refusal from C++, which has a type and a culprit that its Python exception lacks.
  std::exception_ptr refusal{};
  std::string refusal_text{};

  /// Calls `work`, and raises what it refuses as a Refusal.
  template <class Work>
  auto refusing(const Work& work) {
    try {
      return work();
    } catch (const Error& error) {
      refusal = std::current_exception();
      refusal_text = error.what();
    } catch (const Builder::Declined&) {
      refusal = std::current_exception();
      refusal_text = "declined";
    }
    raise_error("Refusal", refusal_text);
  }
};

template <class Pointer>
class Handle {
 public:
  Handle(Pointer target, std::shared_ptr<Lease> lease) : target_(std::move(target)), lease_(std::move(lease)) {}

  const Pointer& get() const {
    if (!lease_->is_valid)
      raise_error("StaleError",
                  "this is from an earlier call of a predicate or a rule, and the graph has changed since");
    return target_;
  }
  const Pointer& operator->() const { return get(); }
  const std::shared_ptr<Lease>& lease() const { return lease_; }

  /// None for null.
  template <class Other>
  nb::object beside(Other other) const {
    return other ? nb::cast(Handle<Other>(other, lease_)) : nb::none();
  }
  template <class Other>
  nb::list beside(const List<Other>& others) const {
    nb::list list;
    for (const Other& other : others) list.append(beside(other));
    return list;
  }

  /// What an argument stands for, which must be of the same call.
  template <class Other>
  Other own(const Handle<Other>& other) const {
    get();
    if (other.get() && other.lease() != lease_) raise_error("StaleError", "this is from another match");
    return other.get();
  }

 private:
  Pointer target_;
  std::shared_ptr<Lease> lease_;
};

using ValueHandle = Handle<Value>;
using NodeHandle = Handle<Node>;
using BuilderHandle = Handle<Builder*>;

struct MatchHandle : Handle<const Captures*> {
  const detail::Term* pattern;
};

}  // namespace graft::python
