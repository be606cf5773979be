#pragma once
// Constraints on symbolic sizes that must hold if the graph runs without error. Shape inference collects them.

#include <graft/ir/dim_math.hpp>
#include <graft/ir/graph.hpp>
#include <graft/support/map.hpp>

namespace graft::detail {

using DimPair = std::pair<Dim, Dim>;

/// How certain it is that a size is not 0.
enum class NonZero : uint8_t {
  Unproven,
  /// Some runtimes accept a 0 and others fail. The standard forbids one beside the -1 of a Reshape with `allowzero`,
  /// but ONNX Runtime 1.32 runs that.
  Usually,
  Always,
};

class SizeRelations {
 public:
  /// The enclosing graph's relations, which hold here too. What a branch or loop implies holds only inside it.
  std::shared_ptr<const SizeRelations> outer;

  /// Records `a == b`. An equality that cannot be solved is retried later or dropped, which is conservative.
  void learn_equal(const Dim& a, const Dim& b) {
    const size_t before = lessons_;
    if (!solve(a, b) && has_stable_text(a) && has_stable_text(b)) remember(unsolved_, {resolve(a), resolve(b)});
    if (lessons_ > before) retry_unsolved();
  }

  void learn_nonzero(const Dim& size, NonZero certainty = NonZero::Always) {
    const size_t before = lessons_;
    mark_nonzero(resolve(size), certainty);
    if (lessons_ > before) retry_unsolved();
  }

  /// Records that the two broadcast against each other, so they are equal or one of them is 1.
  void learn_broadcast(const Dim& a, const Dim& b) {
    if (!a.is_constant() && !b.is_constant() && has_stable_text(a) && has_stable_text(b)) remember(broadcasts_, {a, b});
    for (const auto& [size, other] : {DimPair{a, b}, DimPair{b, a}}) {
      // If `other` were 0, the Reshape would copy its input's size, which would not broadcast against that 0.
      const AtomPtr atom = only_atom(size);
      if (atom && atom->kind == Atom::Kind::Fallback && atom->operands[0] == other && atom->operands[1].at_least(2))
        learn_nonzero(other);
      // `k·k·x` broadcasts against `k·x` only if `k·x` or `k` is 1, so `k` is 1 either way.
      const auto factor = other.is_constant() ? std::nullopt : divide_exactly(size, other);
      if (factor && divide_exactly(other, *factor)) learn_equal(*factor, 1);
    }
  }

  /// Each inference pass makes fresh unknowns, so relations on the old ones are useless to the next.
  void forget_unknowns() {
    passing_ = {};
    resolved_ = {};
  }

  /// The number of updates to relations without unknowns, which outlive a pass.
  size_t lessons() const { return lessons_; }
  bool empty() const { return lessons_ == 0 && passing_.empty() && (!outer || outer->empty()); }
  const List<DimPair>& broadcasts() const { return broadcasts_; }

  NonZero nonzero(const Dim& size) const {
    if (size.at_least(1)) return NonZero::Always;
    if (size.is_constant()) return NonZero::Unproven;
    NonZero best = only_atom(size) ? NonZero::Unproven : entry_for(size.text()).nonzero;
    for (const Monomial& term : size.at_least(0) ? size.terms() : Dim().terms()) {
      NonZero all = NonZero::Always;
      for (const AtomPtr& atom : term.atoms) all = std::min(all, nonzero(*atom));
      best = std::max(best, all);
    }
    return best;
  }

  /// Whether `other` is 0 whenever `size` is.
  bool is_zero_with(const Dim& size, const Dim& other) const {
    if (size == other || nonzero(size) == NonZero::Always) return true;
    if (size.terms().size() != 1) return divide_exactly(other, size).has_value();
    for (const AtomPtr& atom : leading_atoms(size)) {
      if (nonzero(*atom) == NonZero::Always || divide_exactly(other, dim_of(atom))) continue;
      const auto implies = [&](const Dim& operand) { return is_zero_with(operand, other); };
      if (atom->kind == Atom::Kind::Broadcast && std::all_of(atom->operands.begin(), atom->operands.end(), implies))
        continue;
      SizeRelations supposed;
      supposed.entry(atom->key, true).solution = 0;
      if (supposed.resolve(other) != 0) return false;
    }
    return true;
  }

  /// The canonical form of the size. Sizes that are known to be equal resolve to the same Dim.
  Dim resolve(const Dim& dim) const {
    int steps = 512;  // a substitution may be cyclic
    return resolve(dim, steps);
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
  /// What is known about an atom, or about a sum, which is keyed by its text.
  struct Entry {
    std::optional<Dim> solution;
    NonZero nonzero = NonZero::Unproven;
  };

  Entry& entry(const std::string& key, bool is_stable) {
    lessons_ += is_stable ? 1 : 0;
    resolved_ = {};
    return (is_stable ? lasting_ : passing_)[key];
  }

  Entry entry_for(const std::string& key) const {
    Entry all = outer ? outer->entry_for(key) : Entry{};
    for (const Entry* own : {lasting_.find(key), passing_.find(key)}) {
      if (!own) continue;
      if (own->solution) all.solution = own->solution;
      all.nonzero = std::max(all.nonzero, own->nonzero);
    }
    return all;
  }

  bool is_solved(const std::string& key) const {
    const Entry* lasting = lasting_.find(key);
    const Entry* passing = passing_.find(key);
    return (lasting && lasting->solution) || (passing && passing->solution) || (outer && outer->is_solved(key));
  }

  static void remember(List<DimPair>& pairs, const DimPair& pair) {
    constexpr size_t most_pairs = 256;
    if (pairs.size() < most_pairs && !pairs.contains(pair)) pairs.push_back(pair);
  }

  static Dim dim_of(const AtomPtr& atom) { return Dim::from_term({1, {atom}}); }

  /// Every atom that divides `size` is among these.
  static List<AtomPtr> leading_atoms(const Dim& size) {
    return size.is_constant() ? List<AtomPtr>{} : size.terms()[0].atoms;
  }

  NonZero nonzero(const Atom& atom) const {
    if (atom.minimum >= 1) return NonZero::Always;
    const bool needs_all = atom.kind == Atom::Kind::Minimum || atom.kind == Atom::Kind::Broadcast;
    NonZero operands = needs_all ? NonZero::Always : NonZero::Unproven;
    for (const Dim& operand : atom.operands) {
      if (needs_all) operands = std::min(operands, nonzero(operand));
      if (atom.kind == Atom::Kind::Maximum) operands = std::max(operands, nonzero(operand));
    }
    return std::max(operands, entry_for(atom.key).nonzero);
  }

  void mark_nonzero(const Dim& size, NonZero certainty) {
    if (size.is_constant() || nonzero(size) >= certainty) return;
    if (size.terms().size() > 1 || !size.at_least(0)) {
      entry(size.text(), has_stable_text(size)).nonzero = certainty;
      return;
    }
    for (const AtomPtr& atom : leading_atoms(size)) {
      if (nonzero(*atom) >= certainty) continue;
      entry(atom->key, !atom->has_unknown).nonzero = certainty;
      const bool needs_all = atom->kind == Atom::Kind::Minimum || atom->kind == Atom::Kind::Broadcast;
      for (const Dim& operand : needs_all ? atom->operands : Shape{}) mark_nonzero(operand, certainty);
      if (atom->kind != Atom::Kind::Quotient) continue;
      // If a runtime accepts a 0 beside a Reshape's -1, that -1 can be nonzero although the input is empty.
      const bool may_be_empty = nonzero(atom->operands[1]) == NonZero::Usually;
      mark_nonzero(atom->operands[0], may_be_empty ? NonZero::Usually : certainty);
    }
  }

  void retry_unsolved() {
    for (size_t before = SIZE_MAX; before != lessons_;) {
      before = lessons_;
      revise_fits();
      for (const auto& [a, b] : std::exchange(unsolved_, {})) {
        if (!solve(a, b)) remember(unsolved_, {resolve(a), resolve(b)});
      }
    }
  }

  /// Returns whether the equality is fully solved.
  bool solve(const Dim& first, const Dim& second) {
    Dim a = resolve(first);
    Dim b = resolve(second);
    if (a == b) return true;
    mark_nonzero(a, nonzero(b));
    mark_nonzero(b, nonzero(a));
    std::tie(a, b) = std::tuple(resolve(a), resolve(b));
    for (const AtomPtr& atom : leading_atoms(a)) {
      if (nonzero(*atom) == NonZero::Unproven) continue;
      const auto left = divide_exactly(a, dim_of(atom));
      const auto right = divide_exactly(b, dim_of(atom));
      if (left && right) std::tie(a, b) = std::tuple(*left, *right);
    }
    if (a == b || solve_for_a_term(a - b)) return true;
    if (solve_product_of_ones(a, b) || solve_product_of_ones(b, a)) return true;
    List<DimPair> factors;
    if (!pair_factors(a, b, factors) && !pair_factors(b, a, factors)) return false;
    // A pair of factors may be this equality again, as in `B = max(1,B)·min(1,B)`.
    if (being_split_.contains({a, b})) return false;
    being_split_.push_back({a, b});
    for (const auto& [smaller_one, larger_one] : factors) solve(smaller_one, larger_one);
    being_split_.pop_back();
    return true;
  }

  /// The elimination order: compound atoms and unknowns before named symbols. Broadcasts go last, since their operands
  /// may be resolved later.
  static bool goes_first(const Atom& a, const Atom& b) {
    const auto rank = [](const Atom& atom) {
      return atom.kind == Atom::Kind::Broadcast ? -1 : static_cast<int>(atom.kind);
    };
    if (rank(a) != rank(b)) return rank(a) > rank(b);
    return a.operands.size() != b.operands.size() ? a.operands.size() > b.operands.size() : a.key > b.key;
  }

  bool solve_for_a_term(const Dim& difference) {
    AtomPtr best;
    Dim replacement;
    for (const Monomial& term : difference.terms()) {
      if (term.atoms.size() != 1 || (best && !goes_first(*term.atoms[0], *best))) continue;
      const auto solution = divide_exactly(Dim::from_term(term) - difference, term.coefficient);
      if (!solution || !solution->at_least(0) || mentions(*solution, term.atoms[0]->key)) continue;
      best = term.atoms[0];
      replacement = *solution;
    }
    if (!best || is_solved(best->key)) return false;
    const bool is_stable = !best->has_unknown && has_stable_text(replacement);
    mark_nonzero(replacement, nonzero(*best));
    entry(best->key, is_stable).solution = replacement;
    for (const Dim& operand : best->operands) {
      if (best->kind == Atom::Kind::Broadcast && is_stable) remember(fits_, {operand, replacement});
      if (best->kind == Atom::Kind::Minimum && is_stable) slack_.push_back(operand - replacement);
    }
    resolved_ = {};
    return true;
  }

  /// Solves `c·x·y = c`.
  bool solve_product_of_ones(const Dim& product, const Dim& number) {
    const Terms terms = product.terms();
    if (terms.size() != 1 || terms[0].atoms.size() < 2 || number != terms[0].coefficient || !product.at_least(0))
      return false;
    for (const AtomPtr& atom : terms[0].atoms) solve(dim_of(atom), 1);
    return true;
  }

  void revise_fits() {
    List<DimPair> revised;
    for (const auto& [part, whole] : fits_) revised.push_back({resolve(part), resolve(whole)});
    fits_ = {};
    for (const auto& [part, whole] : revised) {
      if (part == whole || part == 1) continue;
      const bool is_equal = whole == 1 || never_one(part) || revised.contains({whole, part});
      if (!is_equal || !solve(part, whole)) remember(fits_, {part, whole});
    }
    resolved_ = {};
  }

  Shape fitted_by(const Dim& part) const {
    Shape wholes = outer ? outer->fitted_by(part) : Shape{};
    for (const DimPair& fit : fits_) {
      if (fit.first == part) wholes.push_back(fit.second);
    }
    return wholes;
  }

  /// If two products are equal, and no factor of `small` exceeds its partner in `large`, then the partners are equal.
  /// So a Reshape back to `[B, S]` shows that neither size was broadcast. An empty tensor is an exception, as
  /// docs/limits.md states.
  bool pair_factors(const Dim& small, const Dim& large, List<DimPair>& factors) const {
    constexpr size_t most_factors = 4;
    if (small == large) return true;
    if (factors.size() == most_factors) return false;
    List<DimPair> candidates;
    for (const AtomPtr& atom : leading_atoms(large)) {
      const Dim factor = dim_of(atom);
      if (atom->kind != Atom::Kind::Broadcast || divide_exactly(small, factor)) continue;
      for (const Dim& operand : atom->operands) candidates.push_back({operand, factor});
      for (const AtomPtr& part : leading_atoms(small)) {
        if (part->kind == Atom::Kind::Broadcast && broadcast(dim_of(part), factor) == factor)
          candidates.push_back({dim_of(part), factor});
      }
      break;  // the order of the pairs does not matter
    }
    for (const AtomPtr& atom : leading_atoms(small)) {
      for (const Dim& whole : candidates.empty() ? fitted_by(dim_of(atom)) : Shape{})
        candidates.push_back({dim_of(atom), whole});
    }
    for (const AtomPtr& atom : leading_atoms(large)) {
      if (candidates.empty() && !factors.empty() && !divide_exactly(small, dim_of(atom)))
        candidates.push_back({1, dim_of(atom)});
    }
    for (const DimPair& pair : candidates) {
      const auto small_rest = divide_exactly(small, pair.first);
      const auto large_rest = divide_exactly(large, pair.second);
      factors.push_back(pair);
      if (small_rest && large_rest && pair_factors(*small_rest, *large_rest, factors)) return true;
      factors.pop_back();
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

  bool may_change(const Dim& dim) const {
    if (dim.is_constant() || empty()) return false;
    for (const Monomial& term : dim.terms()) {
      for (const AtomPtr& atom : term.atoms) {
        const Dim* known = atom->operands.empty() ? nullptr : resolved_.find(atom->key);
        if (known ? !is_atom(*known, *atom) : !atom->operands.empty() || is_solved(atom->key)) return true;
      }
    }
    return false;
  }

  static bool is_atom(const Dim& dim, const Atom& atom) {
    const AtomPtr own = only_atom(dim);
    return own && own->hash == atom.hash && own->key == atom.key;
  }

  bool is_at_most(const Dim& a, const Dim& b) const {
    if (detail::is_at_most(a, b)) return true;
    if (a == 1) return nonzero(b) == NonZero::Always;
    for (const Dim& slack : slack_) {
      if ((b - a - slack).at_least(0)) return true;
    }
    return outer && outer->is_at_most(a, b);
  }

  /// Whether `part` is redundant in a broadcast with `others`.
  bool adds_nothing(const Dim& part, const Shape& others) const {
    Dim rest = 1;
    for (const Dim& other : others) {
      const AtomPtr atom = only_atom(part);
      if (atom && atom->kind == Atom::Kind::Fallback && atom->operands[0] == other) return true;
      if (nonzero(part) != NonZero::Unproven && is_at_most(part, other)) return true;
      rest = broadcast(rest, other);
    }
    const Shape wholes = fitted_by(part);
    return std::any_of(wholes.begin(), wholes.end(), [&](const Dim& whole) { return broadcast(rest, whole) == rest; });
  }

  Dim resolve(const AtomPtr& atom, int& steps) const {
    if (const Dim* known = resolved_.find(atom->key)) return *known;
    Dim result = simplified(atom, steps);
    resolved_.add(atom->key, result);
    return result;
  }

  Dim simplified(const AtomPtr& atom, int& steps) const {
    using enum Atom::Kind;
    if (is_solved(atom->key)) return resolve(entry_for(atom->key).solution.value_or(0), steps);
    Shape operands;
    for (const Dim& operand : atom->operands) operands.push_back(resolve(operand, steps));
    if (atom->kind == Fallback && is_zero_with(operands[0], operands[1])) return operands[0];
    for (size_t i = operands.size(); i-- > 0 && operands.size() > 1;) {
      Shape others = operands;
      others.erase(&others[i]);
      bool is_idle = atom->kind == Broadcast && adds_nothing(operands[i], others);
      for (const Dim& other : others) {
        is_idle = is_idle || (atom->kind == Minimum && is_at_most(other, operands[i])) ||
                  (atom->kind == Maximum && is_at_most(operands[i], other));
      }
      if (is_idle) operands = others;
    }
    return operands == atom->operands ? dim_of(atom) : resolve(evaluate_term(atom->kind, operands), steps);
  }

  Dim resolve(const Dim& dim, int& steps) const {
    if (!may_change(dim) || --steps < 0) return dim;
    Dim sum = 0;
    for (const Monomial& term : dim.terms()) {
      Dim part = term.coefficient;
      for (const AtomPtr& atom : term.atoms) part = part * resolve(atom, steps);
      sum = sum + part;
    }
    return sum;
  }

  Map<std::string, Entry> lasting_;
  Map<std::string, Entry> passing_;         // entries that mention an unknown
  mutable Map<std::string, Dim> resolved_;  // memoised by atom; cleared on each update
  /// Expressions known to be >= 0. Once min(256, P+S) is P+S, they show that min(256, P) is P.
  Shape slack_;
  /// The first broadcasts to the second: it is 1, or equal to it.
  List<DimPair> fits_;
  List<DimPair> unsolved_;
  List<DimPair> being_split_;  // by the calls of `solve` that are under way
  List<DimPair> broadcasts_;
  size_t lessons_ = 0;
};

inline const SizeRelations& relations_of(const Graph& graph) {
  static const SizeRelations none;
  return graph.size_relations ? *graph.size_relations : none;
}

}  // namespace graft::detail
