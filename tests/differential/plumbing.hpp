#pragma once
// General graphs whose sizes are computed, in old opsets too. A norm at the end gives a reason to raise the opset.

#include "differential/layers.hpp"

namespace graft::test {

/// Every value has rank 3, so that any step can follow any other.
class PlumbingSketch {
 public:
  explicit PlumbingSketch(Sketch& sketch) : s_(sketch) { s_.opset = s_.random.pick<int>({11, 12, 13, 14, 17, 21}); }

  void draw() {
    values_ = {s_.input("float[B,S,4]", "x"),
               s_.input(s_.random.pick<std::string>({"float[B,S,4]", "float[B,T,4]", "float[S,B,4]"}), "z")};
    const Name last = values_[0];
    for (int64_t steps = s_.random.between(2, 7); steps > 0; --steps)
      values_.push_back(step(s_.random.chance(0.7) ? values_.back() : any()));
    s_.output(values_.back());
    s_.output(s_.op("Shape", {any()}));
    s_.output(norm(s_, s_.random.chance(0.5) ? last : s_.commuted("Add", last, any()), 4));
  }

 private:
  Name any() { return s_.random.pick(values_); }
  int64_t axis() { return s_.random.between(0, 2); }
  Name size(const Name& x, int64_t index) { return s_.size_of(s_.random.chance(0.8) ? x : any(), index); }

  Name reshape(const Name& x, List<Name> sizes) {
    const bool allows_zero = s_.opset >= 14 && s_.random.chance(0.4);
    if (s_.random.chance(0.4))
      sizes[s_.random.below(sizes.size())] = s_.ints({allows_zero ? -1 : s_.random.between(-1, 0)});
    return s_.op("Reshape", {x, s_.list(sizes)}, allows_zero ? "allowzero = 1" : "");
  }

  Name step(const Name& x) {
    const std::string along = fmt::format("axis = {}", axis());
    switch (s_.random.below(12)) {
      case 0: return reshape(x, {size(x, 1), size(x, 0), size(x, 2)});
      case 1: {
        const Name rows = reshape(x, {s_.op("Mul", {size(x, 0), size(x, 1)}), size(x, 2)});
        return reshape(s_.op("Neg", {rows}), {size(x, 0), size(x, 1), size(x, 2)});
      }
      case 2: return s_.op("Reshape", {s_.op("Flatten", {x}, along), s_.op("Shape", {x})});
      case 3: return s_.transpose(x, s_.random.shuffled<int64_t>({0, 1, 2}));
      case 4: return s_.commuted("Add", x, any());
      case 5: return s_.op("Concat", {x, any()}, along);
      case 6: return s_.op("Expand", {x, s_.list({size(any(), 0), s_.ints({1, 1})})});
      case 7: {
        const Name end =
            s_.random.chance(0.5) ? size(any(), axis()) : s_.ints({s_.random.pick<int64_t>({-1, 1, 2, 99})});
        return s_.op("Slice", {x, s_.ints({s_.random.between(-2, 1)}), end, s_.ints({axis()})});
      }
      case 8: return s_.op("Softmax", {x}, along);
      case 9: return s_.op("Tile", {x, s_.list({s_.ints({1}), size(any(), 0), s_.ints({1})})});
      case 10: {
        const Name count = s_.op("Squeeze", {size(x, 1), s_.ints({0})});
        const Name places = s_.op("Cast", {s_.op("Range", {s_.integer(0), count, s_.integer(1)})}, "to = 1");
        return s_.commuted("Add", x, s_.op("Unsqueeze", {places, s_.ints({1})}));
      }
      default: return s_.commuted("Mul", x, s_.op("Cast", {size(any(), axis())}, "to = 1"));
    }
  }

  Sketch& s_;
  List<Name> values_;
};

}  // namespace graft::test
