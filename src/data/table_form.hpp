#pragma once

#include <functional>
#include <map>
#include <span>

#include "data/files.hpp"
#include "data/records.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// Which of the inputs and the targets a file is read for.
enum class TableUse { both, inputs, targets };

/// Where a table's header and rows are, and what each column is for.
class TableForm {
public:
    /// `text` must outlive this object. For a table of targets alone, `samples` is the number of
    /// samples in the inputs, which shows whether its first row is a header.
    TableForm(std::string name, std::string_view text, const Expectation& expected, TableUse use,
              Index samples);
    /// `frame` must outlive this object. Its columns' names are the header, and all rows are data.
    TableForm(std::string name, const DataFrame& frame, const Expectation& expected, TableUse use,
              Index samples);

    /// Calls body(record) for each row of data, and refuses one of another width. Returns the
    /// number of comments among them.
    Index for_each_row(const std::function<void(const Record&)>& body) const;

    /// NaN for a missing value, where the mode allows gaps.
    double gap(const Record& record, Index column, ReadMode mode) const;

    /// The positions among `inputs` of the columns that `data.categorical` names.
    std::vector<Index> categorical_inputs() const;
    std::string column_name(Index column) const;
    std::vector<std::string> names_of(const std::vector<Index>& columns) const;

    [[noreturn]] void refuse(const std::string& cause) const;
    [[noreturn]] void refuse(Index column, const std::string& cause) const;
    [[noreturn]] void refuse(const Record& record, Index column, const std::string& cause) const;

    /// For the user: the delimiter, the header, and what is left out.
    std::vector<std::string> findings;
    char delimiter = ',';
    std::vector<Index> inputs;
    std::vector<Index> targets;
    Index id = -1;   ///< the column of ids, if there is one
    Index rows = 0;  ///< of data

private:
    /// What a line that starts with # is.
    enum class HashedLine { comment, row, doubtful };

    // The delimiter and the header, in table_form.cpp.
    [[noreturn]] void refuse_width(const Record& record) const;
    void choose_delimiter();
    char likely_delimiter() const;
    /// How many columns the model's inputs take, as far as its categories are known.
    Index input_columns() const;
    void find_start(const std::vector<Record>& sample);
    bool is_header(const Record& first, std::span<const Record> later) const;
    bool are_words_a_header(const Record& first, std::span<const Record> later) const;
    /// Whether each cell is a gap, a number among numbers, or a word that its column has again.
    bool is_like_rows(const Record& record, std::span<const Record> later) const;
    bool repeats_known_columns(const Record& record) const;
    void take_header(Record header);
    bool take_commented_header(Record header);

    // The rows, in table_rows.cpp.
    HashedLine kind_of(const Record& record) const;
    bool is_comment(const Record& record) const;
    void choose_empty_rows();
    Index count_rows(bool with_empty_rows) const;
    Index visit_rows(bool with_empty_rows, const std::function<void(const Record&)>& body) const;

    // The columns, in table_columns.cpp.
    Index find_column(const std::string& name) const;
    Index require_column(const std::string& name, const std::string& source,
                         const std::string& remedy = "") const;
    std::vector<Index> usable_columns();
    std::vector<std::string> label_names() const;
    void assign_targets(const std::vector<Index>& usable);
    void assign_columns();

    std::string name_;
    std::string_view text_;
    const DataFrame* frame_ = nullptr;  ///< in place of the text
    const Expectation& expected_;
    TableUse use_;
    Index samples_;
    Index width_ = 0;
    Index first_line_ = 0;  ///< the line on which the data starts
    std::vector<std::string> header_;
    std::map<std::string, std::vector<Index>> columns_by_name_;  ///< by their folded names
    std::vector<Index> numeric_;     ///< the columns in which most of the first rows have a number
    bool keeps_empty_rows_ = false;  ///< a row whose cells are all empty is a sample
    bool text_first_ = false;        ///< the first column is text, so a row may start with #
};

Arrays read_table(Stream& stream, const Expectation& expected, TableUse use, Index samples);
/// Reads a frame as the same table in a file is read. Messages call its first row line 2.
Arrays read_frame(const std::string& name, const DataFrame& frame, Expectation expected,
                  TableUse use, Index samples);

}  // namespace ganglion
