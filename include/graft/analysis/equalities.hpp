#pragma once

#include <graft/ir/dim_math.hpp>
#include <graft/ir/node.hpp>
#include <graft/ir/table.hpp>

namespace graft::detail {

/// Sizes that must be equal for the model to run, solved for one term each.
class Equalities {
 public:
  /// An equality that cannot be solved for a term is dropped, which only loses knowledge.
  void learn(const Dim& a, const Dim& b) {
    const Dim difference = resolve(a) - resolve(b);
    AtomPtr best;
    Dim replacement;
    for (const Monomial& term : difference.terms()) {
      if (term.atoms.size() != 1 || (best && !goes_first(*term.atoms[0], *best))) continue;
      const auto solution = divide_exactly(Dim::from_term(term) - difference, term.coefficient);
      if (!solution || !solution->at_least(0) || mentions(*solution, term.atoms[0]->key)) continue;
      best = term.atoms[0];
      replacement = *solution;
    }
    if (!best) return;
    solutions_.add(best->key, replacement);
    if (best->kind != Atom::Kind::Minimum) return;
    for (const Dim& operand : best->operands) slack_.push_back(operand - replacement);
  }

  bool empty() const { return solutions_.entries().empty(); }

  Dim resolve(const Dim& dim, int depth = 0) const {
    constexpr int deepest = 32;
    if (depth > deepest || !may_change(dim)) return dim;
    Dim sum = 0;
    for (const Monomial& term : dim.terms()) {
      Dim part = term.coefficient;
      for (const AtomPtr& atom : term.atoms) part = part * resolve(atom, depth + 1);
      sum = sum + part;
    }
    return sum;
  }

  bool may_change(const Facts& facts) const {
    for (const std::optional<Shape>* dims : {&facts.shape, &facts.elements}) {
      if (*dims && std::any_of((*dims)->begin(), (*dims)->end(), [&](const Dim& dim) { return may_change(dim); }))
        return true;
    }
    return false;
  }

  void resolve(Facts& facts) const {
    for (std::optional<Shape>* dims : {&facts.shape, &facts.elements}) {
      if (!*dims) continue;
      for (Dim& dim : **dims) {
        if (may_change(dim)) dim = resolve(dim);
      }
    }
  }

 private:
  /// Computed and unnamed terms give way to names.
  static bool goes_first(const Atom& a, const Atom& b) { return a.kind != b.kind ? a.kind > b.kind : a.key > b.key; }

  bool may_change(const Dim& dim) const {
    if (dim.is_constant() || empty()) return false;
    for (const Monomial& term : dim.terms()) {
      for (const AtomPtr& atom : term.atoms) {
        if (solutions_.find(atom->key) || (atom->kind == Atom::Kind::Minimum && !slack_.empty())) return true;
        for (const Dim& operand : atom->operands) {
          if (may_change(operand)) return true;
        }
      }
    }
    return false;
  }

  static bool mentions(const Dim& dim, const std::string& key) {
    for (const Monomial& term : dim.terms()) {
      for (const AtomPtr& atom : term.atoms) {
        bool found = atom->key == key;
        for (const Dim& operand : atom->operands) found = found || mentions(operand, key);
        if (found) return true;
      }
    }
    return false;
  }

  Dim resolve(const AtomPtr& atom, int depth) const {
    if (const Dim* solution = solutions_.find(atom->key)) return resolve(*solution, depth);
    Shape operands;
    for (const Dim& operand : atom->operands) operands.push_back(resolve(operand, depth));
    if (atom->kind == Atom::Kind::Minimum && operands.size() == 2) {
      for (const Dim& slack : slack_) {
        if ((operands[1] - operands[0] - slack).at_least(0)) return operands[0];
        if ((operands[0] - operands[1] - slack).at_least(0)) return operands[1];
      }
    }
    if (operands == atom->operands) return Dim::from_term({1, {atom}});
    Dim result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) {
      if (atom->kind == Atom::Kind::Quotient) result = divide(result, operands[i]);
      if (atom->kind == Atom::Kind::Minimum) result = smaller(result, operands[i]);
      if (atom->kind == Atom::Kind::Maximum) result = larger(result, operands[i]);
      if (atom->kind == Atom::Kind::Broadcast) result = broadcast(result, operands[i]);
    }
    return result;
  }

  Table<Dim> solutions_;
  /// None is negative. Once min(256, P+S) is P+S, this shows that min(256, P) is P.
  Shape slack_;
};

}  // namespace graft::detail
