#include "program/builder.hpp"

namespace ganglion {

View ProgramBuilder::tensor(const Layout& layout, Index width, Precision precision) {
    const Boxes& boxes = layout.boxes[step.rank];
    const Box inside = whole(layout.shape);
    const bool padded = std::any_of(boxes.begin(), boxes.end(),
                                    [&](const Box& box) { return !inside.contains(box); });
    return program.add_tensor({.boxes = boxes,
                               .order = layout.order,
                               .samples = width,
                               .type = type_of(precision),
                               .sharing = padded ? Sharing::same_boxes : Sharing::any,
                               .inside = inside});
}

View ProgramBuilder::tensor(const Boxes& boxes, Order order, Index width, Precision precision) {
    return program.add_tensor({boxes, order, width, type_of(precision)});
}

View ProgramBuilder::scratch(Index count, ValueType type) {
    return program.add_tensor({.boxes = {Box{{0, count}}}, .type = type});
}

View ProgramBuilder::unrounded(const View& stored) {
    if (stored.precision() == Precision::float32) return stored;
    return tensor(stored.plan().boxes, stored.plan().order, stored.plan().samples);
}

View ProgramBuilder::load(const Feed& feed, Index floats, ValueType type) {
    View to = scratch(floats, type);
    add(Load{feed, Strided(to).data, floats});
    return to;
}

TensorId ProgramBuilder::keep(const View& view) {
    view.plan().is_result = true;
    return view.tensor();
}

View ProgramBuilder::zeros(Index floats) {
    View& view = zeros_[floats];
    if (!view) (view = scratch(floats).named(nullptr, "zeros")).plan().sharing = Sharing::none;
    return view;
}

View ProgramBuilder::constants(const std::vector<float>& values) {
    if (values.empty()) return {};
    TensorId& id = program.constants[values];
    if (id == TensorId::none) {
        id = scratch(std::ssize(values)).named(nullptr, "constants").tensor();
        program[id].sharing = Sharing::none;
    }
    return program.view(id);
}

View ProgramBuilder::sequences(Index length) {
    constexpr Index floats = sizeof(Sequence) / sizeof(float);
    View& view = sequences_[{origin.microbatch, length}];
    if (!view)
        view = load(sequence_feed(length), floats * slots().size() * length, ValueType::record)
                   .named(nullptr, "sequences");
    return view;
}

View ProgramBuilder::angles(const Rotation& rotation) {
    View& view = angles_[{rotation, origin.microbatch, positions}];
    if (!view)
        view = load(AngleFeed{rotation, sequence_feed(positions)}, rotation.size * samples())
                   .named(nullptr, "angles");
    return view;
}

View ProgramBuilder::kept_by(Home home, std::size_t owner, std::size_t which, Index count,
                             Precision precision) {
    View& view = elsewhere_[{home, owner, which}];
    if (!view)
        view = program.add_tensor({.boxes = {Box{{0, count}}},
                                   .type = type_of(precision),
                                   .home = home,
                                   .owner = owner,
                                   .which = which});
    return view;
}

View ProgramBuilder::values(const ParameterLayout& parameter) {
    return kept_by(Home::parameter, parameter.index, 0, parameter.count, parameter.precision)
        .named(parameter.layer, parameter.name().c_str());
}

View ProgramBuilder::optimizer_array(const ParameterLayout& parameter, Index which) {
    if (which >= step.goal.optimizer_arrays) return {};
    return kept_by(Home::optimizer, parameter.index, which, parameter.shard_floats)
        .named(parameter.layer, parameter.name().c_str(), which == 0 ? "_mean" : "_mean_square");
}

View ProgramBuilder::cache(const GraphNode& layer, Index count) {
    return kept_by(Home::cache, layer.position, 0, count, layer.precision).named(&layer, "cache");
}

View ProgramBuilder::halted() { return kept_by(Home::halt_flag, 0, 0, 1).named(nullptr, "halted"); }

View ProgramBuilder::gradient(const ParameterLayout& parameter) {
    if (!parameter.trained()) return scratch(parameter.count);
    View& view = gradients_[parameter.index];
    if (view) return view;
    // The padding of a matrix is never written, and has to be zero.
    TensorPlan plan{.boxes = {Box{{0, parameter.count}}},
                    .sharing = Sharing::gradient,
                    .shapes = {parameter.count}};
    for (const MatrixBlock& matrix : parameter.matrices)
        plan.shapes.insert(plan.shapes.end(), {matrix.rows.size(), matrix.columns.size()});
    return view = program.add_tensor(std::move(plan))
                      .named(parameter.layer, parameter.name().c_str(), "_grad");
}

View ProgramBuilder::take_gradient(const ParameterLayout& parameter) {
    View view = gradient(parameter);
    gradients_.erase(parameter.index);
    return view;
}

void ProgramBuilder::load_numbers() {
    const Index floats = numbers_floats + std::ssize(step.parameters) * rule_floats;
    numbers_ = load(NumbersFeed{}, floats, ValueType::record).named(nullptr, "numbers");
    program.results.numbers = keep(numbers_);
}

FinishMessages ProgramBuilder::start(Peers peers, std::vector<Message> sends,
                                     std::vector<Message> receives) {
    MessageList list{peers, program.message_lists++, std::move(sends), std::move(receives)};
    add(StartMessages{list});
    return {std::move(list)};
}

void ProgramBuilder::exchange(const ExchangeRoute& route, const Views& terms, const View& to) {
    if (route.moves_nothing) return;
    const Exchange both{&route, std::vector<Operand<void>>(terms.begin(), terms.end()), to};
    add(StartExchange{both});
    add(FinishExchange{both});
}

View ProgramBuilder::fetch(const ExchangeRoute& route, const View& from,
                           std::optional<Precision> precision) {
    const Precision wanted = precision.value_or(from.precision());
    const bool stays = route.in_place(step.rank) && wanted == from.precision();
    View to = stays ? from : tensor(route.to, from.plan().samples, wanted);
    if (route.moves_nothing && !stays) copy(from, to);
    exchange(route, {from}, to);
    return to;
}

void ProgramBuilder::start_strand(Index floats) {
    origin.strand = program.strand_floats.size();
    program.strand_floats.push_back(floats);
}

}  // namespace ganglion
