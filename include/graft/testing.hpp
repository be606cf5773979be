#pragma once
// For the tests of patterns and rules. pattern_matchers.hpp and rule_matchers.hpp alone include no runner.

#include <graft/testing/answer_matcher.hpp>
#include <graft/testing/check_rule.hpp>
#include <graft/testing/pattern_matchers.hpp>
#include <graft/testing/rule_matchers.hpp>
