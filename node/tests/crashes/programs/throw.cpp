// Dies of an exception that nothing catches.
#include <vector>

namespace mesh {
template <typename Cell> struct Grid {
    std::vector<Cell> cells;
    __attribute__((noinline)) Cell corner(int index) const
    {
        return cells.at(index); // at:corner
    }
};
} // namespace mesh

int main(int argc, char **) { return static_cast<int>(mesh::Grid<double>{}.corner(argc)); }
