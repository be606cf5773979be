#pragma once

#include <map>

#include <graft/runner/operators/widening.hpp>

namespace graft::detail::operators {

/// NumPy semantics: a 1-D operand is a row or a column.
inline Array mat_mul(const Array& a, const Array& b) {
  Array result = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1) result = entry(result, -2, 0);
  return b.rank() == 1 ? entry(result, -1, 0) : result;
}

inline Arrays gemm(Call& call) {
  call.ignore({"broadcast"});
  require((call[0].rank() == 2 || call.opset() >= 29) && call[1].rank() == 2, "it needs two matrices");
  const auto scaled = [](const Array& x, double factor) { return factor == 1 ? x : x * factor; };
  const bool is_vector = call[0].rank() == 1;
  const Array rows = matmul(is_vector ? unsqueeze(call[0], 0) : call[0], call[1], call.flag("transA") && !is_vector,
                            call.flag("transB"));
  const Array product = scaled(is_vector ? entry(rows, 0, 0) : rows, call.real("alpha"));
  const double beta = call.real("beta");
  return {call.optional(2) && beta != 0 ? product + expand(scaled(call[2], beta), product.shape()) : product};
}

/// One matrix product for each group, over the rows that are routed to it.
inline Arrays grouped_matmul(Call& call) {
  const Array& x = call[0];
  const Array& weights = call[1];
  require(x.rank() == 2 && weights.rank() == 3 && call[2].rank() == 2 && call[2].dim(0) == x.dim(0),
          "it needs rows, a matrix for each group, and indices for each row");
  const bool transposed = call.flag("transB");
  const int64_t columns = weights.dim(transposed ? 1 : 2);
  if (call.optional(3)) require_shape(call[3], {weights.dim(0), columns}, "bias");
  std::map<int64_t, Ints> choosers;
  for (int64_t choice = 0; const int64_t group : call[2].values<int64_t>()) {
    require(group >= 0 && group < weights.dim(0), "there is no group {}", group);
    choosers[group].push_back(choice++);
  }
  Arrays products{Array(call.backend, x.type(), {0, columns})};
  Ints places(static_cast<size_t>(call[2].count()));
  for (int64_t place = 0; auto& [group, rows] : choosers) {
    for (int64_t& choice : rows) {
      places[static_cast<size_t>(choice)] = place++;
      choice /= call[2].dim(1);
    }
    const Array product = matmul(take(x, 0, rows), entry(weights, 0, group), false, transposed);
    products.push_back(call.optional(3) ? product + entry(call[3], 0, group) : product);
  }
  return {take(concat(products, 0), 0, places).reshaped(call[2].shape() + Ints{columns})};
}

/// An operand of Einsum, with a label for each axis. The axes of an ellipsis get the character codes from 1 up.
struct Labelled {
  Array array;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }

  /// Transposed to the order of `wanted`, and summed over its other labels. A repeated label takes the diagonal.
  Array arranged(std::string wanted, const std::map<char, int64_t>& sizes) const {
    const size_t kept = wanted.size();
    for (const char label : labels) {
      if (wanted.find(label) == std::string::npos) wanted += label;
    }
    Ints own;
    for (const char label : labels) own.push_back(sizes.at(label));
    const Ints steps = broadcast_strides(array.shape(), own);
    Ints shape;
    Ints strides(wanted.size());
    for (const char label : wanted) shape.push_back(sizes.at(label));
    for (size_t axis = 0; axis < labels.size(); ++axis) strides[wanted.find(labels[axis])] += steps[axis];
    Array all = dense({array, strides}, shape);
    if (kept == wanted.size()) return all;
    return reduce(ScalarOp::Add, all, part_of(all_axes(wanted.size()), kept)).reshaped(part_of(shape, 0, kept));
  }
};

inline std::string with_ellipsis(std::string term, size_t axes) {
  std::string labels;
  for (size_t axis = axes; axis > 0; --axis) labels += static_cast<char>(axis);
  const size_t dots = term.find("...");
  return dots == std::string::npos ? term : term.replace(dots, 3, labels);
}

/// One batched matrix product, which sums over the labels that are not `needed` any more.
inline Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed,
                         const std::map<char, int64_t>& sizes) {
  enum Group : uint8_t { Batch, Left, Right, Summed };
  std::array<std::string, 4> labels;
  std::array<Ints, 4> shapes;
  for (const auto& [label, size] : sizes) {
    const bool stays = needed.find(label) != std::string::npos;
    const bool in_both = a.has(label) && b.has(label);
    if (!in_both && !(stays && (a.has(label) || b.has(label)))) continue;
    const Group group = in_both ? (stays ? Batch : Summed) : (a.has(label) ? Left : Right);
    labels[group] += label;
    shapes[group].push_back(size);
  }
  const auto matrices = [&](const Labelled& x, Group rows, Group columns) {
    return x.arranged(labels[Batch] + labels[rows] + labels[columns], sizes)
        .reshaped({count_of(shapes[Batch]), count_of(shapes[rows]), count_of(shapes[columns])});
  };
  const Array product = matmul(matrices(a, Left, Summed), matrices(b, Summed, Right));
  return {product.reshaped(shapes[Batch] + shapes[Left] + shapes[Right]), labels[Batch] + labels[Left] + labels[Right]};
}

inline Arrays einsum(Call& call) {
  std::string equation = call.attribute("equation").as_string();
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ',';
  List<Labelled> operands;
  std::map<char, int64_t> sizes;
  std::string all_labels;
  size_t ellipsis = 0;
  for (const Array& x : call.from(0)) {
    require_type(x, call[0].type());
    require(!terms.empty(), "{:?} has too few terms", equation);
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const size_t spare = x.shape().size() - std::min(with_ellipsis(term, 0).size(), x.shape().size());
    const std::string& labels = operands.push_back({widened(x), with_ellipsis(term, spare)}).labels;
    require(labels.size() == x.shape().size() && spare < ' ', "{:?} does not fit its operands", equation);
    ellipsis = std::max(ellipsis, spare);
    all_labels += labels;
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      if (int64_t& size = sizes.try_emplace(labels[axis], 1).first->second; size == 1) size = x.shape()[axis];
    }
  }
  require(terms.empty(), "{:?} has too many terms", equation);
  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (const auto& [label, size] : sizes) {
    if (arrow == std::string::npos && label > ' ' && std::count(all_labels.begin(), all_labels.end(), label) == 1)
      output += label;
  }
  output = with_ellipsis(output, ellipsis);
  for (const char label : output)
    require(sizes.contains(label) && output.find(label) == output.rfind(label), "{:?} has a bad result", equation);
  Labelled result = operands.at(0);
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = output;
    for (size_t later = next + 1; later < operands.size(); ++later) needed += operands[later].labels;
    result = contract(result, operands[next], needed, sizes);
  }
  return {cast(result.arranged(output, sizes), call[0].type())};
}

inline void add_products(KernelTable& all) {
  all["MatMul"] = [](Call& call) { return Arrays{mat_mul(call[0], call[1])}; };
  all["Gemm"] = widening(gemm);
  all["GroupedMatMul"] = widening(grouped_matmul);
  all["Einsum"] = einsum;
}

}  // namespace graft::detail::operators
