#pragma once

#include <ganglion/analysis.hpp>
#include <ganglion/collectives.hpp>
#include <ganglion/context.hpp>
#include <ganglion/dataset.hpp>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/job.hpp>
#include <ganglion/layer_type.hpp>
#include <ganglion/network.hpp>
#include <ganglion/operators.hpp>
#include <ganglion/reduction.hpp>
#include <ganglion/trainer.hpp>
#include <ganglion/version.hpp>
