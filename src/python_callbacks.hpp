#pragma once
// Calls from C++, which runs without the GIL, into Python: predicates, bodies and progress.

#include <chrono>

#include <graft/language/parse.hpp>
#include <graft/support/progress.hpp>

#include "python_conversions.hpp"

namespace graft::python {

/// A Python exception on its way out. It is no std::exception, so nothing takes it for a refusal or a rule's bug.
struct Aborted {
  std::exception_ptr error;
};

/// Runs `work` without the GIL, and raises what a callback has raised.
template <class Work>
auto released(const Work& work) {
  try {
    const nb::gil_scoped_release unlocked;
    return work();
  } catch (const Aborted& aborted) {
    std::rethrow_exception(aborted.error);
  }
}

/// Runs `call` with the GIL and a lease that ends with it. With `is_checked`, an exception is a finding of
/// `check_rule`.
template <class Call>
auto leased(bool is_checked, const Call& call) {
  const nb::gil_scoped_acquire locked;
  const auto lease = std::make_shared<Lease>();
  const std::shared_ptr<Lease> ending(lease.get(), [](Lease* ended) { ended->is_valid = false; });
  try {
    return call(lease);
  } catch (const nb::python_error& error) {
    const auto text = nb::cast<std::string>(from_package("_errors", "describe")(error.value()));
    if (error.matches(from_package("_errors", "Refusal"))) {
      if (lease->refusal && text == lease->refusal_text) std::rethrow_exception(lease->refusal);
      throw Refusal("{}", text);
    }
    if (is_checked && error.matches(PyExc_Exception)) throw std::runtime_error(text);
    throw Aborted{std::current_exception()};
  }
}

/// It also lets Python handle signals, so Ctrl-C ends the work. `callback` must outlive it.
inline Progress progress_to(nb::handle callback) {
  using Clock = std::chrono::steady_clock;
  const auto next = std::make_shared<Clock::time_point>();
  return [callback, next](const std::string& step, size_t done, size_t total) {
    if (Clock::now() < *next) return;
    const nb::gil_scoped_acquire locked;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      callback(to_str(step), done, total);
    } catch (const nb::python_error&) {
      throw Aborted{std::current_exception()};
    }
    *next = Clock::now() + std::chrono::milliseconds(50);
  };
}

inline Values to_results(const BuilderHandle& builder, nb::handle result, size_t roots) {
  const bool is_list = nb::isinstance<nb::list>(result) || nb::isinstance<nb::tuple>(result);
  const nb::tuple entries = is_list ? nb::tuple(result) : nb::make_tuple(result);
  Values values;
  for (const nb::handle entry : entries) {
    if (nb::isinstance<ValueHandle>(entry)) values.push_back(builder.own(nb::cast<ValueHandle>(entry)));
  }
  if (values.size() != roots || entries.size() != roots)
    raise_error("Error", fmt::format("a rule's body must return {} for this match", detail::counted(roots, "Value")));
  return values;
}

/// `source` is a `_rules.Source`. The rule borrows its functions, so it must outlive the rule.
inline AnyRule to_rule(nb::handle source, const RuleSet& known, bool is_checked = false) {
  detail::Predicates predicates;
  for (const nb::handle entry : source.attr("predicates")) {
    const nb::handle function = nb::object(entry[1]);
    predicates[nb::cast<int64_t>(entry[0])] = [function](Value value) {
      return leased(
          false, [&](const auto& lease) { return static_cast<bool>(nb::bool_(function(ValueHandle(value, lease)))); });
    };
  }
  const auto text = nb::cast<std::string>(source.attr("text"));
  const nb::handle body = nb::object(source.attr("body"));
  detail::RuleReader reader(text, "", known, std::move(predicates));
  AnyRule rule = reader.only_rule(body.is_none());
  if (body.is_none()) return rule;
  rule.rewrite = [body, is_checked, pattern = rule.pattern](const Captures& match, Builder& builder) {
    return leased(is_checked, [&](const auto& lease) {
      const BuilderHandle handle(&builder, lease);
      return to_results(handle, body(MatchHandle{{&match, lease}, pattern}, BuilderHandle(handle)),
                        match.roots().size());
    });
  };
  return rule;
}

}  // namespace graft::python
