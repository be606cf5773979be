#pragma once
// Calling a rule's body, and telling its mistakes from its refusals.

#include <graft/rewrite/rule.hpp>

namespace graft::detail {

class RuleBug : public Bug {
 public:
  RuleBug(const AnyRule& rule, Value root, const std::exception& error)
      : Bug("bug in the rule {} at {}: {}", rule.name, root->producer()->describe(), error.what()),
        cause(error.what()) {}

  std::string cause;
};

/// Stages the rule's replacement. Throws Declined, an Error for a refusal, or a RuleBug.
inline void run_body(const AnyRule& rule, const Captures& match, Builder& builder, Staging& staging) try {
  Values results;
  {
    const AttributeReads reads(staging.attribute_reads);
    results = rule.rewrite(match, builder);
  }
  staging.finish(std::move(results), rule.may_recompute);
} catch (const OutOfRange& error) {
  throw RuleBug(rule, match.root(), error);
} catch (const Error&) {
  throw;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  throw RuleBug(rule, match.root(), error);
}

}  // namespace graft::detail
