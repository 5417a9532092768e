"""`tl.target_info`: what a kernel may ask about the current GPU."""

from tilec._frontend.evaluator import running
from tilec.triton._host import Driver, GPUTarget


def current_target() -> GPUTarget:
    if running:  # another process may have another GPU
        running[-1].dependencies.is_repeatable = False
    return Driver().get_current_target()


def is_cuda() -> bool:
    return current_target().backend == "cuda"


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    return is_cuda() and current_target().arch >= 10 * major + minor


def is_hip() -> bool:
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip
