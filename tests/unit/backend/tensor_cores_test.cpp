// Which kernel an emulated GPU gives a task in bfloat16, and that a wrong one never gets through.

#include "backend/cuda/bfloat16/cublas_lt.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulator/emulator.hpp"
#include "tests/support/gpu_guises.hpp"

namespace ganglion::testing {
namespace {

/// An emulated GPU of some generation, for as long as this lives.
class GpuOfGeneration {
public:
    explicit GpuOfGeneration(int generation, Math math = Math::exact)
        : before_(std::exchange(emulator::settings().generation, generation)),
          backend_(make_backend({.backend = BackendKind::cuda, .math = math})) {}
    GpuOfGeneration(const GpuOfGeneration&) = delete;
    GpuOfGeneration& operator=(const GpuOfGeneration&) = delete;
    ~GpuOfGeneration() { emulator::settings().generation = before_; }

    Backend& backend() const { return *backend_; }
    const std::string& latest_kernel() const {
        return dynamic_cast<gpu::CudaBackend&>(*backend_).tensor_cores().latest_kernel();
    }

private:
    int before_;
    std::unique_ptr<Backend> backend_;
};

/// A dense layer's forward product, with `size` neurons and samples.
std::vector<float> square_product(Backend& backend, Index size, Index terms, Index leaf,
                                  Precision stored = Precision::float32) {
    Draws draws(1);
    const Buffer weights = uploaded(backend, draws.reals(size * terms));
    const Buffer inputs = uploaded(backend, draws.reals(size * terms));
    const Buffer sums = backend.allocate(size * size);
    const ProductFactor left{weights.get(), {{size, terms}}, {{leaf, 1}}, leaf};
    const ProductFactor right{inputs.get(), {{size, 1}}, {{leaf, size}}, leaf * size};
    const ProductResult out{.data = sums.get(), .rows = {{size, size}}, .precision = stored};
    backend.run(RoundedProduct{left, right, terms, out});
    std::vector<float> results;
    append(results, backend, sums, size * size);
    return results;
}

void check_kernel(const GpuOfGeneration& gpu, const std::string& name, Index size, Index terms,
                  Index leaf, Precision stored = Precision::float32) {
    BOOST_TEST(same_bits(square_product(gpu.backend(), size, terms, leaf, stored),
                         square_product(*reference_backend(), size, terms, leaf, stored)));
    BOOST_TEST(gpu.latest_kernel() == name);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(tensor_cores)

BOOST_AUTO_TEST_CASE(each_generation_takes_its_best_kernel) {
    const GpuOfGeneration hopper(9);
    check_kernel(hopper, "wgmma on 64 columns", 8, 40, 40);
    check_kernel(hopper, "wgmma on 128 columns", 72, 128, 64);
    BOOST_TEST(!hopper.backend().take_note());
    const GpuOfGeneration blackwell(10);
    check_kernel(blackwell, "mma.sync on 128 columns", 72, 128, 64);
}

BOOST_AUTO_TEST_CASE(a_library_kernel_that_splits_the_terms_fails_its_trial) {
    const GpuOfGeneration gpu(9);
    for (const Index terms : {64, 200, 1024}) {
        check_kernel(gpu, "cuBLASLt's choice 2", 64, terms, terms, Precision::bfloat16);
    }
    check_kernel(gpu, "cuBLASLt's choice 2", 65, 64, 64);
}

BOOST_AUTO_TEST_CASE(a_library_kernel_that_reads_the_wrong_leaf_fails_its_trial) {
    const GpuOfGeneration gpu(9);
    gpu::Device& device = device_of(gpu.backend());
    constexpr Index size = 64;
    const Buffer sums = gpu.backend().allocate(size * size);
    const ProductFactor factor{.lines = {{size, 2 * size}},
                               .terms = {{size, 1}},
                               .leaf_stride = size,
                               .precision = Precision::bfloat16};
    const ProductResult out{sums.get(), {{size, size}}};
    const RoundedProduct task{factor, factor, 2 * size, out};
    const gpu::ProductTrial trial(gpu.backend(), device, task);
    const auto library = gpu::CublasLt::open(device);
    std::vector<bool> passes;
    for (const gpu::ProductKernel& kernel : library->kernels(task))
        passes.push_back(trial.passes(kernel));
    BOOST_TEST(passes == std::vector({false, false, true}));
}

BOOST_AUTO_TEST_CASE(timing_chooses_among_the_kernels_that_pass) {
    const GpuOfGeneration gpu(9);
    device_of(gpu.backend()).least_timed_work = 1;
    BOOST_TEST(same_bits(square_product(gpu.backend(), 64, 128, 64),
                         square_product(*reference_backend(), 64, 128, 64)));
    BOOST_TEST(gpu.latest_kernel() != "ordinary cores");
}

BOOST_AUTO_TEST_CASE(an_a100_uses_its_ordinary_cores_and_says_so_once) {
    const GpuOfGeneration gpu(8);
    // One term cannot show the difference, but the trial of the instruction does.
    check_kernel(gpu, "ordinary cores", 1, 1, 1);
    BOOST_TEST(gpu.backend().take_note().value_or("").find("hundreds of times slower") !=
               std::string::npos);
    for (const KernelTrial& trial : bfloat16_trials()) {
        for (int round = 0; round < 2; ++round) {
            BOOST_TEST_INFO(trial.name << ", round " << round);
            BOOST_TEST(same_bits(trial.run(gpu.backend(), Draws(round)),
                                 trial.run(*reference_backend(), Draws(round))));
        }
    }
    BOOST_TEST(!gpu.backend().take_note());
}

BOOST_AUTO_TEST_CASE(fast_math_lets_an_a100_use_its_tensor_cores) {
    const GpuOfGeneration gpu(8, Math::fast);
    const std::vector<float> found = square_product(gpu.backend(), 16, 200, 200);
    const std::vector<float> exact = square_product(*reference_backend(), 16, 200, 200);
    BOOST_TEST(gpu.latest_kernel() == "mma.sync on 64 columns");
    BOOST_TEST(!same_bits(found, exact));
    for (std::size_t i = 0; i < exact.size(); ++i)
        BOOST_REQUIRE(std::abs(found[i] - exact[i]) < 1e-4);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
