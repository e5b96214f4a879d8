#include "predict/continuations.hpp"

#include <bit>
#include <cstring>

#include "backend/loss_formulas.hpp"
#include "backend/openmp/team.hpp"
#include "predict/sampling.hpp"

namespace ganglion {
namespace {

/// The most tokens of prompts that one step takes.
constexpr Index prompt_piece = 256;

/// Steps come in few sizes, so that their programs can be kept.
Index step_size_for(Index tokens) {
    if (tokens <= 4) return tokens;
    return round_up(
        tokens, std::max<Index>(
                    8, static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(tokens)) / 2)));
}

/// As a training step's loss has it, given the sums of a loss that had no target.
float log_probability(LabelCrossEntropy::State sums, float logit) {
    sums.target = 1;
    sums.weighted = logit;
    return 0 - LabelCrossEntropy::loss(sums);
}

/// A step is a flat list of tokens, in which each sequence has as many as it needs.
class Continuations {
public:
    Continuations(Engine& engine, std::span<Generated> sequences, const ContinuationRules& rules)
        : engine_(engine), sequences_(sequences), rules_(rules), options_(rules.options) {
        Index longest = 0;
        for (const Generated& each : sequences)
            longest = std::max(longest, std::ssize(each.prompt_tokens));
        const Index capacity = std::min(rules.window, longest + options_.count);
        // Padding has the cache's first columns.
        columns_ =
            step_size_for(std::max(prompt_piece, std::min(options_.batch, std::ssize(sequences))));
        while (std::ssize(rows_) < std::min(options_.batch, std::ssize(sequences)) &&
               columns_ + capacity < size_limit - 32)
            rows_.push_back({.first_key = std::exchange(columns_, columns_ + capacity)});
        columns_ = round_up(columns_, 32) +
                   16;  // a power of two would put every feature into one set of a CPU's cache
        step_.cache = &cache_;
    }

    void run() {
        while (refill()) {
            read_prompts();
            draw_tokens();
        }
    }

private:
    /// A sequence that is under way, and its place in the cache.
    struct Row {
        Index first_key;
        std::optional<std::size_t> sequence{};
        std::vector<float> tokens{};  ///< that the model is to see
        Index cached = 0;             ///< how many of them it has seen
    };

    /// Gives each free row the next sequence. Returns whether any row has one.
    bool refill() {
        busy_.clear();
        for (Row& row : rows_) {
            if (!row.sequence && next_ < sequences_.size()) {
                const std::vector<Index>& prompt = sequences_[next_].prompt_tokens;
                row = {row.first_key, next_++, {prompt.begin(), prompt.end()}};
            }
            if (row.sequence) busy_.push_back(&row);
        }
        return !busy_.empty();
    }

    void add_to_step(Row& row, Index count) {
        step_.add_sequence(std::span(row.tokens).subspan(row.cached, count), row.cached,
                           row.first_key);
        row.cached += count;
    }

    void run_step(StepGoal::Kind kind) {
        const Index size = step_size_for(std::ssize(step_.tokens));
        step_.pad_to(size, engine_.graph().positions());
        step_.losses[0].targets.assign(size, -1);
        engine_.run_step({.kind = kind,
                          .share = BatchShare::whole(size),
                          .losses = {{.labels = true}},
                          .only_output = last_.position,
                          .positions = 1,
                          .cache_columns = columns_},
                         step_);
        step_.tokens.clear();
        step_.sequences.clear();
    }

    /// Fills the cache up to each row's last token. These steps compute no logits.
    void read_prompts() {
        for (Row* row : busy_) {
            while (row->cached + 1 < std::ssize(row->tokens)) {
                add_to_step(*row, std::min(std::ssize(row->tokens) - 1 - row->cached,
                                           prompt_piece - std::ssize(step_.tokens)));
                if (std::ssize(step_.tokens) == prompt_piece) run_step(StepGoal::Kind::remember);
            }
        }
        if (!step_.tokens.empty()) run_step(StepGoal::Kind::remember);
    }

    void draw_tokens() {
        for (Row* row : busy_) add_to_step(*row, 1);
        run_step(options_.logprobs ? StepGoal::Kind::score : StepGoal::Kind::predict);
        const Index outputs = last_.output.size();
        const std::vector<float> logits = engine_.collect(last_.position, {0, outputs}, true);
        const std::vector<float> sums =
            options_.logprobs ? engine_.loss_sums() : std::vector<float>();
        const Index work = std::ssize(busy_) * outputs * 10 * stream_cost;
        team_.run(std::ssize(busy_), work, [&](Index i, Scratch& /*unused*/) {
            const std::size_t number = busy_[i]->sequence.value();
            Generated& own = sequences_[number];
            const std::span<const float> its_logits =
                std::span(logits).subspan(i * outputs, outputs);
            own.tokens.push_back(sample_token(
                its_logits.first(rules_.choices), options_, std::ssize(own.tokens),
                stream_of(own.prompt_tokens, static_cast<Index>(number) % options_.samples)));
            if (options_.keep_logits) own.logits.emplace_back(its_logits.begin(), its_logits.end());
            if (!options_.logprobs) return;
            LabelCrossEntropy::State state{};
            std::memcpy(static_cast<void*>(&state), &sums[i * sizeof(state) / sizeof(float)],
                        sizeof(state));
            own.logprobs.push_back(log_probability(state, its_logits[own.tokens.back()]));
        });
        for (Row* row : busy_) advance(*row);
    }

    void advance(Row& row) {
        Generated& own = sequences_[row.sequence.value()];
        own.ended = rules_.has_ended(row.sequence.value());
        if (own.ended || std::ssize(own.tokens) == options_.count) return row.sequence.reset();
        row.tokens.push_back(static_cast<float>(own.tokens.back()));
        if (std::ssize(row.tokens) <= rules_.window) return;
        row.tokens.erase(row.tokens.begin());
        row.cached = 0;
    }

    Engine& engine_;
    std::span<Generated> sequences_;
    const ContinuationRules& rules_;
    const GenerateOptions& options_;
    const GraphNode& last_ = engine_.graph().layers.back();
    Team team_{static_cast<int>(engine_.options().threads), 1000000};
    std::vector<Row> rows_;
    std::vector<Row*> busy_;
    std::size_t next_ = 0;  ///< the first sequence that has not had a row
    Index columns_ = 0;     ///< of the cache
    KeyValueCache cache_;
    StepData step_;
};

}  // namespace

void continue_all(Engine& engine, std::span<Generated> sequences, const ContinuationRules& rules) {
    if (rules.options.count > 0) Continuations(engine, sequences, rules).run();
}

}  // namespace ganglion
