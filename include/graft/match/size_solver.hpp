#pragma once

#include <graft/analysis/layout.hpp>
#include <graft/match/captures.hpp>

namespace graft::detail {

/// An axis of a shape string, and the size that it has to equal.
struct SizeEquation {
  const AxisSpec* axis = nullptr;
  Dim size;
  size_t scope = 0;
};

/// Binds the letters of shape strings.
class SizeSolver {
 public:
  explicit SizeSolver(Captures& captures) : captures_(&captures) {}

  /// False when the rank does not fit.
  static bool add_equations(const AxisSpecs& axes, const Shape& shape, size_t scope, List<SizeEquation>& equations) {
    size_t fixed = 0;
    for (const AxisSpec& axis : axes) fixed += axis.ellipsis ? 0 : 1;
    if (fixed == axes.count ? shape.size() != fixed : shape.size() < fixed) return false;
    for (size_t next = 0; const AxisSpec& axis : axes) {
      if (axis.terms.count > 0) equations.push_back({&axis, shape[next], scope});
      next += axis.ellipsis ? shape.size() - fixed : 1;
    }
    return true;
  }

  enum class Verdict : uint8_t { False, Open, True };

  /// Solves each equation that has one unbound letter, to a fixed point. `Open` means that some still have more.
  Verdict solve(const List<SizeEquation>& equations) {
    const size_t scope = captures_->scope_;
    Verdict all = Verdict::Open;
    for (size_t bound = SIZE_MAX; all == Verdict::Open && bound != captures_->bindings_.size();) {
      bound = captures_->bindings_.size();
      all = Verdict::True;
      for (const SizeEquation& equation : equations) {
        if (all != Verdict::False) all = std::min(all, solve(equation));
      }
    }
    captures_->scope_ = scope;
    return all;
  }

  /// The runs that a View's string describes, once its letters are bound.
  List<Run> runs_of(const ShapeSpec& view) const {
    List<Run> runs;
    for (const AxisSpec& axis : view.result) {
      for (const std::string_view name : axis.terms.items[0].names)
        append_run(runs, {captures_->dim(name), step_of(name, view.source)});
    }
    return runs;
  }

 private:
  Dim step_of(std::string_view letter, const AxisSpecs& source) const {
    Dim step = 0;
    for (const AxisSpec& axis : source) {
      for (const std::string_view name : axis.terms.items[0].names)
        step = name == letter ? 1 : step * captures_->dim(name);
    }
    return step;
  }

  Verdict solve(const SizeEquation& equation) {
    captures_->scope_ = equation.scope;
    std::string_view free;
    Dim slope = 0;
    Dim rest = equation.size;
    for (const SizeTerm& term : equation.axis->terms) {
      Dim known = term.coefficient;
      bool has_free = false;
      for (const std::string_view name : term.names) {
        if (const Binding* binding = captures_->find(Sort::Size, name)) {
          known = known * binding->size;
        } else if (has_free || (!free.empty() && free != name)) {
          return Verdict::Open;
        } else {
          free = name;
          has_free = true;
        }
      }
      if (has_free) {
        slope = slope + known;
      } else {
        rest = rest - known;
      }
    }
    if (free.empty()) return rest == 0 ? Verdict::True : Verdict::False;
    if (slope == 0) return Verdict::Open;
    const auto size = divide_exactly(rest, slope);
    if (!size || size->constant().value_or(0) < 0) return Verdict::False;
    captures_->add({.sort = Sort::Size, .name = free, .size = *size});
    return Verdict::True;
  }

  Captures* captures_;
};

}  // namespace graft::detail
