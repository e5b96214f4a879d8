#pragma once

// Times a product in the tiles that the back end chooses, and then in each shape of tile.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backend/task.hpp"
#include "tests/support/gpu_guises.hpp"
#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {

/// The seconds of one call of `launch`. It is called several times before each `wait`, so that
/// launches overlap with work.
inline double seconds_of(double seconds, const std::function<void()>& launch,
                         const std::function<void()>& wait) {
    const int repeats = seconds > 0 ? 8 : 1;
    const auto batch = [&] {
        for (int i = 0; i < repeats; ++i) launch();
        wait();
    };
    return median_seconds(seconds, batch) / repeats;
}

/// The values of Device::tile_columns to time, up to `widest`. The first is 0.
inline std::vector<int> tile_choices(int widest) {
    std::vector<int> choices{0};
    for (const gpu::TileShape shape : gpu::tile_shapes) {
        if (shape.columns <= widest) choices.push_back(shape.columns);
    }
    return choices;
}

/// Starts a Markdown table that has these columns, and then one for each of tile_choices().
inline void print_table_head(std::vector<std::string> titles, int widest) {
    for (const int columns : tile_choices(widest))
        titles.push_back(columns == 0 ? "Default"
                                      : fmt::format("{} × {}", gpu::tile_rows, columns));
    std::string rule = "|";
    for (const std::string& title : titles) {
        fmt::print("| {} ", title);
        rule += "---|";
    }
    fmt::print("|\n{}\n", rule);
}

/// Returns the seconds of `product` for each of tile_choices(), and gives each one's results to
/// `check`. `results` are in the GPU's memory.
inline std::vector<double> time_tiles(Backend& gpu, int widest, double seconds,
                                      const std::function<void()>& product,
                                      std::span<float> results,
                                      const std::function<void(const std::vector<float>&)>& check) {
    std::vector<double> times;
    std::vector<float> found(results.size());
    for (const int columns : tile_choices(widest)) {
        testing::device_of(gpu).tile_columns = columns;
        gpu.run(Clear{results.data(), std::ssize(results)});
        times.push_back(seconds_of(seconds, product, [&] { gpu.wait(); }));
        gpu.download(results.data(), found);
        check(found);
    }
    return times;
}

}  // namespace ganglion::gpu_check
