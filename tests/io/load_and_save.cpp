// For tests/survival.py.

#include <graft/io.hpp>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  graft::Model model = graft::load(argv[1]);
  graft::save(model, argv[2]);
}
