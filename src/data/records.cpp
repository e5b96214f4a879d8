#include "data/records.hpp"

#include <map>
#include <tuple>

#include "data/cells.hpp"

namespace ganglion {

Index Record::filled() const {
    return std::count_if(cells.begin(), cells.end(),
                         [](const std::string& cell) { return !cell.empty(); });
}

Index Record::numbers() const { return std::count_if(cells.begin(), cells.end(), is_number); }

void Records::skip_spaces() {
    while (rest_.starts_with(' ') || (rest_.starts_with('\t') && delimiter_ != '\t'))
        rest_.remove_prefix(1);
}

void Records::read_quoted(std::string& cell, Record& record) {
    do {
        const std::size_t end = rest_.find_first_of(record.hashed ? "\"\n" : "\"", 1);
        const bool closed = end != rest_.npos && rest_[end] == '"';
        const std::string_view part = rest_.substr(1, end - 1);
        line_ += std::count(part.begin(), part.end(), '\n');
        cell += part;
        rest_.remove_prefix(part.size() + (closed ? 2 : 1));
        record.open_quote |= !closed;
        if (closed && rest_.starts_with('"')) cell += '"';
    } while (rest_.starts_with('"'));
    std::replace(cell.begin(), cell.end(), '\n', ' ');
}

void Records::read_record(Record& record) {
    skip_spaces();
    record = {line_, {}, rest_.starts_with('#')};
    record.blank = rest_.empty() || rest_[0] == '\n';
    const std::string ends{delimiter_, '\n', delimiter_ == ' ' ? '\t' : '\n'};
    for (bool more = true; more;) {
        std::string cell;
        if (rest_.starts_with('"')) read_quoted(cell, record);
        const std::string_view bare = rest_.substr(0, rest_.find_first_of(ends));
        rest_.remove_prefix(bare.size());
        record.cells.emplace_back(trimmed(cell += bare));
        if (delimiter_ == ' ') skip_spaces();
        more = !rest_.empty() && rest_[0] != '\n';
        if (!rest_.empty() && (!more || delimiter_ != ' ')) rest_.remove_prefix(1);
        if (more) skip_spaces();
    }
    ++line_;
}

bool Records::next(Record& record) {
    if (rest_.empty()) return false;
    read_record(record);
    return true;
}

std::vector<Record> Records::sample() const {
    constexpr Index most_cells = 1 << 18;
    Records copy = *this;
    std::vector<Record> records;
    Index rows = 0;
    Index cells = 0;
    for (Record record;
         rows < sampled_rows && (cells < most_cells || rows < 10) && copy.next(record);) {
        if (record.empty()) continue;
        rows += record.hashed ? 0 : 1;
        cells += record.hashed ? 0 : record.width();
        records.push_back(std::move(record));
    }
    return records;
}

Index usual_width(const std::vector<Record>& sample) {
    // Rows with no number, such as titles, count only where there are no others.
    std::map<Index, std::pair<Index, Index>> votes;
    for (const Record& record : sample) {
        auto& [numeric, all] = votes[record.width()];
        numeric += !record.hashed && record.numbers() > 0 ? 1 : 0;
        all += record.hashed ? 0 : 1;
    }
    const auto best =
        std::max_element(votes.rbegin(), votes.rend(),
                         [](const auto& a, const auto& b) { return a.second < b.second; });
    return votes.empty() ? 0 : best->first;
}

char find_delimiter(std::string_view text) {
    char best = ',';
    std::tuple<bool, Index, bool> best_score{false, -1, false};
    for (const char delimiter : {'\t', ';', '|', ',', ' '}) {
        const std::vector<Record> sample = Records(text, delimiter).sample();
        const Index width = usual_width(sample);
        Index numbers = 0;
        Index rows = 0;
        bool ends_in_data = false;
        for (const Record& record : sample) {
            numbers += record.width() == width ? record.numbers() : 0;
            if (record.hashed) continue;
            ++rows;
            ends_in_data = record.width() >= width && record.numbers() > 0;
        }
        // Many titles may look like a table under the wrong delimiter, but they do not come last.
        // A tie does not go to the space, since a single column of names may have spaces in them.
        const std::tuple score{ends_in_data, 1000 * numbers / std::max<Index>(rows, 1),
                               width > 1 && delimiter != ' '};
        if (score <= best_score) continue;
        best = delimiter;
        best_score = score;
    }
    return best;
}

}  // namespace ganglion
