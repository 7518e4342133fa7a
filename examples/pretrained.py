"""The files of a model, from a folder or from Hugging Face."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation


def locate(model: str, file: str) -> str:
    """A file of a folder, or of the model of that name on Hugging Face."""
    if Path(model).is_dir():
        return str(Path(model, file))
    return str(hf_hub_download(model, file))


def load_tokenizer(model: str, most_tokens: int) -> Any:
    settings = Tokenizer.from_file(locate(model, "tokenizer.json"))
    settings.padding, settings.truncation = None, Truncation(max_length=most_tokens)
    return settings.compile()
