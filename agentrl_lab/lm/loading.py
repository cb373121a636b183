"""Load a bundled model, or any Hugging Face causal language model."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.lora import BASE, CONFIG, merge_adapter
from agentrl_lab.lm.memory import refuse_if_too_large, weight_sizes
from agentrl_lab.lm.origin import Origin
from agentrl_lab.lm.policy import NO_CODE, Policy
from agentrl_lab.lm.precision import WIDE, Wanted, choose_precision, set_precision
from agentrl_lab.utils.failures import is_full_disk, is_out_of_memory, type_names
from agentrl_lab.utils.log import log
from agentrl_lab.utils.settings import expand_home

TINY = Path(__file__).parent / "tiny"
BUNDLED = {
    name: TINY.with_name(name)
    for name in ("tiny", "tiny-sft", "tiny-reward", "tiny-werewolf", "tiny-agent", "tiny-teacher")
}
SMALLER = "Choose a smaller model, or a device with more memory."


def locate(name: str) -> str:
    """Turn a bundled name, a run or model folder, or a hub name into what transformers takes.

    For a folder that holds only an adapter, that is the adapter's base.
    """
    if name in BUNDLED:
        return str(BUNDLED[name])
    path = expand_home(name)
    for folder in (path, path / "model"):
        if (folder / "config.json").is_file():
            return str(folder)
    if adapter := adapter_in(name):
        return _base_of(adapter)
    if path.is_dir():
        raise UserError(f"{name} holds no model: it has no config.json or model/config.json.")
    # A hub name has one slash too, but its first part is no folder of runs.
    is_a_run = len(path.parts) == 2 and (
        path.parts[0] == "runs" or any(path.parent.glob("*/format.json"))
    )
    if name.startswith((".", "~")) or path.is_absolute() or len(path.parts) > 2 or is_a_run:
        raise UserError(f"No such model folder: {name}")
    return name


def adapter_in(name: str) -> Path | None:
    """The folder, if it is one that peft saved, as TRL and unsloth do after training with LoRA."""
    path = expand_home(name)
    return (
        path.absolute()
        if (path / CONFIG).is_file() and not (path / "config.json").exists()
        else None
    )


def _base_of(adapter: Path) -> str:
    try:
        return locate(json.loads((adapter / CONFIG).read_bytes())[BASE])
    except (ValueError, LookupError, TypeError, RecursionError, UserError) as error:
        raise UserError(
            f"{adapter} is an adapter, to be merged into the model that {BASE} names in its "
            f"{CONFIG}. That was not found: {error!s:.200}"
        ) from error


def is_tiny(name: str) -> bool:
    """Whether this is the bundled model or was trained from it."""
    try:
        config = json.loads((Path(locate(name)) / "config.json").read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError, UserError):
        return False
    return isinstance(config, dict) and bool(config.get("agentrl_lab_tiny"))


def size_and_thinking(name: str) -> tuple[float, bool]:
    """A model's weights in billions, or 0 if that is unknown, and whether it thinks at length.

    A config must be readable offline, so a model on the hub is judged by its name.
    """
    with suppress(UserError):
        if (folder := Path(name := locate(name))).is_dir():
            files = [folder / "chat_template.jinja", folder / "tokenizer_config.json"]
            thinks = any(b"<think>" in file.read_bytes() for file in files if file.is_file())
            return sum(outline(name, "CausalLM")[0].values()) / 1e9, thinks
    billions = re.search(r"(?i)(?<![\d.])(\d+(?:\.\d+)?)b\b", name)
    thinks = bool(re.search(r"(?i)qwen3|smollm3|think|reason|\br1\b", name))
    return float(billions[1]) if billions else 0.0, thinks


def choose_device(name: str = "auto", width: int = WIDE) -> torch.device:
    """The named device, or for `auto` the machine's accelerator if it has one that works."""
    # cuDNN's attention makes a plan for each new shape, and every decoded token brings one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if name == "auto":
        best = _best_device()
        # MPS also compiles for each shape, which a narrow model's little work never repays.
        return torch.device("cpu") if best.type == "mps" and width < WIDE else best
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError) as error:
        raise UserError(
            f"device={name} cannot be used here. Try auto or {_best_device()}."
        ) from error
    return torch.device(name)


def _best_device() -> torch.device:
    found = torch.accelerator.current_accelerator(check_available=True)
    return found if found and _works(found) else torch.device("cpu")


@functools.cache  # so that the warning is given once
def _works(device: torch.device) -> bool:
    try:
        torch.ones(1, device=device).sum().item()
    except RuntimeError as error:  # as with an NVIDIA card from before Turing
        cause = str(error).strip().partition("\n")[0]
        log.warning(
            f"using the CPU, since PyTorch {torch.__version__} cannot run on this machine's "
            f"{device.type} device, which may be too old for it: {cause}"
        )
        return False
    return True


def read_config(name: str) -> Any:
    source = locate(name)
    with _loading(name) as transformers:
        return transformers.AutoConfig.from_pretrained(source, **NO_CODE)


def outline(name: str, head: str) -> tuple[dict[str, int], int]:
    """The size of each of a model's weights, and its width, from its config alone."""
    config = read_config(name)
    with _loading(name) as transformers:
        sizes = weight_sizes(getattr(transformers, f"AutoModelFor{head}"), config)
    return sizes, getattr(config.get_text_config(), "hidden_size", 0)


def is_reward_model(name: str) -> bool:
    """Whether this model gives one score for a text, rather than writing."""
    config = read_config(name)
    classifies = any(a.endswith("ForSequenceClassification") for a in config.architectures or [])
    return classifies and config.num_labels == 1


def load_policy(
    name: str,
    device: str = "auto",
    precision: Wanted = "auto",
    *,
    stored: Wanted = "float32",
    template_args: Mapping[str, Any] | None = None,
) -> Policy:
    """Load a causal language model. It computes in `precision`, on weights held as `stored`."""
    if is_reward_model(name):
        raise UserError(f"{name} is a reward model and cannot write. RL takes it as reward={name}")
    model, chat, origin = load_pretrained(name, "CausalLM", device, precision, stored)
    if template_args:
        chat = Chat(chat.tokenizer, chat.stop_ids, template_args)
    return Policy(model, chat, origin)


def load_pretrained(
    name: str, head: str, device: str, precision: Wanted, stored: Wanted, **options: Any
) -> tuple[Any, Chat, Origin]:
    """Load with `AutoModelFor<head>`. No code that comes with a model is ever run."""
    source, adapter, (sizes, width) = locate(name), adapter_in(name), outline(name, head)
    chosen = choose_device(device, width)
    dtype = choose_precision(stored, chosen, width)
    needed = sum(sizes.values()) * getattr(torch, dtype).itemsize
    for place in chosen, torch.device("cpu"):  # the weights pass through main memory
        refuse_if_too_large(f"Loading {name}", needed, place, SMALLER)
    with _loading(name) as transformers:
        model, found = getattr(transformers, f"AutoModelFor{head}").from_pretrained(
            source, dtype=dtype, weights_only=True, output_loading_info=True, **NO_CODE, **options
        )
        if adapter and (adapter / "tokenizer_config.json").is_file():
            source = str(adapter)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        origin = Origin.of(model, tokenizer, adapter)
        model = (merge_adapter(model, adapter, len(tokenizer)) if adapter else model).to(chosen)
    if missing := sorted(key for key in found["missing_keys"] if not key.startswith("score.")):
        raise UserError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    set_precision(model, choose_precision(precision, chosen, width))
    ends = getattr(model, "generation_config", None) or model.config.get_text_config()
    stop_ids = ends.eos_token_id if isinstance(ends.eos_token_id, list) else [ends.eos_token_id]
    # Evaluation mode even for training: dropout would make the update see another policy than
    # the one that sampled.
    return model.eval(), Chat(tokenizer, stop_ids), origin


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Yield transformers, with its failures explained and its remarks on a new head silenced."""
    # Importing it takes seconds, which reading a config should not have to wait for.
    import transformers

    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    except Exception as error:  # the hub, the file formats and transformers each have their own
        raise UserError(f"Cannot load the model '{name}': {_explain(error, name)}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def _explain(error: Exception, name: str) -> str:
    """The cause, and what to do. transformers wraps most errors, so the telling one is deeper."""
    kinds = type_names(error)
    cause = str(error).strip().partition("\n")[0]
    if is_out_of_memory(error):
        return f"memory ran out. Close other programs. {SMALLER}"
    if is_full_disk(error):
        return "the disk is full. Free some space, or set HF_HOME to a folder on a larger disk."
    if "trust_remote_code" in str(error):
        return "it needs code of its own, which is never run. Choose one that transformers knows."
    if "UnpicklingError" in kinds:
        return "its weights file is damaged, or holds code, which is never run. Get another copy."
    if "GatedRepoError" in kinds:
        return "it is gated. Accept its terms on its hub page, and log in with `hf auth login`."
    if "RepositoryNotFoundError" in kinds:
        return (
            "there is no such folder, and no such model on the hub. Check the spelling. For a "
            "private model, log in with `hf auth login`. `tiny` needs no download."
        )
    if kinds & {"LocalEntryNotFoundError", "ConnectionError", "HTTPError", "XetDownloadError"}:
        return (
            f"it could not be downloaded. {cause}\nCheck the connection, or set HF_ENDPOINT to a "
            f"mirror, or run `hf download {name} --local-dir DIR` elsewhere and give model=DIR. "
            "`tiny` needs no download."
        )
    return (
        f"{cause}\nGive the hub name or folder of a causal language model. "
        "`tiny` needs no download."
    )
