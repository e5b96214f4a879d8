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

    /// Calls body(record) for each row of data, and refuses one of another width. Returns the
    /// number of comments among them.
    Index for_each_row(const std::function<void(const Record&)>& body) const;

    /// The position among `inputs` of a column that `data.categorical` names.
    Index input_position(const std::string& name) const;
    std::string column_name(Index column) const;
    std::vector<std::string> names_of(const std::vector<Index>& columns) const;

    [[noreturn]] void refuse(const std::string& cause) const;
    [[noreturn]] void refuse(const Record& record, Index column, const std::string& cause) const;

    /// For the user: the delimiter, the header, and what is left out.
    std::vector<std::string> findings;
    char delimiter = ',';
    std::vector<Index> inputs;
    std::vector<Index> targets;
    Index id = -1;   ///< the column of ids, if there is one
    Index rows = 0;  ///< of data

private:
    [[noreturn]] void refuse_width(const Record& record) const;
    void choose_delimiter();
    void find_start(const std::vector<Record>& sample);
    bool is_header(const Record& first, std::span<const Record> later) const;
    bool repeats_known_columns(const Record& record) const;
    void take_header(Record header);
    bool is_comment(const Record& record) const;
    Index find_column(const std::string& name) const;
    Index require_column(const std::string& name, const std::string& source,
                         const std::string& remedy = "") const;
    std::vector<Index> usable_columns();
    std::vector<std::string> label_names() const;
    void assign_targets(const std::vector<Index>& usable);
    void assign_columns();

    std::string name_;
    std::string_view text_;
    const Expectation& expected_;
    TableUse use_;
    Index samples_;
    Index width_ = 0;
    Index first_line_ = 0;  ///< the line on which the data starts
    std::vector<std::string> header_;
    std::map<std::string, std::vector<Index>> columns_by_name_;  ///< in lower case
    bool text_first_ = false;  ///< the first column is text, so a row may start with #
};

Arrays read_table(Stream& stream, const Expectation& expected, TableUse use, Index samples);

}  // namespace ganglion
