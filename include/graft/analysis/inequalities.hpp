#pragma once
// Whether integer inequalities can hold together, by Fourier-Motzkin elimination. A product of terms is one variable.

#include <graft/ir/dim_math.hpp>
#include <graft/ir/tensor.hpp>

namespace graft::detail {

class Inequalities {
 public:
  /// False only if it is proven that one of them is negative.
  static bool can_hold(const Shape& not_negative) {
    Inequalities system(not_negative);
    while (!system.contradiction_ && !system.rows_.empty() && system.rows_.size() <= most_rows) system.eliminate();
    return !system.contradiction_;
  }

 private:
  static constexpr size_t most_rows = 256;
  /// A row with a larger entry is dropped, which only loses knowledge. Two products of such entries add up safely.
  static constexpr int64_t largest_entry = INT32_MAX;

  explicit Inequalities(const Shape& not_negative) {
    List<Monomial> variables{{1, {}}};  // the first stands for the constant
    List<Ints> rows;
    for (const Dim& dim : not_negative) {
      Ints row(1);
      for (const Monomial& term : dim.terms()) {
        size_t column = 0;
        while (column < variables.size() && compare_powers(variables[column], term) != 0) ++column;
        if (column == variables.size()) variables.push_back({1, term.atoms});
        row.resize(std::max(row.size(), column + 1));
        row[column] = term.coefficient;
      }
      rows.push_back(std::move(row));
    }
    for (size_t column = 1; column < variables.size(); ++column) {
      const auto least = Dim::from_term(variables[column]).minimum();
      if (!least) continue;
      Ints& bound = rows.push_back(Ints(column + 1));
      bound[0] = -*least;
      bound[column] = 1;
    }
    for (Ints& row : rows) {
      row.resize(variables.size());
      add(std::move(row));
    }
  }

  /// The variables are integers, so dividing a row rounds its constant down.
  void add(Ints row) {
    int64_t divisor = 0;
    for (size_t column = 0; column < row.size(); ++column) {
      if (row[column] > largest_entry || row[column] < -largest_entry) return;
      if (column > 0) divisor = std::gcd(divisor, row[column]);
    }
    contradiction_ = contradiction_ || (divisor == 0 && row[0] < 0);
    if (divisor == 0) return;
    if (row[0] < 0) row[0] -= divisor - 1;
    for (int64_t& entry : row) entry /= divisor;
    for (Ints& other : rows_) {
      if (!std::equal(row.begin() + 1, row.end(), other.begin() + 1)) continue;
      other[0] = std::min(other[0], row[0]);
      return;
    }
    rows_.push_back(std::move(row));
  }

  size_t cheapest_column() const {
    size_t best = 0;
    size_t least_cost = SIZE_MAX;
    for (size_t column = 1; column < rows_[0].size(); ++column) {
      size_t below = 0;
      size_t above = 0;
      for (const Ints& row : rows_) {
        below += row[column] > 0 ? 1U : 0U;
        above += row[column] < 0 ? 1U : 0U;
      }
      if (below + above == 0 || below * above >= least_cost) continue;
      best = column;
      least_cost = below * above;
    }
    return best;
  }

  void eliminate() {
    const size_t column = cheapest_column();
    List<Ints> lower;
    List<Ints> upper;
    for (Ints& row : std::exchange(rows_, {})) {
      List<Ints>& bounds = row[column] > 0 ? lower : upper;
      (row[column] == 0 ? rows_ : bounds).push_back(std::move(row));
    }
    for (const Ints& low : lower) {
      for (const Ints& high : upper) {
        Ints sum(low.size());
        for (size_t i = 0; i < sum.size(); ++i) sum[i] = high[i] * low[column] - low[i] * high[column];
        add(std::move(sum));
        if (rows_.size() > most_rows) return;
      }
    }
  }

  List<Ints> rows_;
  bool contradiction_ = false;
};

}  // namespace graft::detail
