"""Projects build as they are, and what the emulator lacks is named."""

import os
import re
import shlex
import shutil
import string
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from running import gputool_run, of_severity

from gputool.hosting.nvcc.command import parse_command
from gputool.hosting.nvcc.lacking import lacking_in

INCLUDE = ROOT / "hosting/cudart/include"
PROJECT = {
    "Makefile": """
NVCC ?= nvcc
test: app
\t./app
app: main.o link.o libparts.a
\tgcc $^ -L$(CUDA_HOME)/lib64 -lcudart -o $@
main.o: main.c
\tgcc -I/nonexistent/cuda/include -c $<
%.o: %.cu
\t$(NVCC) -O2 -gencode arch=compute_70,code=sm_70 -Xcompiler -Wall,-DSCALE=3 -MMD -dc $<
link.o: scale.o größe.o
\t$(NVCC) -dlink $^ -o $@
libparts.a: scale.o größe.o
\t$(NVCC) -lib $^ -o $@
""",
    "main.c": """#include <cuda_runtime_api.h>
#include <stdio.h>
void launch(int *), prepare(void);
int main(void) {
    int *x, result;
    cudaMalloc((void **)&x, 4);
    prepare();
    launch(x);
    cudaMemcpy(&result, x, 4, cudaMemcpyDeviceToHost);
    printf("%d\\n", result);
}""",
    "größe.cu": """__device__ int offset;
__device__ int scaled(int x) { return SCALE * x; }
static __global__ void k() { offset = 4; }
extern "C" void prepare() { k<<<1, 1>>>(); }
""",
    "scale.cu": """extern __device__ int offset;
__device__ int scaled(int);
static __global__ void k(int *x) {
    unsigned lane;
    asm("mov.u32 %0, %laneid;" : "=r"(lane));
#ifdef __CUDA_ARCH__
    *x = scaled(__CUDA_ARCH__) + offset + lane;
#endif
    if (lane)
        *x = 0;
}
extern "C" void launch(int *x) { k<<<1, 1>>>(x); }
""",
}


@pytest.mark.slow
def test_a_makefile_with_separate_compilation_an_archive_and_c():
    for name, text in PROJECT.items():
        Path(name).write_text(text)
    result = gputool_run("make", "-s", "-j2", "test", expect=0)
    assert result["stdout"] == "2104\n"
    assert [(Path(line["file"]).name, line["line"]) for line in result["unreached"]] == [
        ("scale.cu", 10)
    ]
    assert "scale.o: scale.cu" in Path("scale.d").read_text()


@pytest.mark.slow
def test_the_readmes_example_with_cmake_and_ctest(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples/cuda_project", "examples/cuda_project")
    command = re.search(r"&& gputool run (sh .*)", (ROOT / "README.md").read_text())[1]
    result = gputool_run(*shlex.split(command), expect=0)
    assert "100% tests passed" in result["stdout"]
    assert result["launches"] == 3 and not of_severity(result, "warning")


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["/bin/sh", "bash"])
def test_a_makefile_that_names_the_sdks_path_gets_the_stand_in(shell):
    Path("a.cu").write_text("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }")
    Path("Makefile").write_text(
        f"SHELL = {shell}\nCUDA_DIR = /usr/local/cuda-0.1/\nall:\n"
        "\t$(CUDA_DIR)/bin/nvcc -c a.cu\n"
        "\tLIBRARY_PATH= g++ a.o -L$(CUDA_DIR)lib -lcudart \\\n\t  -o a && ./a\n"
        "\techo $(MAKEFILE_LIST) '$(shell echo it)'\"'s\" $(CUDA_DIR)samples $$#\n"
        "\texit 7\n\techo unreached\n"
    )
    result = gputool_run("make", "-s", expect=1)
    assert result["launches"] == 1 and "Error 7" in result["stderr"]
    assert result["stdout"] == "Makefile it's /usr/local/cuda-0.1/samples 0\n"


@pytest.mark.slow
def test_two_files_with_small_floats_and_old_shuffles():
    Path("a.cu").write_text(
        "#include <cuda_fp16.h>\n#include <sm_30_intrinsics.h>\n"
        "__global__ void k(int *p) { p[threadIdx.x] = __shfl_down(threadIdx.x, 1); }\n"
        "void launch(int *p) { k<<<1, 32>>>(p); }"
    )
    Path("b.cu").write_text(
        "#include <cublas_v2.h>\nvoid launch(int *);\nint main() {\n"
        "int *p; cudaMallocManaged(&p, 128); launch(p); cudaDeviceSynchronize();\n"
        'printf("%d %.6f", p[4], erfinv(0.5)); }'
    )
    assert gputool_run("a.cu", "b.cu", expect=0)["stdout"] == "5 0.476936"


@pytest.mark.slow
def test_no_header_minds_a_macro_of_one_letter():
    folders = (INCLUDE, ROOT / "emulator/cuda/include")
    headers = sorted({file.name for folder in folders for file in folder.glob("*.h")})
    kernel = "__global__ void k(float *x) { *x = fma(T, U, V); }\n"
    Path("letters.cu").write_text("".join(f"#include <{name}>\n" for name in headers) + kernel)
    result = gputool_run("nvcc", "-c", "letters.cu", *(f"-D{x}=2" for x in string.ascii_uppercase))
    assert result["returncode"] == 0, result["stderr"]


def test_relocatable_code_shares_a_static_variable_with_its_host():
    Path("a.cu").write_text(
        "static __device__ int seen;\n__global__ void k() { seen = 7; }\n"
        "int main() { k<<<1, 1>>>(); int v; cudaMemcpyFromSymbol(&v, seen, 4); return v != 7; }"
    )
    assert gputool_run("sh", "-c", "nvcc -rdc=true a.cu && ./a.out", expect=0)["launches"] == 1


def test_files_get_their_macros_folders_arguments_and_architecture():
    Path("my headers").mkdir()
    Path("my headers/k.cuh").write_bytes(
        b"\xef\xbb\xbf__global__ void k(int *p) {\r\n  p[SIZE] = 1; }\r\n"
    )
    Path("a.cu").write_text(
        "#include <k.cuh>\nint main(int, char **words) { int *p; cudaMalloc(&p, 8); k<<<1, "
        "1>>>(p); puts(words[1]); }"
    )
    result = gputool_run(
        "-I",
        "my headers",
        "-DSIZE=2",
        "--arch",
        "sm_86",
        "--seed",
        "1",
        "a.cu",
        "--",
        "-x y",
        expect=1,
    )
    assert result["stdout"] == "-x y\n" and result["programs"][0]["architecture"] == "sm_86"
    assert "  k.cuh:2: p[SIZE] = 1; }\n" in result["stderr"]
    assert sorted(path.name for path in Path().iterdir()) == ["a.cu", "my headers"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "code", "exit_code", "words"),
    [
        ("", "#include <cufft.h>\nint main() { cufftHandle plan; }", 3, "does not have cuFFT"),
        (
            "",
            "__global__ void k() { malloc(1); }\nint main() { k<<<1, 1>>>(); }",
            3,
            "the function `malloc`",
        ),
        (
            "-arch=sm_120",
            "__global__ void k() {\n#if __CUDA_ARCH__ >= 900\n__trap();\n#endif\n}\nint main() { "
            "k<<<1, 1>>>(); }",
            3,
            "sm_120 builds other code than sm_80 at a.cu:3",
        ),
        ("", "int main() { cudaMemcopy(0, 0, 0, 0); }", 1, "undeclared identifier 'cudaMemcopy'"),
    ],
)
def test_what_is_lacking_is_named_and_a_mistake_is_not(flags, code, exit_code, words):
    Path("a.cu").write_text(code)
    assert (
        words
        in gputool_run("sh", "-c", f"nvcc {flags} a.cu && ./a.out", expect=exit_code)["stderr"]
    )


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("a.cu:1:10: fatal error: 'thrust/sort.h' file not found", "your copy of CCCL"),
        ("a.cu:1:10: fatal error: 'mine.h' file not found", None),
        ("a.o: undefined reference to `cuModuleLoad'", "the driver API"),
        ("a.cpp:3:1: error: 'cublasDtrsm' was not declared in this scope", "this part of cuBLAS"),
        (
            "a.cu:3:1: error: use of undeclared identifier 'cudaIpcGetMemHandle'",
            "between processes",
        ),
        ("a.cu:3:1: error: use of undeclared identifier 'cudaDeviceSyncronize'", None),
        ("a.cpp:3:1: error: 'CUmemAllocationHandleType' does not name a type", "the driver API"),
        ("a.cu:3:1: error: use of undeclared identifier 'count'", None),
    ],
)
def test_an_error_is_traced_to_what_is_lacking(log, words):
    found = lacking_in(log, INCLUDE)
    assert words in found if words else found is None


OPTIONS = [
    ["-Werror", "all-warnings"],
    ["--keep-dir", "tmp"],
    ["-gencode", "arch=compute_80,code=[sm_80,compute_80]"],
    ["-Xcompiler=-O2 -fPIC"],
    ["-ccbin", "g++"],
    ["-m64"],
    ["-lineinfo"],
    ["-maxrregcount", "32"],
    ["-MT", "a.o"],
    ["-Xptxas", "-v"],
    ['-DNAME="a b"'],
    ["-isystem", "/opt/x"],
]


@given(st.permutations([*OPTIONS, ["a b.cu"], ["-o", "out.cu"]]))
def test_no_value_of_an_option_is_taken_for_a_file(groups):
    command = parse_command([word for group in groups for word in group])
    assert command.inputs == ["a b.cu"] and command.host == ["-O2", "-fPIC"]
    assert sorted(command.preprocessor_words) == ["-D", "-isystem", "/opt/x", 'NAME="a b"']
