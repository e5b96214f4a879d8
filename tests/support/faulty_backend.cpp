// Makes a kernel go wrong, in the tests' own program. The linker sends its calls of make_backend
// here. FAULTY_KERNEL holds "RANK TASK STEP": from that step on, each task of that name flips the
// last bit of every sixteenth output on that rank, as one lane of a vector unit might.

#include <cstdlib>
#include <sstream>

#include "backend/backend.hpp"
#include "backend/task.hpp"

namespace ganglion {

#define MAKE_BACKEND "_ZN8ganglion12make_backendERKNS_10RunOptionsERKNS_12SurroundingsE"
std::unique_ptr<Backend> make_sound_backend(const RunOptions&,
                                            const Surroundings&) asm("__real_" MAKE_BACKEND);
std::unique_ptr<Backend> make_planted_backend(const RunOptions&,
                                              const Surroundings&) asm("__wrap_" MAKE_BACKEND);

namespace {

class FaultyBackend final : public Backend {
public:
    FaultyBackend(std::unique_ptr<Backend> sound, std::string task, Index first_step)
        : Backend(sound->kind),
          sound_(std::move(sound)),
          task_(std::move(task)),
          first_step_(first_step) {}

    std::string target() const override { return sound_->target(); }
    std::string device_name() const override { return sound_->device_name(); }
    Buffer allocate(Index count) override { return sound_->allocate(count); }
    void upload(std::span<const float> from, float* to) override { sound_->upload(from, to); }
    void download(const float* from, std::span<float> to) override { sound_->download(from, to); }
    void wait() override { sound_->wait(); }
    std::unique_ptr<DeviceStaging> make_staging() override { return sound_->make_staging(); }
    std::unique_ptr<StepSlot> make_step_slot() override { return sound_->make_step_slot(); }

    void run(const Task& task) override {
        sound_->run(task);
        if (const auto* map = std::get_if<Map>(&task))
            losses_ += std::holds_alternative<CheckLoss>(map->formula) ? 1 : 0;
        if (losses_ + 1 >= first_step_)
            std::visit([this](const auto& each) { this->spoil(each); }, task);
    }

private:
    void spoil(const auto& /*task*/) {}
    void spoil(const DenseForward& task) {
        flip(task, task.output, task.shape.rows * task.samples);
    }
    void spoil(const DenseBackward& task) {
        flip(task, task.input_gradient, task.shape.columns * task.samples);
    }
    void spoil(const ConvForward& task) { flip(task, task.output.values(), task.output.size()); }
    void spoil(const ConvInputGradient& task) {
        flip(task, task.input_gradient.values(), task.input_gradient.size());
    }
    void spoil(const ConvWeightGradient& task) { flip(task, task.out.sums, task.out.count); }
    void spoil(const RoundedProduct& task) {
        const ProductResult& out = task.out;
        for (const Index row : out.rows.offsets()) {
            const Index skipped = (out.first + row) % 2;  // bfloat16 is read in pairs
            flip(task, out.values().from(out.first + row + skipped), task.columns() - skipped);
        }
    }

    void flip(const auto& task, StoredOut array, Index count) {
        if (task.name != task_ || !array) return;
        std::vector<float> words(array.is_narrow() ? count / 2 : count);
        sound_->download(array.data, words);
        for (std::size_t i = 5; i < words.size(); i += array.is_narrow() ? 8 : 16) {
            // Zeros stay, as those of ReLU and of padding would.
            if (words[i] != 0)
                words[i] = std::bit_cast<float>(std::bit_cast<std::uint32_t>(words[i]) ^ 1U);
        }
        sound_->upload(words, array.data);
    }

    std::unique_ptr<Backend> sound_;
    std::string task_;
    Index first_step_;
    Index losses_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_planted_backend(const RunOptions& run,
                                              const Surroundings& surroundings) {
    std::unique_ptr<Backend> sound = make_sound_backend(run, surroundings);
    const char* fault = std::getenv("FAULTY_KERNEL");
    const char* own_rank = std::getenv("OMPI_COMM_WORLD_RANK");
    std::istringstream words(fault != nullptr ? fault : "");
    std::string rank;
    std::string task;
    Index first_step = 0;
    words >> rank >> task >> first_step;
    if (rank != (own_rank != nullptr ? own_rank : "0")) return sound;
    return std::make_unique<FaultyBackend>(std::move(sound), task, first_step);
}

}  // namespace ganglion
