// onnx_graft._core. The package around it has the functions that users call.

#include <sstream>

#include <graft/tool/command_line.hpp>

#include "python_callbacks.hpp"
#include "python_graph.hpp"

/// In examples/onnx_graft.cpp.
graft::Command onnx_graft_command();

namespace graft::python {

static const RuleSet& known_rules() {
  static const RuleSet known = detail::with_cleanup(onnx_graft_command().rules);
  return known;
}

static int run_words(const Command& command, const nb::list& words, std::ostream& out, std::ostream& err) {
  List<std::string> texts{command.name};
  for (const nb::handle word : words) texts.push_back(from_bytes(word));
  List<const char*> argv;
  for (const std::string& text : texts) argv.push_back(text.c_str());
  return released([&] { return command.run(static_cast<int>(argv.size()), argv.data(), out, err); });
}

/// `models` loses the inputs and gains the output.
static nb::tuple run(const nb::list& words, const nb::dict& models, nb::handle data_folder, const nb::dict& inputs,
                     const nb::tuple& sources, nb::handle progress) {
  Command command = onnx_graft_command();
  RuleSet rules;
  for (const nb::handle source : sources) rules.push_back(to_rule(source, known_rules()));
  rules = detail::new_rules(rules, known_rules());
  rules.append(command.rules);
  command.rules = std::move(rules);

  Host& host = *command.host;
  host.data_folder = from_bytes(data_folder);
  host.progress = progress_to(progress);
  for (const auto& [word, bytes] : models) host.models[nb::cast<std::string>(word)] = from_bytes(bytes);
  nb::dict(models).clear();
  for (const auto& [word, feed] : inputs) {
    NamedTensors& tensors = host.inputs[nb::cast<std::string>(word)];
    for (const auto& [name, array] : nb::cast<nb::dict>(feed))
      tensors.push_back({nb::cast<std::string>(name), to_tensor(array)});
  }
  std::ostringstream out;
  std::ostringstream err;
  const int status = run_words(command, words, out, err);
  for (const auto& [word, bytes] : host.models) models[word.c_str()] = to_bytes(bytes);
  return nb::make_tuple(status, to_str(out.str()), to_str(err.str()), to_str(host.summary),
                        to_str(host.failed_verification));
}

/// A path, or the bytes of a ModelProto with the folder of its external data.
static Model to_model(nb::handle model) {
  std::string path = from_bytes(model[0]);
  if (model[1].is_none()) return released([&] { return load(path); });
  std::string bytes = from_bytes(model[1]);
  return released([&] { return deserialize(std::move(bytes), path); });
}

static nb::list find_matches(nb::handle source, nb::handle model) {
  struct Search {
    AnyRule rule;
    Model model;
    List<Captures> matches{};
  };
  const auto search = std::make_shared<Search>(Search{to_rule(source, known_rules()), to_model(model)});
  released([&] {
    for (const Graph* graph : search->model.graphs()) {
      if (!graph->parent()) detail::collect_matches(*search->rule.pattern, *graph, search->matches);
    }
  });
  const auto lease = std::make_shared<Lease>(Lease{.owner = search});
  nb::list matches;
  for (const Captures& match : search->matches) matches.append(MatchHandle{{&match, lease}, search->rule.pattern});
  return matches;
}

static nb::tuple check(nb::handle source, const nb::list& examples, uint64_t seed, size_t graphs, bool non_finite,
                       nb::handle progress) {
  const AnyRule rule = to_rule(source, known_rules(), true);
  testing::CheckOptions options{
      .seed = seed, .graphs = graphs, .non_finite = non_finite, .progress = progress_to(progress)};
  for (const nb::handle example : examples) options.examples.push_back(to_model(example));
  const testing::RuleCheck result = released([&] { return testing::check_rule(rule, options); });
  return nb::make_tuple(result.passed(), result.compared(), result.failures.size(), to_str(summarize(result)));
}

static nb::list split_rules(nb::handle text, const std::string& name) {
  nb::list rules;
  for (const AnyRule& rule : detail::new_rules(parse_rules(from_bytes(text), name, known_rules()), known_rules()))
    rules.append(nb::make_tuple(to_str(rule.name), to_str(rules_text({rule})), rule.is_unchecked));
  return rules;
}

static void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto set = [](const std::exception& error) {
    PyErr_SetObject(from_package("_errors", "Error").ptr(), to_str(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set(error);
  } catch (const Bug& error) {
    set(error);
  } catch (const SearchLimit& error) {
    set(error);
  }
}

}  // namespace graft::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace graft::python;
  nb::set_leak_warnings(false);  // a handle in a global variable is no leak
  nb::register_exception_translator(translate);
  define_dim(module);
  define_value(module);
  define_node(module);
  define_match(module);
  define_builder(module);
  module.attr("version") = to_str(graft::library_version);
  module.def("main",
             [](const nb::list& words) { return run_words(onnx_graft_command(), words, std::cout, std::cerr); });
  module.def("run", run);
  module.def("validate", [](nb::handle source) { to_rule(source, known_rules()); });
  module.def("split_rules", split_rules);
  module.def("find_all", find_matches);
  module.def("check_rule", check);
}
