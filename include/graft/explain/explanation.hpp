#pragma once
// The options and results of `explain`. Nodes belong to the explained model, and are valid until it changes.

#include <graft/cleanup/all.hpp>
#include <graft/ir/node.hpp>
#include <graft/passes/float16/options.hpp>
#include <graft/rewrite/report.hpp>
#include <graft/support/progress.hpp>
#include <graft/targets/target.hpp>

namespace graft {

struct ExplainOptions {
  Target target = builtin_targets()[0];
  List<std::string> assumptions{};
  /// The other targets on which a refused rule is retried.
  List<Target> targets = builtin_targets();
  /// Narrows the explanation to this rule, or to the node with this name or output. The nearest miss is then shown
  /// however distant it is.
  std::string rule{};
  std::string node{};
  /// As for `optimize`.
  std::optional<Float16Options> float16{};
  RuleSet cleanup = cleanup::all();
  bool continues_after_bugs = false;
  Progress progress{};
};

/// Where a rule fired, refused or nearly matched.
struct Site {
  std::string rule;
  std::string scope;
  /// The node at fault; for a rewrite, its root.
  Node node = nullptr;
  /// The matched nodes, the root first.
  List<Node> matched{};
};

/// One reason why a rule did not fire.
struct Fault {
  Node node = nullptr;
  /// `axis is 2, attention needs the last axis, 3`
  std::string reason;
  /// The parts of a near miss's reason, where it has them.
  std::string subject{};
  std::string found{};
  List<std::string> expected{};
  /// Other original nodes that the clean-up merged into this one, or folded into a constant that it reads.
  List<Node> behind{};

  std::string text() const { return node ? node->describe() + ": " + reason : reason; }
};

/// One cause, with all the sites at which it stops the rule.
struct Finding {
  /// `BadShapes` means that the model provably cannot run, and concerns no particular rule.
  enum class Kind : uint8_t { Refusal, NearMiss, BadShapes };

  Kind kind = Kind::Refusal;
  std::string rule;
  /// The faults at the first site. A near miss may have several.
  List<Fault> faults{};
  List<Site> sites{};
  /// At the first site: how many nodes match, and how many a full match would have. 0 if that is unknown.
  size_t nodes_right = 0;
  size_t nodes_in_all = 0;
  /// The rule that rewrote the site instead; empty if none did.
  std::string taken_by{};
  /// Flags that would each make the rule fire there, such as `--target ort-cpu`.
  List<std::string> lifted_by{};
};

/// The nodes of one module, or of several that a rule spans.
struct Group {
  /// The module's path. A group that was inferred from the graph's structure has the name of its last value.
  std::string scope;
  /// Empty unless the exporter recorded it.
  std::string module_class{};
  bool by_structure = false;
  /// The rules that fired in it.
  List<std::string> rules{};
  /// The operators that no rule matched, after the clean-up and without shape computations.
  List<std::string> operators{};
};

/// Groups with the same module class and the same remaining operators.
struct Sequence {
  std::string module_class;
  List<std::string> operators;
  List<std::string> scopes{};
};

struct Coverage {
  List<Group> groups;
  size_t matched = 0;
  /// The groups in which no rule fired, the sequence with the most nodes in all first.
  List<Sequence> unmatched;
  /// What remains of the groups in which a rule fired.
  List<Sequence> left_over;
};

struct Explanation {
  std::string target;
  /// The report of `optimize`.
  Report report;
  /// The likeliest cause first.
  List<Finding> findings;
  List<Site> fired;
  /// Empty if the options narrow the explanation.
  Coverage coverage;
  /// For a narrowed explanation: further remarks on that rule or node.
  List<std::string> remarks;
  bool is_narrowed = false;
};

}  // namespace graft
