#pragma once
// The shapes of a new node that inference cannot follow, such as an operator of the user's own. They are kept as
// formulas over the sizes of its inputs, so that they outlast fixed sizes, a new inference, and saving:
//
//   [?,?,64];[64,128]>[i0.0,i0.1 2 *,128]
//
// Before the `>` are the ranks and fixed sizes of the inputs, with `-` for no shape. If those differ later, the rest is
// void. A size is `?` or a postfix formula over numbers, `iINPUT.AXIS`, and `@NAME.AXIS` for an input of the model.

#include <graft/ir/dim_math.hpp>
#include <graft/ir/graph.hpp>
#include <graft/support/parse_integer.hpp>
#include <graft/support/words.hpp>

namespace graft::detail {

class KeptShapes {
 public:
  /// Empty if no size of a result can be written.
  static std::string of(Node node) {
    const KeptShapes shapes(node);
    bool has_a_size = false;
    const std::string results = shapes_text(node->outputs(), [&](const Dim& size) {
      const std::string formula = shapes.formula_of(size);
      has_a_size = has_a_size || formula.find('?') == std::string::npos;
      return formula.find('?') == std::string::npos ? formula : "?";
    });
    const auto fixed = [](const Dim& size) { return size.is_constant() ? size.text() : "?"; };
    return has_a_size ? shapes_text(node->inputs(), fixed) + '>' + results : "";
  }

  /// Fills in the shapes that `outputs` lack. The text may come from a file, so whatever is malformed gives no size.
  static void apply(Node node, List<Facts>& outputs) {
    const KeptShapes shapes(node);
    std::string_view results = node->kept_shapes;
    if (!inputs_fit(take_word(results, '>'), node)) return;
    for (Facts& facts : outputs) {
      const std::string_view text = take_word(results, ';');
      if (facts.shape || !text.starts_with('[')) continue;
      Shape& shape = facts.shape.emplace();
      for (const std::string_view formula : sizes_in(text)) shape.push_back(shapes.evaluate(formula));
    }
  }

 private:
  struct Operation {
    std::string_view name;
    Atom::Kind kind;
  };
  static constexpr std::array<Operation, 5> operations{{{"div", Atom::Kind::Quotient},
                                                        {"min", Atom::Kind::Minimum},
                                                        {"max", Atom::Kind::Maximum},
                                                        {"broadcast", Atom::Kind::Broadcast},
                                                        {"or", Atom::Kind::Fallback}}};

  explicit KeptShapes(Node node) {
    for (size_t index = 0; index < node->inputs().size(); ++index)
      add_axes(fmt::format("i{}", index), node->input(index));
    const Graph& root = node->graph()->root();
    for (Value input : root.is_function ? Values{} : root.inputs()) {
      std::string name = "@";
      for (const char letter : input->name) {
        const bool is_plain = letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z');
        name += is_plain ? std::string(1, letter) : fmt::format("%{:02x}", static_cast<uint8_t>(letter));
      }
      add_axes(name, input);
    }
  }

  void add_axes(const std::string& name, Value value) {
    for (size_t axis = 0; value && value->has_shape() && axis < value->rank(); ++axis)
      axes_.push_back({fmt::format("{}.{}", name, axis), value->shape()[axis]});
  }

  static std::string shapes_text(const Values& values, const std::function<std::string(const Dim&)>& size_text) {
    std::string text;
    for (Value value : values) {
      std::string sizes;
      for (const Dim& size : value ? value->facts.shape.value_or(Shape{}) : Shape{})
        sizes += (sizes.empty() ? "" : ",") + size_text(size);
      text += (text.empty() ? "" : ";") + (value && value->has_shape() ? '[' + sizes + ']' : "-");
    }
    return text;
  }

  static List<std::string_view> sizes_in(std::string_view text) {
    text.remove_prefix(1);
    return words_of(take_word(text, ']'), ',');
  }

  static bool inputs_fit(std::string_view recorded, Node node) {
    for (Value input : node->inputs()) {
      const std::string_view text = take_word(recorded, ';');
      if (text == "-") continue;
      if (!text.starts_with('[') || !input || !input->has_shape() || sizes_in(text).size() != input->rank())
        return false;
      for (size_t axis = 0; const std::string_view size : sizes_in(text)) {
        if (const Dim& actual = input->shape()[axis++]; size != "?" && size != actual.text()) return false;
      }
    }
    return recorded.empty();
  }

  /// It has a `?` for each part that cannot be written.
  std::string formula_of(const Dim& size) const {
    if (size.is_constant()) return size.text();
    for (const auto& [name, known] : axes_) {
      if (known == size) return name;
    }
    std::string formula;
    const auto combine = [](std::string& left, const std::string& right, std::string_view operation) {
      left = left.empty() ? right : fmt::format("{} {} {}", left, right, operation);
    };
    if (const AtomPtr atom = only_atom(size)) {
      for (const Operation& operation : operations) {
        for (const Dim& operand : operation.kind == atom->kind ? atom->operands : Shape{})
          combine(formula, formula_of(operand), operation.name);
      }
      return formula.empty() ? "?" : formula;
    }
    for (const Monomial& term : size.terms()) {
      std::string factors;
      for (const AtomPtr& atom : term.atoms) combine(factors, formula_of(Dim::from_term({1, {atom}})), "*");
      if (term.coefficient != 1 || factors.empty()) combine(factors, std::to_string(term.coefficient), "*");
      combine(formula, factors, "+");
    }
    return formula;
  }

  Dim evaluate(std::string_view formula) const {
    Shape stack;
    for (const std::string_view word : words_of(formula)) {
      if (!push(word, stack)) return Dim::unknown();
    }
    return stack.size() == 1 && stack[0].constant().value_or(0) >= 0 ? stack[0] : Dim::unknown();
  }

  bool push(std::string_view word, Shape& stack) const {
    const auto push_size = [&](const Dim& size) { return stack.push_back(size), true; };
    if (const auto number = parse_integer(word)) return push_size(*number);
    for (const auto& [name, size] : axes_) {
      if (name == word) return push_size(size);
    }
    if (stack.size() < 2) return false;
    const Dim right = stack.pop_back();
    const Dim left = stack.pop_back();
    if (word == "+" || word == "*") return push_size(word == "+" ? left + right : left * right);
    for (const Operation& operation : operations) {
      if (operation.name == word) return push_size(evaluate_term(operation.kind, {left, right}));
    }
    return false;
  }

  /// The node's own inputs come first.
  List<std::pair<std::string, Dim>> axes_;
};

}  // namespace graft::detail
