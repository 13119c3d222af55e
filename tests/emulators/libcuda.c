/* Takes the place of NVIDIA's driver. cuda-bindings finds each of its functions through this one, and
   simulated_gpu.py says where they are. */

void *(*find_function)(const char *name);

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status)
{
    *function = find_function(name);
    if (status)
        *status = !*function;
    return 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}
