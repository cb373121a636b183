"""vLLM's end of `vllm_client`. It runs in vLLM's environment, so it imports nothing of ours."""

import os
from pathlib import Path
from typing import Any

WORKING_BYTES = 3 * 2**30  # beside the weights: for activations and a small KV cache
started: dict[str, Any] = {}


def prepare() -> None:
    # With the model in this very process, new weights can be handed straight to it.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"


def answer(action: str, *arguments: Any) -> Any:
    actions: dict[str, Any] = {"start": start, "reload": reload, "generate": generate}
    return actions[action](*arguments)


def start(options: dict[str, Any], gpu_share: float, weight_bytes: int) -> bool:
    import vllm
    from vllm.platforms import current_platform

    if current_platform.is_cpu():
        import vllm._custom_ops

        # It would repack the weights, and new ones would then be ignored.
        vllm._custom_ops._supports_onednn = False
    else:
        least = (weight_bytes + WORKING_BYTES) / current_platform.get_device_total_memory()
        options |= {"gpu_memory_utilization": min(0.95, max(gpu_share, least))}
    started["weights"] = Path(options["model"], "model.safetensors")
    started["llm"] = vllm.LLM(
        **options,
        skip_tokenizer_init=True,
        generation_config="vllm",  # or the model's own sampling defaults would apply
        logprobs_mode="processed_logprobs",  # after the temperature and the allowed tokens
        enforce_eager=True,
        distributed_executor_backend="uni",
    )
    return True


def reload() -> bool:
    from safetensors.torch import load_file

    weights = load_file(started["weights"])
    started["llm"].apply_model(lambda model: model.load_weights(weights.items()))
    # Keys and values that the old weights made would be served as if they were new.
    if not started["llm"].reset_prefix_cache():
        raise RuntimeError("vLLM did not clear its prefix cache.")
    return True


def generate(jobs: list[tuple[list[int], dict[str, Any]]]) -> list[list[tuple[int, float]]]:
    """For each prompt, the reply's tokens with their log-probabilities."""
    from vllm import SamplingParams

    prompts = [{"prompt_token_ids": tokens} for tokens, _ in jobs]
    settings = [SamplingParams(**options, logprobs=0, detokenize=False) for _, options in jobs]
    replies = [
        each.outputs[0] for each in started["llm"].generate(prompts, settings, use_tqdm=False)
    ]
    return [
        [(token, top[token].logprob) for token, top in zip(r.token_ids, r.logprobs, strict=True)]
        for r in replies
    ]
