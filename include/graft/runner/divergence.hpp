#pragma once

#include <map>

#include <graft/runner/difference.hpp>
#include <graft/runner/runner.hpp>

namespace graft::detail {

/// Finds the first value of one model's main graph that differs from the value with the same name in another. To bound
/// memory, it reruns the models for each batch of values.
class Divergence {
 public:
  /// Runs a model with this observer.
  using Run = std::function<void(const std::function<void(Value, Array&)>&)>;
  using Compare = std::function<Difference(Value original, const Tensor& expected, const Tensor& actual)>;

  Divergence(const Graph& original, const Graph& rewritten) {
    Map<std::string, Value> by_name;
    for (Node node : live_nodes(original)) {
      for (Value value : node->outputs()) {
        if (value && !value->name.empty()) by_name[value->name] = value;
      }
    }
    for (Node node : live_nodes(rewritten)) {
      for (Value value : node->outputs()) {
        const Value* twin = value ? by_name.find(value->name) : nullptr;
        if (!twin) continue;
        places_[value] = places_[*twin] = twins_.size();
        twins_.push_back(*twin);
      }
    }
  }

  /// Describes the first divergence; empty if all values agree.
  std::string find(const Run& original, const Run& rewritten, const Compare& compare, double tolerance) const {
    std::string text;
    for (size_t begin = 0, end = 0; text.empty() && begin < twins_.size(); begin = end) {
      const std::map<size_t, Tensor> kept = stretch(original, begin, end);
      rewritten([&](Value value, const Array& actual) {
        const auto expected = kept.find(place_of(value, actual));
        if (!text.empty() || expected == kept.end()) return;
        if (expected->second.shape() != actual.shape() && !value->is_output()) return;
        const Difference found = compare(twins_[expected->first], expected->second, actual.tensor());
        if (found.error > tolerance)
          text = fmt::format("the first value that diverges is {:?}, from {}: {}", value->name,
                             value->producer()->describe(), found.text());
      });
    }
    return text;
  }

 private:
  size_t place_of(Value value, const Array& array) const {
    const auto found = places_.find(value);
    return found == places_.end() || array.is_sequence() ? SIZE_MAX : found->second;
  }

  /// The original's values from `begin` on, as many as fit the memory budget. Sets `end`.
  std::map<size_t, Tensor> stretch(const Run& original, size_t begin, size_t& end) const {
    constexpr size_t most_bytes = size_t{512} << 20U;
    std::map<size_t, Tensor> kept;
    size_t bytes = 0;
    end = twins_.size();
    original([&](Value value, const Array& array) {
      const size_t place = place_of(value, array);
      if (place < begin || place >= end) return;
      for (bytes += (kept[place] = array.tensor()).byte_size(); bytes > most_bytes && kept.size() > 1;
           kept.erase(end)) {
        end = kept.rbegin()->first;
        bytes -= kept[end].byte_size();
      }
    });
    return kept;
  }

  std::unordered_map<Value, size_t> places_;
  Values twins_;
};

}  // namespace graft::detail
