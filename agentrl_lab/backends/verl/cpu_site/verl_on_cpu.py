"""CPU workers for verl, added through its own plug-in registries. It runs in verl's environment.

verl's trainer, queue, agent loops, losses, optimiser and checkpoints are its own. This replaces the
device, FSDP's sharding, and vLLM, whose place a plain transformers loop takes.
"""

import asyncio
import contextlib
import copy
import types
from typing import Any

import ray
import torch
from verl.plugin.platform.platform_cuda import PlatformCUDA
from verl.plugin.platform.platform_manager import PlatformRegistry

SERVER = "cpu_sampler"


class NoDevice(types.ModuleType):
    """In place of `torch.cuda`. There is no memory to count, free or wait for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        answers = {"get_device_name": "CPU", "mem_get_info": (0, 0), "current_device": "cpu"}
        return lambda *_, **__: answers.get(name, 0)


@PlatformRegistry.register(platform="cpu")
class CpuPlatform(PlatformCUDA):
    """Ray is told of one GPU that is not there, so that verl places its workers as usual."""

    device_name, vendor_name, device_module = "cpu", "cpu", NoDevice("no_device")

    def is_available(self) -> bool:
        return True

    def current_device(self) -> str:
        return "cpu"

    def communication_backend_name(self) -> str:
        return "gloo"

    def set_allocator_settings(self, settings: str) -> None:
        pass

    def nvtx_range(self, msg: str) -> Any:
        return contextlib.nullcontext()


def _with_gloo(start: Any) -> Any:
    """verl names a backend for the CPU and one for the device, which here are the same."""
    return lambda backend=None, **options: start("gloo", **options)


torch.distributed.init_process_group = _with_gloo(torch.distributed.init_process_group)

# These read the platform as they are imported.
from verl.workers.engine import EngineRegistry  # noqa: E402
from verl.workers.engine.fsdp import transformer_impl as fsdp  # noqa: E402
from verl.workers.rollout import base, replica  # noqa: E402


@EngineRegistry.register(model_type="language_model", backend="fsdp", device="cpu")
class CpuEngine(fsdp.FSDPEngineWithLMHead):
    def _build_fsdp_module(self, module: Any) -> Any:
        self._autocast_dtype = torch.float32
        return module.float()

    def to(self, *_: Any, **__: Any) -> None:
        pass

    def get_per_tensor_param(self, **_: Any) -> tuple[Any, None]:
        """Adapters are sent merged."""
        if not self._is_lora:
            return self.module.state_dict().items(), None
        return copy.deepcopy(self.module).merge_and_unload().state_dict().items(), None


class Sampler:
    """Answers the requests that arrive together as one batch."""

    def __init__(self, path: str, seed: int, max_tokens: int) -> None:
        from transformers import AutoModelForCausalLM

        self.model = AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32).eval()
        self.waiting: list[tuple[list[int], dict[str, Any], asyncio.Future[Any]]] = []
        self.version: int | None = None
        self.max_tokens = max_tokens
        torch.manual_seed(seed)

    async def load(self, weights: dict[str, torch.Tensor], version: int) -> None:
        self.model.load_state_dict(weights)
        self.version = version

    async def sleep(self) -> None:
        pass

    async def generate(
        self, prompt_ids: list[int], sampling_params: dict[str, Any], **_: Any
    ) -> Any:
        reply: asyncio.Future[Any] = asyncio.Future()
        self.waiting.append((prompt_ids, sampling_params, reply))
        await asyncio.sleep(0.1)
        if batch := self.waiting:
            self.waiting = []
            for (*_request, future), output in zip(batch, self._write(batch), strict=True):
                future.set_result(output)
        return await reply

    @torch.no_grad()
    def _write(self, batch: list[Any]) -> list[Any]:
        prompts, settings = [each[0] for each in batch], batch[0][1]
        width, temperature = max(map(len, prompts)), settings["temperature"]
        ends = self.model.generation_config.eos_token_id
        ends = settings.get("stop_token_ids") or (ends if isinstance(ends, list) else [ends])
        sampling = {"temperature": temperature, "top_p": settings["top_p"], "top_k": 0}
        result = self.model.generate(
            torch.tensor([[0] * (width - len(ids)) + ids for ids in prompts]),
            attention_mask=torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts]),
            max_new_tokens=settings.get("max_tokens", self.max_tokens),
            eos_token_id=ends,
            pad_token_id=ends[0],
            do_sample=temperature > 0,
            output_scores=True,
            return_dict_in_generate=True,
            **(sampling if temperature else {}),
        )
        written = result.sequences[:, width:]
        scores = torch.stack(result.scores, dim=1).log_softmax(-1).gather(2, written[..., None])
        outputs = []
        for tokens, log_probs in zip(written.tolist(), scores[..., 0].tolist(), strict=True):
            length = next((n + 1 for n, token in enumerate(tokens) if token in ends), len(tokens))
            outputs.append(
                replica.TokenOutput(
                    token_ids=tokens[:length],
                    log_probs=log_probs[:length],
                    extra_fields={"global_steps": self.version},
                )
            )
        return outputs


class CpuReplica(replica.RolloutReplica):
    async def launch_servers(self) -> None:
        actor = ray.remote(Sampler).options(name=SERVER, num_cpus=0)
        server = actor.remote(self.model_config.path, self.config.seed, self.config.response_length)
        self.servers, self._server_handle, self._server_address = [server], server, SERVER


class WeightSender(base.BaseRollout):
    """The training worker's handle on the sampler."""

    async def update_weights(self, weights: Any, *, global_steps: int, **_: Any) -> None:
        await ray.get_actor(SERVER).load.remote(dict(weights), global_steps)

    async def resume(self, tags: list[str]) -> None:
        pass

    async def release(self) -> None:
        pass


replica.RolloutReplicaRegistry.register("cpu", lambda: CpuReplica)
base._ROLLOUT_REGISTRY["cpu", "async"] = f"{__name__}.WeightSender"
