"""Usage: to_gguf.py HUGGING_FACE_REPO OUTPUT.gguf

Downloads a SmolLM2 model and converts it. conda-forge's llama.cpp package has
no converter, and the upstream one needs PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, the weights' type)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def convert(repo: str, output: str) -> None:
    config = json.loads(Path(hf_hub_download(repo, "config.json")).read_bytes())
    tokenizer = json.loads(Path(hf_hub_download(repo, "tokenizer.json")).read_bytes())
    # Other models would convert without error and then produce nonsense.
    if (config.get("model_type"), config.get("vocab_size")) != ("llama", 49152):
        sys.exit(f"{repo} is not a SmolLM2 model; set LIVE_GGUF to a GGUF file of it")

    layers = config["num_hidden_layers"]
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocab = tokenizer["model"]["vocab"]
    tokens = sorted(vocab, key=vocab.get)
    special = {t["content"] for t in tokenizer["added_tokens"] if t["special"]}
    kind = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kind.CONTROL if t in special else kind.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for source, tensor in load_file(hf_hub_download(repo, "model.safetensors")).items():
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None:
            sys.exit(f"{repo}: unknown tensor {source}")
        for projection, count in heads.items():
            if source.endswith(f".{projection}_proj.weight"):
                # Transformers rotates the two halves of a head against each
                # other; llama.cpp rotates adjacent rows.
                halves = tensor.reshape(count, 2, -1, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        # conda-forge's build does not use the CPU's float16 instructions.
        writer.add_tensor(name, tensor.astype(np.float32))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(sys.argv[1], sys.argv[2])
