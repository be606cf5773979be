#pragma once

#include <graft/analysis/inequalities.hpp>
#include <graft/support/map.hpp>

namespace graft {

/// Proof by case splitting over symbolic integers. A check tests conditions as if the integers were concrete, and is
/// replayed for each feasible outcome. So it must be deterministic: the same answers must lead to the same questions.
class Cases {
 public:
  /// Whether `check` returns true in every case. An Error, or too many cases, counts as false.
  bool all(const std::function<bool()>& check) {
    constexpr int most_cases = 256;
    answers_ = {};
    for (int count = 0; count < most_cases; ++count) {
      known_ = {};
      indices_ = {};
      next_ = 0;
      bounds_ = 0;
      ++serial_;
      try {
        if (!check()) return false;
      } catch (const Impossible&) {  // NOLINT(bugprone-empty-catch): anything holds in a case that cannot occur
      } catch (const Error&) {
        return false;
      }
      while (!answers_.empty() && answers_.back() != Answer::YesFirst) answers_.pop_back();
      if (answers_.empty()) return true;
      answers_.back() = Answer::NoSecond;
    }
    return false;
  }

  /// A fresh symbolic index into an axis of this size.
  Dim index_below(const Dim& size) {
    Dim index = size == 1 ? 0 : Dim::unknown();
    const Dim room = plain(size) - 1 - index;
    // Skips the feasibility test: only the bounds of other indices are known, and those cannot make this axis empty.
    if (known_.size() == bounds_ && size.at_least(size.is_constant() ? 2 : 0) && !room.is_constant()) {
      known_.push_back(room);
      ++bounds_;
    } else {
      assume(room);
    }
    return index;
  }
  /// Like `index_below`, but the same index for the same key throughout a case.
  Dim index_for(const std::string& key, const Dim& size) {
    if (!indices_.contains(key)) indices_.add(key, index_below(size));
    return indices_[key];
  }

  Shape index_within(const Shape& shape) {
    Shape index;
    for (const Dim& size : shape) index.push_back(index_below(size));
    return index;
  }

  /// Assumes `dim >= 0`: the cases in which it is negative are dropped.
  void assume(const Dim& dim) {
    const Dim condition = plain(dim);
    if (condition.at_least(0) || known_.contains(condition)) return;
    if (!allows(condition)) throw Impossible();
    known_.push_back(condition);
  }

  /// Whether `dim >= 0`. Splits the case if both outcomes are feasible.
  bool not_negative(const Dim& dim) {
    const Dim yes = plain(dim);
    if (yes.is_constant() || yes.at_least(0)) return yes.at_least(0);
    if (known_.contains(yes)) return true;
    const Dim no = -1 - yes;
    if (known_.contains(no)) return false;
    if (next_ == answers_.size()) {
      const Answer if_possible = can_be(no) ? Answer::YesFirst : Answer::Yes;
      answers_.push_back(if_possible == Answer::Yes || can_be(yes) ? if_possible : Answer::No);
    }
    const Answer answer = answers_[next_++];
    if (answer == Answer::YesFirst || answer == Answer::NoSecond)
      known_.push_back(answer == Answer::YesFirst ? yes : no);
    return answer == Answer::Yes || answer == Answer::YesFirst;
  }
  bool equal(const Dim& a, const Dim& b) { return not_negative(a - b) && not_negative(b - a); }

  /// Whether `dim >= 0` throughout this case. It never splits the case.
  bool proves(const Dim& dim) { return dim.at_least(0) || known_.contains(dim) || !allows(-1 - plain(dim)); }
  bool proves_equal(const Dim& a, const Dim& b) { return proves(a - b) && proves(b - a); }

  /// The quotient and remainder of an index, where they are polynomials throughout this case.
  std::optional<std::pair<Dim, Dim>> divide_index(const Dim& index, const Dim& size) {
    const Dim divisor = plain(size);
    const Dim dividend = plain(index);
    if (divisor == 0) return std::nullopt;
    Dim estimate = 0;
    for (const detail::Monomial& term : dividend.terms()) {
      if (const auto part = detail::divide_monomial(term, divisor.terms()[0])) {
        estimate = estimate + Dim::from_term(*part);
      } else if (term.atoms.empty() && divisor.is_constant()) {
        estimate = estimate + divide(term.coefficient, divisor);
      }
    }
    for (const Dim& quotient : {estimate, estimate - 1, estimate + 1}) {
      const Dim remainder = dividend - quotient * divisor;
      if (proves(remainder) && proves(divisor - 1 - remainder)) return std::pair{quotient, remainder};
    }
    return std::nullopt;
  }

  /// The path condition of this case: each of these is >= 0.
  const Shape& conditions() const { return known_; }
  /// Identifies the current case.
  size_t serial() const { return serial_; }

 private:
  struct Impossible {};
  enum class Answer : uint8_t { No, Yes, YesFirst, NoSecond };

  bool can_be(const Dim& condition) {
    known_.push_back(condition);
    const bool possible = detail::Inequalities::can_hold(known_);
    known_.pop_back();
    return possible;
  }

  /// `can_be`, but a replay reuses the recorded answer.
  bool allows(const Dim& condition) {
    if (condition.is_constant()) return condition.at_least(0);
    if (next_ == answers_.size()) answers_.push_back(can_be(condition) ? Answer::Yes : Answer::No);
    return answers_[next_++] == Answer::Yes;
  }

  /// Replaces each atom that selects an operand, such as a minimum, by the operand that it selects in this case.
  Dim plain(const Dim& dim) {
    using Kind = detail::Atom::Kind;
    if (dim.is_constant()) return dim;
    const auto terms = dim.terms();
    const auto selects = [](const detail::AtomPtr& atom) { return atom->kind > Kind::Quotient; };
    bool is_plain = true;
    for (const detail::Monomial& term : terms)
      is_plain = is_plain && std::none_of(term.atoms.begin(), term.atoms.end(), selects);
    if (is_plain) return dim;
    Dim sum = 0;
    for (const detail::Monomial& term : terms) {
      Dim part = term.coefficient;
      for (const detail::AtomPtr& atom : term.atoms)
        part = part * (selects(atom) ? selected(*atom) : Dim::from_term({1, {atom}}));
      sum = sum + part;
    }
    return sum;
  }

  Dim selected(const detail::Atom& atom) {
    using Kind = detail::Atom::Kind;
    Dim result = plain(atom.operands[0]);
    for (size_t i = 1; i < atom.operands.size(); ++i) {
      const Dim other = plain(atom.operands[i]);
      const Dim lead = atom.kind == Kind::Minimum ? result - other : other - result;
      const bool yields = atom.kind == Kind::Broadcast  ? equal(result, 1)
                          : atom.kind == Kind::Fallback ? equal(result, 0)
                                                        : not_negative(lead);
      if (yields) result = other;
    }
    return result;
  }

  Shape known_;
  detail::Map<std::string, Dim> indices_;
  size_t bounds_ = 0;
  List<Answer> answers_;
  size_t next_ = 0;
  size_t serial_ = 0;
};

}  // namespace graft
