#pragma once

#include <graft/analysis/copies.hpp>
#include <graft/rules/attention/projections.hpp>

namespace graft::rules {

namespace detail::packing {

template <class Query, class Key, class V>
struct Grouped : Op<"com.microsoft::GroupQueryAttention", Query, Key, V, Rest<>> {};

/// One slice of a model's own packed QKV projection.
struct Cut : Either<Op<"Slice", Var<"packed">, Rest<>>, Op<"Split", Var<"packed">, Rest<>>,
                    Op<"Split", Var<"packed">, Rest<>, Output<1>>, Op<"Split", Var<"packed">, Rest<>, Output<2>>> {};

struct GqaPattern : Either<Grouped<Cut, Cut, Cut>, Grouped<Projection<"q">, Projection<"k">, Projection<"v">>> {};

}  // namespace detail::packing

///   x ─┬─ Linear ─┐
///      ├─ Linear ── GroupQueryAttention   =>   x ── MatMul [B,S,(N+2Nk)·H] ── GroupQueryAttention
///      └─ Linear ─┘
struct PackGqa : Rule<"pack-gqa", detail::packing::GqaPattern> {
  static constexpr std::string_view summary = "Gives GroupQueryAttention one packed projection";
  static constexpr Stage stage = Stage::Pack;
  static constexpr std::string_view needs = "GroupQueryAttention/packed-qkv";

  static Value rewrite(const Match<Pattern>& m, Builder& b) {
    using namespace detail::packing;
    const Values& inputs = m.root()->producer()->inputs();
    const Values qkv{inputs[0], inputs[1], inputs[2]};
    for (Value part : qkv) b.require(part->rank() == 3, "{:?} has rank {}", part->name, part->rank());
    b.require_target(needs, qkv[0]->type());
    Value packed = m.maybe<"packed">();
    if (packed) {
      b.require(is_cut_into(packed, qkv), "{:?} is not query, key and value in that order", packed->name);
    } else {
      const List<Part> parts{{m.values<"q">(), b}, {m.values<"k">(), b}, {m.values<"v">(), b}};
      Shape shape{qkv[0]->dim(0), qkv[0]->dim(1), 0};
      for (size_t i = 0; i < parts.size(); ++i) {
        b.require(qkv[i]->dim(2) == parts[i].layer.out_features(), "the projections differ in shape");
        shape[2] = shape[2] + qkv[i]->dim(2);
      }
      packed = b.cast(joint_layer(m.maybe<"x">(), parts, 1, shape, 2, b), qkv[0]->type());
    }
    return b.redo_root({{"query", packed}, {"key", nullptr}, {"value", nullptr}});
  }
};

}  // namespace graft::rules
