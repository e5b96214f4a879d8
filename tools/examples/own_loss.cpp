// Trains a network on a loss that the library does not have: one minus the cosine of the angle
// between output and target. Only its combining function is written; the adjoint is derived.
//
//     mpirun -n 3 build/tools/own_loss

#include <cinttypes>
#include <cstdio>

#include <ganglion/ganglion.hpp>

namespace {

using namespace ganglion;

template <class Real>
struct Pair {
    Real output;
    float target;  // not a Real, so it gets no gradient
};

struct CosineDistance {
    template <class Real>
    struct Products {
        Real mixed;
        Real outputs;
        Real targets;
    };

    template <class Real>
    Products<Real> lift(const Pair<Real>& x, Index /*index*/) const {
        return {x.output * x.target, x.output * x.output, x.target * x.target};
    }
    template <class Real>
    Products<Real> operator()(const Products<Real>& a, const Products<Real>& b) const {
        return {a.mixed + b.mixed, a.outputs + b.outputs, a.targets + b.targets};
    }
    template <class Real>
    Real finish(const Products<Real>& y) const {
        return 1 - y.mixed / math::sqrt(y.outputs * y.targets);
    }
};

class CosineLoss final : public Loss {
public:
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        if (!distance_) distance_.emplace(batch.tree);
        std::vector<Pair<float>> pairs;
        for (std::size_t i = 0; i < gradient.size(); ++i)
            pairs.push_back({batch.outputs[i], batch.targets[i]});
        std::copy_n(distance_->forward(pairs, batch.samples).begin(), batch.samples,
                    losses.begin());

        std::vector<Pair<float>> gradients(pairs.size());
        distance_->backward_once(std::vector(batch.samples, 1.0F), gradients);
        for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = gradients[i].output;
    }

private:
    std::optional<Reduction<Pair<float>, CosineDistance>> distance_;
};

/// From t to the direction of (1, t, t^2, t^3).
Dataset powers() {
    constexpr Index samples = 200;
    std::vector<float> inputs;
    std::vector<float> targets;
    for (Index sample = 0; sample < samples; ++sample) {
        const float t = static_cast<float>(sample) / 50 - 2;
        inputs.push_back(t);
        targets.insert(targets.end(), {1, t, t * t, t * t * t});
    }
    return {samples, inputs, targets};
}

}  // namespace

int main(int argc, char** argv) {
    const Context context(argc, argv);
    Network network(
        context,
        Model(1).add(Dense{.size = 32, .activation = Activation::tanh}).add(Dense{.size = 4}));
    Trainer trainer(network, {.optimizer = Optimizer::adam, .lr = 0.02F, .batch = 50},
                    std::make_unique<CosineLoss>());
    const double before = trainer.evaluate(powers()).loss;
    const FitResult result = trainer.fit(powers(), {.epochs = 100});
    const double after = trainer.evaluate(powers()).loss;
    if (context.rank() == 0)
        std::printf("digest %016" PRIx64 "  loss before and after %.4f %.4f\n", result.digest,
                    before, after);
}
