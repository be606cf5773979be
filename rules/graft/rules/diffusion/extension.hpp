#pragma once

#include <graft/io/load.hpp>
#include <graft/rules/diffusion/clip_skip.hpp>
#include <graft/rules/diffusion/pipeline.hpp>
#include <graft/rules/diffusion/profile_text.hpp>
#include <graft/tool/extension.hpp>
#include <graft/tool/size_arguments.hpp>

namespace graft::rules {

/// Adds `optimize --clip-skip` and the subcommand `profile`, and keeps a VAE in float32 where it needs that.
class Diffusion final : public Extension {
 public:
  void declare(CLI::App& program, CLI::App& optimize) override {
    optimize.add_option("--clip-skip", clip_skip_, "Add CLIP's layer N+1 before the last as the output hidden_states")
        ->type_name("N");
    profile_ = program.add_subcommand("profile", "Print the input shapes that TensorRT builds an engine for");
    profile_->add_option("MODEL", model_, "A text encoder, UNet, ControlNet or VAE")->required();
    const auto add_size = [&](const char* flag, int64_t& size, const char* help) {
      profile_->add_option(flag, size, help)->capture_default_str()->type_name("N");
    };
    add_size("--batch", options_.batch, "The usual number of images");
    add_size("--height", options_.height, "Their usual height in pixels");
    add_size("--width", options_.width, "Their usual width in pixels");
    profile_->add_flag("--static-batch", options_.static_batch, "No other number of images");
    profile_->add_flag("--static-shape", options_.static_shape, "No other height or width");
    add_size("--min-batch", options_.min_batch, "The fewest images");
    add_size("--max-batch", options_.max_batch, "The most images");
    add_size("--min-size", options_.min_size, "The least height and width");
    add_size("--max-size", options_.max_size, "The largest height and width");
    add_size("--tokens", options_.tokens, "The length of a prompt");
    profile_->add_flag("!--no-guidance", options_.guidance, "Do not double a UNet's batch");
    add_sizes(*profile_, "--dim", dims_, "The size of any other named axis; may be repeated");
    CLI::Option* format =
        profile_->add_option("--format", format_, "Flags of trtexec, options of ONNX Runtime's provider, or JSON");
    format->check(CLI::IsMember({"trtexec", "ort", "json"}))->capture_default_str();
    profile_->add_flag_callback("--json", [this] { format_ = "json"; }, "The same as --format json")->excludes(format);
    add_examples(*profile_, {"unet.onnx --batch 2 --height 768 --width 512", "unet.onnx --static-shape --format ort"});
  }

  void prepare(List<Job>& jobs) override {
    size_t encoders = 0;
    for (Job& job : jobs) {
      const std::string kind = detail::pipeline::kind_of(job);
      if (clip_skip_ && (jobs.size() == 1 || kind.starts_with("text_encoder"))) {
        skip_layers(job, *clip_skip_);
        ++encoders;
      }
      if (job.options.float16 && !job.trusts_search && detail::pipeline::needs_float32(job)) {
        job.options.float16.reset();
        job.notes.push_back(
            {"fp16", "", "", "this VAE stays in float32, as force_upcast asks; --fp16 auto converts what fits"});
      }
    }
    if (clip_skip_ && encoders == 0) throw Error("--clip-skip: the folder has no text_encoder");
  }

  std::optional<int> run(std::ostream& out, std::ostream& /*err*/) override {
    if (!profile_->parsed()) return std::nullopt;
    options_.sizes = parse_sizes("--dim", dims_);
    const List<InputProfile> profiles = input_profiles(load(model_), options_);
    out << (format_ == "json"  ? to_json(profiles)
            : format_ == "ort" ? provider_options(profiles)
                               : trtexec_flags(profiles));
    return 0;
  }

 private:
  static void skip_layers(Job& job, int64_t skip) try {
    add_hidden_states(*job.model, skip);
    job.added_outputs.push_back("hidden_states");
  } catch (const Error& error) {
    throw Error("--clip-skip {}{}: {}", skip,
                job.component.empty() ? "" : fmt::format(" on {:?}", job.component.string()), error.what());
  }

  std::optional<int64_t> clip_skip_;
  CLI::App* profile_ = nullptr;
  std::string model_;
  ProfileOptions options_;
  std::vector<std::string> dims_;
  std::string format_ = "trtexec";
};

}  // namespace graft::rules
