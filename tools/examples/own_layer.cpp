// A type of layer of your own, with a parameter. It trains, saves, traces and verifies like the
// built-in types, and prints the same digest on any number of ranks.

#include <cinttypes>
#include <cstdio>

#include <ganglion/ganglion.hpp>

using namespace ganglion;

namespace {

/// A leaky ReLU in which each neuron learns its own slope.
struct Prelu : NeuronLayer {
    float first_slope = 0.25F;

    std::vector<LayerKey> keys() override { return {{"first_slope", &first_slope}}; }

    NeuronLayout layout(Shape input) const override {
        return {.output = input, .parameters = {{.name = "slope", .mean = first_slope}}};
    }

    void forward(const NeuronValues& values, std::span<float> outputs) const override {
        const float slope = values.parameters[0][0];
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const float x = values.inputs[i];
            outputs[i] = x > 0 ? x : slope * x;
        }
    }

    void backward(const NeuronValues& values, std::span<const float> output_gradient,
                  const NeuronGradients& gradients) const override {
        const float slope = values.parameters[0][0];
        for (std::size_t i = 0; i < output_gradient.size(); ++i) {
            const float x = values.inputs[i];
            gradients.inputs[i] += x > 0 ? output_gradient[i] : slope * output_gradient[i];
            gradients.parameters[0][0] += x > 0 ? 0 : x * output_gradient[i];
        }
    }
};

}  // namespace

int main(int argc, char** argv) {
    Context context(argc, argv);
    context.quiet = true;
    register_layer<Prelu>("prelu");  // a job file could now say type = "prelu"

    Job job;
    job.model = Model(20).add(Dense{.size = 64}).add("bend", Prelu()).add(Dense{.size = 4});
    job.data.synthetic = 256;
    job.train = {.optimizer = Optimizer::adam, .lr = 0.01F};
    job.fit.epochs = 50;
    if (argc > 1) job.fit.output = {.dir = argv[1], .trace_steps = {1}};

    const FitResult result = run_job(context, job);
    const bool same = verify(context, job, 3).identical;
    if (context.rank() == 0) {
        std::printf("digest %016" PRIx64 "  %s  loss %.4f\n", result.digest,
                    same ? "verified" : "NOT THE SERIAL BITS", result.loss.value_or(0));
    }
    return same ? 0 : 1;
}
