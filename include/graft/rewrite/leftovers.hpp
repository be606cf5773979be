#pragma once
// What a replacement must not leave behind: an attribute that it dropped, or a product that it computes again.

#include <graft/ir/traversal.hpp>
#include <graft/match/captures.hpp>

namespace graft::detail {

class Leftovers {
 public:
  /// `made` are the new nodes that `replacements` need.
  Leftovers(const Captures& match, const Values& replaced, const Values& replacements, const List<Node>& made)
      : match_(&match), replaced_(&replaced), made_(&made) {
    Values kept = replacements;
    for (Node node : made) kept.append(dependencies(node));
    for (const Captures::Step& step : match.steps_) untouched_[step.node] = true;
    take_upstream(kept);
    superseded_ = take_upstream(replaced);
  }

  /// Whether the checks can find anything, which is rare and cheap to see.
  static bool are_possible(const Captures& match) {
    return std::any_of(match.steps_.begin(), match.steps_.end(), [](const Captures::Step& step) {
      return !step.node->attributes.empty() || is_product(step.node);
    });
  }

  /// `reads` are the attributes that the rule's body has read, and `staged` all nodes that it has made.
  void refuse_dropped_attributes(const List<const Attribute*>& reads, const List<Node>& staged) const {
    for (Node node : superseded_) {
      for (const Attribute& attribute : node->attributes) {
        if (reads.contains(&attribute) || match_->reads_.contains(&attribute) || has_no_meaning(attribute, node) ||
            is_covered_by_pattern(attribute, node) || is_default(attribute, node) ||
            is_carried(attribute, node, staged))
          continue;
        throw NodeError(node, "its {} is {}, which the rule neither tests, reads, carries over nor ignores",
                        escaped(attribute.name), attribute_text(attribute));
      }
    }
  }

  /// A product that stays for another reader while the replacement has one more than it removes; else null.
  Node recomputed_product() const {
    if (std::none_of(superseded_.begin(), superseded_.end(), is_product)) return nullptr;
    const Set<Node> dead = dead_nodes();
    Node survivor = nullptr;
    int64_t surplus = 0;
    for (Node node : superseded_) {
      if (is_product(node) && dead.contains(node)) --surplus;
      if (is_product(node) && !dead.contains(node)) survivor = node;
    }
    Set<Node> on_constants;  // folding will remove these
    for (Node node : *made_) {
      const auto is_constant = [&](Value input) {
        return !input || input->constant() || on_constants.contains(input->producer());
      };
      if (std::all_of(node->inputs().begin(), node->inputs().end(), is_constant)) {
        on_constants.add(node);
      } else if (is_product(node) || !is_standard(node)) {
        ++surplus;
      }
    }
    return surplus > 0 ? survivor : nullptr;
  }

 private:
  static bool is_product(Node node) {
    const OperatorSchema* schema = schema_of(node);
    return schema && (schema->float16 == Float16Use::SumsProducts || schema->is(Trait::Layer));
  }

  /// The matched nodes that `values` come from and that no earlier call has taken.
  List<Node> take_upstream(Values values) {
    List<Node> taken;
    while (!values.empty()) {
      Value value = values.pop_back();
      bool* is_untouched = value ? untouched_.find(value->producer()) : nullptr;
      if (is_untouched && std::exchange(*is_untouched, false))
        values.append(taken.push_back(value->producer())->inputs());
    }
    return taken;
  }

  /// A Shape can be read from the replacement's inputs, so it keeps nothing alive for long.
  Set<Node> dead_nodes() const {
    Set<Node> dead;
    const auto is_needed = [&](Value value) {
      return value && !replaced_->contains(value) &&
             std::any_of(value->uses().begin(), value->uses().end(), [&](const Use& use) {
               return !dead.contains(use.node) && !use.node->is("Shape") && !use.node->is("Size");
             });
    };
    for (Values pending = *replaced_; !pending.empty();) {
      Value value = pending.pop_back();
      Node node = value ? value->producer() : nullptr;
      if (!untouched_.contains(node) || std::any_of(node->outputs().begin(), node->outputs().end(), is_needed))
        continue;
      if (dead.add(node)) pending.append(node->inputs());
    }
    return dead;
  }

  /// The driver checks a Cast's type itself, and the others do nothing in inference.
  static bool has_no_meaning(const Attribute& attribute, Node node) {
    return (attribute.name == "to" && node->is("Cast")) || attribute.name == "consumed_inputs" ||
           (attribute.name == "momentum" && node->is("BatchNormalization"));
  }

  /// The input that replaces the attribute in later opsets, or whose reading it changes.
  static std::optional<size_t> input_behind(const Attribute& attribute, Node node) {
    const bool qualifies_sizes = (node->is("Reshape") && attribute.name == "allowzero") ||
                                 (node->is("Split") && attribute.name == "num_outputs");
    return qualifies_sizes ? 1 : input_for_attribute(node->op, attribute.name, INT64_MAX);
  }

  static bool takes_anything_at(const Term& op, size_t input) {
    size_t index = 0;
    for (const Term* part : op.parts) {
      if (part->constrains_node() || (index++ < input && part->kind != Term::Kind::Rest)) continue;
      const bool is_wrapped = part->kind == Term::Kind::Rest || part->kind == Term::Kind::Optional;
      return (is_wrapped ? part->parts[0] : part)->kind == Term::Kind::Any;
    }
    return false;
  }

  /// A View has proven all that its nodes do. A pattern that takes any `axes` input takes any such attribute too.
  bool is_covered_by_pattern(const Attribute& attribute, Node node) const {
    const std::optional<size_t> input = input_behind(attribute, node);
    for (const auto& [matched, term] : match_->steps_) {
      if (matched != node) continue;
      if (term->kind == Term::Kind::View) return true;
      if (input &&
          (term->kind == Term::Kind::Parent ? std::cmp_not_equal(term->low, *input) : takes_anything_at(*term, *input)))
        return true;
      for (const Term* part : term->parts) {
        const bool is_waived =
            part->kind == Term::Kind::Ignore && (part->name.empty() || has_word(part->name, attribute.name));
        if (is_waived || (part->kind == Term::Kind::Attr && part->name == attribute.name)) return true;
      }
    }
    return false;
  }

  static bool is_carried(const Attribute& written, Node node, const List<Node>& staged) {
    return std::any_of(staged.begin(), staged.end(), [&](Node other) {
      const auto found = attribute(other, written.name);
      return found && have_same_value(with_normal_axes(*found, other), with_normal_axes(written, node));
    });
  }

  const Captures* match_;
  const Values* replaced_;
  const List<Node>* made_;
  Map<Node, bool> untouched_;  // has every matched node
  List<Node> superseded_;      // the matched nodes that the replacement does not read
};

}  // namespace graft::detail
