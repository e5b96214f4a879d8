#pragma once

#include "backend/rounded_product.hpp"

namespace ganglion {

/// One result of a product before its bias, from the rounded values of a row and of a column.
float sum_of_products(const RoundedProduct& task, const float* left, const float* right);

}  // namespace ganglion
