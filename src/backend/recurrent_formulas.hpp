#pragma once

// One position of an LSTM or a GRU, for every sample. A row is a neuron, and a column is a sample.
// A neuron's gates have consecutive rows, in PyTorch's order.

#include <ganglion/math.hpp>

#include "backend/bfloat16.hpp"
#include "backend/sequence.hpp"

namespace ganglion {

/// What both passes read. Its arrays are [row][token].
struct RecurrentStep {
    Operand<const Sequence> sequences;
    In from_input;   ///< each gate's term from the layer's input
    Out from_state;  ///< and from the output at the position before
    Out memory;      ///< at the position before: an LSTM's cell, or a GRU's output
    int gates;       ///< 4 for an LSTM, and 3 for a GRU
    int direction;   ///< 1, or -1 in reverse
    Index position;
    Index length;
    Index samples;

    /// The activated gates of one neuron and token, and what follows from them.
    struct Cell {
        float gate[4];
        float before;  ///< its `memory`
        float
            candidate;  ///< an LSTM's tanh of its cell, or a GRU's recurrent term of its last gate
        float memory;   ///< for the next position
        float output;
    };

    constexpr Index token(Index sample) const { return sample * length + position; }
    constexpr Index at(Index row, Index sample) const {
        return row * samples * length + token(sample);
    }
    /// Whether the next position in its direction is of the same sequence.
    constexpr bool continues(Index sample) const {
        const Sequence own = sequences[token(sample)];
        return Range{own.first_token, own.end_token()}.contains(token(sample) + direction);
    }

    GANGLION_EVERYWHERE Cell cell(Index neuron, Index sample) const {
        const auto place = [&](int gate) { return at(gates * neuron + gate, sample); };
        const auto sum = [&](int gate) {
            return from_input[place(gate)] + from_state[place(gate)];
        };
        const float before = memory[at(neuron, sample)];
        const float first = math::sigmoid(sum(0));
        const float second = math::sigmoid(sum(1));
        if (gates == 3) {
            const float fresh = math::tanh(from_input[place(2)] + first * from_state[place(2)]);
            const float output = (1 - second) * fresh + second * before;
            return {{first, second, fresh, 0}, before, from_state[place(2)], output, output};
        }
        const float fresh = math::tanh(sum(2));
        const float open = math::sigmoid(sum(3));
        const float kept = second * before + first * fresh;
        const float squashed = math::tanh(kept);
        return {{first, second, fresh, open}, before, squashed, kept, open * squashed};
    }
};

struct RecurrentForward : RecurrentStep {
    In products;   ///< [gate's row][sample]: this position's part of `from_state`
    Out outputs;   ///< [neuron][token]
    Out previous;  ///< the same at the position before, which is 0 at the start of a sequence
    Out carried;   ///< [neuron][sample]: the next position's part of that

    GANGLION_EVERYWHERE void operator()(Index neuron, Index sample) const {
        for (Index row = gates * neuron; row < gates * (neuron + 1); ++row)
            from_state[at(row, sample)] = products[row * samples + sample];
        const Cell own = cell(neuron, sample);
        outputs[at(neuron, sample)] = own.output;
        carried[neuron * samples + sample] = continues(sample) ? own.output : 0;
        if (!continues(sample)) return;
        previous[at(neuron, sample) + direction] = own.output;
        memory[at(neuron, sample) + direction] = own.memory;
    }

    static constexpr const char* name = "recurrent_forward";
    void operands(const auto& visit) {
        visit.reads(from_input, products, sequences)
            .updates(from_state, memory, outputs, previous)
            .writes(carried);
    }
};

struct RecurrentBackward : RecurrentStep {
    In delta;           ///< [neuron][token]
    In through_gates;   ///< [neuron][sample]: the output's gradient from the next position's gates
    Out memory_slopes;  ///< [neuron][sample]: that of `memory`, from the next position and then for
                        ///< the one before
    Out input_slopes;   ///< the gradient of `from_input`
    Out state_slopes;   ///< that of `from_state`
    Out products;       ///< [gate's row][sample]: this position's part of that

    GANGLION_EVERYWHERE void operator()(Index neuron, Index sample) const {
        const Cell own = cell(neuron, sample);
        const Index i = neuron * samples + sample;
        const float later = continues(sample) ? memory_slopes[i] : 0;
        const float output = delta[at(neuron, sample)] + (continues(sample) ? through_gates[i] : 0);
        const auto put = [&](int gate, float slope, float factor) {
            const Index row = gates * neuron + gate;
            input_slopes[at(row, sample)] = slope;
            state_slopes[at(row, sample)] = products[row * samples + sample] = slope * factor;
        };
        const auto opening = [&](int gate) { return own.gate[gate] * (1 - own.gate[gate]); };
        const float bend = (1 - own.gate[2]) * (1 + own.gate[2]);
        const float kept =
            gates == 3 ? output + later
                       : later + output * own.gate[3] * ((1 - own.candidate) * (1 + own.candidate));
        memory_slopes[i] = kept * own.gate[1];
        if (gates == 3) {
            const float fresh = kept * (1 - own.gate[1]) * bend;
            put(0, fresh * own.candidate * opening(0), 1);
            put(1, kept * (own.before - own.gate[2]) * opening(1), 1);
            return put(2, fresh, own.gate[0]);
        }
        put(0, kept * own.gate[2] * opening(0), 1);
        put(1, kept * own.before * opening(1), 1);
        put(2, kept * own.gate[0] * bend, 1);
        put(3, output * own.candidate * opening(3), 1);
    }

    static constexpr const char* name = "recurrent_backward";
    void operands(const auto& visit) {
        visit.reads(from_input, from_state, memory, delta, through_gates, sequences)
            .updates(memory_slopes, input_slopes, state_slopes)
            .writes(products);
    }
};

}  // namespace ganglion
