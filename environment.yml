name: onnx-graft
channels:
  - conda-forge
dependencies:
  # The library
  - cli11=2.7.2
  - eigen=5.0.1
  - fmt=12.2.0
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - nlohmann_json=3.12.0
  - range-v3=0.12.0
  # The Python module
  - nanobind=2.9.2
  # The command's allocator
  - gperftools=2.18.1
  # The build
  - ccache=4.14
  - cmake=4.4.4
  - gxx=14.4.0
  - ninja=1.13.2
  # The tests and linters
  - catch2=3.16.0
  - clang-tools=22.1.0
  - clangxx=22.1.0
  - mypy=1.20.0
  - onnxruntime-cpp=1.24.2=*_cpu
  - pip
  - python=3.12
  - ruff=0.16.9
