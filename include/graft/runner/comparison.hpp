#pragma once

#include <graft/runner/divergence.hpp>
#include <graft/runner/reference.hpp>
#include <graft/runner/rounding.hpp>
#include <graft/runner/verification.hpp>

namespace graft::detail {

class NothingCompared : public Error {
 public:
  using Error::Error;
};

/// Gives each random node the RNG stream of its counterpart in the original, matched by name or else by order.
inline List<uint64_t> shared_streams(const Model& original, const Model& rewritten) {
  List<Node> theirs = random_nodes(original);
  List<Node> ours = random_nodes(rewritten);
  List<uint64_t> streams;
  while (streams.size() < ours.size()) streams.push_back(theirs.size() + streams.size());
  using Test = bool (*)(Node, Node);
  for (const Test is_twin : List<Test>{[](Node a, Node b) { return !a->name.empty() && a->name == b->name; },
                                       [](Node a, Node b) { return a->output()->name == b->output()->name; },
                                       [](Node, Node) { return true; }}) {
    for (size_t index = 0; index < ours.size(); ++index) {
      for (size_t stream = 0; ours[index] && stream < theirs.size(); ++stream) {
        if (!theirs[stream] || theirs[stream]->op != ours[index]->op || !is_twin(theirs[stream], ours[index])) continue;
        streams[index] = stream;
        ours[index] = theirs[stream] = nullptr;
      }
    }
  }
  return streams;
}

inline Exclusions exclusions_for(const Model& original, const Model& rewritten) {
  Exclusions exclusions{original.assumptions};
  exclusions.assumptions.append(rewritten.assumptions);
  for (const Model* model : {&original, &rewritten}) {
    for (Node node : reachable_nodes(*model)) {
      const bool is_attention = node->op.ends_with("Attention") || node->op.ends_with("RotaryEmbedding");
      exclusions.has_fused_attention = exclusions.has_fused_attention || (model == &rewritten && is_attention);
      for (Value value : node->outputs())
        exclusions.is_half = exclusions.is_half || (value && is_float(value->type()) && bits_of(value->type()) == 16);
    }
  }
  return exclusions;
}

/// Runs the second model on each sample of the original, and compares the outputs.
class Comparison {
 public:
  Comparison(const Model& original, const Model& rewritten, const Device& device, const VerifyOptions& options)
      : original_(&original),
        rewritten_(&rewritten),
        device_(&device),
        options_(&options),
        streams_(shared_streams(original, rewritten)) {
    if (!device.runtime) require_supported(rewritten, device);
    result_.tolerance = options.tolerance.value_or(
        std::max(tolerance_for(reachable_nodes(original)), tolerance_for(reachable_nodes(rewritten))));
    match_outputs();
    if (result_.failures.empty()) load(false);
  }

  void add(const Sample& sample) {
    if (!session_) return;
    if (device_->runtime && !first_) first_ = sample;
    List<Tensor> actual;
    try {
      actual = session_(in_precision_of(rewritten_->graph(), sample.feed));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      if (sample.may_refuse && !dynamic_cast<const RuntimeCrash*>(&error)) {
        result_.left_out.push_back(fmt::format("{}, which the second model refuses, as it may", sample.name));
      } else if (result_.failures.empty()) {
        result_.failures.push_back(fmt::format("the second model fails on {}: {}", sample.name, error.what()));
      }
      return;
    }
    result_.runs.push_back(sample.name);
    judge(sample, actual);
  }

  /// Throws if nothing could be compared.
  Verification finish(const List<std::string>& left_out) {
    if (first_ && result_.failures.empty()) add_with_optimizer(*first_);
    result_.left_out.append(left_out);
    size_t compared = 0;
    for (const Verification::Output& output : result_.outputs) compared += output.difference.compared;
    if (compared == 0 && result_.failures.empty())
      throw NothingCompared("nothing could be compared: {}",
                            unstable_.empty() ? "no output has an element" : unstable_[0]);
    if (unstable_.size() > 1) unstable_[0] += fmt::format(", and {} like it", counted(unstable_.size() - 1, "case"));
    if (!unstable_.empty()) result_.left_out.push_back(unstable_[0]);
    return result_;
  }

 private:
  /// Matches by name. The second model may have extra outputs.
  void match_outputs() {
    const auto& slots = rewritten_->graph().output_slots;
    for (const Graph::OutputSlot& slot : original_->graph().output_slots) {
      size_t& place = places_.push_back(0);
      while (place < slots.size() && slots[place].name != slot.name) ++place;
      if (place == slots.size())
        result_.failures.push_back(fmt::format("the second model has no output {:?}", slot.name));
    }
  }

  void load(bool optimizes) try {
    session_ = {};
    session_ = open_session(*rewritten_, *device_, {options_->seed, streams_, optimizes});
  } catch (const LoadFailure& error) {
    result_.failures.push_back(fmt::format("the second model does not load{}: {}",
                                           optimizes ? " with the runtime's optimizer on" : "", error.what()));
  }

  /// Users run models with the runtime's optimizer on, but it may hide a bug or add its own. So only one run uses it.
  void add_with_optimizer(Sample sample) {
    sample.name += " with the runtime's optimizer on";
    session_ = {};
    const auto run = [&] {
      sample.expected = open_session(*original_, *device_, {options_->seed, {}, true})(sample.feed);
    };
    if (const auto error = failure_of(run)) {
      result_.left_out.push_back(fmt::format("{}, on which the original fails: {}", sample.name, *error));
      return;
    }
    load(true);
    add(sample);
  }

  Difference difference(const Sample& sample, Value value, const Tensor& expected, const Tensor& actual) const {
    return compare(expected, actual,
                   rewritten_->padding_unspecified ? sample.padded.flags(value, expected.shape()) : List<uint8_t>{});
  }

  /// Estimates each output's rounding noise. It stops at the first draw that explains all errors.
  List<double> noise_on(const Sample& sample, const List<Difference>& found) const {
    List<double> noise(found.size(), 0);
    const auto is_settled = [&] {
      for (size_t index = 0; index < found.size(); ++index) {
        if (found[index].error > result_.tolerance && !is_explained(found[index].error, noise[index])) return false;
      }
      return true;
    };
    if (is_settled() || options_->tolerance || !result_.failures.empty()) return noise;
    // If a run fails there is no evidence of rounding, and the errors count.
    failure_of([&] {
      const auto run = [&](const std::function<void(Value, Array&)>& observe) {
        return interpreted(*original_, *device_, {options_->seed}, observe)(sample.feed);
      };
      const List<Tensor> plain = device_->runtime ? run({}) : sample.expected;
      for (uint64_t draw = 0; draw < rounding_draws && !is_settled(); ++draw) {
        const List<Tensor> moved =
            run([&](Value value, Array& result) { result = rounded_otherwise(value->producer(), result, draw); });
        for (size_t index = 0; index < noise.size(); ++index) {
          Value output = original_->graph().outputs()[index];
          noise[index] = std::max(noise[index], difference(sample, output, plain[index], moved[index]).error);
        }
      }
    });
    return noise;
  }

  void judge(const Sample& sample, const List<Tensor>& actual) {
    // An error near 1 is uninformative: an output of all zeros has that error too.
    constexpr double telling_error = 0.75;
    const Graph& graph = original_->graph();
    List<Difference> found;
    for (size_t index = 0; index < places_.size(); ++index)
      found.push_back(difference(sample, graph.outputs()[index], sample.expected[index], actual[places_[index]]));
    const List<double> noise = noise_on(sample, found);
    result_.outputs.resize(places_.size());
    for (size_t index = 0; index < places_.size(); ++index) {
      Verification::Output& output = result_.outputs[index];
      output.name = graph.output_slots[index].name;
      const bool exceeds = found[index].error > result_.tolerance;
      const bool is_rounding = exceeds && is_explained(found[index].error, noise[index]);
      if (is_rounding && found[index].error >= telling_error) {
        unstable_.push_back(fmt::format("{:?} on {}, which rounding alone changes wholly", output.name, sample.name));
        continue;
      }
      if (is_rounding) output.noise = std::max(output.noise, noise[index]);
      accumulate(output.difference, found[index]);
      if (!exceeds || is_rounding || !result_.failures.empty()) continue;
      result_.failures.push_back(fmt::format("mismatch on {}: {:?} has {}, and the tolerance is {:.0e}", sample.name,
                                             output.name, found[index].text(), result_.tolerance));
      find_divergence(sample);
    }
  }

  static void accumulate(Difference& worst, const Difference& found) {
    if (found.error > worst.error) std::tie(worst.error, worst.fault) = std::tie(found.error, found.fault);
    worst.compared += found.compared;
    worst.both_nan += found.both_nan;
    worst.skipped += found.skipped;
  }

  void find_divergence(const Sample& sample) try {
    const auto run_of = [&](const Model& model, const List<uint64_t>& streams) -> Divergence::Run {
      return [&, streams](const auto& observe) {
        interpreted(model, *device_, {options_->seed, streams}, observe)(in_precision_of(model.graph(), sample.feed));
      };
    };
    const auto compare = [&](Value value, const Tensor& expected, const Tensor& actual) {
      return difference(sample, value, expected, actual);
    };
    const std::string text =
        Divergence(original_->graph(), rewritten_->graph())
            .find(run_of(*original_, {}), run_of(*rewritten_, streams_), compare, result_.tolerance);
    if (!text.empty()) result_.failures.push_back(text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the runner cannot run all that another runtime can
  }

  const Model* original_;
  const Model* rewritten_;
  const Device* device_;
  const VerifyOptions* options_;
  List<uint64_t> streams_;
  Session session_;
  std::optional<Sample> first_;
  List<size_t> places_;
  List<std::string> unstable_;
  Verification result_;
};

/// Throws where the original does not load.
inline Session open_original(const Model& original, const Device& device, const VerifyOptions& options) try {
  return open_session(original, device, {options.seed});
} catch (const LoadFailure& error) {
  throw Error("the original does not load: {}", error.what());
}

/// Returns what was left out.
inline List<std::string> visit_samples(const Model& original, const Model& rewritten, Session session,
                                       const VerifyOptions& options, const Reference::Visit& visit) {
  Reference reference(original.graph(), std::move(session), options, exclusions_for(original, rewritten), visit);
  reference.visit_ordinary();
  reference.visit_hostile();
  return reference.left_out;
}

}  // namespace graft::detail
