# Everything that the build needs, for an account without root. docs/installing.md has the steps.
name: ganglion
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - meson
  - ninja
  - pkg-config
  - openmpi
  - hdf5=*=mpi_openmpi*
  - libboost-devel
  - libboost-mpi
  - cli11
  - fmt
  - libhwloc
  - libhwy
  - libiconv
  - libjpeg-turbo
  - liblzf
  - libpng
  - libutf8proc
  - libzip
  - nlohmann_json
  - tomlplusplus
  - zlib
