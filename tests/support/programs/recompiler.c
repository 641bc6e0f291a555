/* recompiler [OPTION]...: three times edits a header, compiles a new program that includes it, and
 * prints the value that the code has. */
#include <stdio.h>
#include <string.h>

int nvrtcCreateProgram(void **, const char *, const char *, int, char **, char **);
int nvrtcCompileProgram(void *program, int count, char **options);
int nvrtcGetPTX(void *program, char *out);
int nvrtcDestroyProgram(void **program);

int main(int argc, char **argv) {
    static char ptx[1 << 16];
    for (int value = 1; value <= 3; value++) {
        FILE *header = fopen("h.h", "w");
        if (!header) return 1;
        fprintf(header, "#define VALUE %d\n", value);
        fclose(header);
        void *program;
        nvrtcCreateProgram(&program, "#include \"h.h\"\n__device__ int stored = VALUE;\n", "k.cu",
                           0, NULL, NULL);
        if (nvrtcCompileProgram(program, argc - 1, argv + 1)) return 2;
        nvrtcGetPTX(program, ptx);
        nvrtcDestroyProgram(&program);
        printf("%.1s ", strstr(ptx, "stored = ") + strlen("stored = "));
    }
    return 0;
}
