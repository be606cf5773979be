#pragma once
// The inputs on which a generated graph is run.

#include <graft/ir/dim_math.hpp>
#include <graft/ir/model.hpp>
#include <graft/support/map.hpp>
#include <graft/tensor/named_tensors.hpp>
#include <graft/testing/random.hpp>

namespace graft::detail {

/// Sizes for the symbols of a generated graph, keyed by their text.
class SymbolSizes {
 public:
  /// Sizes are distinct; with `degenerate` they are often 1, which broadcasts.
  SymbolSizes(const Model& rewritten, bool degenerate, Random& random) : random_(&random), degenerate_(degenerate) {
    // GroupQueryAttention needs a batch of one, one new token or no past, and `right-padding` may make that the
    // caller's duty.
    for (Node node : rewritten.graph().nodes()) {
      const bool is_limited = node->is("com.microsoft::GroupQueryAttention") && input_named(node, "past_key") &&
                              !input_named(node, "query_seqlens");
      if (!is_limited || !rewritten.assumptions.contains("right-padding")) continue;
      Shape open;
      for (const Dim& size : {node->input(0)->dim(0), node->input(0)->dim(1)}) {
        if (only_atom(size)) open.push_back(size);
      }
      sizes_.add((open.empty() ? node->input(3)->dim(2) : random.pick(open)).text(), open.empty() ? 0 : 1);
    }
  }

  int64_t of(const Dim& size) {
    if (const auto number = size.constant()) return *number;
    if (pool_.empty()) pool_ = random_->shuffled(Ints{2, 3, 4, 5, 7});
    if (!sizes_.find(size.text())) sizes_.add(size.text(), degenerate_ && random_->chance(0.5) ? 1 : pool_.pop_back());
    return sizes_[size.text()];
  }

 private:
  Random* random_;
  bool degenerate_;
  Map<std::string, int64_t> sizes_;
  Ints pool_;
};

/// An integer is never 0, as it may be a divisor.
inline double random_element(ElementType type, Random& random) {
  if (is_float(type)) return random.real(-2, 2);
  if (type == ElementType::Bool) return random.chance(0.5) ? 1 : 0;
  const int64_t number = random.between(-9, 8);
  return static_cast<double>(number < 0 ? number : number + 1);
}

/// The inputs of a generated graph have no roles: any numbers will do. Small sizes keep it fast.
inline List<NamedTensors> random_feeds(const Model& original, const Model& rewritten, Random& random) {
  bool symbolic = false;
  for (Value input : original.graph().inputs()) symbolic = symbolic || !to_ints(input->shape());
  List<NamedTensors> feeds(symbolic ? 2 : 1);
  for (NamedTensors& feed : feeds) {
    SymbolSizes sizes(rewritten, &feed != feeds.begin(), random);
    for (Value input : original.graph().inputs()) {
      Ints shape;
      for (const Dim& size : input->shape()) shape.push_back(sizes.of(size));
      List<double> numbers(count_elements(shape).value_or(0));
      for (double& number : numbers) {
        number = random_element(input->type(), random);
      }
      feed.push_back({input->name, Tensor::of(input->type(), shape, numbers)});
    }
  }
  return feeds;
}

}  // namespace graft::detail
