#include "backend/task.hpp"

namespace ganglion {

void Task::operands(const OperandVisitor& visit) {
    std::visit([&](auto& task) { task.operands(visit); }, *this);
}

}  // namespace ganglion
