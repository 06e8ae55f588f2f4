"""A simulated GPU for a torch that has only the CPU, so that the CUDA path runs in every CI.

Memory that is "on the GPU" is ordinary memory with a mark. What a real device refuses raises here
too: tensors of two devices in one operator, and a wait for the device inside a capture. A captured
graph replays its operators on the same memory with the same Python values, so a value that was
frozen by mistake stays frozen. Each Triton launch is compiled for an H100.

It cannot show speed, races between streams, waits inside torch's C++ kernels, or NCCL.
`install` changes torch for good, so it needs a process of its own.
"""

from tests.cuda.simulation.devices import install_devices
from tests.cuda.simulation.graphs import install_graphs
from tests.cuda.simulation.kernels import install_kernels
from tests.cuda.simulation.state import gpu

__all__ = ["gpu", "install"]


def install():
    install_kernels()  # first: it imports PyG, which must see the real torch
    install_graphs()
    install_devices()
