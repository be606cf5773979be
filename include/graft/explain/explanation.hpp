#pragma once
// What `explain` finds out. Nodes are those of the model that was explained, and are valid until it changes.

#include <graft/cleanup/all.hpp>
#include <graft/ir/node.hpp>
#include <graft/passes/float16/options.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/targets/target.hpp>

namespace graft {

struct ExplainOptions {
  Target target = builtin_targets()[0];
  List<std::string> assumptions{};
  /// The other targets on which a refusal is tried again.
  List<Target> targets = builtin_targets();
  /// Only what concerns this rule, or the node with this name or output. The nearest miss is then shown however far it
  /// is.
  std::string rule{};
  std::string node{};
  /// As for `optimize`.
  std::optional<Float16Options> float16{};
  RuleSet cleanup = cleanup::all();
  bool continues_after_bugs = false;
};

/// Where a rule fired, refused or nearly matched.
struct Site {
  std::string rule;
  std::string scope;
  /// The node at fault; of a rewrite, its root.
  Node node = nullptr;
  /// The nodes that the pattern took, from its root on.
  List<Node> matched{};
};

/// One thing that stands in a rule's way.
struct Fault {
  Node node = nullptr;
  /// `axis is 2, attention needs the last axis, 3`
  std::string reason;
  /// The parts of a near miss's reason, where it has them.
  std::string subject{};
  std::string found{};
  List<std::string> expected{};
  /// The file's other nodes that the clean-up merged into this one, or folded into a constant that it reads.
  List<Node> behind{};

  std::string text() const { return node ? node->describe() + ": " + reason : reason; }
};

/// One cause, with all the places that it stops.
struct Finding {
  /// `BadShapes` prove that the model cannot run, and concern no one rule.
  enum class Kind : uint8_t { Refusal, NearMiss, BadShapes };

  Kind kind = Kind::Refusal;
  std::string rule;
  /// Those of the first site. A near miss may have several.
  List<Fault> faults{};
  List<Site> sites{};
  /// How far it got at the first site: the nodes that are right, and those that it would take. 0 where that is unknown.
  size_t nodes_right = 0;
  size_t nodes_in_all = 0;
  /// The rule that took the place instead; empty if it is left as it was.
  std::string taken_by{};
  /// Flags with each of which the rule fires there, such as `--target ort-cpu`.
  List<std::string> lifted_by{};
};

/// The nodes of one module, or of several that a rule spans.
struct Group {
  /// The module's path. A group that was found by its structure has the name of its last value.
  std::string scope;
  /// Empty unless the exporter recorded it.
  std::string module_class{};
  bool by_structure = false;
  /// Those that fired in it.
  List<std::string> rules{};
  /// The operators that no rule took, after the clean-up and without those that compute sizes.
  List<std::string> operators{};
};

/// Groups of one class in which the same operators are left.
struct Sequence {
  std::string module_class;
  List<std::string> operators;
  List<std::string> scopes{};
};

struct Coverage {
  List<Group> groups;
  size_t matched = 0;
  /// Of the groups in which no rule fired, the most frequent first.
  List<Sequence> unmatched;
  /// What the rules left of the others.
  List<Sequence> left_over;
};

struct Explanation {
  std::string target;
  /// As `optimize` gives it.
  Report report;
  /// The likeliest cause first.
  List<Finding> findings;
  List<Site> fired;
  /// Empty if the options narrow the explanation.
  Coverage coverage;
  /// With such options: what else there is to say about that rule or node.
  List<std::string> remarks;
  bool is_narrowed = false;
};

}  // namespace graft
