# shellcheck shell=bash disable=SC2034
# Ganglion's own training step on one rank, with no MPI, HDF5 or hwloc. A program adds back ends and
# make_backend, and needs the headers of fmt and toml++.

standalone_flags=(-Iinclude -I. -Isrc -DGANGLION_NO_MPI -DGANGLION_DEBUG=0 -DFMT_HEADER_ONLY)
standalone_sources=(
    partition/*.cpp
    src/backend/{attention,host_memory,matrix_floats,tensor}.cpp src/backend/reference/*.cpp
    src/base/{text,text_file}.cpp
    src/comm/{communicator,context,exchange,gpus,node,reduction_tree,thread_transport}.cpp
    src/data/{array,categories,cells,checks,dataset,gaps,job_data,next_tokens,scaling}.cpp
    src/job/{graph,job_document,job_reader,layer_registry,repeats,validate,wiring}.cpp
    src/layers/*.cpp
    src/machine/machine.cpp
    src/runtime/{clipping,engine,feed,gradients,pass,pipeline,runner,scheduler,step_queue}.cpp
    src/schedule/*.cpp
    src/train/{augment,evaluator,memory,optimizer,scoring,tally,training}.cpp
    tools/standalone/{cores,no_data_files}.cpp
)

# Reads one compiler command a line, and runs them side by side.
run_in_parallel() { xargs -d '\n' -P "$(nproc)" -n 1 sh -c; }
