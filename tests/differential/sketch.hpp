#pragma once
// A graph as lines of ONNX text, and random changes to it. It shares no code with the library's own graph generator.

#include <fmt/ranges.h>

#include <sstream>

#include <graft/support/error.hpp>
#include <graft/testing/random.hpp>

namespace graft::test {

class Sketch {
 public:
  using Name = std::string;

  explicit Sketch(uint64_t seed) : random(seed), opset(random.pick<int>({14, 17, 17, 18, 20, 23})) {}

  detail::Random random;
  int opset;
  /// The graph is then one call of a local function.
  bool is_function = false;

  Name input(const std::string& type, const Name& name) {
    inputs_.push_back(type + ' ' + name);
    std::istringstream sizes(type.substr(type.find('[') + 1, type.size() - type.find('[') - 2));
    List<std::string>& axes = axes_.push_back({name, {}}).second;
    for (std::string axis; std::getline(sizes, axis, ',');) axes.push_back(axis);
    return name;
  }
  void output(const Name& name) {
    if (!outputs_.contains(name)) outputs_.push_back(name);
  }
  Name op(const std::string& type, List<Name> inputs, const std::string& attributes = "") {
    if (opset < 13 && type.ends_with("queeze") && inputs.size() == 2)
      return op(type, {inputs[0]}, fmt::format("axes = {}", constants_[std::stoul(inputs[1].substr(1))].values));
    return lines_.push_back({fmt::format("v{}", lines_.size()), type, attributes, std::move(inputs)}).result;
  }
  /// In either order.
  Name commuted(const std::string& type, const Name& a, const Name& b) {
    return op(type, random.shuffled<Name>({a, b}));
  }

  Name weight(const List<int64_t>& shape, double spread = 0.5, double middle = 0) {
    size_t count = 1;
    for (const int64_t size : shape) count *= static_cast<size_t>(size);
    List<double> values;
    while (values.size() < count) values.push_back(middle + random.real(-spread, spread));
    return constant("float", shape, values);
  }
  Name scalar(double value) {
    return constant("float", random.chance(0.2) ? List<int64_t>{1} : List<int64_t>{}, {value});
  }
  Name integer(int64_t value) { return constant("int64", {}, {static_cast<double>(value)}); }
  Name ints(const List<int64_t>& values) {
    List<double> numbers;
    for (const int64_t value : values) numbers.push_back(static_cast<double>(value));
    return constant("int64", {std::ssize(values)}, numbers);
  }

  Name reshape(const Name& x, const List<int64_t>& shape) { return op("Reshape", {x, ints(shape)}); }
  Name transpose(const Name& x, const List<int64_t>& order) {
    return op("Transpose", {x}, fmt::format("perm = {}", order));
  }
  Name reduce(const std::string& type, const Name& x) {
    return opset >= 18 ? op(type, {x, ints({-1})}) : op(type, {x}, "axes = [-1]");
  }
  Name scaled(const Name& x, double factor) {
    return random.chance(0.5) ? commuted("Mul", x, scalar(factor)) : op("Div", {x, scalar(1 / factor)});
  }
  /// A list of one.
  Name size_of(const Name& x, int64_t axis) {
    Name shape = op("Shape", {x});
    if (random.chance(0.5)) return op("Slice", {shape, ints({axis}), ints({axis + 1})});
    return op("Unsqueeze", {op("Gather", {shape, integer(axis)}), ints({0})});
  }
  Name list(List<Name> parts) { return op("Concat", std::move(parts), "axis = 0"); }

  void mutate() {
    Line& line = lines_[random.below(lines_.size())];
    const Name& earlier = lines_[random.below(static_cast<size_t>(&line - lines_.begin()) + 1)].inputs[0];
    switch (random.below(7)) {
      case 0: return change_operator(line);
      case 1: return change_attribute(line);
      case 2: return std::swap(line.inputs[0], line.inputs.back());
      case 3: line.inputs[random.below(line.inputs.size())] = earlier; return;
      case 4: return output(line.result);
      case 5: return change_constant(constants_[random.below(constants_.size())]);
      default: line = {line.result, "Identity", "", {line.inputs[0]}};
    }
  }

  /// The shapes of the inputs as they are declared, by name.
  const List<std::pair<Name, List<std::string>>>& inputs() const { return axes_; }

  std::string text() const {
    List<std::string> inputs = inputs_;
    List<Name> arguments;
    for (const auto& [name, axes] : axes_) arguments.push_back(name);
    List<std::string> constants;
    std::string body;
    for (const auto& [name, type, shape, values, is_input] : constants_) {
      const std::string typed = type + (shape.empty() ? "" : fmt::to_string(shape));
      const std::string numbers = fmt::format("{{{:.9g}}}", fmt::join(values, ","));
      if (is_function && !is_input) {
        body += fmt::format("{} = Constant<value = {} {}>()\n", name, typed, numbers);
        continue;
      }
      constants.push_back(fmt::format("{} {} = {}", typed, name, numbers));
      if (is_input) inputs.push_back(typed + ' ' + arguments.push_back(name));
    }
    for (const auto& [result, type, attributes, operands] : lines_) {
      body += fmt::format("{} = {}{}({})\n", result, type, attributes.empty() ? "" : '<' + attributes + '>',
                          fmt::join(operands, ", "));
    }
    const std::string outputs = detail::comma_separated(outputs_);
    const std::string head =
        fmt::format("({}) => ({})\n<{}>", fmt::join(inputs, ", "), outputs, fmt::join(constants, ",\n "));
    if (!is_function) return fmt::format("{} {{\n{}}}", head, body);
    return fmt::format(
        "{0} {{ {1} = local.Body({2}) }}\n<domain: \"local\", opset_import: [\"\": {3}]> Body({2}) => ({1}) {{\n{4}}}",
        head, outputs, detail::comma_separated(arguments), opset, body);
  }

 private:
  struct Line {
    Name result;
    std::string type;
    std::string attributes;
    List<Name> inputs;
  };
  struct Constant {
    Name name;
    std::string type;
    List<int64_t> shape;
    List<double> values;
    bool is_input = false;
  };

  Name constant(const std::string& type, const List<int64_t>& shape, List<double> values) {
    return constants_.push_back({fmt::format("c{}", constants_.size()), type, shape, std::move(values)}).name;
  }

  void change_operator(Line& line) {
    for (const List<std::string>& family : List<List<std::string>>{{"Add", "Sub", "Mul", "Div", "Max"},
                                                                   {"Softmax", "LogSoftmax"},
                                                                   {"Tanh", "Erf", "Sigmoid", "Relu", "Neg", "Sqrt"},
                                                                   {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"},
                                                                   {"ReduceMean", "ReduceMax", "ReduceL2"}}) {
      if (family.contains(line.type)) line.type = random.pick(family);
    }
  }

  /// Swaps two entries of a permutation, or moves another number by one.
  void change_attribute(Line& line) {
    List<char*> digits;
    for (char& letter : line.attributes) {
      if (letter >= '0' && letter <= '8') digits.push_back(&letter);
    }
    if (digits.empty()) return;
    char* digit = random.pick(digits);
    if (line.type == "Transpose") return std::swap(*digit, *random.pick(digits));
    *digit = static_cast<char>(*digit + (*digit > '0' && random.chance(0.5) ? -1 : 1));
  }

  void change_constant(Constant& constant) {
    double& value = constant.values[random.below(constant.values.size())];
    if (constant.type == "int64" && constant.values.size() > 1 && random.chance(0.6))
      return std::swap(value, constant.values[random.below(constant.values.size())]);
    if (constant.type == "int64") {
      value += random.pick<double>({-1, 1});
    } else if (random.chance(0.2)) {
      constant.is_input = true;
    } else if (random.chance(0.2)) {
      constant.shape.insert(constant.shape.end(), 1);
    } else {
      const double changed = value * random.pick<double>({-1, 0, 0.5, 1.01, 1e-6, 3});
      if (changed == 0 || std::isnormal(static_cast<float>(changed)))
        value = changed;  // the text parser takes no others
    }
  }

  List<std::string> inputs_;
  List<std::pair<Name, List<std::string>>> axes_;
  List<Name> outputs_;
  List<Constant> constants_;
  List<Line> lines_;
};

}  // namespace graft::test
