#include "backend/tensor.hpp"
#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {
namespace {

std::vector<float> activations(Backend& backend, Draws draws) {
    const Index count = draws.between(1, 50000);
    const ActivationFunction kind(
        static_cast<Activation>(draws.between(0, static_cast<Index>(Activation::sin))), 0.3F);
    auto values = draws.reals(count);
    for (float& value : values) value = std::ldexp(value, static_cast<int>(draws.between(-30, 9)));
    const Buffer input = uploaded(backend, values);
    const Buffer gradient = uploaded(backend, draws.reals(count));
    backend.run(ActivationGradient{kind, input.get(), gradient.get(), count});
    backend.run(ApplyActivation{kind, input.get(), input.get(), count});
    std::vector<float> results;
    append(results, backend, input, count);
    append(results, backend, gradient, count);
    return results;
}

/// Updates up to 200 parameters, which is more than one launch holds. Some are empty, and each is
/// followed by values that must not change.
std::vector<float> updates(Backend& backend, Draws draws) {
    const Index parameters = draws.between(1, draws.between(1, 200));
    const Index longest = draws.between(1, 60000 / parameters);
    const Index count = parameters * (longest + 1);
    const Buffer values = uploaded(backend, draws.reals(count));
    const Buffer gradient = uploaded(backend, draws.reals(count));
    const Buffer state = backend.allocate(2 * count);
    const Slots all{values.get(), gradient.get(), state.get(), state.get() + count};
    const Uploaded rules(backend, std::array{some_update(draws), some_update(draws)});
    std::vector<UpdateTask> tasks;
    for (Index first = 0; first < count; first += longest + 1) {
        tasks.push_back({rules.get()->data() + draws.between(0, 1), all.at(first),
                         draws.between(0, 4) == 0 ? 0 : draws.between(1, longest)});
    }
    backend.run(ApplyUpdates{tasks});
    backend.run(ApplyUpdates{tasks});  // with state that is not zero
    std::vector<float> results;
    append(results, backend, values, count);
    append(results, backend, state, 2 * count);
    return results;
}

std::vector<float> strided(Backend& backend, Draws draws) {
    const auto extent = [&] { return draws.between(1, draws.between(0, 1) == 0 ? 2 : 37); };
    const Shape shape(extent(), extent(), extent());
    const Index samples = extent();
    std::vector<Buffer> buffers;
    std::vector<Tensor> tensors;
    for (int i = 0; i < 3; ++i) {
        buffers.push_back(uploaded(backend, draws.reals(shape.size() * samples)));
        tensors.push_back({&backend,
                           buffers.back().get(),
                           {whole(shape)},
                           static_cast<Order>(draws.between(0, 2)),
                           samples});
    }
    Box part = whole(shape);
    part.channels.begin = draws.between(0, 1) * (shape.channels / 2);
    part.rows.begin = draws.between(0, 1) * (shape.rows / 2);
    backend.run(CopyValues{tensors[0].part(part), tensors[1].part(part)});
    backend.run(AddValues{tensors[1].part(part), tensors[2].part(part), tensors[2].part(part)});
    const Uploaded step(backend, std::uint32_t{3});
    backend.run(
        ApplyDropout{{1, 2, step.get(), 0.3, shape, {0, part.channels.begin, part.rows.begin, 0}},
                     tensors[2].part(part),
                     tensors[0].part(part)});
    return tensors[0].download(whole(shape));
}

/// Each formula's fold, over rows that need not start at the first.
std::vector<float> folds(Backend& backend, Draws draws) {
    const Index samples = draws.between(1, draws.between(1, 70));
    const Index size = draws.between(1, draws.between(1, 3000));
    const Range rows{draws.between(0, size / 4), size};
    const Index grain = draws.between(1, draws.between(1, 40));
    const Buffer outputs = uploaded(backend, draws.reals(size * samples));
    const Buffer targets = uploaded(backend, draws.reals(size * samples));
    const LossArrays arrays{outputs.get(), targets.get(), samples, 5, static_cast<float>(size)};
    const Buffer states = backend.allocate(6 * samples);
    const Buffer gradient = backend.allocate(7 * size * samples);
    std::vector<float> results;
    const Buffer divisor = uploaded(backend, {7});
    const Buffer of_samples = uploaded(backend, draws.reals(samples));
    const float* const weighing = size % 2 == 0 ? of_samples.get() : nullptr;
    const auto try_loss = [&]<class Kind>(const Kind& loss) {
        backend.run(Fold{rows, grain, samples, states.get(), loss});
        const auto* sums = reinterpret_cast<const typename Kind::State*>(states.get());
        backend.run(Map{size, samples,
                        LossGradient<Kind>{loss, sums, gradient.get(), divisor.get(), weighing}});
        append(results, backend, gradient, size * samples);
        backend.run(Map{1, samples, SampleLosses<Kind>{loss, sums, gradient.get(), weighing}});
        append(results, backend, gradient, samples);
    };
    try_loss(CrossEntropy{arrays});
    append(results, backend, states, 4 * samples);
    try_loss(MeanSquare{arrays});
    append(results, backend, states, samples);
    const Buffer weights = uploaded(backend, draws.reals(size + 7));
    const TargetMix mix{weights.get(), 0.9F, 0.01F};
    try_loss(CrossEntropy{arrays, mix});
    append(results, backend, states, 4 * samples);
    try_loss(Huber{arrays, 0.5F, 0.5F});
    append(results, backend, states, samples);
    try_loss(BinaryCrossEntropy{arrays, mix});
    append(results, backend, states, samples);
    std::vector<float> classes(size * samples);
    for (float& label : classes) label = static_cast<float>(draws.between(-1, 6));
    const Buffer labels = uploaded(backend, classes);
    LossArrays labelled = arrays;
    labelled.targets = labels.get();
    try_loss(LabelCrossEntropy{labelled, mix});
    const Buffer logits = uploaded(backend, draws.reals(7 * size * samples));
    labelled.outputs = logits.get();
    try_loss(PixelCrossEntropy{labelled, 7, size, mix});
    backend.run(Map{size, samples, OneHot{labels.get(), gradient.get(), samples, 5}});
    append(results, backend, gradient, size * samples);
    backend.run(Fold{rows, grain, 1, states.get(), PlainSum{outputs.get()}});
    append(results, backend, states, 1);
    try_loss(MeanPlusMax{arrays});
    backend.run(Fold{rows, grain, samples, states.get(), SampleMoments{outputs.get(), samples}});
    append(results, backend, states, 4 * samples);
    return results;
}

}  // namespace

std::vector<KernelTrial> value_trials() {
    return {{"activations", 30, activations},
            {"updates", 30, updates},
            {"copies, sums and dropout", 200, strided},
            {"losses and moments", 30, folds}};
}

}  // namespace ganglion::testing
