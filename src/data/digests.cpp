#include "data/digests.hpp"

#include <ganglion/float_mode.hpp>

#include "data/array.hpp"
#include "data/examples.hpp"

namespace ganglion {
namespace {

/// The digest of some zeros. The hash of an element's index has no sum in closed form, so each zero
/// costs one hash. AVX2 saves a third of that time, and GCC can choose it at run time.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
[[gnu::target_clones("avx2", "default")]]
#endif
Digest
digest_of_zeros(Range indices) {
    Digest sum = 0;
    for (Index index = indices.begin; index < indices.end; ++index) sum += element_hash(index, 0);
    return sum;
}

/// Finds each sample's part of the digest of a dataset's inputs, and of that of its targets.
class SampleHasher {
public:
    explicit SampleHasher(const Dataset& data) : data_(data) {}

    std::array<Digest, 2> parts_of(Index sample) {
        if (const Examples* examples = examples_of(data_)) return parts_of(*examples, sample);
        const Array& inputs = data_.input_array().digested();
        return {
            data_.scaling().precise_mean.empty() ? part_of(inputs, sample, floats_)
                                                 : part_of(inputs, sample, doubles_),
            data_.shared_targets() ? part_of(data_.target_array().digested(), sample, floats_) : 0};
    }

private:
    /// Each row counts as 2^31 values wide, and where its examples end counts too.
    std::array<Digest, 2> parts_of(const Examples& examples, Index sample) {
        const Index first = sample << 31;
        examples.read_row(data_.row(sample), row_);
        Digest ends = 0;
        for (const Range example : row_.examples) ends += element_hash(-1 - first - example.end, 0);
        const bool has_labels = data_.shared_targets() && !has_next_tokens(data_);
        return {digest_of<float>(row_.tokens, first) + ends,
                has_labels ? part_of(data_.target_array().digested(), sample, floats_)
                           : digest_of<float>(row_.weights, first)};
    }

    template <class Value>
    Digest part_of(const Array& array, Index sample, std::vector<Value>& values) {
        const Range all = Range{0, array.width()}.shifted(sample * array.width());
        if (!array.is_sparse()) {
            if (std::ssize(values) < all.size()) values.resize(all.size());
            array.read(data_.row(sample), {0, all.size()}, values.data());
            return digest_of<Value>(std::span(values).first(all.size()), all.begin);
        }
        // A digest is a sum, so it is that of zeros, corrected where a value is not 0.
        Digest sum = digest_of_zeros(all);
        array.read_runs(data_.row(sample), runs_);
        for (const auto& [columns, value] : runs_) {
            const Range run = columns.shifted(all.begin);
            for (Index index = run.begin; index < run.end; ++index)
                sum += element_hash(index, bits_of(static_cast<Value>(value))) -
                       element_hash(index, 0);
        }
        return sum;
    }

    const StandardFloatMode mode_;
    const Dataset& data_;
    std::vector<float> floats_;
    std::vector<double> doubles_;
    std::vector<ValueRun> runs_;
    ExampleRow row_;
};

SampleDigest joined_parts(const std::array<Digest, 2>& parts) {
    return static_cast<SampleDigest>(digest_of<Digest>(parts));
}

Digest digest_all_samples(const Dataset& data, const std::function<void(SampleDigest)>& each) {
    SampleHasher hasher(data);
    std::array<Digest, 2> sums{};
    for (Index sample = 0; sample < data.size(); ++sample) {
        const std::array<Digest, 2> parts = hasher.parts_of(sample);
        sums = {sums[0] + parts[0], sums[1] + parts[1]};
        each(joined_parts(parts));
    }
    return digest_of<Digest>(sums);
}

std::uint32_t factor_of_place(Index place) { return 2 * static_cast<std::uint32_t>(place) + 1; }

}  // namespace

std::uint64_t Dataset::digest() const {
    return digest_all_samples(*this, [](SampleDigest /*unused*/) {});
}

SampleDigest sample_digest(const Dataset& data, Index sample) {
    return joined_parts(SampleHasher(data).parts_of(sample));
}

DigestedData::DigestedData(const Dataset& its_data) : data(its_data) {
    samples.reserve(data.size());
    whole = digest_all_samples(data, [this](SampleDigest each) { samples.push_back(each); });
}

Digest batch_digest(std::span<const SampleDigest> samples) {
    std::uint32_t plain = 0;
    std::uint32_t weighted = 0;
    for (Index place = 0; place < std::ssize(samples); ++place) {
        plain += samples[place];
        weighted += factor_of_place(place) * samples[place];
    }
    return Digest{weighted} << 32U | plain;
}

std::optional<Index> changed_place(Digest a, Digest b, Index batch) {
    const auto plain = static_cast<std::uint32_t>(a - b);
    const auto weighted = static_cast<std::uint32_t>((a >> 32U) - (b >> 32U));
    std::vector<Index> places;
    for (Index place = 0; place < batch && plain != 0; ++place) {
        if (factor_of_place(place) * plain == weighted) places.push_back(place);
    }
    return places.size() == 1 ? std::optional(places[0]) : std::nullopt;
}

}  // namespace ganglion
