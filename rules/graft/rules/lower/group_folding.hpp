#pragma once
// Grouped-query attention on an operator with a single head count: the query heads that share a key head are folded
// into one longer query sequence. So the keys, and above all the KV cache, are never repeated.

#include <graft/rules/attention/sdpa.hpp>

namespace graft::rules::detail::attention {

/// The folded rows are ordered by member of the group, then by token.
class GroupFolding {
 public:
  GroupFolding(const Sdpa& a, int64_t key_heads) : a_(&a), groups_(key_heads), members_(a.heads / key_heads) {}

  Dim rows() const { return a_->queries * members_; }

  /// `[batch, rows, groups · size]`
  Value query(Builder& b) const {
    Value merged = merge_heads(a_->query, a_->heads, a_->queries, *a_, b);
    if (members_ == 1) return merged;
    Value split = b.reshape(merged, {a_->batch, a_->queries, groups_, members_, a_->head_size()});
    return b.reshape(b.transpose(split, {0, 3, 1, 2, 4}), {a_->batch, rows(), a_->head_size() * groups_});
  }

  /// `[batch or 1, groups or 1, rows, keys]`, or null.
  Value bias(Builder& b) const {
    if (!a_->bias || members_ == 1) return full_bias(*a_, b);
    const Shape own = a_->bias->shape();
    const bool per_head = own[1] != 1;
    Value split = b.cast(a_->bias, a_->precision);
    if (per_head) {
      split = b.expand(split, {own[0], a_->heads, own[2], own[3]});
      split = b.reshape(split, {own[0], groups_, members_, own[2], own[3]});
    }
    const Shape leading = per_head ? Shape{own[0], groups_} : Shape{own[0]};
    split = b.expand(split, joined(leading, {members_, a_->queries, a_->keys()}));
    return b.reshape(split, {own[0], per_head ? groups_ : 1, rows(), a_->keys()});
  }

  Shape result_shape() const { return {a_->batch, rows(), a_->value->dim(3) * groups_}; }

  /// From `result_shape()` to `[batch, queries, heads · value size]`.
  Value unfolded(Value result, Builder& b) const {
    if (members_ == 1) return result;
    const Dim& size = a_->value->dim(3);
    Value split = b.reshape(result, {a_->batch, members_, a_->queries, groups_, size});
    return b.reshape(b.transpose(split, {0, 2, 3, 1, 4}), {a_->batch, a_->queries, size * a_->heads});
  }

 private:
  const Sdpa* a_;
  int64_t groups_;
  int64_t members_;
};

}  // namespace graft::rules::detail::attention
