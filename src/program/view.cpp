#include <ganglion/error.hpp>

#include "program/program.hpp"

namespace ganglion {

TensorPlan& View::plan() const { return (*program_)[record_.tensor]; }

View View::part(Section part) const {
    View view = *this;
    view.record_.section = {section().offset + part.offset, part.size, part.stride};
    return view;
}

View View::box(const Box& box) const {
    return part(Section::within(plan().boxes, plan().samples, plan().order, box));
}

const View& View::named(const GraphNode* layer, const char* role, const char* suffix) const {
    plan().layer = layer;
    plan().role = role;
    plan().suffix = suffix;
    return *this;
}

Image View::image() const {
    return {*this, plan().boxes.empty() ? Box{} : plan().boxes[0], plan().samples};
}

ViewId View::record_as(std::initializer_list<ValueType> wanted) const {
    if (!*this) return ViewId::none;
    if (wanted.size() > 0 && plan().type != ValueType::record &&
        std::find(wanted.begin(), wanted.end(), plan().type) == wanted.end())
        throw RunError("internal error: an instruction was given a view of another type");
    return program_->add_view(record_);
}

}  // namespace ganglion
