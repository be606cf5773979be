#pragma once

#include <string>

#include <graft/ir/dim.hpp>
#include <graft/support/error.hpp>
#include <graft/support/parse_integer.hpp>
#include <graft/targets/lowering.hpp>
#include <graft/targets/release.hpp>
#include <graft/tensor/element_type.hpp>

namespace graft {

/// The fused operators that a runtime runs correctly. Copy one and change its rows for your own.
struct Target {
  struct Form {
    /// An operator, or one way to call it, such as `MultiHeadAttention/packed-qkv`. A standard one ends in its opset.
    std::string name;
    List<ElementType> types;
    /// The size that the kernel is built for, such as that of a head, must be a multiple of the first, at most the
    /// second, and among the third unless that is empty.
    int64_t size_multiple = 1;
    int64_t largest_size = INT64_MAX;
    List<int64_t> sizes{};
    /// The first release of the runtime for which this row holds.
    Release since{};

    /// The opset that a standard form came with; 0 for any other.
    int64_t opset() const {
      return detail::parse_integer(std::string_view(name).substr(name.rfind('-') + 1)).value_or(0);
    }
  };

  /// A release that the table was checked against, and the newest models that it loads.
  struct Tested {
    Release release;
    int64_t opset = 0;
    int64_t ir_version = 0;
  };

  std::string name;
  List<Form> forms;
  /// A model's opset is raised up to this, when a rule needs a standard operator that it lacks.
  int64_t highest_opset = 0;
  /// It has no operators but the standard's, so the report names any others that the model came with.
  bool is_standard = false;
  /// For a runtime that has releases: its name, and those that were tested, the oldest first.
  std::string runtime{};
  List<Tested> tested{};
  /// The result must be right in this release and in all later ones.
  Release release{};
  /// For a runtime with operators of its own. Each takes the place of the shipped lowering that `forms` would select.
  Lowerings lowerings{};

  bool runs(std::string_view form) const { return find(form, release) != nullptr; }
  bool runs(std::string_view form, ElementType type, const Dim& size = 0) const {
    return runs_in(release, form, type, size);
  }

  /// The oldest tested release from which on it runs the form so, given that it does.
  Release first_to_run(std::string_view form, ElementType type, const Dim& size = 0) const {
    for (const Tested& candidate : tested) {
      if (runs_in(candidate.release, form, type, size)) return std::min(candidate.release, release);
    }
    return release;
  }

 private:
  bool runs_in(const Release& version, std::string_view form, ElementType type, const Dim& size) const {
    const Form* row = find(form, version);
    if (!row || !row->types.contains(type)) return false;
    const auto known = size.constant();
    if (!known) return row->size_multiple == 1 && row->largest_size == INT64_MAX && row->sizes.empty();
    return *known % std::max<int64_t>(row->size_multiple, 1) == 0 && *known <= row->largest_size &&
           (*known == 0 || row->sizes.empty() || row->sizes.contains(*known));
  }

  /// A later row overrides an earlier one.
  const Form* find(std::string_view form, const Release& version) const {
    const Form* found = nullptr;
    for (const Form& row : forms) {
      if (row.name == form && row.since <= version) found = &row;
    }
    return found;
  }
};

}  // namespace graft
