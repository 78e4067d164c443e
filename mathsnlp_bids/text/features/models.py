"""Loading a language model, and refusing one whose surprisals would mean nothing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError

from mathsnlp_bids.errors import MissingInputError, UsageError, listed

ALIASES = {"gpt-fr": "asi/gpt-fr-cased-base"}


@dataclass(frozen=True)
class LanguageModel:
    source: str
    network: Any
    tokenizer: Any
    is_masked: bool

    @property
    def start_token(self) -> int | None:
        """What a causal model's first word is predicted from. Configs often name a wrong id."""
        ids = (
            self.tokenizer.bos_token_id,
            self.tokenizer.eos_token_id,
            self.tokenizer.cls_token_id,
        )
        return next((token for token in ids if token is not None), None)

    @property
    def context(self) -> int:
        """The most tokens that the model takes, special ones included."""
        config = self.network.config.get_text_config()
        positions = getattr(config, "max_position_embeddings", None) or 2**31
        # RoBERTa and its kin number their positions from after the padding token's id.
        embeddings = getattr(self.network.base_model, "embeddings", None)
        padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
        positions -= 0 if padding is None else padding + 1
        return int(min(positions, self.tokenizer.model_max_length))

    @property
    def record(self) -> dict[str, Any]:
        start = None if self.is_masked else self.tokenizer.convert_ids_to_tokens(self.start_token)
        return {
            "Model": self.source,
            "Revision": _revision(self.source),
            "Architecture": type(self.network).__name__,
            "Scoring": "pseudo-log-likelihood" if self.is_masked else "left to right",
            "StartToken": start,
            "Precision": "float32",
            "Transformers": transformers.__version__,
            "Torch": str(torch.__version__),
        }


def load_model(name: str) -> LanguageModel:
    """A causal or masked model, by its name on the Hugging Face Hub or its folder."""
    source = name if Path(name).is_dir() else ALIASES.get(name, name)
    with _loading(source):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        is_masked = _is_masked(source, config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        loader = (
            transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
        )
        # In half precision, a sentence's values would depend on the others in its batch.
        network, report = loader.from_pretrained(
            source, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
    if report["missing_keys"]:
        raise UsageError(
            f"{source}: the model lacks weights that predict words "
            f"({listed(sorted(report['missing_keys']), 3)}). Name the pretrained language model, "
            "not an encoder or a classifier made from it."
        )
    model = LanguageModel(source, network.eval(), tokenizer, is_masked)
    _check_tokenizer(model)
    if not is_masked:
        _check_reads_leftwards(model)
    return model


@contextmanager
def _loading(source: str) -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except (
        OSError,
        ValueError,
        RuntimeError,
        ImportError,
        SafetensorError,
        UnpicklingError,
    ) as fault:
        if "trust_remote_code" in str(fault):
            raise UsageError(
                f"{source}: this model needs code of its own, which is never run. Name a model "
                "whose architecture is part of transformers."
            ) from None
        cause = str(fault).strip().partition("\n")[0].rstrip(".")
        raise MissingInputError(
            f"{source}: the language model cannot be had ({cause}). Check the name. Without a "
            "network, download it elsewhere ('hf download NAME --local-dir DIR') and give DIR."
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.enable_progress_bar()


def _revision(source: str) -> str | None:
    """The commit that was loaded, which names its folder in the cache. A user's folder has none."""
    config = None if Path(source).is_dir() else try_to_load_from_cache(source, "config.json")
    return Path(config).parent.name if isinstance(config, str) else None


def _is_masked(source: str, config: Any) -> bool:
    if not config.is_encoder_decoder:
        decodes = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
        if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not decodes:
            return True
        if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            return False
    raise UsageError(
        f"{source}: a '{config.model_type}' model is neither causal (like GPT-2) nor masked (like "
        "CamemBERT), so it gives no surprisal. Name one that is."
    )


def _check_tokenizer(model: LanguageModel) -> None:
    tokenizer = model.tokenizer
    needed = tokenizer.mask_token_id if model.is_masked else model.start_token
    n_embeddings = model.network.get_input_embeddings().num_embeddings
    # Without its files, transformers makes up a tokenizer of special tokens alone.
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
        cause = "has no vocabulary; its files may be missing"
    elif not getattr(tokenizer, "is_fast", False):
        cause = "cannot tell which characters each token covers"
    elif needed is None or needed >= n_embeddings:
        role = "mask" if model.is_masked else "beginning-of-text"
        cause = f"has no {role} token that the model knows"
    else:
        return
    raise UsageError(f"{model.source}: the tokenizer {cause}. Name another model or folder.")


def _check_reads_leftwards(model: LanguageModel) -> None:
    """Some models that transformers lists as causal, such as XLNet, see the word to predict."""
    with torch.inference_mode():
        start = model.start_token
        one, other = model.network(input_ids=torch.tensor([[start, 5], [start, 6]])).logits[:, 0]
    if not torch.allclose(one, other, atol=1e-3):
        raise UsageError(
            f"{model.source}: the model's predictions depend on later words, so they are not "
            "surprisals. Name a causal or a masked model."
        )
