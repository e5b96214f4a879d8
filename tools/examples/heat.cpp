// Recovers the conductivities of a ring of two metals from one temperature reading, by gradient
// descent through a distributed solver. It prints the same digits on any number of ranks.
//
//     mpirun -n 3 build/tools/heat

#include <cstdio>

#include <ganglion/ganglion.hpp>

namespace {

using namespace ganglion;
using Field = std::vector<double>;
using Metals = std::array<double, 2>;

constexpr Index cells = 48;
constexpr int time_steps = 30;

/// Explicit finite volumes. Face i lies between cells i and i + 1.
class Solver {
public:
    explicit Solver(const Communicator& ranks)
        : own_(even_part(cells, ranks.size(), ranks.rank())),
          size_(own_.size()),
          halo_(Collective<double>::halo_exchange(ranks, size_, 1, true)),
          over_cells_(ReductionTree(ranks, size_)) {}

    Index size() const { return size_; }

    Field forward(const Metals& conductivity) {
        Field heat;
        for (Index cell = own_.begin; cell < own_.end; ++cell)
            heat.push_back(cell % 24 / 6 == 1 ? 1 : 0);
        slopes_.assign(time_steps, Field(size_));
        Field padded(size_ + 2);
        Field flux(size_);
        for (Field& slope : slopes_) {
            halo_.forward(heat, padded);
            for (Index i = 0; i < size_; ++i) {
                slope[i] = padded[i + 2] - padded[i + 1];
                flux[i] = conductivity[metal(i)] * slope[i];
            }
            halo_.forward(flux, padded);
            for (Index i = 0; i < size_; ++i) heat[i] += padded[i + 1] - padded[i];
        }
        return heat;
    }

    /// The same lines in reverse. It takes the gradient for the last temperatures.
    Metals backward(const Metals& conductivity, Field heat_gradient) {
        Field by_metal(2 * size_);
        for (auto slope = slopes_.rbegin(); slope != slopes_.rend(); ++slope) {
            Field flux_gradient = difference_adjoint(heat_gradient, 0);
            for (Index i = 0; i < size_; ++i) {
                by_metal[2 * i + metal(i)] += flux_gradient[i] * (*slope)[i];
                flux_gradient[i] *= conductivity[metal(i)];
            }
            const Field change = difference_adjoint(flux_gradient, 1);
            for (Index i = 0; i < size_; ++i) heat_gradient[i] += change[i];
        }
        const auto sums = over_cells_.evaluate(by_metal, 2);
        return {sums[0], sums[1]};
    }

private:
    Index metal(Index local) const { return (own_.begin + local) * 2 / cells; }

    /// Of a halo exchange followed by padded[i + first + 1] - padded[i + first].
    Field difference_adjoint(const Field& gradient, Index first) {
        Field padded(size_ + 2);
        for (Index i = 0; i < size_; ++i) {
            padded[i + first + 1] += gradient[i];
            padded[i + first] -= gradient[i];
        }
        Field result(size_);
        halo_.backward(padded, result);
        return result;
    }

    Range own_;
    Index size_;
    Collective<double> halo_;
    Reduction<double, Sum> over_cells_;
    std::vector<Field> slopes_;
};

}  // namespace

int main(int argc, char** argv) {
    const Context context(argc, argv);
    Solver solver(context.communicator());
    Reduction<double, L1Max> misfit(ReductionTree(context.communicator(), solver.size()));
    const Field reading = solver.forward({0.12, 0.37});

    Metals guess{0.25, 0.25};
    double stride = 0.02;
    for (int round = 0; round <= 150; ++round, stride *= 0.93) {
        Field residual = solver.forward(guess);
        for (Index i = 0; i < solver.size(); ++i) residual[i] -= reading[i];
        const Residual<double> norms = misfit.forward(residual)[0];
        if (context.rank() == 0 && round % 25 == 0) {
            std::printf("round %3d  misfit %.3e  conductivities %.17g %.17g\n", round,
                        norms.l1 / cells + norms.largest.value, guess[0], guess[1]);
        }
        Field gradient(solver.size());
        misfit.backward_once(std::array{Residual<double>{1.0 / cells, {1, 0}}}, gradient);
        const Metals slope = solver.backward(guess, gradient);
        // This misfit is steep right up to its minimum, so the steps must shrink by themselves.
        const double length = math::sqrt(slope[0] * slope[0] + slope[1] * slope[1]);
        for (const std::size_t metal : {0, 1})
            guess[metal] -= length > 0 ? stride * slope[metal] / length : 0;
    }
}
