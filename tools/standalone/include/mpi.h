#pragma once

// The names that Ganglion's headers take from MPI. one_rank.cpp needs nothing behind them.

using MPI_Comm = int;
using MPI_Request = int;
using MPI_Status = int;

#define MPI_COMM_SELF 0
