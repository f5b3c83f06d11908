"""Converts SmolLM2 from safetensors to an 8-bit GGUF file: convert.py FOLDER OUTPUT.

conda-forge's llama.cpp comes without the converter of its source tree.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Weights = NDArray[np.float32]

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def describe_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    tokens = [by_id[number] for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_tensors(path: Path) -> Iterator[tuple[str, Weights]]:
    """Parses the file here, since NumPy, and so the safetensors package, lacks bfloat16."""
    with path.open("rb") as file:
        index: Json = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name, entry in index.items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                sys.exit(f"{path}: {name} is {entry['dtype']}, but only BF16 can be converted")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            # A bfloat16 is the upper half of a float32.
            halves = np.frombuffer(file.read(end - start), dtype="<u2")
            widened = np.left_shift(halves, 16, dtype=np.uint32)
            yield name, widened.view(np.float32).reshape(entry["shape"])


def pair_rotary_rows(weights: Weights, head_size: int) -> Weights:
    """Transformers rotates a row with the one half a head away, llama.cpp with its neighbour."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    head_starts = np.arange(0, len(weights), head_size)
    return weights[np.add.outer(head_starts, within_head).ravel()]


def add_tensors(writer: gguf.GGUFWriter, config: Json, path: Path) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in read_tensors(path):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = pair_rotary_rows(weights, head_size)
        gguf_name = f"{names[name.removesuffix('.weight')]}.weight"
        if weights.ndim == 1:
            writer.add_tensor(gguf_name, weights)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def convert(folder: Path, output: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    describe_network(writer, config)
    describe_tokenizer(writer, config, json.loads((folder / "tokenizer.json").read_bytes()))
    add_tensors(writer, config, folder / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
