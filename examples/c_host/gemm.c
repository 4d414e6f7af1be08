/* Runs the tuned GEMM from C, on the first OpenCL device that the profile has an entry for.

   gputool tune gemm -o tuned.yaml && gputool export tuned.yaml --format c -o tuned.h
   cc -std=c99 -I. examples/c_host/gemm.c -lOpenCL -o gemm && ./gemm 300 200 100

   With -DDRY_RUN it needs no OpenCL, and only shows the choice: ./gemm 300 200 100 DEVICE_NAME */
#include <stdlib.h>

#include "tuned.h"

static void show(const gputool_choice *choice)
{
    printf("%s %s\n", choice->variant, choice->parameters);
    for (int i = 0; i < choice->launch_count; ++i) {
        const gputool_run *run = &choice->launches[i];
        printf("%s: %zu groups of %zu\n", run->entry, run->grid[0], run->block[0]);
    }
}

#ifndef DRY_RUN
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define MAX_BUFFERS 16
static cl_int status;
#define CHECKED(call) \
    if ((call), status) fprintf(stderr, "%s gave %d\n", #call, status), exit(3)

static struct { const char *name; cl_mem memory; } buffers[MAX_BUFFERS];

/* Launches share arrays and scratch by name. Here A and B hold ones, so each element of C is k. */
static cl_mem *buffer_for(cl_context context, cl_command_queue queue, const gputool_argument *one)
{
    int i = 0;
    while (buffers[i].name && strcmp(buffers[i].name, one->name)) ++i;
    if (!buffers[i].name) {
        const float start = one->kind == GPUTOOL_ARRAY ? 1 : (float)one->value;
        const size_t bytes = one->bytes ? one->bytes : sizeof start;
        buffers[i].name = one->name;
        CHECKED(buffers[i].memory = clCreateBuffer(context, 0, bytes, NULL, &status));
        CHECKED(status = clEnqueueFillBuffer(queue, buffers[i].memory, &start, sizeof start, 0,
                                             bytes, 0, NULL, NULL));
    }
    return &buffers[i].memory;
}

static void launch(cl_context context, cl_command_queue queue, const gputool_choice *choice,
                   const gputool_run *run)
{
    const char **texts = malloc((1 + choice->source_count) * sizeof *texts);
    cl_program program;
    cl_kernel kernel;
    texts[0] = run->defines;
    memcpy(texts + 1, choice->source, choice->source_count * sizeof *texts);
    CHECKED(program = clCreateProgramWithSource(context, 1 + choice->source_count, texts, NULL, &status));
    CHECKED(status = clBuildProgram(program, 0, NULL, run->flags, NULL, NULL));
    CHECKED(kernel = clCreateKernel(program, run->entry, &status));
    free(texts);
    for (int i = 0; i < run->argument_count; ++i) {
        const gputool_argument *one = &run->arguments[i];
        const cl_long whole = one->whole;
        const cl_float real = (cl_float)one->value;
        const void *scalar = strcmp(one->type, "int64") ? (const void *)&real : &whole;
        CHECKED(status = one->kind == GPUTOOL_SCALAR
            ? clSetKernelArg(kernel, i, one->bytes, scalar)
            : clSetKernelArg(kernel, i, sizeof(cl_mem), buffer_for(context, queue, one)));
    }
    CHECKED(status = clEnqueueNDRangeKernel(queue, kernel, run->dimensions, NULL, run->global,
                                            run->block, 0, NULL, NULL));
}

static int multiply(cl_device_id device, const gputool_gemm_problem *problem,
                    const gputool_choice *choice)
{
    const gputool_argument c = {GPUTOOL_ARRAY, "c", "float32", problem->m * problem->n * 4, 0, 0};
    float *result = malloc(c.bytes);
    size_t wrong = 0;
    cl_context context;
    cl_command_queue queue;
    CHECKED(context = clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    CHECKED(queue = clCreateCommandQueue(context, device, 0, &status));
    for (int i = 0; i < choice->launch_count; ++i) launch(context, queue, choice, &choice->launches[i]);
    CHECKED(status = clEnqueueReadBuffer(queue, *buffer_for(context, queue, &c), CL_TRUE, 0, c.bytes,
                                         result, 0, NULL, NULL));
    for (size_t i = 0; i < c.bytes / 4; ++i) wrong += result[i] != problem->k;
    printf("%zu wrong elements\n", wrong);
    free(result);
    return wrong != 0;
}
#endif

int main(int count, char **words)
{
    static gputool_choice choice = {.reason = "there is no OpenCL device"};
    gputool_gemm_problem problem = gputool_gemm_defaults();
    if (count < 4) return fputs("Give m, n and k.\n", stderr), 2;
    problem.m = atoll(words[1]), problem.n = atoll(words[2]), problem.k = atoll(words[3]);
#ifdef DRY_RUN
    if (gputool_gemm_select(words[4], &problem, &choice)) return show(&choice), 0;
#else
    cl_platform_id platforms[8];
    cl_device_id device;
    cl_uint found = 0;
    char name[256];
    problem.backend = "opencl";
    clGetPlatformIDs(8, platforms, &found);
    for (cl_uint i = 0; i < found && i < 8; ++i)
        if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL)
            && !clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL)
            && gputool_gemm_select(name, &problem, &choice))
            return show(&choice), multiply(device, &problem, &choice);
#endif
    printf("No entry fits: %s.\n", choice.reason);
    return 1;
}
