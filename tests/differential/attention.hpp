#pragma once
// Attention with random heads, scales, masks, caches and spellings.

#include "differential/layers.hpp"

namespace graft::test {

class AttentionSketch {
 public:
  explicit AttentionSketch(Sketch& sketch)
      : s_(sketch),
        heads_(s_.random.pick<int64_t>({1, 2, 4})),
        kv_heads_(s_.random.chance(0.6) ? heads_ : std::max<int64_t>(heads_ / 2, 1)),
        size_(s_.random.pick<int64_t>({4, 8, 16})),
        is_cached_(s_.random.chance(0.3)),
        is_self_(is_cached_ || s_.random.chance(0.6)) {}

  void draw() {
    x_ = s_.input("float[B,S,8]", "x");
    if (s_.random.chance(0.3)) x_ = norm(s_, x_, 8);
    const Name context = is_self_ ? x_ : s_.input("float[B,T,8]", "context");
    Name q = split(x_, heads_);
    Name k = split(context, kv_heads_);
    Name v = split(context, kv_heads_);
    if (is_self_ && s_.random.chance(0.3)) rotate(q, k);
    keys_ = is_cached_ ? extend(k, "past_key") : k;
    k = repeat(keys_);
    v = repeat(is_cached_ ? extend(v, "past_value") : v);
    Name mixed = s_.op("MatMul", {probabilities(masked(logits(q, k))), v});
    Name merged = s_.reshape(s_.transpose(mixed, {0, 2, 1, 3}), {0, 0, s_.random.chance(0.5) ? -1 : heads_ * size_});
    s_.output(s_.random.chance(0.5) ? merged : s_.commuted("Add", linear(s_, merged, heads_ * size_, 8, 0), x_));
  }

 private:
  Name split(const Name& x, int64_t heads) {
    Name flat = linear(s_, x, 8, heads * size_, s_.random.chance(0.2) ? 1 : 0);
    Name shape = s_.ints({0, s_.random.pick<int64_t>({0, -1}), heads, size_});
    if (s_.random.chance(0.5)) shape = s_.list({s_.size_of(flat, 0), s_.size_of(x, 1), s_.ints({heads, size_})});
    return s_.transpose(s_.op("Reshape", {flat, shape}), {0, 2, 1, 3});
  }

  void rotate(Name& q, Name& k) {
    Name angles = s_.input(fmt::format("float[B,1,S,{}]", size_ / 2), "angles");
    angles = s_.op("Concat", {angles, angles}, "axis = -1");
    const Name cos = s_.op("Cos", {angles});
    const Name sin = s_.op("Sin", {angles});
    for (Name* x : {&q, &k}) {
      const auto half = [&](int64_t first) {
        return s_.op("Slice", {*x, s_.ints({first}), s_.ints({first + size_ / 2}), s_.ints({3})});
      };
      Name turned = s_.op("Concat", {s_.op("Neg", {half(size_ / 2)}), half(0)}, "axis = 3");
      *x = s_.commuted("Add", s_.commuted("Mul", *x, cos), s_.commuted("Mul", turned, sin));
    }
  }

  Name extend(const Name& fresh, const Name& past) {
    Name present =
        s_.op("Concat", {s_.input(fmt::format("float[B,{},P,{}]", kv_heads_, size_), past), fresh}, "axis = 2");
    s_.output(present);
    return present;
  }

  Name repeat(const Name& x) {
    if (kv_heads_ == heads_) return x;
    Name copies = s_.op("Unsqueeze", {x, s_.ints({2})});
    copies = s_.op(s_.random.chance(0.7) ? "Expand" : "Tile", {copies, s_.ints({1, 1, heads_ / kv_heads_, 1, 1})});
    return s_.op("Reshape",
                 {copies, s_.list({s_.size_of(x, 0), s_.ints({heads_}), s_.size_of(x, 2), s_.ints({size_})})});
  }

  Name logits(Name q, Name k) {
    const double scale = s_.random.chance(0.7) ? 1 / std::sqrt(size_) : s_.random.real(0.05, 1);
    const size_t place = s_.random.below(4);
    if (place < 2) q = s_.scaled(q, place == 0 ? scale : std::sqrt(scale));
    if (place == 1) k = s_.scaled(k, std::sqrt(scale));
    Name product = s_.random.chance(0.2) ? s_.op("Einsum", {q, k}, R"(equation = "bnsh,bnth->bnst")")
                                         : s_.op("MatMul", {q, s_.transpose(k, {0, 1, 3, 2})});
    if (place == 2) product = s_.scaled(product, scale);
    return s_.random.chance(0.1) ? s_.scaled(s_.op("Tanh", {s_.scaled(product, 0.5)}), 2) : product;
  }

  Name hidden(const Name& scores, const Name& is_shown) {
    const Name fill = s_.scalar(s_.random.pick<double>({-1e4, -1e9, -3.4028234e38}));
    if (s_.random.chance(0.5)) return s_.op("Where", {is_shown, scores, fill});
    return s_.commuted("Add", scores, s_.op("Where", {is_shown, s_.scalar(0), fill}));
  }

  Name causal() {
    const auto number = [&](const Name& x) { return s_.op("Squeeze", {s_.size_of(x, x == x_ ? 1 : 2)}); };
    const Name total = number(keys_);
    const Name columns = s_.op("Range", {s_.integer(0), total, s_.integer(1)});
    Name rows = s_.op("Range", {s_.op("Sub", {total, number(x_)}), total, s_.integer(1)});
    rows = s_.op("Unsqueeze", {rows, s_.ints({1})});
    Name shown = s_.op("LessOrEqual", {columns, rows});
    if (!s_.random.chance(0.25)) return shown;
    return s_.op("And", {shown, s_.op("Greater", {columns, s_.op("Sub", {rows, s_.integer(3)})})});
  }

  Name masked(Name scores) {
    const std::string keys = is_self_ && !is_cached_ ? "S" : "T";
    if (s_.random.chance(0.2)) {
      const auto leading = s_.random.pick<std::string>({"B,1,1", "1,1,S", "S", fmt::format("B,{},S", heads_)});
      scores = s_.commuted("Add", scores, s_.input(fmt::format("float[{},{}]", leading, keys), "bias"));
    }
    if (is_self_ && s_.random.chance(is_cached_ ? 0.9 : 0.4)) scores = hidden(scores, causal());
    if (!s_.random.chance(0.4)) return scores;
    Name padding = s_.op("Unsqueeze", {s_.input(fmt::format("int64[B,{}]", keys), "attention_mask"), s_.ints({1, 2})});
    if (s_.random.chance(0.5)) return hidden(scores, s_.op("Cast", {padding}, "to = 9"));
    padding = s_.op("Sub", {s_.scalar(1), s_.op("Cast", {padding}, "to = 1")});
    return s_.commuted("Add", scores, s_.commuted("Mul", padding, s_.scalar(s_.random.pick<double>({-1e4, -1e9}))));
  }

  Name probabilities(Name scores) {
    if (s_.random.chance(0.15)) scores = s_.op("Sub", {scores, s_.reduce("ReduceMax", scores)});
    Name weights = s_.op("Softmax", {scores}, s_.random.pick<std::string>({"axis = -1", "axis = 3", ""}));
    return s_.random.chance(0.2) ? s_.op("Where", {s_.op("IsNaN", {weights}), s_.scalar(0), weights}) : weights;
  }

  Sketch& s_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t size_;
  bool is_cached_;
  bool is_self_;
  Name x_;
  Name keys_;
};

}  // namespace graft::test
