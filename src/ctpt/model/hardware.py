"""The device and the precision that a model runs at."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from ctpt.checks import choose
from ctpt.model import switches
from ctpt.model.devices import find_device
from ctpt.model.kernels import onednn

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
DTYPES["mixed"] = torch.float32  # but for the views and their gradient, which only steer the step


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def select(cls, device: str | torch.device = "auto", precision: str = "auto") -> Hardware:
        """`auto` is CUDA in fp16 where there is one, else the CPU in fp32."""
        found = find_device(device)
        precision = choose("precision", precision, ["auto", *DTYPES])
        if precision == "auto":
            precision = "fp16" if found.type == "cuda" else "fp32"
        if precision == "mixed" and not _has_fast_bf16(found):
            precision = "fp32"
        return cls(found, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def for_pixels(self) -> Hardware:
        """For an image encoder's first layer, whose fine detail bf16 would round away."""
        return Hardware(self.device, "fp32") if self.dtype == torch.bfloat16 else self

    @property
    def onednn(self) -> bool:
        """Whether oneDNN's fused kernels are to be called."""
        return (
            self.device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and bool(torch.backends.mkldnn.enabled)
            and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
            and self.precision != "fp16"
            and onednn.works(self.dtype)
        )

    @property
    def onednn_linear(self) -> bool:
        """Whether linear layers go to oneDNN too.

        Torch's own product leaves AVX-512 unused on AMD. With AVX2 alone it is the faster one.
        """
        return self.onednn and torch.backends.cpu.get_cpu_capability() == "AVX512"

    @property
    def int8(self) -> bool:
        """Whether oneDNN has exact products of bytes here."""
        return self.onednn and onednn.works(torch.int8)

    @property
    def queues(self) -> bool:
        """Whether a call returns before its work is done, so that the host can run ahead."""
        return self.device.type == "cuda"

    def views_per_pass(self, resolution: int) -> int:
        """As many views as stay in a CPU's caches, or as keep a GPU busy."""
        if self.device.type == "cpu":
            at_224 = min(128, 6 * torch.get_num_threads())
        else:
            at_224 = min(512, self._free_bytes() // (64 << 20))
        return max(1, at_224 * 224**2 // resolution**2)

    def graph_bytes(self) -> int:
        """The memory that text activations may take while they wait for a backward pass."""
        return 6 << 30 if self.device.type == "cpu" else self._free_bytes() // 3

    def contexts_per_pass(self, graph_bytes: int, tokens: int) -> int:
        """As many contexts of this size as memory holds, and as still make a pass faster."""
        useful = (1024 if self.device.type == "cpu" else 32768) // tokens
        return max(1, min(useful, self.graph_bytes() // graph_bytes))

    def place(self, tensor: Tensor, dtype: torch.dtype | None = None, copy: bool = True) -> Tensor:
        """A copy of `tensor` on the device, at this precision unless another is given."""
        return tensor.detach().to(self.device, dtype or self.dtype, copy=copy)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Compute without gradients, or the caller's autocast, TF32, dtype or inference mode."""
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.autocast(self.device.type, enabled=False))
            stack.enter_context(switches.exact_products)
            stack.enter_context(switches.fp32_by_default)
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
                if self.dtype == torch.float32:
                    stack.enter_context(switches.exact_cudnn_convolutions)
            yield

    def _free_bytes(self) -> int:
        idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + idle


def _has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    checks = (
        getattr(torch.cpu, f"_is_{name}_supported", bool) for name in ("avx512_bf16", "amx_tile")
    )
    return any(check() for check in checks) and Hardware(device, "bf16").onednn
