#pragma once
// A Catch2 matcher for whether a model has a pattern. It needs neither the rewriter nor the runner.

#include <catch2/catch_tostring.hpp>
#include <catch2/matchers/catch_matchers.hpp>

#include <graft/match/near_miss.hpp>
#include <graft/testing/graph_text.hpp>

template <>
struct Catch::StringMaker<graft::Model> {
  static std::string convert(const graft::Model& model) { return graft::detail::graph_text(model); }
};

namespace graft {

namespace detail {

/// Catch2 calls `describe` after `match`, so the description can include what the match found.
class ModelMatcher : public Catch::Matchers::MatcherBase<Model> {
 public:
  bool match(const Model& model) const final {
    findings_.clear();
    return test(model, findings_);
  }

 protected:
  explicit ModelMatcher(std::string claim) : claim_(std::move(claim)) {}

  /// Each finding that is appended starts with a newline.
  virtual bool test(const Model& model, std::string& findings) const = 0;
  std::string describe() const final { return claim_ + findings_; }

 private:
  std::string claim_;
  mutable std::string findings_;
};

inline std::string times_text(std::optional<size_t> times) {
  if (!times) return {};
  return *times == 1 ? " once" : fmt::format(" {} times", *times);
}

inline bool count_fits(size_t count, std::optional<size_t> times) { return times ? count == *times : count > 0; }

inline std::string near_miss_lines(const Term& pattern, const Model& model) {
  constexpr size_t most_shown = 3;
  List<NearMiss> misses = near_misses(pattern, model);
  if (misses.empty()) return "\nno near miss: no other node has an operator that the pattern starts at";
  misses.truncate(most_shown);
  std::string lines;
  for (const NearMiss& miss : misses) lines += "\nnear miss: " + miss.text();
  return lines;
}

}  // namespace detail

namespace testing {

/// The pattern matches somewhere in the model, or at exactly `times` values.
template <class Pattern>
class HasPattern : public detail::ModelMatcher {
 public:
  explicit HasPattern(std::optional<size_t> times = std::nullopt)
      : ModelMatcher("has the pattern " + detail::pattern_text(Pattern::term) + detail::times_text(times)),
        times_(times) {}

 private:
  bool test(const Model& model, std::string& findings) const override {
    const List<Match<Pattern>> matches = find_all<Pattern>(model);
    for (const Match<Pattern>& match : matches) findings += "\nit matches at " + detail::value_text(match.root());
    if (matches.size() < times_.value_or(1)) findings += detail::near_miss_lines(Pattern::term, model);
    return detail::count_fits(matches.size(), times_);
  }

  std::optional<size_t> times_;
};

}  // namespace testing

}  // namespace graft
