/* What the smallest launch costs on the first OpenCL platform, and whether a million of them keep any memory. */

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 5000, LAUNCHES = 200 };

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static long resident_kib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) != 1) exit(1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / 1024;
}

static void measure(const char *name, cl_command_queue queue, cl_kernel kernel, cl_event *event) {
    size_t items = 64;
    double best = 1e18;
    long before = 0;
    for (int batch = -50; batch < BATCHES; batch++) {
        if (!batch) before = resident_kib();
        double start = nanoseconds();
        for (int i = 0; i < LAUNCHES; i++) {
            if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, event) || clFinish(queue)) exit(1);
            if (event) clReleaseEvent(*event);
        }
        double each = (nanoseconds() - start) / LAUNCHES;
        best = each < best ? each : best;
    }
    printf("%s: %.0f ns each at best, and %ld KiB more after a million\n", name, best, resident_kib() - before);
}

int main(void) {
    const char *source = "kernel void k(global int *a, global int *b, global int *sum) {"
                         "    int i = get_global_id(0); sum[i] = a[i] + b[i]; }";
    cl_platform_id platform;
    cl_device_id device;
    cl_event event;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    for (int i = 0; i < 3; i++) {
        cl_mem buffer = clCreateBuffer(context, 0, 256, NULL, NULL);
        clSetKernelArg(kernel, i, sizeof buffer, &buffer);
    }
    measure("enqueue and finish", queue, kernel, NULL);
    measure("with an event", queue, kernel, &event);
}
