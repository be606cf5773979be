#pragma once
// The sizes and the ordinary numbers on which a generated graph is run.

#include <range/v3/algorithm/count.hpp>

#include <graft/tensor/named_tensors.hpp>
#include <graft/testing/generator/draft.hpp>

namespace graft::detail {

/// Sizes for the symbols of a generated graph, keyed by their text.
class SymbolSizes {
 public:
  enum class Kind : uint8_t {
    Distinct,
    /// Often 1, which broadcasts.
    Degenerate,
    /// The first that is asked for is 0, and so are those that usually equal it.
    Empty,
  };

  SymbolSizes(const Model& rewritten, const UsualSizes& usual, Kind kind, Random& random)
      : usual_(&usual), random_(&random), kind_(kind) {
    // GroupQueryAttention needs a batch of one, one new token or no past, and `right-padding` may make that the
    // caller's duty.
    for (Node node : rewritten.graph().nodes()) {
      const bool is_limited = node->is("com.microsoft::GroupQueryAttention") && input_named(node, "past_key") &&
                              !input_named(node, "query_seqlens");
      if (!is_limited || !rewritten.assumptions.contains("right-padding")) continue;
      Shape open;
      for (const Dim& size : {node->input(0)->dim(0), node->input(0)->dim(1)}) {
        if (only_atom(size)) open.push_back(size);
      }
      sizes_.add((open.empty() ? node->input(3)->dim(2) : random.pick(open)).text(), open.empty() ? 0 : 1);
    }
  }

  int64_t of(const Dim& size) {
    int64_t sum = 0;
    for (const Monomial& term : size.terms()) {
      int64_t product = term.coefficient;
      for (const AtomPtr& atom : term.atoms) product *= of(*atom);
      sum += product;
    }
    return sum;
  }

 private:
  int64_t of(const Atom& atom) {
    if (!atom.operands.empty()) {
      Shape operands;
      for (const Dim& operand : atom.operands) operands.push_back(of(operand));
      return evaluate_term(atom.kind, operands).constant().value_or(0);
    }
    if (!sizes_.contains(atom.key)) {
      const int64_t size = choose(usual_->find(atom.key));
      sizes_.add(atom.key, size);
    }
    return sizes_[atom.key];
  }

  int64_t choose(const Dim* usual) {
    if (kind_ == Kind::Empty && !emptied_) emptied_ = usual ? *usual : Dim::unknown();
    if (kind_ == Kind::Empty && (usual ? *usual == emptied_ : sizes_.empty())) return 0;
    const bool is_formula = usual && !usual->is_constant() && !only_atom(*usual);
    if (kind_ == Kind::Degenerate && !is_formula && random_->chance(usual ? 0.3 : 0.5)) return 1;
    if (usual) return of(*usual);
    if (pool_.empty()) pool_ = random_->shuffled(Ints{2, 3, 4, 5, 7});
    return pool_.pop_back();
  }

  const UsualSizes* usual_;
  Random* random_;
  Kind kind_;
  std::optional<Dim> emptied_;
  Map<std::string, int64_t> sizes_;
  Ints pool_;
};

/// An integer is never 0, as it may be a divisor.
inline double random_element(ElementType type, Random& random) {
  if (is_float(type)) return random.real(-2, 2);
  if (type == ElementType::Bool) return random.chance(0.5) ? 1 : 0;
  const int64_t number = random.between(rounded_to(type, -1) < 0 ? -9 : 0, 8);
  return static_cast<double>(number < 0 ? number : number + 1);
}

/// The symbols in the shapes of the inputs.
inline Shape open_sizes(const Model& model) {
  Shape sizes;
  for (Value input : model.graph().inputs()) {
    for (const Dim& size : input->shape()) {
      if (!size.is_constant() && !sizes.contains(size)) sizes.push_back(size);
    }
  }
  return sizes;
}

/// The inputs of a generated graph have no roles: any numbers will do. Small sizes keep it fast.
inline NamedTensors random_feed(const Model& model, SymbolSizes& sizes, Random& random) {
  NamedTensors feed;
  for (Value input : model.graph().inputs()) {
    Ints shape;
    for (const Dim& size : input->shape()) shape.push_back(std::max<int64_t>(sizes.of(size), 0));
    List<double> numbers(count_elements(shape).value_or(0));
    for (double& number : numbers) number = random_element(input->type(), random);
    feed.push_back({input->name, Tensor::of(input->type(), shape, numbers)});
  }
  return feed;
}

/// A feed that is empty along one open axis; nullopt if there is none, or docs/limits.md would exclude it.
inline std::optional<NamedTensors> empty_feed(const Model& original, const Model& rewritten, const UsualSizes& usual,
                                              Random& random) {
  const Shape open = open_sizes(original);
  if (open.empty()) return std::nullopt;
  SymbolSizes sizes(rewritten, usual, SymbolSizes::Kind::Empty, random);
  sizes.of(random.pick(open));
  for (const Dim& size : open) {
    if (sizes.of(size) == 0 && relations_of(original.graph()).nonzero(size) != NonZero::Unproven) return std::nullopt;
  }
  NamedTensors feed = random_feed(original, sizes, random);
  for (const auto& [name, tensor] : feed) {
    if (ranges::count(tensor.shape(), 0) > 1) return std::nullopt;
  }
  return feed;
}

}  // namespace graft::detail
