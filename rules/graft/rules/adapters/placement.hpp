#pragma once
// Assigns each part of an adapter to a pipeline component, and reports the outcome for every layer.

#include <fmt/ranges.h>

#include <filesystem>
#include <range/v3/algorithm/contains.hpp>
#include <range/v3/algorithm/none_of.hpp>
#include <range/v3/view/enumerate.hpp>
#include <range/v3/view/take.hpp>

#include <graft/rules/adapters/layer_index.hpp>
#include <graft/rules/adapters/native_names.hpp>
#include <graft/support/nearest_name.hpp>

namespace graft::rules {

struct AdapterOptions {
  /// Report a layer that has no unique match instead of throwing. It is still an error if no layer applies.
  bool allow_missing = false;
  /// For a single model, which pipeline component it is, such as `text_encoder_2`. For a folder, the component that
  /// gets the keys that name no part.
  std::string part{};
};

/// What became of each layer of one adapter.
struct AdapterReport {
  struct Omission {
    std::string part;
    std::string layer;
    std::string reason{};
  };

  std::string path;
  size_t layers = 0;
  size_t applied = 0;
  /// Layers for a pipeline component other than the single model that was given.
  List<Omission> foreign{};
  List<Omission> missing{};
  List<std::string> notes{};
};

namespace detail::adapters {

struct Update {
  const Adapter* adapter;
  const AdapterLayer* change;
  const Layer* layer;

  double scale() const { return adapter->scale * change->scale / layer->alpha; }
};

struct Component {
  /// The name of its folder.
  std::string kind;
  std::unique_ptr<LayerIndex> index;
  List<Update> updates{};
  /// The adapters that were translated for it, which its updates point at.
  List<std::shared_ptr<const Adapter>> translated{};
};

inline bool is_part(std::string_view name) { return ranges::contains(pipeline_parts, name); }

class Placer {
 public:
  Placer(List<Component>& components, bool is_folder, AdapterOptions options)
      : components_(&components), is_folder_(is_folder), options_(std::move(options)) {
    if (!options_.part.empty() && !is_part(options_.part))
      throw_unknown("part", options_.part, {pipeline_parts.begin(), pipeline_parts.end()});
  }

  /// Throws if a layer has no unique match, unless it is for another component or `allow_missing` is set.
  AdapterReport place(const Adapter& adapter) {
    if (!std::isfinite(static_cast<float>(adapter.scale)))
      throw Error("the scale of {:?} is {}", adapter.path, adapter.scale);
    std::map<std::string, List<const AdapterLayer*>> parts;
    for (const AdapterLayer& layer : adapter.layers) parts[layer.part].push_back(&layer);
    List<Attempt> attempts;
    for (const auto& [part, layers] : parts) {
      for (Component& component : *components_) {
        if (may_take(component, part)) attempts.push_back(attempt(component, part, layers));
      }
    }
    choose_among_text_encoders(adapter, attempts);

    AdapterReport report{adapter.path, adapter.layers.size(), 0, {}, {}, adapter.notes};
    for (const auto& [part, layers] : parts) {
      for (auto&& [index, layer] : ranges::views::enumerate(layers)) settle(adapter, *layer, index, attempts, report);
    }
    if (report.applied == 0) report.missing.append(std::exchange(report.foreign, {}));
    if (!report.missing.empty() && (!options_.allow_missing || report.applied == 0)) throw_missing(report);
    return report;
  }

 private:
  /// The result of matching one part of an adapter against one component.
  struct Attempt {
    Component* component;
    std::string part;
    List<Lookup> found{};
    size_t placed = 0;
    /// Some names were found, but on layers that cannot be changed or are ambiguous.
    bool is_blocked = false;
    bool is_passed_over = false;

    bool applies() const { return (placed > 0 || is_blocked) && !is_passed_over; }
  };

  bool may_take(const Component& component, const std::string& part) const {
    const std::string& kind = !is_folder_ && !options_.part.empty() ? options_.part : component.kind;
    const std::string& wanted = is_folder_ && part.empty() ? options_.part : part;
    if (wanted == "unet" && kind == "transformer") return true;  // kohya and ComfyUI have one name for both
    return wanted.empty() || wanted == kind || (!is_part(kind) && (!is_folder_ || kind.empty()));
  }

  static Attempt attempt(Component& component, const std::string& part, const List<const AdapterLayer*>& layers) {
    Attempt result{&component, part};
    // If any layer matches by its full path, none may match inside a submodule, such as a ControlNet.
    const bool inside =
        ranges::none_of(layers, [&](const AdapterLayer* layer) { return component.index->has_directly(*layer); });
    for (const AdapterLayer* layer : layers) {
      const Lookup& found = result.found.push_back(
          layer->other_key.empty()
              ? component.index->find(*layer, inside)
              : Lookup{{}, fmt::format("{:?} is no factor or weight of a layer", layer->other_key)});
      result.placed += found.places.empty() ? 0U : 1U;
      result.is_blocked = result.is_blocked || found.is_blocked || found.is_ambiguous;
    }
    return result;
  }

  /// Text encoders share their layer names, so only shapes can tell them apart.
  static void choose_among_text_encoders(const Adapter& adapter, List<Attempt>& attempts) {
    for (Attempt& one : attempts) {
      for (Attempt& other : attempts) {
        const bool two_parts = one.component == other.component && one.part.starts_with("text_encoder") &&
                               other.part.starts_with("text_encoder");
        const bool two_models = one.part == other.part && one.component->kind != other.component->kind;
        if (&one == &other || (!two_parts && !two_models) || !one.applies() || !other.applies()) continue;
        const bool is_whole = one.placed == one.found.size();
        if (is_whole == (other.placed == other.found.size())) {
          throw Error("{:?} fits as {:?} and as {:?}; choose with --part", adapter.path,
                      two_parts ? one.part : one.component->kind, two_parts ? other.part : other.component->kind);
        }
        (is_whole ? other : one).is_passed_over = true;
      }
    }
  }

  void settle(const Adapter& adapter, const AdapterLayer& layer, size_t index, const List<Attempt>& attempts,
              AdapterReport& report) const {
    bool is_placed = false;
    bool part_applies = false;
    std::string problem;
    for (const Attempt& attempt : attempts) {
      if (attempt.part != layer.part || attempt.is_passed_over) continue;
      const Lookup& found = attempt.found[index];
      if (found.is_blocked) {
        throw Error("{:?} cannot go into {:?}: {}. Apply the adapter to the model with plain float weights",
                    adapter.path, layer.name, found.problem);
      }
      for (const Layer* place : found.places) attempt.component->updates.push_back({&adapter, &layer, place});
      is_placed = is_placed || !found.places.empty();
      part_applies = part_applies || attempt.applies();
      if (!found.problem.empty()) problem = found.problem;
    }
    if (is_placed) {
      ++report.applied;
    } else if (!is_folder_ && !part_applies && !layer.part.empty()) {
      report.foreign.push_back(
          {layer.part, layer.name,
           problem.empty() ? fmt::format("it is for a pipeline's {}, and this model has no such layer", layer.part)
                           : problem});
    } else {
      report.missing.push_back({layer.part, layer.name, problem.empty() ? "no layer has that name" : problem});
    }
  }

  [[noreturn]] void throw_missing(const AdapterReport& report) const {
    constexpr size_t shown = 5;
    std::string text;
    for (const AdapterReport::Omission& omission : report.missing | ranges::views::take(shown))
      text += fmt::format("\n  {:?}: {}", omission.layer, omission.reason);
    if (report.missing.size() > shown) text += fmt::format("\n  and {} more", report.missing.size() - shown);
    if (ranges::none_of(*components_, [](const Component& component) { return component.index->has_names(); }))
      text += "\nThe model has no named layer that could take an adapter.";
    throw Error("{} of the {} layers of {:?} have no one place{}:{}", report.missing.size(), report.layers, report.path,
                report.applied > 0 ? "; --allow-missing leaves them out" : "", text);
  }

  List<Component>* components_;
  bool is_folder_;
  AdapterOptions options_;
};

/// The name of a single model's folder, which may say which pipeline component it is.
inline std::string kind_of(const Model& model) {
  return model.source_files.empty() ? ""
                                    : std::filesystem::path(model.source_files[0]).parent_path().filename().string();
}

/// The adapter in the names of diffusers, where a component has those and not the adapter's own.
inline const Adapter& translated(const Adapter& adapter, List<Component>& components) {
  for (Component& component : components) {
    const auto width_of = [&](const std::string& name) { return component.index->width_of(name); };
    const auto result = std::make_shared<Adapter>(Adapter{adapter.path, {}, adapter.scale, adapter.notes});
    bool differs = false;
    for (const AdapterLayer& layer : adapter.layers) {
      const bool is_own = width_of(layer.name) > 0 || layer.part.starts_with("text_encoder");
      const List<AdapterLayer> parts = is_own ? List<AdapterLayer>{} : in_diffusers_layers(layer, width_of);
      result->layers.append(parts.empty() ? List{layer} : parts);
      differs = differs || !parts.empty();
    }
    if (differs) return *component.translated.push_back(result);
  }
  return adapter;  // NOLINT(bugprone-return-const-ref-from-parameter): the caller's adapters outlive the placement
}

inline List<AdapterReport> place_all(List<Component>& components, bool is_folder, const List<Adapter>& adapters,
                                     const AdapterOptions& options) {
  Placer placer(components, is_folder, options);
  List<AdapterReport> reports;
  for (const Adapter& adapter : adapters) reports.push_back(placer.place(translated(adapter, components)));
  return reports;
}

}  // namespace detail::adapters

}  // namespace graft::rules
