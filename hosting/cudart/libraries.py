"""The parts of NVIDIA's toolkit that the stand-in lacks, so that each can be refused by name."""

from typing import NamedTuple


class Library(NamedTuple):
    name: str
    # A pattern for the names that it declares.
    names: str
    headers: str = ""
    # As they follow -l.
    files: str = ""


# The first whose pattern fits a name has it.
LACKING = (
    Library(
        "graphics interoperability",
        r"cuda(Graphics|GL|D3D|EGL|Egl|VDPAU)\w+",
        "cudaGL.h cuda_egl_interop.h cudaEGL.h cuda_vdpau_interop.h",
    ),
    Library("external memory and semaphores", r"cuda\w*External\w+"),
    Library("memory shared between processes", r"cuda(Ipc|MemPool(Ex|Im)port|MemPoolPtrEx)\w+"),
    Library("mipmaps", r"cuda\w*Mipmapped\w+|tex\w+(Lod|Grad)"),
    Library("texture references, which CUDA 12 removed", r"cuda(Bind|Unbind)(Texture|Surface)\w*"),
    Library("cuFFT", r"cufft\w+|CUFFT_\w+", "cufft.h cufftXt.h cufftw.h", "cufft cufftw"),
    Library("cuSPARSE", r"cusparse\w+|CUSPARSE_\w+", "cusparse.h cusparse_v2.h", "cusparse"),
    Library(
        "cuSOLVER",
        r"cusolver\w+|CUSOLVER_\w+",
        "cusolverDn.h cusolverSp.h cusolverRf.h cusolver_common.h",
        "cusolver",
    ),
    Library("cuDNN", r"cudnn\w+|CUDNN_\w+", "cudnn.h cudnn_frontend.h", "cudnn"),
    Library("NCCL", r"nccl\w+", "nccl.h", "nccl"),
    Library(
        "NPP",
        r"[Nn]pp[is]?[A-Z\d]\w+",
        "npp.h nppi.h npps.h nppdefs.h",
        "nppc npps nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc",
    ),
    Library("nvJPEG", r"nvjpeg\w+", "nvjpeg.h", "nvjpeg"),
    Library("NVRTC", r"nvrtc\w+|nvJitLink\w+", "nvrtc.h nvJitLink.h nvvm.h", "nvrtc nvJitLink"),
    Library("NVML", r"nvml\w+", "nvml.h"),
    Library("CUPTI", r"cupti\w+|CUpti_\w+", "cupti.h"),
    Library("this part of cuBLAS", r"cublas\w+|CUBLAS\w+", "cublas.h cublasXt.h"),
    Library("this part of cuRAND", r"curand\w+|CURAND_\w+"),
    Library("this part of NVTX", r"nvtx\w+|NVTX_\w+"),
    Library("this part of the runtime API", r"cuda[A-Z]\w+"),
    Library(
        "the driver API",
        r"cu[A-Z][a-z]\w+|CU[a-z]\w+|CU_\w+|CUDA_(ERROR|MEMCPY|ARRAY)\w+",
        files="cuda",
    ),
)
