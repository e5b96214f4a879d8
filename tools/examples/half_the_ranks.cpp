// A Boost.MPI program that lends half of its ranks to Ganglion. They train a network, while the
// other half is free for the program's own work. Then all ranks learn the result.
//
//     mpirun -n 4 build/tools/half_the_ranks

#include <cinttypes>
#include <cstdio>

#include <boost/mpi/collectives/broadcast.hpp>
#include <boost/mpi/environment.hpp>
#include <ganglion/ganglion.hpp>

namespace {

using namespace ganglion;
namespace mpi = boost::mpi;

struct Outcome {
    int ranks = 0;
    std::uint64_t digest = 0;
    double loss = 0;

    template <class Archive>
    void serialize(Archive& archive, unsigned /*version*/) {
        archive& ranks& digest& loss;
    }
};

/// From x to its square.
Dataset parabola() {
    constexpr Index samples = 100;
    std::vector<float> inputs;
    std::vector<float> targets;
    for (Index sample = 0; sample < samples; ++sample) {
        inputs.push_back(static_cast<float>(sample) / 50 - 1);
        targets.push_back(inputs.back() * inputs.back());
    }
    return {samples, inputs, targets};
}

Outcome train(const mpi::communicator& ranks) {
    const Context context(ranks);
    Network network(
        context,
        Model(1).add(Dense{.size = 32, .activation = Activation::tanh}).add(Dense{.size = 1}));
    Trainer trainer(
        network, {.loss = LossKind::mse, .optimizer = Optimizer::adam, .lr = 0.02F, .batch = 25});
    const FitResult result = trainer.fit(parabola(), {.epochs = 50});
    return {context.ranks(), result.digest, trainer.evaluate(parabola()).loss};
}

}  // namespace

int main(int argc, char** argv) {
    // Ganglion computes on several threads, and calls MPI only from this one.
    const mpi::environment environment(argc, argv, mpi::threading::funneled);
    const mpi::communicator world;
    const bool trains = world.rank() >= world.size() / 2;
    const mpi::communicator half = world.split(trains ? 1 : 0);

    Outcome outcome;
    try {
        if (trains) outcome = train(half);
    } catch (const std::exception& error) {
        // The other half knows nothing of the error, and would wait for ever.
        std::fprintf(stderr, "error: %s\n", error.what());
        MPI_Abort(world, 1);
        return 1;
    }

    mpi::broadcast(world, outcome, world.size() - 1);
    if (world.rank() == 0)
        std::printf("%d of %d ranks trained: digest %016" PRIx64 " loss %.4f\n", outcome.ranks,
                    world.size(), outcome.digest, outcome.loss);
}
