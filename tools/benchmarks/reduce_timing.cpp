// Repeats one way of reducing, forward and backward, and prints the seconds of a repeat.
// Usage: reduce_timing derived|optimised|mpi REPEATS. reductions.py launches it.

#include <chrono>
#include <cstdio>

#include <ganglion/ganglion.hpp>

namespace {

using namespace ganglion;

constexpr Index elements = 256;  // on each rank
constexpr Index width = 64;

template <Form How>
std::function<void()> differentiable(const Communicator& ranks, const std::vector<float>& x,
                                     std::vector<float>& gradient) {
    auto sum = std::make_shared<Reduction<float, Sum, How>>(ReductionTree(ranks, elements, 32), 0);
    return [&, sum] { sum->backward(sum->forward(x, width), gradient); };
}

/// The same work with no promise about the order, and so about the bits.
std::function<void()> plain(const Communicator& ranks, const std::vector<float>& x,
                            std::vector<float>& gradient) {
    return [&] {
        std::array<float, width> sums{};
        for (std::size_t i = 0; i < x.size(); i += width) {
            for (Index column = 0; column < width; ++column) sums[column] += x[i + column];
        }
        MPI_Allreduce(MPI_IN_PLACE, sums.data(), width, MPI_FLOAT, MPI_SUM, ranks.native());
        for (std::size_t i = 0; i < x.size(); i += width) {
            for (Index column = 0; column < width; ++column) gradient[i + column] += sums[column];
        }
    };
}

}  // namespace

int main(int argc, char** argv) {
    const Context context(argc, argv);
    if (argc != 3) return 2;
    const Communicator& ranks = context.communicator();
    const std::string way = argv[1];
    const int repeats = std::stoi(argv[2]);
    const std::vector<float> x(elements * width, 1);
    std::vector<float> gradient(x.size());
    auto* make = way == "derived" ? differentiable<Form::derived> : differentiable<Form::optimised>;
    const std::function<void()> once = (way == "mpi" ? plain : make)(ranks, x, gradient);
    once();
    ranks.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat) once();
    ranks.barrier();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    if (context.rank() == 0) std::printf("%g\n", seconds.count() / std::max(repeats, 1));
}
