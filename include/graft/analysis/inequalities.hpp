#pragma once
// Feasibility of integer inequalities, by Fourier-Motzkin elimination. Each nonlinear monomial counts as one variable.

#include <graft/ir/dim_math.hpp>
#include <graft/tensor/tensor.hpp>

namespace graft::detail {

class Inequalities {
 public:
  /// False only if it is proven that they cannot all be >= 0.
  static bool can_hold(const Shape& not_negative) {
    Inequalities system(not_negative);
    while (!system.contradiction_ && !system.rows_.empty() && system.rows_.size() <= most_rows) system.eliminate();
    return !system.contradiction_;
  }

 private:
  static constexpr size_t most_rows = 256;
  /// A row with a larger number is dropped, which is conservative. Adding two products of these cannot overflow.
  static constexpr int64_t largest_number = INT32_MAX;

  struct Variable {
    const Monomial* term = nullptr;
    uint64_t hash = 0;
    /// How many rows bound it from each side.
    size_t below = 0;
    size_t above = 0;
  };
  struct Entry {
    size_t variable = 0;
    int64_t factor = 0;
  };
  /// The inequality `constant + entries [first, end) >= 0`. Rows are sparse, with their entries sorted by variable.
  struct Row {
    int64_t constant = 0;
    size_t first = 0;
    size_t end = 0;
    uint64_t hash = 0;  // of the entries
  };
  struct Bound {
    Row row;
    int64_t weight = 0;  // the magnitude of its coefficient for the eliminated variable
  };

  explicit Inequalities(const Shape& not_negative) {
    variables_.reserve(2 * not_negative.size());
    rows_.reserve(3 * not_negative.size());
    entries_.reserve(8 * not_negative.size());
    for (const Dim& dim : not_negative) {
      const size_t first = entries_.size();
      int64_t constant = 0;
      for (const Monomial& term : dim.terms()) {
        if (term.atoms.empty()) {
          constant = term.coefficient;
        } else {
          entries_.push_back({variable_for(term), term.coefficient});
        }
      }
      std::sort(entries_.begin() + first, entries_.end(), [](Entry a, Entry b) { return a.variable < b.variable; });
      add(constant, first);
    }
    for (size_t variable = 0; variable < variables_.size(); ++variable) {
      if (const auto least = least_product(1, variables_[variable].term->atoms)) {
        entries_.push_back({variable, 1});
        add(-*least, entries_.size() - 1);
      }
    }
  }

  size_t variable_for(const Monomial& term) {
    uint64_t hash = 0;
    for (const AtomPtr& atom : term.atoms) hash = mixed(hash, atom->hash);
    for (const Variable& known : variables_) {
      if (known.hash == hash && compare_powers(*known.term, term) == 0)
        return static_cast<size_t>(&known - variables_.begin());
    }
    variables_.push_back({&term, hash});
    return variables_.size() - 1;
  }

  std::span<Entry> entries_of(const Row& row) { return {entries_.begin() + row.first, entries_.begin() + row.end}; }
  size_t& bounds_like(const Entry& entry) {
    return entry.factor > 0 ? variables_[entry.variable].below : variables_[entry.variable].above;
  }

  /// Makes a row of the entries from `first` on.
  void add(int64_t constant, size_t first) {
    Row row{constant, first, entries_.size()};
    if (!reduce(row) || tightens_another(row)) return entries_.truncate(first);
    for (const Entry& entry : entries_of(row)) ++bounds_like(entry);
    rows_.push_back(row);
  }

  /// Divides the row by the gcd of its coefficients, and returns whether it is worth keeping. The variables are
  /// integers, so the constant rounds down.
  bool reduce(Row& row) {
    const auto fits = [](int64_t number) { return number <= largest_number && number >= -largest_number; };
    if (!fits(row.constant)) return false;
    int64_t divisor = 0;
    for (const Entry& entry : entries_of(row)) {
      if (!fits(entry.factor)) return false;
      if (divisor != 1) divisor = std::gcd(divisor, entry.factor);
    }
    contradiction_ = contradiction_ || (divisor == 0 && row.constant < 0);
    if (divisor == 0) return false;
    row.constant = (row.constant - (row.constant < 0 ? divisor - 1 : 0)) / divisor;
    for (Entry& entry : entries_of(row)) {
      entry.factor /= divisor;
      row.hash = mixed(mixed(row.hash, entry.variable), static_cast<uint64_t>(entry.factor));
    }
    return true;
  }

  bool tightens_another(const Row& row) {
    const auto same = [](Entry a, Entry b) { return a.variable == b.variable && a.factor == b.factor; };
    for (Row& other : rows_) {
      if (other.hash != row.hash) continue;
      const auto own = entries_of(row);
      const auto others = entries_of(other);
      if (!std::equal(own.begin(), own.end(), others.begin(), others.end(), same)) continue;
      other.constant = std::min(other.constant, row.constant);
      return true;
    }
    return false;
  }

  /// Drops the rows for which `leaves` holds.
  template <class Test>
  void remove_rows(Test leaves) {
    Row* kept = rows_.begin();
    for (const Row& row : rows_) {
      if (leaves(row)) {
        for (const Entry& entry : entries_of(row)) --bounds_like(entry);
      } else {
        *kept++ = row;
      }
    }
    rows_.truncate(static_cast<size_t>(kept - rows_.begin()));
  }

  /// A variable that is bounded on one side only can satisfy all its rows.
  bool can_always_hold(const Row& row) {
    for (const Entry& entry : entries_of(row)) {
      if (variables_[entry.variable].below == 0 || variables_[entry.variable].above == 0) return true;
    }
    return false;
  }

  void eliminate() {
    size_t cheapest = 0;
    size_t least_cost = SIZE_MAX;
    for (const Variable& variable : variables_) {
      if (variable.below + variable.above == 0 || variable.below * variable.above >= least_cost) continue;
      cheapest = static_cast<size_t>(&variable - variables_.begin());
      least_cost = variable.below * variable.above;
    }
    if (least_cost == 0) return remove_rows([&](const Row& row) { return can_always_hold(row); });
    lower_.truncate(0);
    upper_.truncate(0);
    remove_rows([&](const Row& row) {
      for (const Entry& entry : entries_of(row)) {
        if (entry.variable != cheapest) continue;
        (entry.factor > 0 ? lower_ : upper_).push_back({row, std::abs(entry.factor)});
        return true;
      }
      return false;
    });
    for (const Bound& low : lower_) {
      for (const Bound& high : upper_) {
        add_sum(low, high);
        if (contradiction_ || rows_.size() > most_rows) return;
      }
    }
  }

  /// Adds two rows, each scaled by the other's weight, so that the eliminated variable cancels.
  void add_sum(const Bound& a, const Bound& b) {
    const size_t first = entries_.size();
    for (size_t i = a.row.first, j = b.row.first; i < a.row.end || j < b.row.end;) {
      const size_t next_of_a = i < a.row.end ? entries_[i].variable : SIZE_MAX;
      const size_t next_of_b = j < b.row.end ? entries_[j].variable : SIZE_MAX;
      Entry sum{std::min(next_of_a, next_of_b)};
      if (next_of_a == sum.variable) sum.factor += entries_[i++].factor * b.weight;
      if (next_of_b == sum.variable) sum.factor += entries_[j++].factor * a.weight;
      if (sum.factor != 0) entries_.push_back(sum);
    }
    add(a.row.constant * b.weight + b.row.constant * a.weight, first);
  }

  List<Variable> variables_;
  List<Entry> entries_;
  List<Row> rows_;
  List<Bound> lower_;
  List<Bound> upper_;
  bool contradiction_ = false;
};

}  // namespace graft::detail
