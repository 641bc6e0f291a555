// Gets the library's kernels, and writes their cubins into the working directory. Needs no GPU.
#include "vecops.h"

#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

static void save(const vecops::kernel &kernel, const std::string &name) {
    std::ofstream file(name + ".cubin", std::ios::binary);
    file.write(static_cast<const char *>(kernel.cubin), static_cast<std::streamsize>(kernel.size));
    if (!file.flush()) throw std::runtime_error("cannot write " + name + ".cubin");
    std::cout << kernel.outcome << ": " << name << ".cubin has " << kernel.symbol << '\n';
}

template <class T> static void save_all(const vecops::kernels &kernels, const std::string &type) {
    save(kernels.axpy<T>(), "axpy-" + type);
    save(kernels.sum<T>(), "sum-" + type);
}

int main(int argc, char **argv) try {
    if (argc < 3) throw std::runtime_error("usage: vecops-cubins ARCH float|double|int...");
    vecops::kernels kernels(argv[1]);
    for (int i = 2; i < argc; i++) {
        std::string type = argv[i];
        if (type == "float")
            save_all<float>(kernels, type);
        else if (type == "double")
            save_all<double>(kernels, type);
        else if (type == "int")
            save_all<int>(kernels, type);
        else
            throw std::runtime_error("there are no kernels for " + type);
    }
} catch (const std::runtime_error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
