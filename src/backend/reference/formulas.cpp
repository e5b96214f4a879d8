#include "backend/formulas.hpp"

#include "backend/reference/reference_backend.hpp"

namespace ganglion {

void ReferenceBackend::map(const Map& task) { map_part(task, {0, task.rows}, {0, task.columns}); }

void ReferenceBackend::fold(const Fold& task) { fold_part(task, {0, task.columns}); }

}  // namespace ganglion
