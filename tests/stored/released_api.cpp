// A user's program, written against commit 4d9afea. It uses all of that release's public API, and
// initialises each struct by position. It must keep compiling unchanged, and keep printing
// released_api.txt on any number of ranks.

#include <fstream>
#include <iostream>
#include <numeric>

#include <ganglion/ganglion.hpp>

using namespace ganglion;

namespace {

bool speaks = false;

template <class... Values>
void show(const char* title, const Values&... values) {
    if (!speaks) return;
    std::cout << title << ':';
    ((std::cout << ' ' << values), ...) << '\n';
}

/// It has no catch-all, so it stops compiling if LayerSpec gains an alternative.
struct Describe {
    std::string operator()(const Dense& d) const { return "dense" + std::to_string(*d.grain); }
    std::string operator()(const Dropout& d) const { return "dropout:" + d.name; }
    std::string operator()(const LayerNorm& n) const { return "norm" + std::to_string(*n.grain); }
    std::string operator()(const Conv& c) const { return "conv" + std::to_string(c.filters); }
    std::string operator()(const MaxPool& p) const {
        return "max" + std::to_string(p.stride->rows);
    }
    std::string operator()(const AvgPool& p) const {
        return "avg" + std::to_string(p.kernel.size());
    }
    std::string operator()(const BatchNorm& n) const { return "batch:" + n.name; }
};

struct HalfSquare : Loss {
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        const auto term = [&](Index output, Index sample) {
            const Index at = batch.at(output, sample);
            gradient[at] = batch.outputs[at] - batch.targets[at];
            return gradient[at] * gradient[at] / 2;
        };
        const auto sums = batch.tree.reduce<float>(batch.samples, term, std::plus<>());
        std::copy(sums.begin(), sums.end(), losses.begin());
    }
};

Job make_job(const Path& folder) {
    Model model(Shape(2, 6, 5));
    model.add(Conv{"c", 3, Extent(3, 2), 1, 1, Activation::leaky_relu, 1})
        .add(BatchNorm{"b", Activation::relu, 1e-3F, 0.2F})
        .add(MaxPool{"m", 2, std::nullopt, 0, Activation::identity})
        .add(AvgPool{"a", 2, Extent(1), 0, Activation::sigmoid})
        .add(Dropout{"d", 0.25, Activation::identity})
        .add(Dense{"fc", 8, Activation::gelu_tanh, 2, Connectivity::broadcast, {}, {}})
        .add(Dense{"g", 6, Activation::tanh, 1, Connectivity::ghost, 3, 1})
        .add(LayerNorm{"n", Activation::identity, 1e-4F, 2});
    model.layers.emplace_back(Dense{"out", 3});
    const DataOptions data{DataFiles{"", ""}, {}, 0.25, 1, true, 24, {}, "", {}, "", "", {}};
    const TrainOptions train{LossKind::cross_entropy,
                             Optimizer::adamw,
                             0.01F,
                             0,
                             {0.8, 0.99},
                             1e-6F,
                             0.02F,
                             1.5F,
                             Schedule::cosine,
                             0.001F,
                             {},
                             0.1,
                             1,
                             4,
                             6,
                             2,
                             true};
    const RunOptions run{BackendKind::openmp, 1, "auto", ConvSplit::automatic, Math::exact, 1, 60};
    const OutputOptions output{folder / "run", Interval{2, 0}, 2, 2, {1}, {"fc"}, {"activation"}};
    const FitOptions fit{std::nullopt, 4, output, 600, false, "", std::nullopt};
    return Job{model, data, InitOptions{7, "", {}}, train, run, fit};
}

void use_networks(const Context& context, const Job& job, const Path& folder) {
    Network network(context, job.model, job.run, job.init.seed);
    for (const LayerSpec& spec : network.model().layers) show("spec", std::visit(Describe(), spec));
    const Data data = load_data(job);
    Trainer trainer(network, job.train);
    show("step", trainer.step(data.train));
    show("steps", trainer.steps());
    const FitResult fitted = trainer.fit(data, FitOptions{std::nullopt, 4});
    const Score score = trainer.evaluate(*data.test);
    show("fit", fitted.finished, fitted.steps, *fitted.loss, fitted.test->loss, fitted.digest,
         score.loss, *score.accuracy, trainer.losses().size());
    trainer.save(folder / "saved.h5");
    trainer.load(folder / "saved.h5");

    Network loaded = load_network(context, folder / "saved.h5", RunOptions{BackendKind::reference});
    show("predict", loaded.predict(std::vector<float>(60, 0.5F))[0], loaded.digest());
    for (const Layer& layer : loaded.layers()) {
        show("layer", layer.name(), layer.type(), layer.shape().size(), layer.size(),
             layer.weight_count(), context.communicator().sum(layer.local_neurons().size()));
    }
    const Layer ghost = loaded.layer("g");
    const Neuron neuron = ghost.neuron(0);
    show("neuron", neuron.index(), neuron.owner(), neuron.inputs().size(),
         neuron.fetch_weights()[1], ghost.ghost_top().size() == ghost.ghost_bottom().size());
    if (neuron.is_local()) show("own", neuron.weights()[1], neuron.bias(), neuron.activations()[0]);

    load_weights(loaded, folder / "saved.h5", {"out"});
    Trainer own(loaded, TrainOptions{LossKind::custom}, std::make_unique<HalfSquare>());
    show("own loss", own.fit(data.train).digest);
    stop_on_signals();
    request_stop();
    show("stopped", own.fit(data.train, FitOptions{9}).finished);
    const Network ghosts(
        context, Model(4).add(Dense{"", 8}).add(Dense{"", 8}).add(Dense{"", 2}).ghost(2, 1));
    show("ghost model", ghosts.model().blocks, ghosts.model().halo, blocks_from_ranks);
}

void use_commands(const Context& context, const Job& job, const Path& folder) {
    const Job parsed = parse_job(to_toml(job), folder / "job.toml", {"train.lr=0.01"});
    const FitResult result = run_job(context, parsed);
    const Comparison comparison =
        diff(result.checkpoint, folder / "saved.h5", DiffOptions{0.0, 0.0, true, {"fc"}});
    const Verification verified = verify(context, job, 2);
    show("job", result.digest, comparison.identical(), comparison.tensors.size(),
         verified.identical, verified.digest);
    const PredictOptions options{folder / "out.h5", "fc", {Range{0, 2}}, job.run};
    const Dataset samples(2, std::vector<float>(120, 0.25F), {0, 2});
    show("predicted", predict(context, result.checkpoint, samples, options)->loss);
    const Benchmark timed = bench(context, job, 0);
    const LaunchPlan plan = plan_launch(job, 4);
    show("plan", timed.weights, timed.layers.size(), plan.bytes_sent_per_step, plan.layers[0].unit,
         plan.each_rank[0].neurons.size(), busy_settings(job, {4}).size());
    context.communicator().on_first_rank([&] { write_schedule(job, 2, folder / "schedule.txt"); });

    const Difference first{1, "fc", "weight", "/p", "", {0}, 2, 3, 4, 0.5, 0.25, 5};
    const Comparison made{first, {TensorDifferences{1, "/p", "", 2, 3, 0.5, 0.25}}, {"a"}, {"b"}};
    const Verification verdict{made, false, 1, 2, 3, "loose"};
    const Benchmark figures{1,   2, 3, "x", 0.1, 0.2,
                            0.3, 4, 5, 6,   7,   {{"n", "t", 0.1, 0.2, 0.3, 8}}};
    const LaunchPlan launch{1, 2, 3, 4, 5, 0.5, {{"n", "rows", 6}}, {{{Range{0, 1}}, 7, 8.0, 9}}};
    const FitResult fit{true, 1, 0.5F, Score{0.25, 0.75}, 2, "file"};
    show("fields", *verdict.comparison.first->ulps, verdict.tolerance, figures.weights,
         figures.layers[0].bytes_sent, launch.layers[0].busy_ranks,
         launch.each_rank[0].traffic_bytes, *fit.test->accuracy, fit.checkpoint);
}

void use_data(const Context& context, const Path& folder) {
    context.communicator().on_first_rank([&] {
        std::ofstream(folder / "t.csv") << "id;a;b;kind\nx;1;2;cat\ny;3;5;dog\n";
        std::ofstream(folder / "p.csv") << "b,a,kind\n2,1,cat\n4,4,dog\n";
        std::ofstream(folder / "t.toml")
            << "layer = [{ type = 'dense', size = 2 }]\nmodel = { input = 2 }\n"
               "data = { train = 't.csv', id = 'id' }\noutput = { dir = 'table' }\n";
    });
    const Job job = read_job(folder / "t.toml", {"train.steps=1"});
    const Dataset table = load_table(job.data.train, job.data);
    const Dataset part = table.subset({1}).scaled(Scaling{1, {1, 1}, {2, 2}});
    std::array<float, 3> values{};
    part.read_inputs(0, {0, 2}, values.data());
    part.read_targets(0, {0, 1}, &values[2]);
    const DataNames names{table.names().columns, table.names().labels, table.names().classes};
    show("table", part.size(), part.features(), part.target_width(), part.row(0), part.id(0),
         values[1], values[2], part.scaling().mean[0], names.classes[1], table.digest(),
         !table.notes().empty(),
         std::is_member_function_pointer_v<decltype(&Dataset::channels_first)>);
    const Path checkpoint = run_job(context, job).checkpoint;
    const Data both{load_for_prediction(context, checkpoint, DataFiles{folder / "p.csv"}),
                    load_dataset(folder / "p.csv"), DataOptions{}};
    both.train.read_inputs(0, {0, 1}, values.data());
    show("by name", values[0], both.test->size());
    try {
        read_job(folder / "t.toml", {"train.lr=-1"});
    } catch (const InputError& error) {
        const SettingError setting = on_all_ranks(SettingError("key", "is wrong"));
        const Error& base = RunError("failed");
        show("errors", error.on_all_ranks, setting.key, setting.on_all_ranks,
             base.what() != nullptr);
    }
}

template <class Operator, Form How = Form::optimised>
void use_reduction(const Communicator& ranks) {
    const Range own = even_part(6, ranks.size(), ranks.rank());
    std::vector<double> x(own.size());
    std::iota(x.begin(), x.end(), static_cast<double>(own.begin + 1));
    Reduction<double, Operator, How> reduction(ReductionTree(ranks, own.size()), all_ranks, {});
    const auto y = reduction.evaluate(x)[0];
    std::vector<double> gradient(x.size());
    reduction.forward(x, 1);
    reduction.backward_once(std::span(&y, 1), gradient);
    const double once = gradient[0];
    reduction.forward(x);
    reduction.backward(std::span(&y, 1), gradient);
    check_adjoint(Operator(), std::vector{1.0, 3.0}, y, 1e-9);
    show("reduction", once, derive_gradient(Operator(), std::vector{1.0, 3.0}, y)[1]);
}

void use_collectives(const Communicator& ranks) {
    using Map = Collective<double>;
    std::array maps{Map::broadcast(ranks, 1, 0),
                    Map::reduce(ranks, 1, 0),
                    Map::all_reduce(ranks, 1),
                    Map::scan(ranks, 1),
                    Map::gather(ranks, 1, 0),
                    Map::scatter(ranks, 1, 0),
                    Map::all_gather(ranks, 1),
                    Map::reduce_scatter(ranks, 1),
                    Map::halo_exchange(ranks, 1, 1, true),
                    Map::all_to_all(ranks, std::vector<Index>(ranks.size(), 1))};
    for (Map& map : maps) {
        std::vector<double> x(map.input_size(), 1);
        std::vector<double> y(map.output_size());
        std::vector<double> gradient(x.size());
        map.forward(x, y);
        map.backward(std::vector<double>(y.size(), 1), gradient);
        const auto total = [&](const std::vector<double>& values) {
            return ranks.sum(
                static_cast<Index>(std::accumulate(values.begin(), values.end(), 0.0)));
        };
        show("adjoint", total(y) == total(gradient));
    }
    auto out = Collective<float>::send(ranks, 1, ranks.rank(), 5);
    auto in = Collective<float>::receive(ranks, 1, ranks.rank(), 5);
    std::array<float, 3> values{2, 0, 0};
    out.start_forward({values.data(), 1}, {});
    in.forward({}, {&values[1], 1});
    out.wait();
    in.start_backward({&values[1], 1}, {});
    out.backward({}, {&values[2], 1});
    in.wait();
    show("point to point", values[2]);
}

void use_messages(const Communicator& world) {
    const Communicator ranks = Communicator(world.native()).split(0).subgroup(0);
    ranks.set_message_limit(3);
    ranks.set_stall_timeout(50);
    ranks.set_checking(true);
    ranks.require_same("this");
    ranks.agree([] {});
    ranks.barrier();
    std::array<std::uint64_t, 2> words{ranks.rank() == 0 ? 5U : 0U, 0};
    ranks.sum(words);
    Messages messages(ranks);
    messages.send(ranks.rank(), std::as_bytes(std::span(words).first(1)), 2);
    messages.receive(ranks.rank(), std::as_writable_bytes(std::span(words).last(1)), 2);
    messages.wait();
    const Traffic traffic{ranks.traffic().bytes_sent, ranks.traffic().seconds};
    show("messages", words[1], traffic.bytes_sent, ranks.message_limit(), ranks.stall_timeout(),
         ranks.checking(), ranks.next_serial(), ranks.max(4), ranks.node().size() > 0,
         ranks.all_gather('a')[0], ranks.all_to_all(std::vector<Index>(ranks.size(), 3))[0]);

    ReductionTree tree(ranks, ranks.rank() == 0 ? 4 : 0, 2);
    std::vector<std::byte> all(ranks.rank() == 0 ? 4 : 0);
    std::vector<std::byte> own(all.size(), std::byte{9});
    tree.gather(own, all, 0);
    tree.scatter(all, own, 0);
    tree.broadcast(std::as_writable_bytes(std::span(words)), 0);
    const auto count = [](Range leaves, auto sums) { sums[0] = static_cast<int>(leaves.size()); };
    const int leaves = tree.reduce_subtrees<int>(1, count, std::plus<>())[0];
    show("tree", tree.size(), tree.grain(), tree.elements(0).end, tree.communicator().rank(),
         leaves, tree.sum_subtrees(1, count)[0]);
}

void use_arithmetic() {
    using Tracked = math::Tracked<double>;
    Tracked::restart();
    const Tracked x = 2.0;
    const Tracked y =
        math::exp(x) * math::log(x) + math::sqrt(x) / math::abs(-x) - Tracked::record(1, x, 0.5);
    y.gradient() = 1;
    Tracked::sweep();
    show("math", y.value(), x.gradient(), math::sigmoid(1.0F), math::tanh(1.0F), math::sign(-2.0),
         math::sin_half_pi(0.5), math::power(2, 10), !version().empty());
    const Range range = intersect(Range{0, 5}.shifted(1), Range{2, 9});
    const Residual<float> residual{1, Located<float>{2, 3}};
    const Moments<float> moments{4, 5};
    show("shapes", range.size(), range.contains(2), range.empty(), divide_up(5, 2), round_up(5, 2),
         Shape(3).image, residual.largest.index, moments.variance, HasAdjoint<Needs<true, true>>);
}

}  // namespace

int main(int argc, char** argv) {
    Context everyone(argc, argv);
    Context context(MPI_COMM_WORLD);
    context.quiet = true;
    context.say("nothing");
    speaks = context.rank() == 0;
    try {
        std::string folder = std::filesystem::current_path();
        context.communicator().broadcast(folder, context.ranks() - 1);
        use_networks(context, make_job(folder), folder);
        use_commands(context, make_job(folder), folder);
        use_data(context, folder);
        const Communicator& ranks = context.communicator();
        use_reduction<Sum>(ranks);
        use_reduction<Product, Form::derived>(ranks);
        use_reduction<Max>(ranks);
        use_reduction<Min>(ranks);
        use_reduction<ArgMax>(ranks);
        use_reduction<ArgMin>(ranks);
        use_reduction<LogSumExp>(ranks);
        use_reduction<L2Norm>(ranks);
        use_reduction<MeanVariance>(ranks);
        use_reduction<L1Max>(ranks);
        use_collectives(ranks);
        use_messages(ranks);
        use_arithmetic();
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << '\n';
        everyone.abort(1);
    }
}
