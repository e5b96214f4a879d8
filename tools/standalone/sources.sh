# shellcheck shell=bash disable=SC2034
# Ganglion's own training step on one rank, with no MPI, HDF5 or Boost. A program adds back ends and
# make_backend, and needs the headers of fmt and toml++.

standalone_flags=(-Iinclude -I. -Isrc -DGANGLION_NO_MPI -DGANGLION_DEBUG=0 -DFMT_HEADER_ONLY)
standalone_sources=(
    partition/*.cpp
    src/backend/{host_memory,tensor}.cpp src/backend/reference/*.cpp
    src/comm/{array_sums,communicator,context,thread_transport,exchange,gpus,node,redistribution,reduction_tree}.cpp
    src/data/{array,checks,dataset,job_data}.cpp
    src/layers/*.cpp
    src/base/{text,text_file}.cpp src/machine/machine.cpp
    src/job/{job_document,job_reader,resolve,validate}.cpp
    src/runtime/engine.cpp
    src/train/{descent,objective,optimizer}.cpp
    tools/standalone/{cores,no_data_files}.cpp
)

# Reads one compiler command a line, and runs them side by side.
run_in_parallel() { xargs -d '\n' -P "$(nproc)" -n 1 sh -c; }
