#pragma once

#include <optional>
#include <string>

#include <graft/ir/provenance.hpp>

namespace graft {

namespace detail {
/// Starts the note that a refusal becomes when a later rule takes its place.
inline constexpr std::string_view not_used = "not used: ";
}  // namespace detail

/// How close a model that is meant to differ stays to its original, in the first output.
struct Agreement {
  /// The largest relative error of a run.
  double error = 0;
  /// For logits over the vocabulary: the tokens compared, and those whose likeliest successor is the same.
  size_t tokens = 0;
  size_t same_top_tokens = 0;
  bool has_given_inputs = false;
};

/// What the rules did.
struct Report {
  struct Event {
    std::string rule;
    /// The node that the reason is about, or else the root of the match, as `Add "/to_q/Add"`.
    std::string node;
    /// The module that holds the matched nodes.
    std::string scope;
    /// Why the rule refused, or the text of a note; empty when it fired.
    std::string reason;
    /// The names in the file of the matched nodes, the root first, and of those that `node` stands for.
    /// Nodes that have no name are left out.
    List<std::string> matched{};
    List<std::string> at_fault{};
    /// The input of `node` that the reason is about, if it is about one.
    std::optional<size_t> input_at_fault{};
    /// `matched` and `at_fault` as ids, for a model whose origins are tracked.
    List<NodeId> matched_origins{};
    List<NodeId> origins_at_fault{};
  };

  struct Tally {
    std::string rule;
    size_t count = 0;
  };

  struct Assumption {
    std::string name;
    std::string promise;
  };

  struct Quantized {
    std::string weight;
    std::string scope;
    size_t elements = 0;
    int bits = 0;
    /// The norm of the change over that of the weight.
    double error = 0;
  };

  /// In the order in which they happened.
  List<Event> fired;
  /// The places in the final model where a pattern matches and its rule refuses.
  List<Event> refused;
  /// The places that came fused and stay as they are, each with the reason.
  List<Event> kept;
  /// What a rule had to tell about a rewrite, and why it refused a place that a later rule then took.
  List<Event> notes;
  /// The places that an essential rule refused or nearly matched. `find_unfused` fills it in.
  List<Event> unfused;
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  /// What the result takes for granted about its inputs. `optimize` fills this and the next in.
  List<Assumption> assumptions;
  /// Such as `ONNX Runtime 1.24 or later`; empty for a target without releases.
  std::string needs;
  /// With `continues_after_bugs`: the places where a rule failed by a mistake of its own. They stay as they were.
  List<Event> bugs;
  /// How often each rule of the clean-up fired, if it did. `optimize` fills it in.
  List<Tally> cleaned;
  /// What quantisation lost in each weight, and with `--verify` in the answers.
  List<Quantized> quantized;
  std::optional<Agreement> agreement;

  size_t count(std::string_view rule) const {
    size_t total = 0;
    for (const Event& event : fired) total += event.rule == rule ? 1U : 0U;
    return total;
  }
};

}  // namespace graft
