/* A CUDA driver with one GPU, of compute capability 8.6. */

int cuInit(unsigned flags) {
    return flags != 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = 0;
    return ordinal != 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? 8 : 6;
    return device != 0 || (attribute != 75 && attribute != 76);
}
