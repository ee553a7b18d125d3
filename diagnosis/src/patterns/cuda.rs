//! CUDA and ROCm, as runtimes, libraries and programs report them.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "cuda.memory",
            "CUDA out of memory|HIP out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation\
             |hipErrorOutOfMemory|STATUS_ALLOC_FAILED|cuda.memory.OutOfMemoryError\
             |OOM when allocating tensor|RESOURCE_EXHAUSTED: Out of memory|Out of GPU memory\
             |out of memory|failed to allocate",
        )
        .regex(concat!(
            r"(?:CUDA|HIP) out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation",
            r"|hipErrorOutOfMemory|STATUS_ALLOC_FAILED|cuda\.memory\.OutOfMemoryError",
            r"|OOM when allocating tensor|RESOURCE_EXHAUSTED: Out of memory|Out of GPU memory",
            r"|(?:\bcu(?:da|Mem)|\bhip|\bGPU).{0,120}out of memory",
            r"|out of memory(?s:.){0,160}(?:cuda|\.cu\b|\bGPU)",
            r"|(?:cuda|hip).{0,40}failed to allocate",
        ))
        .unless(r"\bW(?:ARNING|arning)?[ :\d]|retry|trying")
        .error(GpuError)
        .says("{who} ran out of GPU memory")
        .advice(
            "this is the GPU's memory, so a larger job limit will not help: shrink the batch or the \
                 domain, and check that ranks do not all use GPU 0",
        )
        .detail(Detail::RuntimeLimit)
        .matches("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.")
        .rejects("WARNING: CUDA out of memory, retrying with a smaller batch"),
        row(
            "cuda.ecc",
            "uncorrectable ECC error|ECC_UNCORRECTABLE|cudaErrorECCUncorrectable\
             |uncorrectable NVLink error",
        )
        .unless(r"errors?(?: count)? ?[:=] ?0\b")
        .error(HardwareError)
        .admin()
        .says("{who} met an uncorrectable error in a GPU")
        .matches("CUDA error: uncorrectable ECC error encountered")
        .rejects("Volatile uncorrectable ECC errors: 0"),
        row(
            "cuda.fault",
            "an illegal memory access was|device-side assert triggered|unspecified launch failure\
             |an illegal instruction was encountered|CUDA_ERROR_ILLEGAL_|CUDA_ERROR_LAUNCH_\
             |cudaErrorIllegal|cudaErrorLaunch|Memory access fault by GPU|HSA_STATUS_ERROR_\
             |callbackQueue aborting|HW Exception by GPU|Segmentation fault from GPU|hipErrorIllegal\
             |hipErrorLaunch|launch timed out and was terminated",
        )
        .error(GpuError)
        .says("{who} faulted in a GPU kernel")
        .advice(
            "GPU errors surface late: run a small case with CUDA_LAUNCH_BLOCKING=1 or under \
                 compute-sanitizer to find the kernel",
        )
        .matches("CUDA error: an illegal memory access was encountered"),
        row(
            "cuda.no_device",
            "no CUDA-capable device is|CUDA driver version is insufficient\
             |no kernel image is available|invalid device ordinal|busy or unavailable\
             |No CUDA GPUs are available|hipErrorNoBinaryForGpu|Found no NVIDIA driver\
             |invalid device function|unsupported toolchain|hipErrorNoDevice",
        )
        .unless(r"\bW(?:ARNING|arning)?[ :\d]|cuInit")
        .error(GpuError)
        .says("{who} could not use a GPU")
        .advice(
            "check that the job asked for GPUs, that CUDA_VISIBLE_DEVICES fits the ranks, and that \
                 the build suits this GPU and driver",
        )
        .matches("CUDA error: no kernel image is available for execution on the device"),
        row(
            "cuda.error",
            "CUDA error|Cuda failure|CUDA runtime error|HIP error|CUBLAS_STATUS_|CUDNN_STATUS_\
             |CUSOLVER_STATUS_|CUSPARSE_STATUS_|CUFFT_INTERNAL_ERROR|Accelerator Fatal Error\
             |GPUassert: |cudaError|unhandled cuda error|CUDA_ERROR_",
        )
        .regex(concat!(
            r"(?P<reason>(?:(?:CUDA|HIP) (?:runtime )?error ?(?:[:(=#]|at |in |\d)|Cuda failure",
            r"|CU[A-Z]+_STATUS_[A-Z_]*(?:FAILED|ERROR|NOT_|INVALID)|CUFFT_INTERNAL",
            r"|Accelerator Fatal Error|GPUassert: |(?-i:cudaError[A-Z]|CUDA_ERROR_)",
            r"|unhandled cuda error).*)",
        ))
        .unless(r"\bW(?:ARNING|arning)?[ :\d]|cuInit|no error|GTL DEBUG")
        .error(GpuError)
        .unsure()
        .says("{who} met a GPU error: {reason}")
        .matches("CUDA error at halo.cu:40 code=1(cudaErrorInvalidValue)")
        .rejects("CUDA error checking is on"),
        row(
            "cuda.offload",
            "call to cu|omptarget fatal error|CRAY_ACC_ERROR|libgomp: cu|CUDA driver error\
             |ZE_RESULT_ERROR_|UR_RESULT_ERROR_|PI_ERROR_",
        )
        .regex(concat!(
            r"(?P<reason>(?:call to cu\w+ returned error",
            r"|call to cu\w+ failed\. This is an? unrecoverable|omptarget fatal error",
            r"|CRAY_ACC_ERROR|libgomp: cu\w+ error|CUDA driver error ?[:\d]",
            r"|(?-i:\b(?:ZE_RESULT|UR_RESULT|PI)_ERROR_(?:DEVICE_LOST|OUT_OF_|INVALID_",
            r"|BUILD_))).*)",
        ))
        .unless(r"\bW(?:ARNING|arning)?[ :\d]|cuInit")
        .error(GpuError)
        .says("{who} met a GPU error: {reason}")
        .matches("call to cuStreamSynchronize returned error 700: Illegal address during kernel execution"),
        // NVIDIA's OpenACC runtime, when the program holds no kernel for this GPU.
        row("cuda.no_kernel", "This file was compiled:|Current region was compiled for")
            .regex(concat!(
                r"Current file: \S+ function: (?P<what>\S+) line: \d+ (?:This file was compiled",
                r"|Current region was compiled for):.*",
            ))
            .error(GpuError)
            .says("{who} found no GPU that {what} was compiled for")
            .advice(
                "check that the job asked for GPUs, and that the build's -gpu=ccNN (or -ta) names the \
                 kind on that node",
            )
            .matches(
                "Current file:     /src/tide.f90\n        function: step\n        line:     12\n\
                 This file was compiled: -acc=gpu -gpu=cc80",
            ),
    ]
}
